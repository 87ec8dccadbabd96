"""Closes hosts' connections, many at a time. It is no run: processors are not told."""

import warnings

from hostloom.fleet.functions import TaskFunction
from hostloom.fleet.nornir.config import Config
from hostloom.fleet.processors import Processors
from hostloom.fleet.results import AggregatedResult
from hostloom.fleet.run.driving import runs_on_caller
from hostloom.fleet.runners.on_asyncio import AsyncioRunner
from hostloom.fleet.runners.serial import SerialRunner
from hostloom.fleet.runners.threaded import ThreadedRunner
from hostloom.fleet.task import Task
from hostloom.inventory import Host

# The connection of a host that hung may hang again as it closes.
_SECONDS_PER_HOST = 30


def close(hosts: list[Host], runner: object, config: Config) -> None:
    """With as many hosts at once as `runner` has."""

    def close_connections(task: Task) -> None:
        task.host.close_connections()

    threads = ThreadedRunner(_workers(runner), _SECONDS_PER_HOST)
    closer = SerialRunner() if runs_on_caller(runner) else threads
    _report(closer.run(*_work(close_connections, hosts)), config)


async def aclose(hosts: list[Host], runner: object, config: Config) -> None:
    async def close_connections(task: Task) -> None:
        await task.host.aclose_connections()

    closer = AsyncioRunner(_workers(runner), _SECONDS_PER_HOST)
    _report(await closer.arun(*_work(close_connections, hosts)), config)


def _workers(runner: object) -> int:
    return getattr(runner, "num_workers", None) or 20


def _work(function: TaskFunction, hosts: list[Host]) -> tuple[Task, list[Host]]:
    return Task(function, None, False, Processors()), [host for host in hosts if host.connections]


def _report(result: AggregatedResult, config: Config) -> None:
    if config.core.raise_on_error:
        result.raise_on_error()
    if still_open := [name for name in result.failed_hosts if result[name].host.connections]:
        warnings.warn(
            f"{len(still_open)} hosts still have a connection open, such as {still_open[0]}: "
            f"{result[still_open[0]][0]}",
            RuntimeWarning,
            stacklevel=4,
        )
