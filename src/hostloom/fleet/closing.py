"""Closing a fleet's connections, many at a time, unseen by its processors and its books."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

from hostloom.fleet.functions import TaskFunction
from hostloom.fleet.processors import Processors
from hostloom.fleet.results import AggregatedResult
from hostloom.fleet.run.driving import runs_on_caller
from hostloom.fleet.runners.on_asyncio import AsyncioRunner
from hostloom.fleet.runners.serial import SerialRunner
from hostloom.fleet.runners.threaded import ThreadedRunner
from hostloom.fleet.task import Task

if TYPE_CHECKING:
    from hostloom.fleet.fleet import Fleet
    from hostloom.inventory import Host

# The connection of a host that hung may hang again as it closes.
_SECONDS_PER_HOST = 30


def close(fleet: Fleet, on_good: bool, on_failed: bool) -> None:
    def close_connections(task: Task) -> None:
        task.host.close_connections()

    runner = (
        SerialRunner()
        if runs_on_caller(fleet.runner)
        else ThreadedRunner(_workers(fleet), _SECONDS_PER_HOST)
    )
    _judge(fleet, runner.run(*_work(fleet, close_connections, on_good, on_failed)))


async def aclose(fleet: Fleet, on_good: bool, on_failed: bool) -> None:
    async def close_connections(task: Task) -> None:
        await task.host.aclose_connections()

    runner = AsyncioRunner(_workers(fleet), _SECONDS_PER_HOST)
    _judge(fleet, await runner.arun(*_work(fleet, close_connections, on_good, on_failed)))


def _workers(fleet: Fleet) -> int:
    return getattr(fleet.runner, "num_workers", None) or 20


def _work(
    fleet: Fleet, function: TaskFunction, on_good: bool, on_failed: bool
) -> tuple[Task, list[Host]]:
    hosts = [host for host in fleet._selected(on_good, on_failed) if host.connections]
    return Task(function, fleet, False, Processors()), hosts


def _judge(fleet: Fleet, result: AggregatedResult) -> None:
    if fleet.config.core.raise_on_error:
        result.raise_on_error()
    if still_open := [name for name in result.failed_hosts if result[name].host.connections]:
        warnings.warn(
            f"{len(still_open)} hosts still have a connection open, such as {still_open[0]}: "
            f"{result[still_open[0]][0]}",
            RuntimeWarning,
            stacklevel=4,
        )
