"""Tasks on hosts: results, the state of a run, runners and processors."""

from typing import TYPE_CHECKING

from hostloom.fleet.errors import (
    AsyncTaskOnSyncRunError,
    ConflictingConfigurationWarning,
    RunnerCapabilityError,
    SyncTaskOnAsyncRunError,
    TaskCancelledError,
    TaskLostError,
    TaskStoppedError,
    TaskTimeoutError,
)
from hostloom.fleet.events import (
    HostCompleted,
    HostProgress,
    HostStarted,
    SubtaskCompleted,
    SubtaskStarted,
)
from hostloom.fleet.fleet import Fleet
from hostloom.fleet.initialize import InitNornir
from hostloom.fleet.nornir.config import Config
from hostloom.fleet.options import RunOptions
from hostloom.fleet.processors import Processor, Processors
from hostloom.fleet.results import (
    AggregatedResult,
    MultiResult,
    NornirExecutionError,
    PartialResult,
    Result,
)
from hostloom.fleet.run.context import RunContext
from hostloom.fleet.runners.on_asyncio import AsyncioRunner
from hostloom.fleet.runners.protocols import (
    AsyncRunnerPlugin,
    AsyncStreamingRunner,
    RunnerPlugin,
    StreamingRunner,
)
from hostloom.fleet.runners.register import RunnersPluginRegister
from hostloom.fleet.runners.serial import SerialRunner
from hostloom.fleet.runners.threaded import ThreadedRunner
from hostloom.fleet.state import GlobalState
from hostloom.fleet.streaming.handles import AsyncRunHandle, AsyncRunStream, RunHandle, RunStream
from hostloom.fleet.task import NornirSubTaskError, Task, current_task

__all__ = [
    "AggregatedResult",
    "AsyncRunHandle",
    "AsyncRunStream",
    "AsyncRunnerPlugin",
    "AsyncStreamingRunner",
    "AsyncTaskOnSyncRunError",
    "AsyncioRunner",
    "Config",
    "ConflictingConfigurationWarning",
    "DaskRunner",
    "Fleet",
    "GlobalState",
    "HostCompleted",
    "HostProgress",
    "HostStarted",
    "InitNornir",
    "MultiResult",
    "NornirExecutionError",
    "NornirSubTaskError",
    "PartialResult",
    "Processor",
    "Processors",
    "Result",
    "RunContext",
    "RunHandle",
    "RunOptions",
    "RunStream",
    "RunnerCapabilityError",
    "RunnerPlugin",
    "RunnersPluginRegister",
    "SerialRunner",
    "StreamingRunner",
    "SubtaskCompleted",
    "SubtaskStarted",
    "SyncTaskOnAsyncRunError",
    "Task",
    "TaskCancelledError",
    "TaskLostError",
    "TaskStoppedError",
    "TaskTimeoutError",
    "ThreadedRunner",
    "current_task",
]

if TYPE_CHECKING:
    from hostloom.fleet.dask import DaskRunner
else:

    def __getattr__(name: str) -> object:
        if name != "DaskRunner":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from hostloom.fleet.dask import DaskRunner

        return DaskRunner
