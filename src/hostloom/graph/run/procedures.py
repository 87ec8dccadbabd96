"""Logic that is written once, and then run by sync code or by async code.

A procedure is a generator. It yields each thing that may take time, and is sent the answer or
thrown the error. What it yields is a callable without arguments, or a `Wait`.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Generator
from inspect import iscoroutinefunction
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class Wait(NamedTuple):
    """Something to wait for: sync code calls `block()`, and async code awaits `awaited()`."""

    block: Callable[[], object]
    awaited: Callable[[], Any]


Procedure = Generator[Any, Any, T]
Outcome = tuple[Any, BaseException | None]  # a value, or the error that was raised in its place

START: Outcome = (None, None)


def perform(procedure: Procedure[T]) -> T:
    """Run it on this thread. A coroutine function gets an event loop of its own."""
    is_over, need = resume(procedure, START)
    while not is_over:
        is_over, need = resume(procedure, attempt(need))
    return need  # type: ignore[no-any-return]


async def aperform(
    procedure: Procedure[T],
    offload: Callable[[Callable[[], Any]], Awaitable[Any]] | None = None,
    resume_on: Callable[[Procedure[T], Outcome], Awaitable[tuple[bool, Any]]] | None = None,
) -> T:
    """Run it on the event loop.

    `offload` takes plain callables elsewhere, such as to a thread. `resume_on` is `resume` as a
    coroutine function, for a procedure whose own code is too slow for the loop.
    """
    outcome = START
    while True:
        is_over, need = (
            await resume_on(procedure, outcome) if resume_on else resume(procedure, outcome)
        )
        if is_over:
            return need  # type: ignore[no-any-return]
        try:
            if type(need) is Wait:
                outcome = await need.awaited(), None
            elif iscoroutinefunction(need):
                outcome = await need(), None
            else:
                outcome = (await offload(need) if offload else need()), None
        except GeneratorExit:  # this coroutine is being closed, and may await nothing more
            raise
        except BaseException as error:
            outcome = None, error


def resume(procedure: Procedure[Any], outcome: Outcome) -> tuple[bool, Any]:
    """Go on to the next yield. Gives whether it is over, and its result or what it yielded."""
    value, error = outcome
    try:
        return False, procedure.send(value) if error is None else procedure.throw(error)
    except StopIteration as end:
        return True, end.value
    except RuntimeError as raised:
        # Python replaces a StopIteration that passes through a generator. It is the user's error.
        if not isinstance(error, StopIteration) or raised.__cause__ is not error:
            raise
    raise error


def attempt(need: Any) -> Outcome:
    """Do what a procedure yielded, on this thread."""
    try:
        if type(need) is Wait:
            return need.block(), None
        if iscoroutinefunction(need):
            import asyncio

            return asyncio.run(need()), None
        return need(), None
    except BaseException as error:
        return None, error
