"""One way to drive every runner, so that a test is written once.

A test's task is an `async def` that awaits only the helpers below. For a runner of plain tasks the
rig steps it by hand. Tasks and tests signal each other through files, which also reach a runner
whose hosts are in other processes.
"""

import asyncio
import functools
import inspect
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hostloom.fleet import Fleet
from hostloom.inventory import Host, Hosts, Inventory

PATIENCE = 30


def inventory_of(count, **fields):
    return Inventory(hosts=Hosts({f"h{i}": Host(f"h{i}", **fields) for i in range(count)}))


@dataclass
class Rig:
    make_runner: Callable  # (num_workers, **deadlines) -> a runner
    async_tasks: bool = False
    async_entry_points: bool = False
    concurrent: bool = True

    def fleet(self, count, workers=4, processors=None, **deadlines):
        return Fleet(inventory_of(count), self.make_runner(workers, **deadlines), processors)

    def pick(self, plain_task, async_task):
        return async_task if self.async_tasks else plain_task

    def adapt(self, task):
        return plain(task) if inspect.iscoroutinefunction(task) and not self.async_tasks else task

    def run(self, fleet, task, **kwargs):
        if self.async_entry_points:
            return asyncio.run(fleet.arun(task, **kwargs))
        return fleet.run(self.adapt(task), **kwargs)

    def follow(self, fleet, task, on_event=lambda event, stream: None, keep=True, **kwargs):
        """Stream a run to its end, or until `on_event` returns "leave". Gives events and result."""
        events = []

        def leaves(event, stream):
            if keep:
                events.append(event)
            return on_event(event, stream) == "leave"

        async def on_loop():
            async with fleet.astream(task, **kwargs) as stream:
                async for event in stream:
                    if leaves(event, stream):
                        break
            assert len([each for each in asyncio.all_tasks() if not each.cancelling()]) == 1
            return await stream.result()

        if self.async_entry_points:
            return events, asyncio.run(on_loop())
        with fleet.stream(self.adapt(task), **kwargs) as stream:
            for event in stream:
                if leaves(event, stream):
                    break
        return events, stream.result()


def plain(body):
    def task(task, **kwargs):
        try:
            body(task, **kwargs).send(None)
        except StopIteration as end:
            return end.value
        raise AssertionError("the task awaited something real")

    return functools.update_wrapper(task, body, ("__name__",), ())


def on_a_loop():
    return asyncio._get_running_loop() is not None


async def pause(task, seconds=0.002):
    """Wait a little, where the host can be stopped."""
    if on_a_loop():
        await asyncio.sleep(seconds)
    else:
        time.sleep(seconds)
        task.checkpoint()


async def until(task, condition):
    give_up = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < give_up
        await pause(task)


async def hang(task):
    await until(task, lambda: False)


async def subtask(task, body, **kwargs):
    return await task.arun(body, **kwargs) if on_a_loop() else task.run(plain(body), **kwargs)


def eventually(condition):
    give_up = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.002)


# Those from before this test, such as the SSH loop's, which lives as long as the process.
EARLIER_THREADS = set()


def our_threads():
    ours = {each for each in threading.enumerate() if each.name.startswith("hostloom-")}
    return ours - EARLIER_THREADS


@dataclass
class Marks:
    folder: Path

    def add(self, name):
        (self.folder / name).touch(exist_ok=False)

    def __contains__(self, name):
        return (self.folder / name).exists()

    def all(self):
        return sorted(path.name for path in self.folder.iterdir())


class Recorder:
    """A processor that notes each hook, its host and its thread."""

    def __init__(self):
        self.calls = []

    def _note(self, hook, host=None):
        self.calls.append((hook, host and host.name, threading.current_thread()))

    def hooks(self, host):
        return [hook for hook, name, _ in self.calls if name == host]

    def threads(self, *hooks, host=...):
        return {
            thread for hook, name, thread in self.calls if hook in hooks and host in (name, ...)
        }

    def task_started(self, task):
        self._note("task_started")

    def task_completed(self, task, result):
        self._note("task_completed")

    def task_instance_started(self, task, host):
        self._note("started", host)

    def task_instance_completed(self, task, host, result):
        self._note("completed", host)

    def subtask_instance_started(self, task, host):
        self._note("subtask_started", host)

    def subtask_instance_completed(self, task, host, result):
        self._note("subtask_completed", host)

    def task_instance_progress(self, task, host, partial):
        self._note("progress", host)
