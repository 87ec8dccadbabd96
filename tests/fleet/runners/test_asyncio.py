import asyncio
import contextlib
import contextvars
import threading

import pytest

from hostloom.fleet import (
    AsyncioRunner,
    Fleet,
    NornirSubTaskError,
    PartialResult,
    Result,
    RunOptions,
    TaskCancelledError,
    TaskTimeoutError,
)
from tests.fleet.outside_runners import WorkerLoopRunner
from tests.fleet.rig import Recorder, inventory_of


def fleet_of(count, *args, processors=None, **kwargs):
    return Fleet(inventory_of(count), AsyncioRunner(*args, **kwargs), processors)


class Sleepers:
    """A task that waits for ever, and takes a few turns of the loop to clean up."""

    def __init__(self):
        self.asleep, self.cleaned = [], []

    async def __call__(self, task):
        self.asleep.append(task.host.name)
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.01)
            self.cleaned.append(task.host.name)

    async def reach(self, count):
        while len(self.asleep) < count:
            await asyncio.sleep(0)


def test_only_running_hosts_have_an_asyncio_task_and_none_has_a_thread():
    async def main():
        together, threads = asyncio.Barrier(5), threading.active_count()

        async def meet(task):
            await together.wait()
            assert threading.active_count() <= threads
            return len(asyncio.all_tasks())

        return await fleet_of(100, 5).arun(meet)

    assert max(each.result for each in asyncio.run(main()).values()) == 6


@pytest.mark.parametrize("runner", [AsyncioRunner, WorkerLoopRunner])
def test_cancelling_arun_waits_for_cleanup_and_records_nothing(runner):
    sleepers, recorder = Sleepers(), Recorder()
    fleet = Fleet(inventory_of(9), runner(3), [recorder])

    async def main():
        run = asyncio.create_task(fleet.arun(sleepers))
        await sleepers.reach(3)
        run.cancel()
        with pytest.raises(asyncio.CancelledError):
            await run
        assert sorted(sleepers.cleaned) == sleepers.asleep == ["h0", "h1", "h2"]
        assert len(asyncio.all_tasks()) == 1

    asyncio.run(main())
    assert {hook for hook, _, _ in recorder.calls} == {"task_started", "started"}
    assert not fleet.data.failed_hosts


def test_a_loop_that_ends_under_a_background_run_lets_its_hosts_clean_up():
    sleepers = Sleepers()

    async def main():
        await fleet_of(5, 2).asubmit(sleepers)
        await sleepers.reach(2)

    asyncio.run(main())
    assert sorted(sleepers.cleaned) == ["h0", "h1"]


@pytest.mark.parametrize("stop", ["cancel", "per_host_timeout", "timeout"])
def test_a_host_is_interrupted_where_it_awaits_and_cleans_up_before_the_result(stop):
    sleepers = Sleepers()

    async def main():
        handle = await fleet_of(2, **({} if stop == "cancel" else {stop: 0.2})).asubmit(sleepers)
        if stop == "cancel":
            await sleepers.reach(2)
            handle.cancel()
        result = await handle.result()
        assert sorted(sleepers.cleaned) == ["h0", "h1"]
        return result

    error = asyncio.run(main())["h1"].exception
    assert type(error) is (TaskCancelledError if stop == "cancel" else TaskTimeoutError)


def test_cleanup_that_hangs_past_a_deadline_is_interrupted_again(monkeypatch):
    monkeypatch.setattr("hostloom.fleet.run.running_host.CLEANUP_SECONDS", 0.01)

    async def hangs_twice(task):
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.Event().wait()

    result = asyncio.run(fleet_of(1, per_host_timeout=0.1).arun(hangs_twice))
    assert isinstance(result["h0"].exception, TaskTimeoutError)


async def cancels_a_helper(task):
    helper = asyncio.create_task(asyncio.sleep(600))
    if task.host.name == "h1":
        helper.cancel()
        await helper
    helper.cancel()


async def cancels_itself(task):
    if task.host.name == "h1":
        asyncio.current_task().cancel()
    await asyncio.sleep(0)


@pytest.mark.parametrize("task", [cancels_a_helper, cancels_itself])
def test_a_tasks_own_cancelled_error_fails_only_its_host(task):
    result = asyncio.run(fleet_of(4, 1).arun(task))
    assert (list(result.failed_hosts), len(result)) == (["h1"], 4)
    assert isinstance(result["h1"].exception, asyncio.CancelledError)


def test_a_subtasks_own_cancelled_error_fails_that_subtask():
    async def parent(task):
        await task.arun(cancels_a_helper)

    results = asyncio.run(fleet_of(2).arun(parent))["h1"]
    assert isinstance(results[0].exception, NornirSubTaskError)
    assert isinstance(results[1].exception, asyncio.CancelledError)


def test_a_tasks_own_timeout_works_around_a_subtask():
    async def parent(task):
        async with asyncio.timeout(0.01):
            await task.arun(Sleepers())

    assert isinstance(asyncio.run(fleet_of(1).arun(parent))["h0"].exception, TimeoutError)


def test_a_task_runs_to_its_end_after_yielding_its_result():
    log = []

    @contextlib.asynccontextmanager
    async def transaction(fails):
        yield
        if fails:
            raise OSError("the commit failed")
        log.append("committed")

    async def task(task):
        async with transaction(fails=task.host.name == "h1"):
            yield Result(task.host, "final")
        yield PartialResult(task.host)

    result = asyncio.run(fleet_of(2).arun(task))
    assert (result["h0"].result, result["h0"].failed, log) == ("final", False, ["committed"])
    assert isinstance(result["h1"].exception, OSError)


def test_a_second_result_fails_the_host_and_names_the_fix():
    log = []

    async def task(task):
        try:
            yield Result(task.host, "first")
            yield Result(task.host, "second")
            log.append("went on")
        finally:
            log.append("closed")

    assert "`return` after" in str(asyncio.run(fleet_of(1).arun(task))["h0"].exception)
    assert log == ["closed"]


def test_a_host_does_not_inherit_the_previous_hosts_context():
    site = contextvars.ContextVar("site", default="unset")

    async def task(task):
        before = site.get()
        site.set(task.host.name)
        return before

    assert {each.result for each in asyncio.run(fleet_of(3, 1).arun(task)).values()} == {"unset"}


def test_giving_up_on_a_handles_result_leaves_the_run_going():
    async def main():
        gate = asyncio.Event()

        async def task(task):
            yield PartialResult(task.host, percent=10)
            await gate.wait()

        handle = await fleet_of(2).asubmit(task)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(handle.result(), 0.01)
        gate.set()
        assert [each.host.name async for each in handle.results()] == ["h0", "h1"]
        assert len([event async for event in handle.events()]) == 6
        assert handle.progress()["h1"].percent == 10
        assert not (await handle.result()).failed

    asyncio.run(main())


def test_a_bare_break_cancels_an_async_stream():
    sleepers, fleet = Sleepers(), fleet_of(9, 2)

    async def main():
        stream = fleet.astream(sleepers)
        async for _ in stream:
            break
        return await stream.result()

    assert len(asyncio.run(main()).failed_hosts) == 9
    assert sorted(sleepers.cleaned) == sleepers.asleep == ["h0", "h1"]


def eager_loop():
    if not hasattr(asyncio, "eager_task_factory"):
        pytest.skip("eager tasks came with Python 3.12")
    loop = asyncio.new_event_loop()
    loop.set_task_factory(asyncio.eager_task_factory)
    return loop


@pytest.mark.parametrize(
    "loop", [eager_loop, lambda: pytest.importorskip("uvloop").new_event_loop()]
)
def test_other_loops_run_many_hosts_and_keep_a_handles_deadline(loop):
    async def task(task):
        if task.host.name == "h0":
            await asyncio.Event().wait()

    async def main():
        handle = await fleet_of(3000, 2).asubmit(task, run_options=RunOptions(0.5))
        return await handle.result()

    with asyncio.Runner(loop_factory=loop) as runner:
        result = runner.run(main())
    assert (list(result.failed_hosts), len(result)) == (["h0"], 3000)


def test_returning_a_subtask_without_awaiting_it_is_no_success():
    async def change(task): ...

    async def forgetful(task):
        return task.arun(change)

    results = asyncio.run(fleet_of(1).arun(forgetful))["h0"]
    assert results.failed
    assert "return await" in str(results.exception)
