"""Steps on an event loop: each starts when what it reads is ready, and none outlives the run."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Sequence
from contextvars import copy_context
from dataclasses import replace
from heapq import heappop, heappush
from typing import Any

from hostloom.graph.run.loop import Values
from hostloom.graph.run.steps import Call, Step, note_failure


def offloaded(step: Step) -> Step:
    """The step in a thread, if it calls a plain function of the user's."""
    if step.is_async or not step.node.runs_user_code:
        return step
    return replace(step, call=in_thread(step.call), is_async=True)


def in_thread(call: Call) -> Call:
    """`call` in the loop's default executor. Cancelled, it stops waiting and drops the result."""

    def outcome(*args: object) -> tuple[Any, BaseException | None]:
        # Returned, not raised: a future refuses StopIteration and replaces a TimeoutError.
        try:
            return call(*args), None
        except BaseException as error:
            return None, error

    async def threaded(*args: object) -> Any:
        loop = asyncio.get_running_loop()
        value, error = await loop.run_in_executor(None, copy_context().run, outcome, *args)
        if error is not None:
            raise error
        return value

    return threaded


class Schedule:
    """Who waits for whom among steps, by their places in the list. Runs share it."""

    def __init__(self, steps: Sequence[Step], outputs: Sequence[str]) -> None:
        self.steps, self.outputs = steps, outputs
        place_of = {step.node.name: place for place, step in enumerate(steps)}
        self.readers: list[list[int]] = [[] for _ in steps]
        self.waiting = [0] * len(steps)
        for place, step in enumerate(steps):
            for name in step.reads:
                if name in place_of:
                    self.readers[place_of[name]].append(place)
                    self.waiting[place] += 1
        self.first = [place for place, count in enumerate(self.waiting) if not count]
        self.uses = dict(Counter([*outputs, *(name for step in steps for name in step.reads)]))

    async def run(self, values: Values) -> Values:
        """Run the steps on `values`, and give the outputs."""
        await _ScheduledRun(self, values).run()
        return {name: values[name] for name in self.outputs}


class _ScheduledRun:
    """One run. Only the loop's thread touches it."""

    def __init__(self, schedule: Schedule, values: Values) -> None:
        self._steps, self._readers = schedule.steps, schedule.readers
        self._values = values
        self._waiting = schedule.waiting.copy()
        self._uses = schedule.uses.copy()  # by value: the reads still to come
        self._ready = schedule.first.copy()  # a heap
        self._loop = asyncio.get_running_loop()
        self._context = copy_context()  # each node gets a copy
        self._tasks: dict[asyncio.Task[None], int] = {}  # those not yet seen to be done
        self._error: BaseException | None = None  # the first; once it is set, nothing starts
        self._all_done: asyncio.Future[None] | None = None  # what the caller waits on
        self._starting = False

    async def run(self) -> None:
        self._start_ready()
        while self._tasks:
            self._all_done = self._loop.create_future()
            try:
                await self._all_done
            except asyncio.CancelledError as cancellation:
                self._stop(cancellation)
        if self._error is not None:
            try:
                raise self._error
            finally:
                self._error = None  # or its traceback would hold it through this frame

    def _start_ready(self) -> None:
        if self._starting:  # under an eager task factory, a node can end as it is started
            return
        self._starting = True
        while self._ready and self._error is None:
            place = heappop(self._ready)
            step = self._steps[place]
            if step.is_async:
                task = self._loop.create_task(self._await(place), context=self._context.copy())
                self._tasks[task] = place
                task.add_done_callback(self._on_done)
                continue
            try:
                self._keep(place, self._context.copy().run(step.call, *self._take(step)))
            except BaseException as error:
                self._fail(place, error)
        self._starting = False

    async def _await(self, place: int) -> None:
        step = self._steps[place]
        try:
            self._keep(place, await step.call(*self._take(step)))
        except GeneratorExit:
            raise
        except BaseException as error:
            self._fail(place, error)
        else:
            self._start_ready()

    def _take(self, step: Step) -> list[object]:
        """The step's arguments. The run lets go of those that no other step will read."""
        values, uses, arguments = self._values, self._uses, []
        for name in step.reads:
            uses[name] = left = uses[name] - 1
            arguments.append(values[name] if left else values.pop(name))
        return arguments

    def _keep(self, place: int, value: object) -> None:
        self._values[self._steps[place].node.name] = value
        waiting = self._waiting
        waiting[place] = -1
        for reader in self._readers[place]:
            waiting[reader] = left = waiting[reader] - 1
            if not left:
                heappush(self._ready, reader)

    def _on_done(self, task: asyncio.Task[None]) -> None:
        place = self._tasks.pop(task)
        if self._waiting[place] == 0:  # cancelled before it began, unless the run has its error
            self._fail(place, asyncio.CancelledError())
        if not self._tasks and self._all_done is not None and not self._all_done.done():
            self._all_done.set_result(None)

    def _fail(self, place: int, error: BaseException) -> None:
        if self._error is not None:
            return
        step = self._steps[place]
        if isinstance(error, asyncio.CancelledError):
            if self._all_done is not None and self._all_done.cancelled():
                return  # the caller is cancelled too, and will say so when it wakes
            cause, error = error, RuntimeError(f"node {step.node.name!r} was cancelled")
            error.__cause__ = cause
        note_failure(error, step.node.name)
        self._stop(error)

    def _stop(self, error: BaseException) -> None:
        """Cancel each node once. Nothing that happens after that interrupts its cleanup."""
        if self._error is None:
            self._error = error
            current = asyncio.current_task()
            for task in self._tasks:
                if task is not current:
                    task.cancel()
