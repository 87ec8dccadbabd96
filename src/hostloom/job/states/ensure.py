"""`@ensure`, which marks a node that says what should be so."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, overload

from hostloom.graph.marks import mark
from hostloom.job.change import Change

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True, slots=True)
class Ensure:
    """What `@ensure` records."""

    sudo: bool | str
    new_login: bool


@overload
def ensure(function: F, /) -> F: ...
@overload
def ensure(*, sudo: bool | str = False, new_login: bool = True) -> Callable[[F], F]: ...
def ensure(
    function: F | None = None, /, *, sudo: bool | str = False, new_login: bool = True
) -> F | Callable[[F], F]:
    """Mark a node that takes no connection, and returns a `State` or a list of them.

    It is a change on each host, whose diff, undo and `unchanged` follow from the states. Nodes
    that read it get an `Applied`. `sudo`, True or a user's name, is for every command of the
    states. Unless `new_login` is False, the change is undone if nobody can log in after it.
    """
    if not isinstance(sudo, bool | str) or sudo == "":
        raise TypeError("sudo is True, False or the name of a user")

    def record(function: F) -> F:
        mark(function, "changes", Change(once=False, undo=None, new_login=new_login))
        return mark(function, "ensure", Ensure(sudo, new_login))

    return record if function is None else record(function)
