"""Every example in the README and the manual runs, page by page, in a folder of its own."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hostloom
import hostloom.linux
import hostloom.network

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_examples(page, folder, examples):
    shutil.copytree(examples, folder / "examples")  # a job's journals go beside it
    done = subprocess.run(
        [sys.executable, str(ROOT / "tests" / "run_page.py"), str(page)],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    run_examples(page, tmp_path, ROOT / "examples")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings]


def test_the_reference_has_every_public_name():
    code = " ".join(re.findall("`(.*?)`", (ROOT / "docs" / "api.md").read_text(encoding="utf-8")))
    names = {*hostloom.__all__, *hostloom.linux.__all__, *hostloom.network.__all__}
    assert names - set(re.findall(r"\w+", code)) == set()


def test_every_file_that_the_architecture_names_is_there():
    tables = re.findall(
        r"^\| In `(\w+)/`(.*?)\n\n", (ROOT / "docs/architecture.md").read_text(), re.M | re.S
    )
    named = [
        f"{package}/{path}"
        for package, rows in tables
        for path in re.findall(r"`([\w/]+(?:\.py|/))`", rows)
    ]
    assert len(named) > 50
    assert [path for path in named if not (ROOT / "src/hostloom" / path).exists()] == []
