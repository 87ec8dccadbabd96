import time

import pytest

from hostloom.fleet import (
    Fleet,
    HostCompleted,
    HostProgress,
    PartialResult,
    Result,
    SerialRunner,
    TaskCancelledError,
    TaskTimeoutError,
    current_task,
)
from tests.fleet.rig import Recorder, inventory_of


def fleet_of(count, processors=None, **deadlines):
    return Fleet(inventory_of(count), SerialRunner(**deadlines), processors)


def test_a_host_that_returns_past_its_deadline_is_timed_out_and_keeps_what_it_changed():
    def slow(task):
        time.sleep(0.25)
        return Result(task.host, changed=True, diff="+mtu 9000")

    results = fleet_of(1, per_host_timeout=0.2).run(slow)["h0"]
    assert isinstance(results.exception, TaskTimeoutError)
    assert (results.failed, results.changed, results.diff) == (True, True, "+mtu 9000")


def test_a_late_hosts_own_error_is_the_cause_of_its_timeout():
    def slow(task):
        time.sleep(0.25)
        raise OSError

    error = fleet_of(1, per_host_timeout=0.2).run(slow)["h0"].exception
    assert isinstance(error, TaskTimeoutError)
    assert isinstance(error.__cause__, OSError)


def test_a_break_stops_the_run_before_another_host_starts():
    ran, fleet = [], fleet_of(3)
    for event in fleet.stream(lambda task: ran.append(task.host.name)):
        if isinstance(event, HostCompleted):
            break
    assert ran == ["h0"]
    assert fleet.data.failed_hosts == {"h1", "h2"}


def test_a_subtasks_progress_reaches_processors_at_once_and_the_stream_at_the_next_yield():
    log = []

    class Watch:
        def task_instance_progress(self, task, host, partial):
            log.append(f"processor {partial.result}")

    def child(task, label):
        yield PartialResult(task.host, label)
        log.append(f"{label} ends")

    def parent(task):
        task.run(child, label="a")
        yield PartialResult(task.host, "own")
        task.run(child, label="b")

    for event in fleet_of(1, [Watch()]).stream(parent):
        assert current_task() is None
        if isinstance(event, HostProgress):
            log.append(f"stream {event.partial.result}")
    assert log == [
        *("processor a", "a ends", "processor own", "stream a", "stream own"),
        *("processor b", "b ends", "stream b"),
    ]


@pytest.mark.parametrize("start", [Fleet.run, lambda fleet, task: list(fleet.stream(task))])
def test_ctrl_c_in_a_task_ends_the_run_with_every_host_reported(start):
    def task(task):
        if task.host.name == "h1":
            raise KeyboardInterrupt

    recorder = Recorder()
    fleet = fleet_of(3, [recorder])
    with pytest.raises(KeyboardInterrupt) as raised:
        start(fleet, task)
    h0, h1, h2 = raised.value.result.values()
    assert not h0.failed
    assert isinstance(h1.exception, TaskCancelledError)
    assert (h1.exception.started, h2.exception.started) == (True, False)
    assert fleet.data.failed_hosts == {"h1", "h2"}
    assert recorder.hooks("h2") == ["started", "completed"]


def test_a_timeout_does_not_fail_a_result_that_other_hosts_share():
    fine = Result(None, "fine")

    def task(task):
        if task.host.name == "h1":
            time.sleep(0.35)
        return fine

    assert list(fleet_of(3, per_host_timeout=0.3).run(task).failed_hosts) == ["h1"]


def test_a_host_whose_time_is_up_before_its_task_begins_is_not_touched():
    touched = []
    results = fleet_of(1, per_host_timeout=0).run(touched.append)["h0"]
    assert (type(results.exception), touched) == (TaskTimeoutError, [])
