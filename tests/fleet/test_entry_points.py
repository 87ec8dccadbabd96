"""Which runner supports which entry point, and on which thread each hook runs."""

import asyncio
import functools
import threading

import pytest

from hostloom.fleet import (
    AsyncioRunner,
    AsyncRunnerPlugin,
    AsyncStreamingRunner,
    AsyncTaskOnSyncRunError,
    Fleet,
    PartialResult,
    RunnerCapabilityError,
    RunnerPlugin,
    SerialRunner,
    StreamingRunner,
    SyncTaskOnAsyncRunError,
    ThreadedRunner,
)
from tests.fleet.rig import PATIENCE, Recorder, eventually, hang, inventory_of

PER_HOST = ("started", "subtask_started", "progress", "subtask_completed", "completed")


def step(task):
    task.report_progress(PartialResult(task.host))


def where(task):
    task.run(step)
    return threading.current_thread()


async def awhere(task):
    return where(task)


def enter(fleet, entry_point, task=None):
    """Call an entry point with a task of its kind, and wait for the result."""

    async def on_loop():
        started = getattr(fleet, entry_point)(task or awhere)
        if entry_point == "arun":
            return await started
        return await (await started if entry_point == "asubmit" else started).result()

    if entry_point.startswith("a"):
        return asyncio.run(on_loop())
    started = getattr(fleet, entry_point)(task or where)
    return started if entry_point == "run" else started.result()


SUPPORTED = {
    SerialRunner: {"run": "caller", "stream": "caller"},
    ThreadedRunner: {"run": "worker", "submit": "worker", "stream": "worker"},
    AsyncioRunner: {"arun": "caller", "asubmit": "caller", "astream": "caller"},
}


@pytest.mark.parametrize("entry_point", ["run", "submit", "stream", "arun", "asubmit", "astream"])
@pytest.mark.parametrize("runner", SUPPORTED)
def test_each_runner_supports_its_entry_points_and_refuses_the_rest(runner, entry_point):
    recorder = Recorder()
    fleet = Fleet(inventory_of(3), runner(), [recorder])
    if entry_point not in SUPPORTED[runner]:
        with pytest.raises(RunnerCapabilityError, match=rf"{runner.__name__} .* {entry_point}\("):
            enter(fleet, entry_point)
        assert recorder.calls == []
        return

    caller = threading.current_thread()
    result = enter(fleet, entry_point)
    assert recorder.threads("task_started") == {caller}
    for name, results in result.items():
        assert (results.result is caller) == (SUPPORTED[runner][entry_point] == "caller")
        assert recorder.hooks(name) == list(PER_HOST)
        assert recorder.threads(*PER_HOST, host=name) == {results.result}
    [completer] = recorder.threads("task_completed")
    in_background = runner is ThreadedRunner and entry_point != "run"
    assert completer.name == ("hostloom-run" if in_background else caller.name)


def test_threaded_hosts_cancelled_unstarted_are_announced_by_the_canceller():
    recorder, gate = Recorder(), threading.Event()
    fleet = Fleet(inventory_of(2), ThreadedRunner(1), [recorder])
    handle = fleet.submit(lambda task: gate.wait(PATIENCE))
    next(handle.events())
    handle.cancel()
    assert recorder.threads("started", "completed", host="h1") == {threading.current_thread()}
    gate.set()
    handle.result()


def test_threaded_hosts_timed_out_unstarted_are_announced_by_the_coordinator():
    recorder, gate = Recorder(), threading.Event()
    fleet = Fleet(inventory_of(2), ThreadedRunner(1, timeout=0.3), [recorder])
    fleet.submit(lambda task: gate.wait(PATIENCE)).result()
    gate.set()
    assert recorder.threads("started", "completed", host="h1") == recorder.threads("task_completed")


@pytest.mark.parametrize("timeout", [0, None])
def test_serial_hosts_recorded_without_running_are_announced_on_the_caller(timeout):
    recorder = Recorder()
    with Fleet(inventory_of(2), SerialRunner(timeout=timeout), [recorder]).stream(where) as stream:
        next(stream)
    assert stream.result()["h1"].exception.started is False
    assert recorder.threads("started", "completed", host="h1") == {threading.current_thread()}


@pytest.mark.parametrize("by", ["timeout", "another thread"])
def test_asyncio_hosts_recorded_without_running_are_announced_on_the_loop_or_the_canceller(by):
    recorder = Recorder()

    async def main():
        runner = AsyncioRunner(1, timeout=0.05 if by == "timeout" else None)
        handle = await Fleet(inventory_of(2), runner, [recorder]).asubmit(hang)
        await anext(handle.events())
        canceller = threading.Thread(target=handle.cancel)
        if by != "timeout":
            canceller.start()
        await handle.result()
        return threading.current_thread() if by == "timeout" else canceller

    assert {asyncio.run(main())} == recorder.threads("started", "completed", host="h1")
    eventually(lambda: recorder.hooks(None) == ["task_started", "task_completed"])


class AsyncCallable:
    async def __call__(self, task):
        return "called"


async def ayields(task):
    yield PartialResult(task.host)


@pytest.mark.parametrize("task", [awhere, ayields, functools.partial(awhere), AsyncCallable()])
@pytest.mark.parametrize("entry_point", ["run", "submit", "stream"])
def test_an_async_task_is_refused_by_plain_entry_points(entry_point, task):
    with pytest.raises(AsyncTaskOnSyncRunError, match=rf"use a{entry_point}\(\)"):
        enter(Fleet(inventory_of(1)), entry_point, task)
    assert not enter(Fleet(inventory_of(1), AsyncioRunner()), f"a{entry_point}", task).failed


@pytest.mark.parametrize("entry_point", ["arun", "asubmit", "astream"])
def test_a_plain_task_is_refused_by_async_entry_points(entry_point):
    with pytest.raises(SyncTaskOnAsyncRunError, match="where is not an `async def`"):
        enter(Fleet(inventory_of(1), AsyncioRunner()), entry_point, where)


def test_a_coroutine_behind_a_plain_decorator_is_never_stored_as_a_result():
    @functools.wraps(awhere)
    def decorated(task):
        return awhere(task)

    results = Fleet(inventory_of(1)).run(decorated)["h0"]
    assert isinstance(results.exception, AsyncTaskOnSyncRunError)
    assert not enter(Fleet(inventory_of(1), AsyncioRunner()), "arun", decorated).failed


def test_a_subtask_of_the_wrong_kind_fails_its_parent():
    async def runs_async(task):
        task.run(awhere)

    async def awaits_plain(task):
        await task.arun(where)

    for parent, error in [
        (runs_async, AsyncTaskOnSyncRunError),
        (awaits_plain, SyncTaskOnAsyncRunError),
    ]:
        result = enter(Fleet(inventory_of(1), AsyncioRunner()), "arun", parent)
        assert isinstance(result["h0"].exception, error)


def test_a_runner_may_declare_that_its_plain_entry_points_take_async_tasks():
    class OwnLoop:
        accepts_async_tasks = True

        def execute(self, task, hosts, run):
            asyncio.run(AsyncioRunner().aexecute(task, hosts, run))

    fleet = Fleet(inventory_of(2), OwnLoop())
    assert not fleet.run(awhere).failed
    assert not fleet.submit(awhere).result().failed
    with pytest.raises(SyncTaskOnAsyncRunError):
        fleet.run(where)


def test_the_runners_meet_their_protocols():
    for runner in (SerialRunner(), ThreadedRunner()):
        assert isinstance(runner, RunnerPlugin)
        assert isinstance(runner, StreamingRunner)
        assert not runner.run_options.has_deadlines
    assert isinstance(AsyncioRunner(), AsyncRunnerPlugin)
    assert isinstance(AsyncioRunner(), AsyncStreamingRunner)
