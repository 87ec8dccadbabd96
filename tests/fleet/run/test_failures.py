"""What a failure keeps, and what it must not."""

import gc
import logging
import pickle
import traceback
import weakref

import pytest

from hostloom.fleet import (
    Fleet,
    NornirExecutionError,
    PartialResult,
    Result,
    SerialRunner,
    TaskTimeoutError,
)
from tests.fleet.rig import inventory_of, subtask


def test_no_argument_or_credential_is_logged_or_shown(caplog, tmp_path, monkeypatch):
    def login(task, enable_secret):
        raise PermissionError(f"{task.host.password} and {enable_secret} were refused")

    def parent(task, password, banner):
        task.run(login, enable_secret=password)

    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.DEBUG)
    hidden = {"password": "given-as-argument", "banner": "any-other-argument"}
    fleet = Fleet(inventory_of(1, password="from-the-inventory"))
    with pytest.raises(NornirExecutionError) as raised:
        fleet.run(parent, raise_on_error=True, **hidden)

    result = raised.value.result
    shown = [caplog.text, repr(result), repr(fleet), repr(raised.value)]
    shown += traceback.format_exception(raised.value)
    shown += (f"{each} {each.result}" for each in result["h0"])
    assert "were refused" in caplog.text
    assert "h0, in login: PermissionError" in str(raised.value)
    for value in ("from-the-inventory", *hidden.values()):
        assert value not in "\n".join(shown)
    assert list(tmp_path.iterdir()) == []


def test_a_failed_task_keeps_its_traceback_and_lets_go_of_its_locals(rig):
    files = weakref.WeakSet()

    class Opened:
        def __init__(self):
            files.add(self)

    def parse():
        held = Opened()
        raise KeyError(bool(held))

    async def read(task):
        held = Opened()
        try:
            parse()
        except KeyError as error:
            raise ExceptionGroup(f"unreadable: {bool(held)}", [error]) from error

    async def parent(task):
        held = Opened()
        await subtask(task, read)
        return held

    gc.disable()
    try:
        result = rig.run(rig.fleet(20), parent)
        assert len(files) == 0
    finally:
        gc.enable()
    inner = result["h19"][1]
    assert "raise KeyError(bool(held))" in inner.result
    assert "hosting.py" not in inner.result and "task.py" not in inner.result
    assert "raise KeyError(bool(held))" in "".join(traceback.format_exception(inner.exception))


def test_one_error_raised_on_every_host_keeps_a_short_traceback():
    shared = OSError("the jump host is down")

    def task(task):
        raise shared

    assert len(Fleet(inventory_of(500), SerialRunner()).run(task).failed_hosts) == 500
    assert len(traceback.extract_tb(shared.__traceback__)) <= 100


def test_an_error_that_cannot_be_printed_still_fails_only_its_host():
    class Unprintable(Exception):
        def __str__(self):
            raise RuntimeError

    def task(task):
        raise Unprintable

    assert str(Fleet(inventory_of(1)).run(task)["h0"][0]) == "Unprintable"


def test_system_exit_in_a_task_is_raised_after_the_other_hosts(rig):
    async def task(task):
        if task.host.name == "h0":
            raise SystemExit(3)

    with pytest.raises(SystemExit) as raised:
        rig.run(rig.fleet(3, workers=1), task)
    assert (list(raised.value.result.failed_hosts), len(raised.value.result)) == (["h0"], 3)


def test_a_result_marked_failed_fails_its_host_and_can_be_raised():
    results = Fleet(inventory_of(1)).run(lambda task: Result(task.host, "drift", failed=True))["h0"]
    with pytest.raises(NornirExecutionError, match="h0, in <lambda>: drift"):
        results.raise_on_error()


def test_a_credential_in_a_tasks_own_failed_result_is_masked_in_the_error():
    def task(task):
        return Result(task.host, f"{task.host.password} was refused", failed=True)

    with pytest.raises(NornirExecutionError, match=r": \*+ was refused"):
        Fleet(inventory_of(1, password="from-the-inventory")).run(task, raise_on_error=True)


def test_the_error_of_many_hosts_lists_the_first_few():
    with pytest.raises(NornirExecutionError, match="and 80 more") as raised:
        Fleet(inventory_of(100)).run(lambda task: 1 / 0, raise_on_error=True)
    assert len(str(raised.value).splitlines()) == 22


def test_yielding_anything_but_progress_fails_with_the_fix():
    def task(task):
        yield PartialResult(task.host)
        yield Result(task.host, "done")

    assert "return the final result" in str(Fleet(inventory_of(1)).run(task)["h0"].exception)


def test_results_and_their_errors_pickle():
    def parent(task):
        task.run(lambda task: 1 / 0, name="divide")

    with pytest.raises(NornirExecutionError) as raised:
        Fleet(inventory_of(1)).run(parent, raise_on_error=True)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert str(copy) == str(raised.value)
    assert copy.result["h0"].exception.task.parent_task.name == "parent"
    assert pickle.loads(pickle.dumps(TaskTimeoutError("late", started=False))).started is False
