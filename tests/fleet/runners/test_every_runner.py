"""What holds on every runner, wherever its hosts run."""

import logging
import math
import time

import pytest

from hostloom.fleet import (
    HostCompleted,
    HostProgress,
    HostStarted,
    MultiResult,
    NornirExecutionError,
    NornirSubTaskError,
    PartialResult,
    Result,
    RunOptions,
    SubtaskCompleted,
    SubtaskStarted,
    TaskCancelledError,
    TaskTimeoutError,
)
from tests.fleet.rig import Recorder, hang, pause, subtask, until


async def own_name(task):
    return task.host.name


async def fails_on_h1(task):
    if task.host.name == "h1":
        raise OSError("no route")


async def reports_then_hangs(task, marks):
    marks.add(task.host.name)
    while True:
        yield PartialResult(task.host)
        await pause(task)


def reports_until_stopped(task, marks):
    marks.add(task.host.name)
    while True:
        yield PartialResult(task.host)
        time.sleep(0.002)


def stop_at_first_progress(how):
    def on_event(event, stream):
        if isinstance(event, HostProgress):
            return how(stream)

    return on_event


def test_results_come_in_inventory_order(rig):
    async def later_hosts_end_sooner(task, factor):
        await pause(task, 0.002 * (6 - int(task.host.name[1:])))
        return task.host.name * factor

    fleet = rig.fleet(6, workers=6)
    result = rig.run(fleet, later_hosts_end_sooner, factor=2)
    assert [(name, r.result) for name, r in result.items()] == [
        (f"h{i}", f"h{i}h{i}") for i in range(6)
    ]
    assert result.name == result["h0"].name == result["h0"][0].name == "later_hosts_end_sooner"
    assert result["h3"].host is fleet.inventory.hosts["h3"]
    assert not result.failed


def test_a_fleet_without_hosts_gives_an_empty_result(rig):
    assert rig.run(rig.fleet(0), own_name) == {}
    assert rig.follow(rig.fleet(0), own_name) == ([], {})


def test_a_returned_result_is_kept(rig):
    async def edit(task):
        return Result(task.host, "done", changed=True, diff="+x", ticket=7)

    results = rig.run(rig.fleet(1), edit, name="renamed", severity_level=logging.DEBUG)["h0"]
    assert (results.changed, results.diff, results.ticket) == (True, "+x", 7)
    assert (results[0].name, results.severity_level) == ("renamed", logging.DEBUG)


def test_an_exception_fails_its_host_only_and_later_runs_skip_it(rig):
    fleet = rig.fleet(3)
    result = rig.run(fleet, fails_on_h1)
    assert list(result.failed_hosts) == ["h1"]
    assert isinstance(result["h1"].exception, OSError)
    assert "in fails_on_h1" in result["h1"].result
    assert result["h1"].severity_level == logging.ERROR
    assert fleet.data.failed_hosts == {"h1"}

    later = rig.run(fleet, own_name)
    assert (list(later), later.skipped) == (["h0", "h2"], ["h1"])
    assert list(rig.run(fleet, own_name, on_failed=True)) == ["h0", "h1", "h2"]
    assert list(rig.run(fleet, own_name, on_good=False, on_failed=True)) == ["h1"]


def test_subtasks_nest_in_order(rig):
    async def inner(task):
        await subtask(task, own_name, name="a")
        await subtask(task, own_name, name="b")

    async def outer(task):
        first = await subtask(task, own_name)
        await subtask(task, inner)
        return first.result.upper()

    results = rig.run(rig.fleet(2), outer)["h1"]
    assert [each.name for each in results] == ["outer", "own_name", "inner"]
    assert results.result == "H1"
    assert isinstance(results[2], MultiResult)
    assert [each.name for each in results[2]] == ["inner", "a", "b"]


def test_a_failed_subtask_stops_its_parent(rig):
    async def parent(task):
        await subtask(task, fails_on_h1)
        await subtask(task, own_name)

    result = rig.run(rig.fleet(2), parent)
    assert (len(result["h0"]), len(result["h1"])) == (3, 2)
    assert isinstance(result["h1"].exception, NornirSubTaskError)
    assert isinstance(result["h1"].exception.result.exception, OSError)


def test_a_failed_subtask_fails_the_host_even_when_caught(rig):
    async def parent(task):
        try:
            await subtask(task, fails_on_h1)
        except NornirSubTaskError as error:
            return f"rolled back {error.task.name}"

    results = rig.run(rig.fleet(2), parent)["h1"]
    assert results.result == "rolled back fails_on_h1"
    assert results.failed


def test_a_progress_task_yields_progress_and_ends_with_its_result(rig):
    def copy(task):
        yield PartialResult(task.host, "half", percent=50)
        yield PartialResult(task.host, "all", percent=100)
        return "copied"

    async def acopy(task):
        yield PartialResult(task.host, "half", percent=50)
        yield PartialResult(task.host, "all", percent=100)
        yield Result(task.host, "copied")

    assert rig.run(rig.fleet(2), rig.pick(copy, acopy))["h1"].result == "copied"
    events, result = rig.follow(rig.fleet(1), rig.pick(copy, acopy))
    seen = [(e.partial.result, e.partial.percent) for e in events if isinstance(e, HostProgress)]
    assert seen == [("half", 50), ("all", 100)]
    assert result["h0"].result == "copied"


def test_events_mirror_the_hooks_and_follow_them(rig):
    async def step(task):
        task.report_progress(PartialResult(task.host))

    async def parent(task):
        await subtask(task, step)

    hooks = {
        HostStarted: "started",
        SubtaskStarted: "subtask_started",
        HostProgress: "progress",
        SubtaskCompleted: "subtask_completed",
        HostCompleted: "completed",
    }
    recorder = Recorder()

    def already_handled(event, stream):
        assert hooks[type(event)] in recorder.hooks(event.host.name)

    events, result = rig.follow(rig.fleet(5, processors=[recorder]), parent, already_handled)
    for name in result:
        own = [event for event in events if event.host.name == name]
        assert [type(event) for event in own] == list(hooks)
        assert recorder.hooks(name) == list(hooks.values())
        assert own[1].task.name == own[3].result.name == "step"
        assert own[-1].result is result[name]
    assert (recorder.calls[0][0], recorder.calls[-1][0]) == ("task_started", "task_completed")


@pytest.mark.parametrize("how", [lambda stream: stream.cancel(), lambda stream: "leave"])
def test_cancelling_or_leaving_stops_running_hosts_and_starts_no_more(rig, marks, how):
    recorder = Recorder()
    fleet = rig.fleet(12, workers=2, processors=[recorder])
    task = rig.pick(reports_until_stopped, reports_then_hangs)
    _, result = rig.follow(fleet, task, stop_at_first_progress(how), marks=marks)

    assert len(result) == 12
    assert all(isinstance(each.exception, TaskCancelledError) for each in result.values())
    started = {name for name, each in result.items() if each.exception.started}
    assert set(marks.all()) <= started
    assert 0 < len(started) < 12
    assert fleet.data.failed_hosts == set(result)
    for name in result:
        assert [h for h in recorder.hooks(name) if h != "progress"] == ["started", "completed"]


def test_except_exception_does_not_stop_a_cancellation(rig, marks):
    def stubborn(task):
        while True:
            try:
                yield PartialResult(task.host)
                time.sleep(0.002)
            except Exception:
                marks.add("swallowed")

    async def astubborn(task):
        while True:
            try:
                yield PartialResult(task.host)
                await pause(task)
            except Exception:
                marks.add("swallowed")

    cancel = stop_at_first_progress(lambda stream: stream.cancel())
    _, result = rig.follow(rig.fleet(1), rig.pick(stubborn, astubborn), cancel)
    assert isinstance(result["h0"].exception, TaskCancelledError)
    assert marks.all() == []


def test_draining_lets_running_hosts_finish(rig, marks):
    async def waits_for_the_drain(task):
        await until(task, lambda: "drained" in marks)
        await pause(task, 0.3)  # for a runner whose drain has a way to travel
        return "finished"

    def on_event(event, stream):
        if "drained" not in marks:
            stream.drain()
            marks.add("drained")

    _, result = rig.follow(rig.fleet(12, workers=2), waits_for_the_drain, on_event)
    unstarted = result.failed_hosts
    assert 0 < len(unstarted) < 12
    for name, results in result.items():
        if name in unstarted:
            assert isinstance(results.exception, TaskCancelledError)
            assert results.exception.started is False
        else:
            assert results.result == "finished"


def test_per_host_timeout_fails_the_slow_host_and_keeps_its_finished_subtasks(rig):
    async def slow_on_h0(task):
        await subtask(task, own_name)
        if task.host.name == "h0":
            await hang(task)

    result = rig.run(rig.fleet(3, workers=1, per_host_timeout=0.5), slow_on_h0)
    assert list(result.failed_hosts) == ["h0"]  # the others' time began when they did
    assert isinstance(result["h0"].exception, TaskTimeoutError)
    assert result["h0"].exception.started is True
    assert [each.name for each in result["h0"]] == ["slow_on_h0", "own_name"]


def test_a_change_made_inside_an_unfinished_subtask_is_in_the_timed_out_hosts_results(rig):
    async def push(task):
        return Result(task.host, changed=True)

    async def deploy(task):
        await subtask(task, push)
        await subtask(task, hang)

    async def parent(task):
        await subtask(task, deploy)

    results = rig.run(rig.fleet(1, per_host_timeout=0.5), parent)["h0"]
    assert results.changed
    assert [(each.name, each.failed) for each in results[1]] == [
        ("deploy", True),
        ("push", False),
        ("hang", True),
    ]


def test_the_runs_timeout_records_running_and_waiting_hosts(rig, marks):
    async def marked(task):
        marks.add(task.host.name)
        await hang(task)

    fleet = rig.fleet(12, workers=1, timeout=0.5)
    result = rig.run(fleet, marked)
    assert all(isinstance(each.exception, TaskTimeoutError) for each in result.values())
    started = {name for name, each in result.items() if each.exception.started}
    assert set(marks.all()) <= started != set(result)
    assert len(fleet.data.failed_hosts) == 12


def test_run_options_override_the_runners_field_by_field(rig):
    fleet = rig.fleet(1, per_host_timeout=0.05, timeout=0)
    _, result = rig.follow(fleet, hang, run_options=RunOptions(timeout=math.inf))
    assert "per_host_timeout of 0.05 s" in str(result["h0"].exception)


def test_deadline_names_are_free_for_the_tasks_own_arguments(rig):
    async def echo(task, timeout, run_options):
        return timeout, run_options

    assert rig.run(rig.fleet(1), echo, timeout=0, run_options="x")["h0"].result == (0, "x")


def test_raise_on_error_raises_after_every_host_and_skips_task_completed(rig):
    for start in (rig.run, rig.follow):
        recorder = Recorder()
        with pytest.raises(NornirExecutionError, match="h1, in fails_on_h1: OSError") as raised:
            start(rig.fleet(3, processors=[recorder]), fails_on_h1, raise_on_error=True)
        assert list(raised.value.result) == ["h0", "h1", "h2"]
        assert list(raised.value.failed_hosts) == ["h1"]
        assert recorder.hooks(None) == ["task_started"]


@pytest.mark.parametrize("hook", ["task_instance_completed", "subtask_instance_completed"])
def test_a_hooks_error_is_raised_after_every_host_with_the_results(rig, hook):
    def fail(self, task, host, result):
        if host.name == "h0":
            raise LookupError("dashboard is down")

    async def parent(task):
        await pause(task)
        return (await subtask(task, own_name)).result

    for start in (rig.run, rig.follow):
        recorder = Recorder()
        fleet = rig.fleet(6, workers=2, processors=[type("Broken", (), {hook: fail})(), recorder])
        with pytest.raises(LookupError) as raised:
            start(fleet, parent)
        assert [each.result for each in raised.value.result.values()] == list(fleet.inventory.hosts)
        assert recorder.hooks("h0")[-1] == "completed"


def test_a_misspelled_argument_is_refused_once_before_any_host(rig):
    def ping(task, count=1): ...

    async def aping(task, count=1): ...

    recorder = Recorder()
    with pytest.raises(TypeError, match=r"no parameter 'cuont' \(did you mean 'count'") as raised:
        rig.run(rig.fleet(3, processors=[recorder]), rig.pick(ping, aping), cuont="s3cret")
    assert "s3cret" not in str(raised.value)
    assert recorder.calls == []
