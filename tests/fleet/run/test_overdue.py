"""A host that timed out while its thread goes on, and its connections."""

import threading
from contextlib import suppress

import pytest

from hostloom.fleet import Fleet, RunOptions, TaskTimeoutError
from hostloom.inventory import ConnectionPluginRegister
from tests.fleet.rig import PATIENCE, eventually, inventory_of, our_threads

BRIEF = RunOptions(per_host_timeout=0.3)


@pytest.fixture
def line(monkeypatch):
    class Line:
        made = []  # noqa: RUF012
        answers = threading.Event()

        def open(self, **parameters):
            self.connection, self.closed = self, threading.Event()
            self.made.append(self)
            assert self.answers.wait(PATIENCE)

        def close(self):
            self.closed.set()

    monkeypatch.setitem(ConnectionPluginRegister.available, "line", Line)
    return Line


def connect(task):
    return task.host.get_connection("line")


def test_a_connection_that_opens_after_the_deadline_is_closed_unused(line):
    used, others = [], our_threads()
    with Fleet(inventory_of(1)) as fleet:
        result = fleet.submit(lambda task: used.append(connect(task)), run_options=BRIEF).result()
    assert isinstance(result["h0"].exception, TaskTimeoutError)
    line.answers.set()
    eventually(lambda: our_threads() <= others)
    assert [each.closed.is_set() for each in line.made] == [True]
    assert (used, fleet.inventory.hosts["h0"].connections) == ([], {})


def test_a_task_that_was_told_to_stop_may_connect_to_clean_up(line):
    line.answers.set()
    recorded, cleaned = threading.Event(), threading.Event()

    def task(task):
        recorded.wait(PATIENCE)
        with suppress(TaskTimeoutError):
            task.checkpoint()
        connect(task)
        cleaned.set()

    Fleet(inventory_of(1)).submit(task, run_options=BRIEF).result()
    recorded.set()
    assert cleaned.wait(PATIENCE)


def test_a_retry_does_not_share_a_connection_with_the_stuck_thread(line):
    line.answers.set()
    fleet = Fleet(inventory_of(1))
    first = fleet.run(connect)["h0"].result
    fleet.submit(lambda task: first.closed.wait(PATIENCE), run_options=BRIEF).result()
    second = fleet.run(connect, on_failed=True)["h0"].result
    assert second is not first
    assert first.closed.wait(PATIENCE)
    assert fleet.run(connect, on_failed=True)["h0"].result is second


def test_the_connection_is_kept_once_the_thread_has_come_back(line):
    line.answers.set()
    fleet, release, others = Fleet(inventory_of(1)), threading.Event(), our_threads()
    first = fleet.run(connect)["h0"].result
    fleet.submit(lambda task: release.wait(PATIENCE), run_options=BRIEF).result()
    release.set()
    eventually(lambda: our_threads() <= others)
    assert fleet.run(connect, on_failed=True)["h0"].result is first
