"""`@changes`, which marks a node that alters something."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any, TypeVar, cast, overload

from hostloom.connections.permit import require_leave_to_call
from hostloom.graph import exclude
from hostloom.graph.marks import mark, marks_of

F = TypeVar("F", bound=Callable[..., Any])

NOT_RECORDED: Any = object()  # stands for a value that the journal can't give back


@dataclass(frozen=True, slots=True)
class Change:
    """What `@changes` records."""

    once: bool
    undo: Callable[..., object] | None
    when: str | None = None
    temporary: bool = False
    new_login: bool = False


@overload
def changes(function: F, /) -> F: ...
@overload
def changes(
    *,
    once: bool = False,
    undo: Callable[..., object] | None = None,
    when: str | None = None,
    temporary: bool = False,
    new_login: bool = False,
) -> Callable[[F], F]: ...
def changes(
    function: F | None = None,
    /,
    *,
    once: bool = False,
    undo: Callable[..., object] | None = None,
    when: str | None = None,
    temporary: bool = False,
    new_login: bool = False,
) -> F | Callable[[F], F]:
    """Mark a node that alters something: on each host, or with `once=True` once for the job.

    It runs only under `Apply`. `undo` is called if it raises, or if a later node or verdict of its
    stage fails on that host. `undo` is no node itself; its parameters are read as a node's are.

    `when` names a node. If its value is false, the change is `unchanged` and its readers get None.
    A `temporary` change, such as a drain, runs before the host's others if any has work, and its
    undo runs after them. With `new_login`, the change is undone unless a new login then succeeds.

    In a job, a call to the function from any other node raises `OutsideChangeError`. Outside a
    job, as in a test, it is a plain function.
    """
    if when is not None and not isinstance(when, str):
        raise TypeError('when takes the name of a node, as in when="diff"')
    if once and (temporary or new_login):
        option = "temporary" if temporary else "new_login"
        raise ValueError(f"{option}=True is for a change to each host, so it can't be once=True")
    if temporary and undo is None:
        raise ValueError("temporary=True needs undo=, the function that lifts the change")
    if undo is not None:
        if not isinstance(undo, FunctionType):
            raise TypeError(f"undo must be a function, not a {type(undo).__name__}")
        if "changes" in marks_of(undo):  # as an undo it would silently stop being a node
            raise TypeError(f"{undo.__name__} is a change: for an undo, call it from a function")
        exclude(undo)

    def record(function: F) -> F:
        change = Change(once, undo, when, temporary, new_login)
        return _needing_leave(mark(function, "changes", change))

    return record if function is None else record(function)


def _needing_leave(function: F) -> F:
    def call(*args: object, **kwargs: object) -> object:
        require_leave_to_call(function)
        return function(*args, **kwargs)

    async def acall(*args: object, **kwargs: object) -> object:
        require_leave_to_call(function)
        return await function(*args, **kwargs)

    wrapper = acall if inspect.iscoroutinefunction(function) else call
    return cast(F, functools.wraps(function)(wrapper))
