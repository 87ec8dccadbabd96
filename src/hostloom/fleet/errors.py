"""What a run raises, and what a host that was stopped carries."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING, Any

from hostloom.inventory import Host, Masker
from hostloom.nornir_bases import nornir_base

if TYPE_CHECKING:
    from hostloom.fleet.results import AggregatedResult, MultiResult
    from hostloom.fleet.task import Task

    _ExecutionError = Exception
    _SubTaskError = Exception
else:
    _ExecutionError = nornir_base("nornir.core.exceptions", "NornirExecutionError", Exception)
    _SubTaskError = nornir_base("nornir.core.exceptions", "NornirSubTaskError", Exception)

_HOSTS_SHOWN = 20


class NornirExecutionError(_ExecutionError):
    """Hosts failed under `raise_on_error`. `result` has every host, failed or not."""

    def __init__(self, result: AggregatedResult) -> None:
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.result,)

    @property
    def failed_hosts(self) -> dict[str, MultiResult]:
        return self.result.failed_hosts

    def __str__(self) -> str:
        failed = self.failed_hosts
        lines = [f"task {self.result.name!r} failed on {len(failed)} of {len(self.result)} hosts"]
        for name, results in islice(failed.items(), _HOSTS_SHOWN):
            cause = results.first_cause()
            kind = f"{type(cause.exception).__name__}: " if cause.exception is not None else ""
            # A result that the task made itself has not been masked yet.
            mask = Masker(cause.host.secret_values() if isinstance(cause.host, Host) else ())
            lines.append(f"  {name}, in {cause.name}: {kind}{mask(str(cause))}")
        if len(failed) > _HOSTS_SHOWN:
            lines.append(f"  and {len(failed) - _HOSTS_SHOWN} more, in .failed_hosts")
        return "\n".join(lines)


class NornirSubTaskError(_SubTaskError):
    """The subtask `task` failed, with `result`. Its host has failed even if this is caught."""

    def __init__(self, task: Task, result: MultiResult) -> None:
        self.task = task
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.task.detached(), self.result)

    def __str__(self) -> str:
        return f"Subtask: {self.task} (failed)\n"


class AsyncTaskOnSyncRunError(TypeError):
    """An `async def` task was given to an entry point that doesn't await."""


class SyncTaskOnAsyncRunError(TypeError):
    """A plain task was given to an entry point that awaits."""


class RunnerCapabilityError(Exception):
    """The fleet's runner doesn't support the entry point that was called."""


class ConflictingConfigurationWarning(UserWarning):
    """Logging is configured both by the program and in the fleet's configuration."""


class TaskStoppedError(BaseException):
    """A host's task didn't reach its end. `started` is False if it never began.

    Not an `Exception`, so that a task's `except Exception` doesn't swallow it.
    """

    def __init__(self, *args: object, started: bool = True) -> None:
        super().__init__(*args)
        self.started = started


class TaskCancelledError(TaskStoppedError):
    """The run was cancelled, or drained before this host started."""


class TaskTimeoutError(TaskStoppedError):
    """The host passed `per_host_timeout`, or the run passed `timeout`."""


class TaskLostError(TaskStoppedError):
    """The process that had this host went away, so what the task did is unknown."""
