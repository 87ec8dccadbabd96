"""What `RunContext` promises a runner, and runners that don't use it."""

import asyncio
import signal
import sys
import threading

import pytest

from hostloom.fleet import (
    AggregatedResult,
    AsyncioRunner,
    Fleet,
    PartialResult,
    RunnerCapabilityError,
    RunOptions,
    SerialRunner,
    TaskCancelledError,
    TaskLostError,
    TaskTimeoutError,
    ThreadedRunner,
)
from tests.fleet.rig import PATIENCE, Recorder, inventory_of


def name(task):
    return task.host.name


async def aname(task):
    return task.host.name


def run_with(execute, task=name, count=2, **deadlines):
    """The result of a runner that is only `execute`, having checked each host's hooks."""
    runner = type("Mine", (), {"execute": staticmethod(execute)})()
    runner.run_options = RunOptions(**deadlines)
    recorder = Recorder()
    result = Fleet(inventory_of(count), runner, [recorder]).run(task)
    assert [recorder.hooks(host) for host in result] == [["started", "completed"]] * count
    return result


def test_start_host_does_nothing_for_a_recorded_host():
    ran = []

    def execute(task, hosts, run):
        for host in (hosts[0], hosts[0]):
            run.start_host(task.copy(), host)
        assert not run.finished
        run.cancel()
        run.start_host(task.copy(), hosts[1])
        assert run.finished

    result = run_with(execute, lambda task: ran.append(task.host.name))
    assert (ran, list(result.failed_hosts)) == (["h0"], ["h1"])


def test_callbacks_tell_of_each_change_and_once_of_a_cancel_even_if_late():
    calls = []

    def execute(task, hosts, run):
        run.add_change_callback(lambda: calls.append([host.name for host in run.running_hosts()]))
        run.add_cancel_callback(lambda: calls.append("cancel"))
        run.start_host(task.copy(), hosts[0])
        run.cancel()
        run.cancel()
        run.add_cancel_callback(lambda: calls.append("late"))

    run_with(execute)
    assert calls == [["h0"], [], "cancel", [], "late"]


def test_the_next_deadline_is_the_runs_or_a_running_hosts():
    seen = []

    def execute(task, hosts, run):
        run.add_change_callback(lambda: seen.append(run.seconds_to_next_deadline()))
        assert run.options.has_deadlines
        run.start_host(task.copy(), hosts[0])
        assert run.expire() == []

    run_with(execute, count=1, per_host_timeout=1000, timeout=5000)
    assert 0 < seen[0] <= 1000 < seen[1] <= 5000


def test_expire_records_a_host_that_is_still_running():
    entered, gate = threading.Event(), threading.Event()

    def execute(task, hosts, run):
        assert run.seconds_to_next_deadline() is None
        worker = threading.Thread(target=run.start_host, args=(task.copy(), hosts[0]))
        worker.start()
        assert entered.wait(PATIENCE)
        while not (expired := run.expire()):
            gate.wait(run.seconds_to_next_deadline())
        assert (expired, run.finished) == (hosts, True)
        gate.set()
        worker.join()

    result = run_with(execute, lambda _: (entered.set(), gate.wait()), 1, per_host_timeout=0.2)
    assert isinstance(result["h0"].exception, TaskTimeoutError)


def test_hosts_that_a_runner_forgets_are_recorded():
    error = run_with(lambda task, hosts, run: None)["h1"].exception
    assert (type(error), error.started) == (TaskCancelledError, False)


def test_a_runners_own_error_carries_the_results():
    def execute(task, hosts, run):
        run.start_host(task.copy(), hosts[0])
        raise OSError

    with pytest.raises(OSError) as raised:
        run_with(execute)
    assert [each.failed for each in raised.value.result.values()] == [False, True]


def test_hosts_handed_over_are_recorded_only_on_the_runners_word():
    def execute(task, hosts, run):
        assert run.hand_over(hosts[:1]) == hosts[:1]
        run.drain()
        assert not run.finished
        assert run.hand_over(hosts) == []
        assert (run.host_started(hosts[0]), run.host_started(hosts[0])) == (True, False)
        run.host_finished(hosts[0], TaskLostError("the worker died"))
        run.host_finished(hosts[0], OSError())

    result = run_with(execute)
    assert [type(each.exception) for each in result.values()] == [TaskLostError, TaskCancelledError]


class OnlyRun:
    def run(self, task, hosts):
        return AggregatedResult(task.name, **{h.name: task.copy().start(h) for h in hosts[::-1]})


class OnlyArun:
    async def arun(self, task, hosts):
        return AggregatedResult(task.name, **{h.name: await task.copy().astart(h) for h in hosts})


def test_a_runner_without_the_streaming_protocols_has_only_its_plain_entry_point():
    plain, awaited = Fleet(inventory_of(2), OnlyRun()), Fleet(inventory_of(2), OnlyArun())
    for result in (plain.run(name), asyncio.run(awaited.arun(aname))):
        assert [each.result for each in result.values()] == ["h0", "h1"]
    for start in (plain.submit, plain.stream, plain.astream, awaited.submit, awaited.astream):
        for task in (name, aname):
            with pytest.raises(RunnerCapabilityError):
                start(task)
    with pytest.raises(RunnerCapabilityError, match=r"use arun\(\)"):
        asyncio.run(awaited.asubmit(aname))


@pytest.mark.parametrize("base", [SerialRunner, ThreadedRunner])
def test_a_subclass_may_override_run_to_try_failed_hosts_again(base):
    class Twice(base):
        def run(self, task, hosts):
            result = super().run(task, hosts)
            result.update(super().run(task, [h for h in hosts if result[h.name].failed]))
            return result

    tries, recorder = [], Recorder()

    def flaky(task):
        tries.append(task.host.name)
        task.run(name)
        yield PartialResult(task.host)
        assert task.host.name == "h0" or tries.count("h1") == 2

    fleet = Fleet(inventory_of(2), Twice(), [recorder])
    assert not fleet.run(flaky).failed
    assert (sorted(tries), fleet.data.failed_hosts) == (["h0", "h1", "h1"], set())
    assert recorder.hooks("h1") == recorder.hooks("h0")
    assert len(recorder.hooks("h0")) == 5


def test_a_plain_runner_may_start_a_host_again():
    class Twice:
        def run(self, task, hosts):
            task.copy().start(hosts[0])
            return AggregatedResult(task.name, h0=task.copy().start(hosts[0]))

    answers = iter([0, 1])
    assert Fleet(inventory_of(1), Twice()).run(lambda task: 1 / next(answers))["h0"].result == 1


def test_a_runner_may_pass_batches_to_an_asyncio_runner():
    class Batches:
        async def arun(self, task, hosts):
            result = await AsyncioRunner().arun(task, hosts[2:])
            result.update(await AsyncioRunner().arun(task, hosts[:2]))
            return result

    result = asyncio.run(Fleet(inventory_of(3), Batches()).arun(aname))
    assert [each.result for each in result.values()] == ["h0", "h1", "h2"]


@pytest.mark.parametrize("runner", [SerialRunner(timeout=600), ThreadedRunner(2)], ids=type)
def test_a_signal_handler_may_cancel_wherever_it_finds_the_main_thread(runner):
    def cancelled_at(moment):
        stream = Fleet(inventory_of(4), runner).stream(name)
        moments = iter(range(moment, -1, -1))

        def interrupt(frame, event, argument):  # a handler runs at just such points
            if event in ("call", "c_return") and next(moments, None) == 0:
                signal.raise_signal(signal.SIGINT)

        signal.signal(signal.SIGINT, lambda *_: stream.cancel())
        sys.setprofile(interrupt)
        try:
            events = list(stream)
        finally:
            sys.setprofile(None)
        assert (len(events), len(stream.result())) == (8, 4)
        return next(moments, None) is None

    if threading.current_thread() is not threading.main_thread():
        pytest.skip("only the main thread handles signals")
    before, moment = signal.getsignal(signal.SIGINT), 0
    try:
        while cancelled_at(moment):
            moment += 1
    finally:
        signal.signal(signal.SIGINT, before)
    assert moment
