"""What a journal records, what a resume does with it, and what it refuses."""

import importlib.util
import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from hostloom import Apply, Job, JobRefusedError, JournalError, TaskTimeoutError, read_journal
from hostloom.job.journal import database
from tests.job.rig import fleet_of, statuses

FIXTURE = Path(__file__).parents[2] / "journal" / "format-1.journal"
SOURCE = """
from dataclasses import dataclass
from ipaddress import IPv4Address

from hostloom import changes, verdict

GATEWAY = "192.0.2.1"


@dataclass
class Receipt:
    gateway: IPv4Address
    was: str


def before(name: str, password: str) -> str:
    return f"{name} with {password}, read {_world('read', name)}"


def put_back(name: str, before: str) -> None:
    _world("undo", name, before)


@changes(undo=put_back)
def push(name: str, before: str, mtu: int = 1500) -> Receipt:
    _world("push", name)
    return Receipt(IPv4Address(GATEWAY), before)


@verdict
def healthy(name: str, push: Receipt) -> bool:
    _world("check", name)
    return True
"""


class Bench:
    """The job above on four hosts. `fails` maps a step and a host to the error that it raises."""

    def __init__(self, folder):
        self.folder, self.journal = folder, folder / "job.journal"
        self.log, self.fails, self.spy = [], {}, None
        self.source, self.password = SOURCE, "hunter2"
        self.hosts = {f"h{number}": {"rack": number} for number in range(4)}

    def world(self, step, name, *more):
        self.log.append((step, name, *more))
        if self.spy:
            self.spy(step, name)
        if error := self.fails.get((step, name)):
            raise error
        return self.log.count((step, name))

    def run(self, runner=None, inputs=None, **options):
        path = self.folder / "resumable.py"
        path.write_text(self.source)
        spec = importlib.util.spec_from_file_location("resumable", path)
        module = importlib.util.module_from_spec(spec)
        module._world = self.world
        exec(compile(self.source, path, "exec"), vars(module))
        job = Job(module, fleet_of(self.hosts, runner, password=self.password))
        budget = "100%" if options.get("resume") else 0
        usual = {"batches": (1,), "journal": self.journal, "max_failures": budget}
        changes = Apply(**usual | options)
        return job.execute(["push"], inputs=inputs, changes=changes)

    def did(self, step):
        return [name for done, name, *_ in self.log if done == step]


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.fixture
def stopped(bench):
    """h0 is changed, h1 rolled back, h2 unknown and h3 untouched."""
    bench.fails = {("check", "h1"): OSError("hunter2 is wrong"), ("push", "h2"): ConnectionError()}
    bench.run(max_failures=1)
    bench.fails = {}
    return bench


STATES = {"h0": "changed", "h1": "rolled_back", "h2": "unknown", "h3": "skipped"}


def test_a_journal_is_private_tells_each_state_and_holds_no_credential(stopped):
    report = read_journal(stopped.journal)
    assert (report.changes, report.finished) == ({"push": STATES}, False)
    assert report.errors["push", "h1"] == "OSError: ******** is wrong"
    assert stopped.journal.stat().st_mode & 0o777 == 0o600
    assert b"hunter2" not in stopped.journal.read_bytes()
    assert sorted(path.name for path in stopped.folder.iterdir()) == ["job.journal", "resumable.py"]


def test_a_resume_repeats_no_change_and_leaves_unsettled_hosts_alone(stopped, runner):
    result = stopped.run(runner(), resume=True)
    assert stopped.did("push") == ["h0", "h1", "h2", "h3"]
    assert (stopped.did("read").count("h0"), stopped.did("check").count("h0")) == (2, 1)
    assert statuses(result) == {"h1": "rolled_back", "h2": "unknown"}
    assert result.changes["push"] == {**STATES, "h0": "resumed", "h3": "changed"}
    receipt = result["push"]["h0"]
    assert (str(receipt.gateway), receipt.was) == ("192.0.2.1", "h0 with hunter2, read 2")
    assert read_journal(stopped.journal).finished


def test_redo_repeats_only_the_hosts_it_names(stopped):
    result = stopped.run(resume=True, redo=["h2"])
    assert stopped.did("push") == ["h0", "h1", "h2", "h2", "h3"]
    assert statuses(result) == {"h1": "rolled_back"}


def test_an_undo_after_a_resume_gets_what_was_read_before_the_change(bench):
    bench.fails = {("check", "h0"): TaskTimeoutError()}
    bench.run()
    assert not read_journal(bench.journal).finished
    bench.fails = {("check", "h0"): OSError()}
    assert statuses(bench.run(resume=True, max_failures=0))["h0"] == "rolled_back"
    assert bench.log[-1] == ("undo", "h0", "h0 with hunter2, read 2")


def test_a_redos_undo_gets_what_was_read_before_the_first_try(stopped):
    stopped.fails = {("check", "h2"): OSError()}
    stopped.run(resume=True, redo=["h2"])
    assert ("undo", "h2", "h2 with hunter2, read 2") in stopped.log


def test_a_host_to_redo_goes_before_its_partner(bench):
    bench.hosts = {"a": {"pair": 1}, "b": {"pair": 1}, "c": {"pair": 2}}
    bench.fails = {("read", "a"): OSError(), ("push", "b"): ConnectionError()}
    bench.run()
    bench.fails = {}
    bench.run(resume=True, redo=["b"], one_per="pair")
    assert bench.did("push") == ["b", "b", "a", "c"]


def test_a_host_that_is_not_well_holds_its_partner_though_it_is_not_selected(bench):
    bench.hosts = {"a": {"pair": 1, "row": 1}, "b": {"pair": 1, "row": 1}}
    bench.fails = {("read", "a"): OSError()}
    bench.run(one_per="pair")
    del bench.hosts["a"]
    result = bench.run(resume=True, one_per="pair")
    assert result.left_alone["b"].startswith("a is not well, and has the same pair: select a too")
    assert result.to_resume == ()
    with pytest.raises(JobRefusedError, match="select a too"):
        bench.run(resume=True, one_per="row")
    assert bench.did("push") == []


def test_a_resume_of_some_hosts_does_not_finish_the_journal(stopped):
    stopped.hosts = {"h0": stopped.hosts["h0"]}
    assert stopped.run(resume=True).ok
    assert not read_journal(stopped.journal).finished


def test_a_value_that_json_cannot_hold_makes_its_host_unknown(bench):
    bench.source = SOURCE.replace("@dataclass\n", "").replace(
        "(IPv4Address(GATEWAY), before)", "()"
    )
    bench.fails = {("check", "h1"): TaskTimeoutError()}
    bench.run()
    result = bench.run(resume=True)
    assert statuses(result) == {"h1": "unknown"}
    assert "doesn't hold 'push' as it was: a Receipt can't be" in result.failures["h1"].message
    assert (bench.did("push"), bench.did("undo")) == (["h0", "h1", "h2", "h3"], [])


def test_a_disk_that_fails_for_a_moment_does_not_make_a_change_run_twice(bench, monkeypatch):
    append = database._append

    def flaky(db, tail, entries):
        entries = list(entries)
        if any(entry.event in ("changed", "undo_began") for entry in entries):
            raise sqlite3.OperationalError("disk full")
        return append(db, tail, entries)

    bench.fails = {("check", "h0"): OSError()}
    with monkeypatch.context() as patch:
        patch.setattr(database, "_append", flaky)
        bench.run()
    assert statuses(bench.run(resume=True)) == {"h0": "unknown"}
    assert bench.did("push") == ["h0", "h1", "h2", "h3"]


def test_comments_credentials_rollout_options_and_a_subset_may_differ(stopped):
    stopped.source = f"# A note.\n\n{SOURCE}".replace("return True", "return not False")
    stopped.password = "another"
    del stopped.hosts["h0"]
    stopped.run(resume=True, batches=("100%",), max_failures=3)
    assert stopped.did("push")[3:] == ["h3"]


@pytest.mark.parametrize(
    ("differ", "words"),
    [
        (lambda bench: {"resume": False}, "exists"),
        (lambda bench: {"journal": bench.folder / "other"}, "there is no journal"),
        (lambda bench: {"inputs": {"mtu": 9000}}, "differ in mtu"),
        (lambda bench: {"redo": ["h9"]}, "not a selected host"),
        (lambda bench: bench.hosts["h3"].update(rack=9), "data differs; host h3"),
        (lambda bench: bench.hosts.update(h9={}), "doesn't have this host"),
        (lambda bench: setattr(bench, "source", SOURCE.replace("2.1", "2.9")), "code of 'push'"),
        (lambda bench: setattr(bench, "source", SOURCE.replace('"undo"', '"x"')), "code of 'push'"),
    ],
)
def test_a_resume_of_something_else_is_refused(stopped, differ, words):
    before, log = stopped.journal.read_bytes(), list(stopped.log)
    options = {"resume": True, **(differ(stopped) or {})}
    with pytest.raises(JobRefusedError, match=words):
        stopped.run(**options)
    assert (stopped.journal.read_bytes(), stopped.log) == (before, log)


def test_a_journal_in_use_is_refused_here_and_in_another_process(bench):
    refusals = []

    def intrude(step, name):
        if (step, name) == ("push", "h0"):
            with pytest.raises(JobRefusedError) as caught:
                bench.run(resume=True)
            command = [sys.executable, "-m", "hostloom", "journal", bench.journal]
            refusals.extend(
                [str(caught.value), subprocess.run(command, capture_output=True).stderr]
            )

    bench.spy = intrude
    assert bench.run().ok
    assert ["in use" in str(refusal) for refusal in refusals] == [True, True]


def sql(statement):
    def damage(path):
        with closing(sqlite3.connect(path)) as db, db:
            db.execute(statement)

    return damage


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (sql("PRAGMA user_version = 3"), "upgrade hostloom"),
        (sql("DELETE FROM entries WHERE event = 'began' AND host = 'h0'"), "damaged at entry"),
        (sql("UPDATE entries SET host = 'h3' WHERE event = 'changed'"), "damaged at entry"),
        (sql("DELETE FROM entries WHERE id > 7"), "damaged"),
        (lambda path: os.truncate(path, 0), "damaged"),
        (lambda path: os.truncate(path, 5000), "damaged"),
        (lambda path: path.write_text("h0: changed\n" * 99), "no journal"),
    ],
)
def test_a_newer_or_damaged_journal_is_refused_and_left_as_it_is(stopped, damage, words):
    damage(stopped.journal)
    before = stopped.journal.read_bytes()
    with pytest.raises(JobRefusedError, match=words):
        stopped.run(resume=True)
    with pytest.raises(JournalError, match=words):
        read_journal(stopped.journal)
    assert stopped.journal.read_bytes() == before


def test_a_journal_of_format_1_opens_and_resumes(bench):
    """The fixture is what `stopped` left when the format was released. Never write it again."""
    shutil.copy(FIXTURE, bench.journal)
    assert read_journal(bench.journal).changes == {"push": STATES}
    result = bench.run(resume=True)
    assert (bench.did("push"), result["push"]["h0"].was) == (["h3"], "h0 with hunter2, read 1")


def test_no_change_starts_if_the_journal_cannot_be_made(bench):
    (bench.folder / "file").touch()
    for path in (bench.folder / "file" / "job.journal", Path("/proc/job.journal")):
        with pytest.raises(JobRefusedError, match="can't create the journal"):
            bench.run(journal=path)
    assert bench.log == []


def test_no_change_starts_once_the_disk_is_full(bench, runner):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) is signal.SIG_IGN

    def fill(step, name):
        if (step, name) == ("read", "h2") and bench.did("push"):
            resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))

    bench.spy = fill
    try:
        result = bench.run(runner(), max_failures="100%")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (bench.did("push"), result.stopped) == (["h0", "h1"], "the journal can't be written")
    bench.spy = None
    assert bench.run(resume=True).ok
    assert bench.did("push") == ["h0", "h1", "h2", "h3"]
