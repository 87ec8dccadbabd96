"""Calls a task's function, whether plain, async or a generator that reports progress."""

import asyncio
from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing, closing
from contextvars import Context
from inspect import isawaitable
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from hostloom.fleet.errors import AsyncTaskOnSyncRunError, TaskStoppedError
from hostloom.fleet.results import ANY_RESULT
from hostloom.fleet.task import Task

# What a function returns when its body has yet to run.
_UNFINISHED = frozenset({GeneratorType, CoroutineType, AsyncGeneratorType})


def call(task: Task) -> Any:
    """The function's final value."""
    value = task.task(task, **task.params)
    if type(value) not in _UNFINISHED:
        return value
    steps = _finish(task, value)
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return end.value


def call_in_steps(task: Task, context: Context) -> Generator[None, None, Any]:
    """`call` within `context`, pausing at each report of progress."""
    steps = _finish(task, context.run(task.task, task, **task.params))
    try:
        while True:
            yield context.run(next, steps)
    except StopIteration as end:
        return end.value
    finally:
        context.run(steps.close)


async def acall(task: Task) -> Any:
    """`call`, for an `async def` function."""
    value = task.task(task, **task.params)
    if type(value) is AsyncGeneratorType:
        return await _afollow(task, value)
    if type(value) is CoroutineType or isawaitable(value):
        value = await value
    if type(value) is CoroutineType:
        value.close()
        raise TypeError(f"task {task.name} returned a coroutine: write `return await ...`")
    return value


def _finish(task: Task, value: Any) -> Generator[None, None, Any]:
    if type(value) is GeneratorType and value.gi_code.co_name != "<genexpr>":
        value = yield from _follow(task, value)
    if isinstance(value, CoroutineType | AsyncGeneratorType):
        if isinstance(value, CoroutineType):
            value.close()
        raise AsyncTaskOnSyncRunError(
            f"task {task.name} returned async work that nothing would await: "
            "declare it `async def` and use arun()"
        )
    return value


def _follow(task: Task, generator: Generator[Any, None, Any]) -> Generator[None, None, Any]:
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


async def _afollow(task: Task, generator: AsyncGenerator[Any, None]) -> Any:
    """Report each thing it yields but its Result, which counts once the function has ended."""
    result = None
    async with aclosing(generator):
        try:
            item = await anext(generator)
            while True:
                if isinstance(item, ANY_RESULT):
                    if result is not None:
                        raise TypeError(
                            f"task {task.name} yielded a second Result: `return` after the first"
                        )
                    result = item
                    item = await anext(generator)
                    continue
                try:
                    task.report_progress(item)
                    # A task that only yields would otherwise starve the stream's reader.
                    await asyncio.sleep(0)
                except (TaskStoppedError, asyncio.CancelledError) as stop:
                    item = await generator.athrow(stop)
                else:
                    item = await anext(generator)
        except StopAsyncIteration:
            return result
