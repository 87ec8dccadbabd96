"""What a job and its host's connections tell each other, such as whether a change is running."""

import asyncio
import functools
import inspect
import os
import sys
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Coroutine[Any, Any, Any]])
_MOST_CALLS = 32  # that are remembered, so that a gather of thousands stays linear


class OutsideChangeError(RuntimeError):
    """A node that isn't marked `@changes` tried to alter its host."""


class WritePermit:
    """One host's permission to be altered. A job opens it only while a change or an undo runs."""

    open = False
    calls: tuple[Coroutine[Any, Any, Any], ...] = ()  # of async methods; some may never be awaited
    name: str | None = None  # the host's
    fetched: dict[str, str | None] | None = None  # all hosts': who has written each local file


# None outside a job, where nothing is withheld.
current_permit: ContextVar[WritePermit | None] = ContextVar("hostloom_gate", default=None)


def require_change(method: str, opened_under: WritePermit | None) -> None:
    """Raise unless `method` may alter the host now.

    `opened_under` is `current_permit` as it stood when the connection opened. It covers a thread
    that a node starts itself, which doesn't inherit context variables.
    """
    gate = current_permit.get() or opened_under
    if gate is not None and not gate.open:
        raise OutsideChangeError(
            f"{method} alters the host, so in a job it runs only in a node marked @changes"
        )


def claim_local_file(path: str, opened_under: WritePermit | None) -> None:
    """Raise if another host of the job has fetched a file to `path`."""
    gate = current_permit.get() or opened_under
    if gate is None or gate.fetched is None:
        return
    if gate.fetched.setdefault(os.path.realpath(path), gate.name) != gate.name:
        raise FileExistsError(
            f"another host of this job fetches a file to {path}; put the host's name in the path"
        )


def is_unbegun(coroutine: Coroutine[Any, Any, Any]) -> bool:
    return inspect.getcoroutinestate(coroutine) == inspect.CORO_CREATED


def must_be_awaited(method: Method) -> Method:
    """Note each call, so that a job can fail the node that made one and never awaited it."""

    @functools.wraps(method)
    def call(*args: Any, **kwargs: Any) -> Any:
        coroutine = method(*args, **kwargs)
        if (gate := current_permit.get()) is not None:
            gate.calls = (*filter(is_unbegun, gate.calls[-_MOST_CALLS:]), coroutine)
        return coroutine

    # So that a mock made from the class still has an async method here.
    if sys.version_info >= (3, 12):
        inspect.markcoroutinefunction(call)
    else:
        vars(call)["_is_coroutine"] = vars(asyncio.coroutines)["_is_coroutine"]
    return cast(Method, call)
