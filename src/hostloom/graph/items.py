"""Wrappers for the call of a `Parallelizable` node, and for the items that it gives."""

from __future__ import annotations

from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterator
from inspect import isawaitable
from typing import Any

from hostloom.graph.types.markers import ABSENT

Call = Callable[..., Any]


def awaitable(call: Call) -> Call:
    """`call` as a coroutine function, whether it is one or is an async generator function."""

    async def started(*args: object) -> Any:
        return await result if isawaitable(result := call(*args)) else result

    return started


def listed(call: Call, is_async: bool) -> Call:
    """`call` with its items read to the end, so that a generator's errors are raised within it."""

    def as_list(items: Any) -> Any:
        return items if items is ABSENT else list(items)

    async def alisted(*args: object) -> Any:
        if isinstance(items := await call(*args), AsyncIterable):
            return [item async for item in items]
        return as_list(items)

    return alisted if is_async else lambda *args: as_list(call(*args))


def each_through(function: Callable[[Any], Any], items: Any) -> Any:
    """The items, each put through `function`: an iterator's when pulled, and others now."""

    async def pulled() -> AsyncIterator[Any]:
        async for item in items:
            yield function(item)

    if items is ABSENT:
        return items
    if isinstance(items, AsyncIterable):
        return pulled()
    each = (function(item) for item in items)
    return each if isinstance(items, Iterator) else list(each)
