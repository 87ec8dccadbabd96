"""`@changes`, which marks a node that alters something."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any, TypeVar, cast, overload

from hostloom.connections.permit import OutsideChangeError, current_permit, may_write
from hostloom.graph import exclude
from hostloom.graph.marks import mark, marks_of

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True, slots=True)
class Change:
    """What `@changes` records."""

    once: bool
    undo: Callable[..., object] | None


@overload
def changes(function: F, /) -> F: ...
@overload
def changes(
    *, once: bool = False, undo: Callable[..., object] | None = None
) -> Callable[[F], F]: ...
def changes(
    function: F | None = None, /, *, once: bool = False, undo: Callable[..., object] | None = None
) -> F | Callable[[F], F]:
    """Mark a node that alters something: on each host, or with `once=True` once for the job.

    It runs only under `Apply`. `undo` is called if it raises, or if a later node or verdict of its
    stage fails on that host. `undo` is no node itself; its parameters are read as a node's are.

    In a job, a call to the function from any other node raises `OutsideChangeError`. Outside a
    job, as in a test, it is a plain function.
    """
    if undo is not None:
        if not isinstance(undo, FunctionType):
            raise TypeError(f"undo must be a function, not a {type(undo).__name__}")
        if "changes" in marks_of(undo):  # as an undo it would silently stop being a node
            raise TypeError(f"{undo.__name__} is a change: for an undo, call it from a function")
        exclude(undo)

    def record(function: F) -> F:
        return _needing_leave(mark(function, "changes", Change(once, undo)))

    return record if function is None else record(function)


def _needing_leave(function: F) -> F:
    def call(*args: object, **kwargs: object) -> object:
        _require_leave(function)
        return function(*args, **kwargs)

    async def acall(*args: object, **kwargs: object) -> object:
        _require_leave(function)
        return await function(*args, **kwargs)

    wrapper = acall if inspect.iscoroutinefunction(function) else call
    return cast(F, functools.wraps(function)(wrapper))


def _require_leave(function: Callable[..., object]) -> None:
    """An undo may call any change's function, and a change one that the job doesn't run."""
    permit = current_permit.get()
    if not may_write() or (permit is not None and inspect.unwrap(function) in permit.barred):
        raise OutsideChangeError(
            f"the change {getattr(function, '__name__', function)!r} was called directly, past the "
            "dry run and the journal: take it as a parameter, or move what is shared to a _helper"
        )
