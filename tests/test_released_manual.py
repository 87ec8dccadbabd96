"""Each example in the manual of 0.1.0 still runs, or the changelog has its upgrade step."""

import subprocess

import pytest

from tests.openssh import lacking
from tests.test_docs import ROOT, run_examples

pytestmark = pytest.mark.real

RELEASE = "cf21a31"
PAGES = (
    *("README", "cache", "changes", "command-line", "connections", "execution-model"),
    *("following-runs", "from-hamilton", "from-nornir", "inventory", "jobs", "lab", "nodes"),
    *("plugins", "reports", "running-a-graph", "scaling-out"),
)

# A page, its text then, that text after the upgrade step, and the changelog's words for the step.
UPGRADES = [
    ("changes", "--apply --one-per", "--apply --batches 1,100% --one-per", "`--batches 1,100%`"),
    ("reports", '"changes": {}}\n', '"changes": {}, ...}\n', "new fields"),
]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    command = ["git", "archive", RELEASE, "README.md", "docs", "examples"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True)
    if archive.returncode:
        lacking("the repository's history is needed")
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    (folder / "README.md").rename(folder / "docs" / "README.md")
    return folder


@pytest.mark.parametrize("name", PAGES)
def test_the_released_examples_run(name, released, tmp_path):
    page = released / "docs" / f"{name}.md"
    for _, old, new, step in (upgrade for upgrade in UPGRADES if upgrade[0] == name):
        assert old in page.read_text() and step in (ROOT / "CHANGELOG.md").read_text()
        page.write_text(page.read_text().replace(old, new))
    run_examples(page, tmp_path, released / "examples")
