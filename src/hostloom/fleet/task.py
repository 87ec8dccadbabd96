"""A task: a function and its arguments, on one host."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, cast

from hostloom.fleet.functions import TaskFunction, name_of, require_async, require_sync
from hostloom.fleet.options import RunOptions
from hostloom.fleet.results import DEFAULT_SEVERITY_LEVEL, MultiResult, PartialResult
from hostloom.inventory import Host
from hostloom.inventory.connecting import CALLER
from hostloom.nornir_bases import nornir_base

if TYPE_CHECKING:
    _SubTaskError = Exception
else:
    _SubTaskError = nornir_base("nornir.core.exceptions", "NornirSubTaskError", Exception)

CURRENT: ContextVar[Task | None] = CALLER


def current_task() -> Task | None:
    """The task of the host that this code runs for, or None outside a run."""
    return CURRENT.get()


class HostStarter(Protocol):
    """What a task needs of its run: `RunContext`."""

    def start_task(self, task: Task, host: Host) -> MultiResult: ...
    async def astart_task(self, task: Task, host: Host) -> MultiResult: ...


class HostControl(Protocol):
    """What a task needs of its host while it runs: `RunningHost`."""

    @property
    def is_watched(self) -> bool: ...
    def check(self) -> None: ...
    def check_overdue(self) -> None: ...
    def report_progress(self, task: Task, partial: PartialResult) -> None: ...
    def run_subtask(self, subtask: Task) -> None: ...
    async def arun_subtask(self, subtask: Task) -> None: ...


class Task:
    """What a task function gets first: its `host`, its `params`, and the way to run subtasks."""

    host: Host
    context: HostStarter | None = None  # the run that this task, and each copy of it, belongs to
    control: HostControl | None = None  # set when a host starts, and shared with its subtasks
    # Makes the run of a task that is started without one. `RunContext` registers itself here.
    new_context: ClassVar[Callable[[Task, list[Host], RunOptions], HostStarter]]

    def __init__(
        self,
        task: TaskFunction,
        nornir: Any,
        global_dry_run: bool,
        processors: Any,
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
    def fleet(self) -> Any:
        """The `Fleet` that runs this task, also called `nornir`."""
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
        fresh.context = self.context
        return fresh

    def detached(self) -> Task:
        """A copy that pickles: its name and parents, without function, arguments, host or fleet."""
        parent = self.parent_task and self.parent_task.detached()
        return Task(
            cast(Any, None), None, self.global_dry_run, None, self.name, self.severity_level, parent
        )

    def is_dry_run(self, override: bool | None = None) -> bool:
        return self.global_dry_run if override is None else override

    def checkpoint(self) -> None:
        """Raise `TaskCancelledError` or `TaskTimeoutError` if this host must stop. Any thread."""
        if self.control is not None:
            self.control.check()

    def stop_if_overdue(self) -> None:
        """A checkpoint only for a host that was recorded meanwhile, and has not yet been told."""
        if self.control is not None:
            self.control.check_overdue()

    @property
    def is_watched(self) -> bool:
        """Whether any stream or processor would see this task's progress."""
        return self.control is not None and self.control.is_watched

    def report_progress(self, partial: PartialResult) -> None:
        """Do what yielding `partial` does: report it, then pass a checkpoint."""
        if not isinstance(partial, PartialResult):
            raise TypeError(
                f"task {self.name} reported a {type(partial).__name__} as progress: yield "
                "PartialResult(task.host, value), and return the final result "
                "(in an async task, yield it as a Result)"
            )
        if self.control is not None:
            self.control.report_progress(self, partial)
            self.control.check()

    def run(self, task: TaskFunction, **kwargs: Any) -> MultiResult:
        """Run a subtask on this host. Raises `NornirSubTaskError` if it fails."""
        require_sync(task, "task.run", "`await task.arun(...)` in an async task")
        control, subtask = self._subtask(task, kwargs)
        control.run_subtask(subtask)
        return _results_or_raise(subtask)

    async def arun(self, task: TaskFunction, **kwargs: Any) -> MultiResult:
        """Run an `async def` subtask on this host. Raises `NornirSubTaskError` if it fails."""
        require_async(task, "task.arun", "task.run(...)")
        control, subtask = self._subtask(task, kwargs)
        await control.arun_subtask(subtask)
        return _results_or_raise(subtask)

    def start(self, host: Host) -> MultiResult:
        """Run on `host` and return its results. This is how a Nornir runner starts a host."""
        return self._starter(host).start_task(self, host)

    async def astart(self, host: Host) -> MultiResult:
        """`start`, for an `async def` task."""
        return await self._starter(host).astart_task(self, host)

    def _starter(self, host: Host) -> HostStarter:
        return self.context or Task.new_context(self.copy(), [host], RunOptions())

    def _subtask(self, function: TaskFunction, kwargs: dict[str, Any]) -> tuple[HostControl, Task]:
        if self.control is None:
            raise RuntimeError("a subtask runs from inside a task: start the task with fleet.run()")
        name, level = kwargs.pop("name", None), kwargs.pop("severity_level", self.severity_level)
        subtask = Task(
            function, self.nornir, self.global_dry_run, self.processors, name, level, self
        )
        subtask.params, subtask.host, subtask.control = kwargs, self.host, self.control
        return self.control, subtask


class NornirSubTaskError(_SubTaskError):
    """The subtask `task` failed, with `result`. Its host has failed even if this is caught."""

    def __init__(self, task: Task, result: MultiResult) -> None:
        self.task = task
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.task.detached(), self.result)

    def __str__(self) -> str:
        return f"Subtask: {self.task} (failed)\n"


def _results_or_raise(subtask: Task) -> MultiResult:
    if subtask.results.failed:
        raise NornirSubTaskError(subtask, subtask.results)
    return subtask.results
