"""A task: a function and its arguments, on one host."""

from __future__ import annotations

import asyncio
import copy
import logging
from collections.abc import Generator
from contextvars import ContextVar
from inspect import isawaitable
from time import monotonic
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import TYPE_CHECKING, Any

from hostloom.fleet.errors import AsyncTaskOnSyncRunError, NornirSubTaskError, TaskStoppedError
from hostloom.fleet.functions import TaskFunction, name_of, require_async, require_sync
from hostloom.fleet.options import RunOptions
from hostloom.fleet.results import (
    ANY_RESULT,
    DEFAULT_SEVERITY_LEVEL,
    MultiResult,
    PartialResult,
    Result,
)
from hostloom.fleet.run.calling import afollow, exhaust, follow
from hostloom.fleet.run.failures import failed_result
from hostloom.inventory.connecting import CALLER

if TYPE_CHECKING:
    from hostloom.fleet.fleet import Fleet
    from hostloom.fleet.processors import Processors
    from hostloom.fleet.run.context import RunContext
    from hostloom.fleet.run.running_host import RunningHost
    from hostloom.inventory import Host

CURRENT: ContextVar[Task | None] = CALLER

# What a function returns when its body has yet to run.
UNFINISHED = frozenset({GeneratorType, CoroutineType, AsyncGeneratorType})


def current_task() -> Task | None:
    """The task of the host that this code runs for, or None outside a run."""
    return CURRENT.get()


class Task:
    """What a task function gets first: its `host`, its `params`, and the way to run subtasks."""

    host: Host
    _run: RunContext | None = None  # the run that this task, and each copy of it, belongs to
    _state: RunningHost | None = None  # set when a host starts, and shared with its subtasks

    def __init__(
        self,
        task: TaskFunction,
        nornir: Fleet,
        global_dry_run: bool,
        processors: Processors,
        name: str | None = None,
        severity_level: int = DEFAULT_SEVERITY_LEVEL,
        parent_task: Task | None = None,
        **kwargs: Any,
    ) -> None:
        self.task = task
        self.nornir = nornir
        self.global_dry_run = global_dry_run
        self.processors = processors
        self.name = name or name_of(task)
        self.severity_level = severity_level
        self.parent_task = parent_task
        self.params = kwargs
        self.results = MultiResult(self.name)

    def __repr__(self) -> str:
        return self.name

    @property
    def fleet(self) -> Fleet:
        return self.nornir

    def copy(self) -> Task:
        """The same task with no host and no results yet."""
        fresh = Task(
            self.task,
            self.nornir,
            self.global_dry_run,
            self.processors,
            self.name,
            self.severity_level,
            self.parent_task,
        )
        if self.params:
            fresh.params = self.params.copy()
        fresh._run = self._run
        return fresh

    def detached(self) -> Task:
        """A copy that pickles: its name and parents, without function, arguments, host or fleet."""
        parent = self.parent_task and self.parent_task.detached()
        gone: Any = None
        return Task(gone, gone, self.global_dry_run, gone, self.name, self.severity_level, parent)

    def is_dry_run(self, override: bool | None = None) -> bool:
        return self.global_dry_run if override is None else override

    def checkpoint(self) -> None:
        """Raise `TaskCancelledError` or `TaskTimeoutError` if this host must stop. Any thread."""
        state = self._state
        # RunningHost.check's own test, made here to spare a call in a task's inner loop.
        if state and (state.stop or (state.deadline and monotonic() >= state.deadline)):
            state.check()

    def _stop_if_given_up(self) -> None:
        """Keep a connection that opened too late from being used, unless for cleaning up."""
        if (state := self._state) and state.overdue and not state.told:
            state.check()

    @property
    def is_watched(self) -> bool:
        """Whether any stream or processor would see this task's progress."""
        return self._state is not None and self._state.run._notifier.wants_progress

    def report_progress(self, partial: PartialResult) -> None:
        """Do what yielding `partial` does: report it, then pass a checkpoint."""
        if not isinstance(partial, PartialResult):
            raise TypeError(
                f"task {self.name} reported a {type(partial).__name__} as progress: yield "
                "PartialResult(task.host, value), and return the final result "
                "(in an async task, yield it as a Result)"
            )
        if (state := self._state) is not None:
            audience = state.run._notifier
            if audience.wants_progress:
                state.announce(audience.progress, self, partial)
            state.check()

    def run(self, task: TaskFunction, **kwargs: Any) -> MultiResult:
        """Run a subtask on this host. Raises `NornirSubTaskError` if it fails."""
        require_sync(task, "task.run", "`await task.arun(...)` in an async task")
        subtask, refusal = self._begin_subtask(task, kwargs)
        try:
            if refusal is not None:
                raise refusal
            value = subtask._call()
        except BaseException as error:
            if not isinstance(error, Exception | asyncio.CancelledError):
                self._end_subtask(subtask, failed_result(subtask, error), check=False)
                raise
            value = failed_result(subtask, error)
        return self._end_subtask(subtask, value)

    async def arun(self, task: TaskFunction, **kwargs: Any) -> MultiResult:
        """Run an `async def` subtask on this host. Raises `NornirSubTaskError` if it fails."""
        require_async(task, "task.arun", "task.run(...)")
        subtask, refusal = self._begin_subtask(task, kwargs)
        cancellations = _cancellations()
        try:
            if refusal is not None:
                raise refusal
            value = await subtask._acall()
        except GeneratorExit:
            raise
        except BaseException as error:
            its_own = isinstance(error, asyncio.CancelledError) and (
                _cancellations() <= cancellations
            )
            if not its_own and not isinstance(error, Exception):
                self._end_subtask(subtask, failed_result(subtask, error), check=False)
                raise
            value = failed_result(subtask, error)
        return self._end_subtask(subtask, value)

    def start(self, host: Host) -> MultiResult:
        """Run on `host` and return its results. This is how a Nornir runner starts a host."""
        run = self._run_for(host)
        run.start_host(self, host)
        return self._outcome(run, host)

    async def astart(self, host: Host) -> MultiResult:
        """`start`, for an `async def` task."""
        run = self._run_for(host)
        await run.astart_host(self, host)
        return self._outcome(run, host)

    def _run_for(self, host: Host) -> RunContext:
        from hostloom.fleet.run.context import RunContext

        if self._run is not None and not self._run._may_repeat(host):
            return self._run
        # No run has this task, or its runner is trying a host again: a run of one host.
        return RunContext(self.copy(), [host], self._run.options if self._run else RunOptions())

    def _outcome(self, run: RunContext, host: Host) -> MultiResult:
        if run is not self._run:
            run.raise_escaped()
        return run._results[host.name] or self.results

    def _call(self) -> Any:
        value = self.task(self, **self.params) if self.params else self.task(self)
        return exhaust(self._steps(value)) if type(value) in UNFINISHED else value

    def _steps(self, value: Any) -> Generator[None, None, Any]:
        """Finish what the function returned, pausing at each report of progress."""
        if type(value) is GeneratorType and value.gi_code.co_name != "<genexpr>":
            value = yield from follow(self, value)
        if isinstance(value, CoroutineType | AsyncGeneratorType):
            if isinstance(value, CoroutineType):
                value.close()
            raise AsyncTaskOnSyncRunError(
                f"task {self.name} returned async work that nothing would await: "
                "declare it `async def` and use arun()"
            )
        return value

    async def _acall(self) -> Any:
        value = self.task(self, **self.params)
        if type(value) is AsyncGeneratorType:
            return await afollow(self, value)
        if type(value) is CoroutineType or isawaitable(value):
            value = await value
        if type(value) is CoroutineType:
            value.close()
            raise TypeError(f"task {self.name} returned a coroutine: write `return await ...`")
        return value

    def _conclude(self, value: Any) -> None:
        """Put the task's own result before its subtasks'."""
        if isinstance(value, ANY_RESULT):
            result = value
            if type(result) is ANY_RESULT:  # a plugin's, so that `isinstance(r, Result)` holds
                result.__class__ = Result
        else:
            result = Result(self.host, value)
        result.name = self.name
        if result.severity_level == DEFAULT_SEVERITY_LEVEL:
            result.severity_level = logging.ERROR if result.failed else self.severity_level
        self.results.insert(0, result)

    def _overrule(self, stop: TaskStoppedError) -> None:
        """Fail the task's own result with `stop`. What it says was changed stays."""
        if isinstance(self.results[0].exception, TaskStoppedError):
            return
        # The task may have returned a subtask's result, or one that other hosts return too.
        result = self.results[0] = copy.copy(self.results[0])
        stop.__cause__ = result.exception
        if result.result is None or isinstance(result.exception, asyncio.CancelledError):
            result.result = str(stop)
        result.failed, result.exception, result.severity_level = True, stop, logging.ERROR
        result.masked_error = None

    def _begin_subtask(
        self, function: TaskFunction, kwargs: dict[str, Any]
    ) -> tuple[Task, BaseException | None]:
        state = self._state
        if state is None:
            raise RuntimeError("a subtask runs from inside a task: start the task with fleet.run()")
        state.check()
        subtask = Task(
            function,
            self.nornir,
            self.global_dry_run,
            self.processors,
            kwargs.pop("name", None),
            kwargs.pop("severity_level", self.severity_level),
            self,
        )
        subtask.params = kwargs
        subtask.host = self.host
        subtask._state = state
        audience = state.run._notifier
        with state.turn:
            if state.subtasks is None:
                state.subtasks = {}
            state.subtasks[subtask] = None
            if audience.wants_subtasks:
                return subtask, state.announce(audience.subtask_started, subtask)
        return subtask, None

    def _end_subtask(self, subtask: Task, value: Any, check: bool = True) -> MultiResult:
        state, results = self._state, subtask.results
        assert state is not None and state.subtasks is not None
        audience = state.run._notifier
        with state.turn:
            del state.subtasks[subtask]
            subtask._conclude(value)
            nested: Any = results[0] if len(results) == 1 else results
            self.results.append(nested)
            if audience.wants_subtasks:
                state.announce(audience.subtask_completed, subtask, results)
        if check and nested.failed:
            raise NornirSubTaskError(subtask, results)
        return results


def _cancellations() -> int:
    coroutine = asyncio.current_task()
    return coroutine.cancelling() if coroutine else 0
