"""Steps on an event loop: each starts when what it reads is ready, and none outlives the run."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextvars import Context, ContextVar, copy_context
from heapq import heappop

from hostloom.graph.run.loop import Values
from hostloom.graph.run.offload import EXECUTOR, HeldThread, joined_chains
from hostloom.graph.run.schedule import Schedule, ScheduleState
from hostloom.graph.run.steps import Step, is_bound_to_thread, note_failure

# The one thread of a run's nodes that give or read SQLite's objects. Its branches share it.
BOUND_THREAD: ContextVar[Executor | None] = ContextVar("BOUND_THREAD", default=None)


class LoopSchedule(Schedule):
    """A schedule that also knows which of its steps go to threads, and which share one."""

    def __init__(self, steps: Sequence[Step], outputs: Sequence[str]) -> None:
        super().__init__(joined_chains(steps, outputs), outputs)
        single = set(map(id, steps))
        self.joined = {place for place, step in enumerate(self.steps) if id(step) not in single}
        moved = {
            place
            for place, step in enumerate(self.steps)
            if step.is_async and not step.node.is_async
        }
        self.bound = {place for place in moved if is_bound_to_thread(self.steps[place].node)}
        # Those that may take over the thread of a step that they read, and those steps.
        self.chained: set[int] = set()
        for place in (moved := moved - self.bound):
            if followers := moved.intersection(self.readers[place]):
                self.chained |= {place, *followers}

    async def run_with_bound_thread(self, values: Values) -> Values:
        """`run`, for a plan that has nodes which are bound to a thread, in a block or not."""
        token = BOUND_THREAD.set(thread := ThreadPoolExecutor(1, "hostloom-node"))
        try:
            return await self.run(values)
        finally:
            BOUND_THREAD.reset(token)
            thread.shutdown(wait=False)

    async def run(self, values: Values) -> Values:
        """Run the steps on `values`, and give the outputs."""
        await _ScheduledRun(self, values).run()
        return {name: values[name] for name in self.outputs}


class _ScheduledRun(ScheduleState):
    """One run. Only the loop's thread touches it."""

    def __init__(self, schedule: LoopSchedule, values: Values) -> None:
        super().__init__(schedule, values)
        self._schedule = schedule
        self._threads: dict[int, HeldThread] = {}  # by the place of the step that has each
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
        for thread in self._threads.values():  # passed to a step that a failure kept from starting
            thread.shutdown()
        if self._error is not None:
            try:
                raise self._error
            finally:
                self._error = None  # or its traceback would hold it through this frame

    def _start_ready(self) -> None:
        if self._starting:  # under an eager task factory, a node can end as it is started
            return
        self._starting = True
        while self.ready and self._error is None:
            place = heappop(self.ready)
            step = self.steps[place]
            if step.is_async:
                task = self._loop.create_task(self._await(place), context=self._context_for(place))
                self._tasks[task] = place
                task.add_done_callback(self._on_done)
                continue
            try:
                self.keep(place, self._context.copy().run(step.call, *self.take(step)))
            except BaseException as error:
                self._fail(place, error)
        self._starting = False

    async def _await(self, place: int) -> None:
        step = self.steps[place]
        try:
            self.keep(place, await step.call(*self.take(step)))
        except GeneratorExit:
            raise
        except BaseException as error:
            self._fail(place, error)
        else:
            if place in self._threads:
                self._pass_thread_on(place)
            self._start_ready()

    def _context_for(self, place: int) -> Context:
        context = self._context.copy()
        if place in self._schedule.chained:
            if place not in self._threads:
                self._threads[place] = HeldThread(self._loop)
            context.run(EXECUTOR.set, self._threads[place])
        elif place in self._schedule.bound:
            context.run(EXECUTOR.set, context.get(BOUND_THREAD))
        return context

    def _pass_thread_on(self, place: int) -> None:
        """Give the step's thread to the first of its readers that can start now, or free it."""
        thread = self._threads.pop(place)
        for reader in self._schedule.readers[place] if self._error is None else ():
            if reader in self._schedule.chained and not self.waiting[reader]:
                self._threads[reader] = thread
                return
        thread.shutdown()

    def _on_done(self, task: asyncio.Task[None]) -> None:
        place = self._tasks.pop(task)
        if place in self._threads:
            self._threads.pop(place).shutdown()
        if self.waiting[place] == 0:  # cancelled before it began, unless the run has its error
            self._fail(place, asyncio.CancelledError())
        if not self._tasks and self._all_done is not None and not self._all_done.done():
            self._all_done.set_result(None)

    def _fail(self, place: int, error: BaseException) -> None:
        if self._error is not None:
            return
        step = self.steps[place]
        if isinstance(error, asyncio.CancelledError):
            if self._all_done is not None and self._all_done.cancelled():
                return  # the caller is cancelled too, and will say so when it wakes
            cause, error = error, RuntimeError(f"node {step.node.name!r} was cancelled")
            error.__cause__ = cause
        if place not in self._schedule.joined:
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
