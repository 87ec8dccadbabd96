"""`--dry-run`, `--apply`, resuming, and `journal`."""

import json
import re
import shlex

import pytest

JOB = """
import os, signal
from hostloom import changes

@changes
def push(name: str, note: str = "none") -> None:
    with open("pushed", "a") as log:
        print(name, file=log)
    if os.path.exists(f"crash-{name}"):
        os.kill(os.getpid(), signal.SIGKILL)
    if os.path.exists(f"fail-{name}"):
        raise OSError("no room")
"""
RUN = ("run", "job.py", "-i", "hosts.yaml")


@pytest.fixture(autouse=True)
def files(hostloom):
    hostloom.write("job.py", JOB)
    hostloom.write("pushed", "")
    hostloom.hosts(3)


def pushed(hostloom):
    return (hostloom.folder / "pushed").read_text().split()


def after(label, text):
    return shlex.split(re.search(f"^{label}: +(.*)$", text, re.M)[1])


def test_nothing_changes_without_apply(hostloom):
    assert "--dry-run to see it, or --apply" in hostloom(*RUN, status=2)
    assert "'pair' is not set" in hostloom(*RUN, "--dry-run", "--one-per", "pair", status=2)
    result = json.loads(hostloom(*RUN, "--dry-run", "--format", "json"))
    assert result["withheld"] == {"push": {f"h{n}": {"name": f"h{n}"} for n in range(3)}}
    assert (pushed(hostloom), (hostloom.folder / ".hostloom").exists()) == ([], False)


@pytest.mark.parametrize(
    ("hosts", "names"),
    [(RUN[2:], ["h0", "h1", "h2"]), (("--lab", 3), ["host0001", "host0002", "host0003"])],
)
def test_after_a_stop_the_printed_command_resumes(hostloom, hosts, names):
    hostloom.write(f"fail-{names[1]}", "")
    flags = ["--apply", "--batches", "1", "--input", "note=it's late"]
    table = hostloom("run", "job.py", *hosts, *flags, status=1)
    assert "wave 2" in table
    (journal,) = after("Journal", hostloom.err)
    program, *resume = after("To resume", hostloom.err)
    states = json.loads(hostloom("journal", journal, "--format", "json"))["changes"]["push"]
    assert (program, list(states.values())) == ("hostloom", ["changed", "failed", "skipped"])
    hostloom(*resume, status=1)
    assert pushed(hostloom) == names
    (hostloom.folder / f"fail-{names[1]}").unlink()
    hostloom(*resume, "--redo", names[1])
    assert pushed(hostloom) == [*names, names[1]]


def test_typing_the_same_command_after_a_crash_repeats_nothing(hostloom):
    hostloom.write("crash-h1", "")
    hostloom(*RUN, "--apply", "--batches", "1", status=-9)
    refusal = hostloom(*RUN, "--apply", status=2)
    assert re.search("1 unknown .*: h1", hostloom(*after("To see them", refusal)[1:]))
    hostloom(*RUN, "--apply", *after("To go on, add", refusal), status=1)
    assert pushed(hostloom) == ["h0", "h1", "h2"]
    (hostloom.folder / "crash-h1").unlink()
    hostloom(*RUN, "--apply", *after("To start afresh, add", refusal))
    hostloom(*RUN, "--apply")
    assert len(pushed(hostloom)) == 9


def test_a_file_that_is_no_journal_is_refused(hostloom):
    assert "no journal" in hostloom("journal", "job.py", status=2)
