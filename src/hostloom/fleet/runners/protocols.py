"""What a runner implements. Each protocol is optional, and brings its entry points."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from hostloom.fleet.options import RunOptions
from hostloom.fleet.results import AggregatedResult
from hostloom.fleet.run.context import RunContext
from hostloom.fleet.task import Task
from hostloom.inventory import Host


@runtime_checkable
class RunnerPlugin(Protocol):
    """For `run`: call `task.copy().start(host)` for each host, and collect the results."""

    def run(self, task: Task, hosts: list[Host]) -> AggregatedResult: ...


@runtime_checkable
class AsyncRunnerPlugin(Protocol):
    """For `arun`: await `task.copy().astart(host)` for each host, and collect the results."""

    async def arun(self, task: Task, hosts: list[Host]) -> AggregatedResult: ...


@runtime_checkable
class StreamingRunner(Protocol):
    """For `run`, `submit` and `stream`: start hosts through `run`, and return when it is finished.

    A runner that has an event loop of its own somewhere sets `accepts_async_tasks = True`, and
    these entry points then give it `async def` tasks and no others.
    """

    run_options: RunOptions

    def execute(self, task: Task, hosts: Sequence[Host], run: RunContext) -> None: ...


@runtime_checkable
class AsyncStreamingRunner(Protocol):
    """For `arun`, `asubmit` and `astream`: as `StreamingRunner`, on the caller's event loop."""

    run_options: RunOptions

    async def aexecute(self, task: Task, hosts: Sequence[Host], run: RunContext) -> None: ...


Runner = RunnerPlugin | AsyncRunnerPlugin | StreamingRunner | AsyncStreamingRunner
