"""Running the generator of a progress task to its final value."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing, closing
from typing import TYPE_CHECKING, Any

from hostloom.fleet.errors import TaskStoppedError
from hostloom.fleet.results import ANY_RESULT

if TYPE_CHECKING:
    from hostloom.fleet.task import Task


def follow(task: Task, generator: Generator[Any, None, Any]) -> Generator[None, None, Any]:
    """Report each thing it yields and pause; return what it returns."""
    with closing(generator):
        try:
            partial = next(generator)
            while True:
                try:
                    task.report_progress(partial)
                    yield
                    task.checkpoint()
                except TaskStoppedError as stop:
                    partial = generator.throw(stop)
                else:
                    partial = next(generator)
        except StopIteration as end:
            return end.value


def exhaust(steps: Generator[None, None, Any]) -> Any:
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return end.value


async def afollow(task: Task, generator: AsyncGenerator[Any, None]) -> Any:
    """Report each thing it yields, until it yields its final Result."""
    async with aclosing(generator):
        try:
            item = await anext(generator)
            while not isinstance(item, ANY_RESULT):
                try:
                    task.report_progress(item)
                    # A task that only yields would otherwise starve the stream's reader.
                    await asyncio.sleep(0)
                except (TaskStoppedError, asyncio.CancelledError) as stop:
                    item = await generator.athrow(stop)
                else:
                    item = await anext(generator)
        except StopAsyncIteration:
            return None
        return item
