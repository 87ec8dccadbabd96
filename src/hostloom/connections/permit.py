"""How a job keeps a node that isn't marked `@changes` from altering a host.

A running node has a `WritePermit` in its context. A thread that a node starts itself inherits no
context, so code without a permit is judged by what the jobs of this process are doing meanwhile.
"""

from __future__ import annotations

import asyncio
import functools
import inspect
import os
import sys
import threading
from collections.abc import Callable, Container, Coroutine
from contextlib import suppress
from contextvars import ContextVar
from types import CoroutineType
from typing import Any, TypeVar, cast

from hostloom.fleet import current_task

Method = TypeVar("Method", bound=Callable[..., Coroutine[Any, Any, Any]])
_MOST_CALLS = 32  # that are remembered, so that a gather of thousands stays linear


class OutsideChangeError(RuntimeError):
    """A node that isn't marked `@changes` tried to alter a host."""


class WritePermit:
    """Whether a running node may alter hosts. A job grants it only to a change or an undo."""

    granted = False
    barred: Container[object] = ()  # the functions of the job's other changes, if this is one
    calls: tuple[Coroutine[Any, Any, Any], ...] = ()  # of async methods; some may never be awaited

    @property
    def host(self) -> str | None:
        """The name of the node's host; None for a shared node."""
        return None

    @property
    def fetched(self) -> dict[str, str | None]:
        """Which of the job's hosts has written each local file."""
        return {}

    def borrows(self, host: str) -> bool:
        """Whether the node's host was given a connection to that other one."""
        return False

    def reaches(self, host: str) -> bool:
        """Whether the job knows a host of that name."""
        return False

    def require_awaited(self, value: object = None) -> None:
        """Raise if the node, which returned `value`, left an async call that nothing will await."""
        calls, self.calls = self.calls, ()
        made = (*calls, value) if type(value) is CoroutineType else calls
        if not (forgotten := set(filter(is_unbegun, made))):
            return
        with suppress(RuntimeError):  # off the loop there are no tasks
            forgotten -= {task.get_coro() for task in asyncio.all_tasks()}
        for coroutine in forgotten:
            coroutine.close()
        if forgotten:
            raise TypeError(
                "an async call was never awaited, so it never ran: "
                "write `await` before it, in an `async def` function"
            )


# None outside a job, and on a thread that a node has started.
current_permit: ContextVar[WritePermit | None] = ContextVar("hostloom_permit", default=None)

# One for each host that is in a stage, and one for each change or undo that is running.
active_permits: set[WritePermit] = set()


def may_write(host: str | None = None, change: object = None) -> bool:
    """Whether the calling code may now alter `host`, or else call the function of a `change`."""
    if (permit := current_permit.get()) is not None:
        return permit.granted and change not in permit.barred
    permits = _permits_over(host)
    if host is not None and any(permit.host == host for permit in permits):
        permits = [permit for permit in permits if permit.host == host or permit.borrows(host)]
    return not permits or any(one.granted and change not in one.barred for one in permits)


def require_change(method: str, host: str | None) -> None:
    """Raise unless `method` may alter the host of that name now."""
    if not may_write(host):
        raise OutsideChangeError(
            f"{method} alters the host, so in a job it runs only in a node marked @changes"
        )


def claim_local_file(path: str, host: str | None) -> None:
    """Raise if another host of the job has fetched a file to `path`."""
    own = (permit for permit in _permits_over(host) if permit.host == host)
    permit = current_permit.get() or next(own, None)
    if permit is None:
        return
    if permit.fetched.setdefault(os.path.realpath(path), permit.host) != permit.host:
        raise FileExistsError(
            f"another host of this job fetches a file to {path}; put the host's name in the path"
        )


def _permits_over(host: str | None) -> list[WritePermit]:
    """Those of the running jobs that may have started this thread, and could reach `host`."""
    if (
        current_permit.get() is not None
        or current_task() is not None
        or threading.current_thread() is threading.main_thread()
    ):
        return []
    return [permit for permit in active_permits.copy() if host is None or permit.reaches(host)]


def is_unbegun(coroutine: Coroutine[Any, Any, Any]) -> bool:
    return inspect.getcoroutinestate(coroutine) == inspect.CORO_CREATED


def must_be_awaited(method: Method) -> Method:
    """Note each call, so that a job can fail the node that made one and never awaited it."""

    @functools.wraps(method)
    def call(*args: Any, **kwargs: Any) -> Any:
        coroutine = method(*args, **kwargs)
        if (permit := current_permit.get()) is not None:
            permit.calls = (*filter(is_unbegun, permit.calls[-_MOST_CALLS:]), coroutine)
        return coroutine

    # So that a mock made from the class still has an async method here.
    if sys.version_info >= (3, 12):
        inspect.markcoroutinefunction(call)
    else:
        vars(call)["_is_coroutine"] = vars(asyncio.coroutines)["_is_coroutine"]
    return cast(Method, call)
