"""One host while its task runs: calls the task and its subtasks, and stops them when told to."""

import asyncio
import copy
from collections import defaultdict
from collections.abc import Callable, Generator
from contextlib import suppress
from contextvars import copy_context
from threading import RLock
from time import monotonic
from typing import Any

from hostloom.fleet.errors import TaskCancelledError, TaskStoppedError
from hostloom.fleet.events import HostProgress, SubtaskCompleted, SubtaskStarted
from hostloom.fleet.results import MultiResult, PartialResult, Result
from hostloom.fleet.run import calling, overdue
from hostloom.fleet.run.deadlines import Deadlines
from hostloom.fleet.run.failures import failed_result, stopped_results, with_stop
from hostloom.fleet.run.notifier import Notifier
from hostloom.fleet.task import CURRENT, Task

# A host past its deadline gets this long to clean up, then is interrupted again.
CLEANUP_SECONDS = 5.0
_RECHECK_SECONDS = 0.05


class RunningHost:
    """Shared by a host's task and its subtasks, as their `control`.

    It doesn't keep the task, which refers to it: the cycle would hold every host's arguments
    until the collector ran.
    """

    # Why the host must stop. Set under the run's lock; each checkpoint raises a copy.
    stop: TaskStoppedError | None = None
    # The host has its final result. Nothing more is announced for it.
    recorded = False
    # The run's caller has gone, so the host gets no result.
    abandoned = False
    # The error of a `task_instance_started` hook. The task doesn't run.
    refusal: BaseException | None = None
    # Something other than `interrupt` cancelled the asyncio task while it ran this host.
    cancelled_from_outside = False
    # The task has been told to stop, so whatever it returns is not a finished piece of work.
    _told = False
    # It was recorded while its task was still at work, and not on a loop that can interrupt it.
    _overdue = False
    # The asyncio task that is inside the host's function, and the cancellations sent to it.
    _coroutine: asyncio.Task[Any] | None = None
    _interrupts = 0
    _reminder: asyncio.TimerHandle | None = None

    def __init__(self, deadline: float | None, deadlines: Deadlines, notifier: Notifier) -> None:
        self.deadline = deadline
        self._deadlines = deadlines
        self._notifier = notifier
        # Held while one of this host's events is announced, which keeps them in order even when
        # another thread records the host. Taken before the run's lock, never after it.
        self.lock = RLock()
        self._subtasks: dict[Task, None] = {}  # begun and not ended, oldest first; under `lock`

    # Calling the task. Each form gives its value, or the failed result of its error.

    def call(self, task: Task) -> Any:
        token = CURRENT.set(task)
        try:
            self._check_start()
            return calling.call(task)
        except BaseException as error:
            return self._failure(task, error)
        finally:
            CURRENT.reset(token)

    async def acall(self, task: Task) -> Any:
        self._coroutine = coroutine = asyncio.current_task()
        assert coroutine is not None
        cancellations = coroutine.cancelling()
        token = CURRENT.set(task)
        try:
            self._check_start()
            value = await calling.acall(task)
        except GeneratorExit:
            raise
        except BaseException as error:
            value = self._failure(task, error)
        CURRENT.reset(token)
        self._coroutine = None
        # Leave the asyncio task as it was found: a runner may use it for another host.
        for _ in range(self._interrupts):
            coroutine.uncancel()
        if self._reminder is not None:
            self._reminder.cancel()
        if coroutine.cancelling() > cancellations:
            self.cancelled_from_outside = True
            self._told = self.stop is not None
        return value

    def call_in_steps(self, task: Task) -> Generator[None, None, Any]:
        # A context of its own, so that between steps the caller doesn't see the task as current.
        context = copy_context()
        context.run(CURRENT.set, task)
        try:
            self._check_start()
            return (yield from calling.call_in_steps(task, context))
        except GeneratorExit:
            raise
        except BaseException as error:
            return self._failure(task, error)

    def conclude(self, task: Task, value: Any) -> None:
        """Under `lock`, make `value` the task's result: a failure if the host had to stop."""
        task.results.put_first(task.host, value, task.name, task.severity_level)
        if self._overdue:
            overdue.hosts.discard(task.host)
        is_late = self.deadline is not None and monotonic() >= self.deadline
        if (self._told or is_late) and not self.recorded:
            stop = self._reason() if self._told else self._deadlines.error(self.deadline)
            task.results[0] = with_stop(task.results[0], stop)

    def _check_start(self) -> None:
        if self.refusal is not None:
            raise self.refusal
        self.check()

    def _failure(self, task: Task, error: BaseException) -> Result:
        if isinstance(error, KeyboardInterrupt):
            self._notifier.escape(error)
            error = TaskCancelledError("the run was interrupted")
        elif not self._told and not isinstance(
            error, Exception | TaskStoppedError | asyncio.CancelledError
        ):
            self._notifier.escape(error)  # such as SystemExit, which is meant for the program
        return failed_result(task, error)

    # What the task asks for

    def check(self) -> None:
        if self.stop is not None or (self.deadline is not None and monotonic() >= self.deadline):
            self._told = True
            raise self._reason()

    def check_overdue(self) -> None:
        if self._overdue and not self._told:
            self.check()

    @property
    def is_watched(self) -> bool:
        return self._notifier.wants_progress

    def report_progress(self, task: Task, partial: PartialResult) -> None:
        if self._notifier.wants_progress:
            self._announce(self._notifier.progress, task, partial)

    def run_subtask(self, subtask: Task) -> None:
        refusal = self._begin_subtask(subtask)
        try:
            if refusal is not None:
                raise refusal
            value = calling.call(subtask)
        except BaseException as error:
            self._end_subtask(subtask, failed_result(subtask, error))
            if not isinstance(error, Exception | asyncio.CancelledError):
                raise
        else:
            self._end_subtask(subtask, value)

    async def arun_subtask(self, subtask: Task) -> None:
        refusal = self._begin_subtask(subtask)
        before = _cancellations()
        try:
            if refusal is not None:
                raise refusal
            value = await calling.acall(subtask)
        except GeneratorExit:
            raise
        except BaseException as error:
            self._end_subtask(subtask, failed_result(subtask, error))
            its_own = isinstance(error, asyncio.CancelledError) and _cancellations() <= before
            if not its_own and not isinstance(error, Exception):
                raise
        else:
            self._end_subtask(subtask, value)

    def _begin_subtask(self, subtask: Task) -> BaseException | None:
        """Gives the error of a hook that refused it."""
        self.check()
        with self.lock:
            self._subtasks[subtask] = None
            if self._notifier.wants_subtasks:
                return self._announce(self._notifier.subtask_started, subtask)
        return None

    def _end_subtask(self, subtask: Task, value: Any) -> None:
        assert subtask.parent_task is not None
        results = subtask.results
        with self.lock:
            del self._subtasks[subtask]
            results.put_first(subtask.host, value, subtask.name, subtask.severity_level)
            subtask.parent_task.results.append(_nested(results))
            if self._notifier.wants_subtasks:
                self._announce(self._notifier.subtask_completed, subtask, results)

    def relay(self, task: Task, event: HostProgress | SubtaskStarted | SubtaskCompleted) -> None:
        """Announce an event of this host from the process that runs it."""
        if isinstance(event, HostProgress):
            return self.report_progress(task, event.partial)
        subtask = event.task
        if subtask.nornir is None:  # it came detached
            subtask.nornir, subtask.processors = task.nornir, task.processors
        subtask.host = event.host
        if isinstance(event, SubtaskStarted):
            self._announce(self._notifier.subtask_started, subtask)
        else:
            self._announce(self._notifier.subtask_completed, subtask, event.result)

    def _announce(
        self, notify: Callable[..., BaseException | None], *arguments: object
    ) -> BaseException | None:
        with self.lock:
            return None if self.recorded else notify(*arguments)

    # Stopping the host from outside

    def cut_short(self, task: Task, error: TaskStoppedError) -> MultiResult:
        """Under `lock`, the results so far: what has finished, and `error` for the rest."""
        if not self.recorded and self._coroutine is None:
            self._overdue = True
            overdue.hosts.add(task.host)
        unfinished: defaultdict[Task | None, list[Any]] = defaultdict(list)  # by parent

        def so_far(each: Task) -> MultiResult:
            results = stopped_results(each.name, each.host, error)
            results += (*each.results, *reversed(unfinished[each]))
            return results

        for subtask in reversed([*self._subtasks]):
            results = so_far(subtask)
            unfinished[subtask.parent_task].append(_nested(results))
            self._announce(self._notifier.subtask_completed, subtask, results)
        return so_far(task)

    def interrupt(self) -> None:
        """From any thread, cancel what the host awaits. A host on a thread is left alone."""
        if (coroutine := self._coroutine) is not None:
            with suppress(RuntimeError):  # the host has just ended, and its loop is closed
                coroutine.get_loop().call_soon_threadsafe(self._interrupt)

    def _interrupt(self) -> None:
        if self._coroutine is None:
            return
        later = self._coroutine.get_loop().call_later
        if self.abandoned and self._coroutine.cancelling():
            # Already cancelled, as when a loop shuts down: another would cut its cleanup short.
            # Look again, in case that was only a timeout of the task's own.
            self._reminder = later(_RECHECK_SECONDS, self._interrupt)
            return
        self._told = True
        self._interrupts += 1
        self._coroutine.cancel()
        if self.recorded and not self.abandoned:
            self._reminder = later(CLEANUP_SECONDS, self._interrupt)

    def _reason(self) -> TaskStoppedError:
        return self._deadlines.error(self.deadline) if self.stop is None else copy.copy(self.stop)


def _nested(results: MultiResult) -> Any:
    """A subtask's results as its parent lists them."""
    return results[0] if len(results) == 1 else results


def _cancellations() -> int:
    coroutine = asyncio.current_task()
    return coroutine.cancelling() if coroutine else 0
