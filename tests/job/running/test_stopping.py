"""A job's streams and handles, its deadlines, and what a stop leaves behind."""

import asyncio
import threading
import time
from typing import Annotated

import pytest

from hostloom import (
    AsyncioRunner,
    ByHost,
    Connection,
    HostCompleted,
    HostProgress,
    HostStarted,
    RunnerCapabilityError,
    RunOptions,
    SerialRunner,
    ThreadedRunner,
    retry,
)
from tests.job.rig import WAIT, counting_plugin, fleet_of, job_of, statuses
from tests.openssh import eventually


def first(number: int) -> int:
    return number


def count(first: ByHost[int]) -> int:
    return len(first)


def last(first: int, count: int) -> int:
    return first + count


def story(events, host):
    return [
        event.partial.result if type(event) is HostProgress else type(event)
        for event in events
        if event.host is not None and event.host.name == host
    ]


STORY = [HostStarted, "first", None, "last", HostCompleted]


@pytest.mark.parametrize("make", [SerialRunner, ThreadedRunner])
def test_a_stream_has_one_start_each_node_and_one_end_for_a_host(make):
    stream = job_of(fleet_of(2, make()), first, count, last).stream()
    events = list(stream)
    assert story(events, "h0") == story(events, "h1") == STORY
    assert stream.result()["last"] == {"h0": 2, "h1": 3}


def test_a_handle_gives_each_hosts_outputs_and_the_result():
    handle = job_of(fleet_of(2), first, count, last).submit()
    outputs = {one[0].host.name: one[0].result for one in handle.results()}
    assert outputs == {"h0": {"last": 2}, "h1": {"last": 3}}
    assert handle.result().ok


def test_the_async_forms_mirror_the_sync_ones():
    job = job_of(fleet_of(2, AsyncioRunner()), first, count, last)

    async def main():
        events = [event async for event in job.astream()]
        handle = await job.asubmit()
        with pytest.raises(RuntimeError, match="aexecute"):
            job.execute()
        return events, await handle.result(), await job.aexecute()

    events, submitted, executed = asyncio.run(main())
    assert story(events, "h1") == STORY
    assert submitted["last"] == executed["last"] == {"h0": 2, "h1": 3}


def test_an_entry_point_that_the_runner_lacks_is_refused():
    with pytest.raises(RunnerCapabilityError):
        job_of(fleet_of(1, SerialRunner()), first).submit()
    with pytest.raises(RunnerCapabilityError):
        job_of(fleet_of(1), first).astream()


@pytest.mark.parametrize("stop", ["drain", "cancel"])
def test_after_a_stop_no_gather_sees_a_cut_off_fleet(stop):
    inside, release, gathered = threading.Event(), threading.Event(), []

    def early(number: int) -> int:
        inside.set()
        release.wait(WAIT)
        return number

    def first(early: int) -> int:
        return early

    def count(first: ByHost[int]) -> int:
        gathered.append(first)
        return 0

    handle = job_of(fleet_of(3, ThreadedRunner(1)), early, first, count, last).submit()
    assert inside.wait(WAIT)
    getattr(handle, stop)()
    release.set()
    result = handle.result()
    assert statuses(result)["h1"] == statuses(result)["h2"] == "not_started"
    assert statuses(result)["h0"] == "cancelled"
    assert (gathered, result.ok) == ([], False)


def test_leaving_a_stream_starts_no_more_hosts():
    seen = []

    def visit(name: str) -> None:
        seen.append(name)

    with job_of(fleet_of(5, SerialRunner()), visit).stream() as stream:
        next(event for event in stream if type(event) is HostCompleted)
    assert seen == ["h0"]
    assert set(statuses(stream.result()).values()) == {"not_started"}


def test_a_stuck_host_times_out_in_its_node_and_the_others_go_on(concurrent):
    release = threading.Event()

    def first(number: int) -> int:
        if number == 0:
            release.wait(WAIT)
        return number

    job = job_of(fleet_of(3, concurrent()), first, count, last)
    result = job.execute(run_options=RunOptions(per_host_timeout=1))
    release.set()
    assert (statuses(result), result.failures["h0"].node) == ({"h0": "timed_out"}, "first")
    assert result["last"] == {"h1": 3, "h2": 4}


def test_the_connection_of_a_host_whose_thread_is_stuck_is_closed(concurrent):
    release, (plugin, log) = threading.Event(), counting_plugin()

    def stuck(link: Annotated[object, Connection(plugin)]) -> None:
        release.wait(2 * WAIT)

    job_of(fleet_of(1, concurrent()), stuck).execute(run_options=RunOptions(per_host_timeout=1))
    eventually(lambda: log == ["open", "close"])
    release.set()


def test_a_hosts_time_is_summed_over_the_stages(concurrent):
    def first(number: int) -> int:
        time.sleep(0.6)
        return number

    def last(count: int, number: int) -> int:
        time.sleep(0.6)
        return count

    job = job_of(fleet_of(1, concurrent()), first, count, last)
    assert statuses(job.execute(run_options=RunOptions(per_host_timeout=1))) == {"h0": "timed_out"}


def test_a_deadline_ends_the_wait_between_retries():
    tries = []

    @retry(attempts=2, wait=600)
    def flaky(name: str) -> None:
        tries.append(name)
        raise OSError

    job = job_of(fleet_of(1, SerialRunner()), flaky)
    result = job.execute(run_options=RunOptions(per_host_timeout=0.5))
    assert (statuses(result), tries) == ({"h0": "timed_out"}, ["h0"])


def test_the_timeout_gets_past_a_stuck_shared_node(concurrent):
    release = threading.Event()

    def count(first: ByHost[int]) -> int:
        release.wait(WAIT)
        return 0

    job = job_of(fleet_of(2, concurrent()), first, count, last)
    result = job.execute(["first", "last"], run_options=RunOptions(timeout=1))
    release.set()
    assert (result.shared_failure.status, result.shared_failure.node) == ("timed_out", "count")
    assert (result["last"], list(result.failures)) == ({}, ["h0", "h1"])


def test_cancelling_the_caller_stops_the_hosts_and_waits_for_them():
    cleaned = []

    async def main():
        inside = asyncio.Event()

        async def waits(name: str) -> None:
            inside.set()
            try:
                await asyncio.Event().wait()
            finally:
                cleaned.append(name)

        task = asyncio.create_task(job_of(fleet_of(3, AsyncioRunner(1)), waits).aexecute())
        await inside.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert cleaned == ["h0"]


def test_the_fleets_processors_hear_of_each_stage(runner):
    heard = []

    class Listener:
        def task_started(self, task):
            heard.append(task.name)

        def task_instance_completed(self, task, host, result):
            heard.append(host.name)

    fleet = fleet_of(1, runner()).with_processors([Listener()])
    job_of(fleet, first, count, last).execute()
    assert heard == ["stage 1", "h0", "stage 2", "h0"]
