"""What a run raises, and what a host that was stopped carries."""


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
