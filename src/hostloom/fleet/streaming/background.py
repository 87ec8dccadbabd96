"""Starts a run on a background thread or asyncio task, and keeps it alive until it ends."""

import asyncio
import atexit
import threading
from collections.abc import Generator
from contextvars import copy_context
from functools import cache, partial
from time import monotonic
from typing import Any, Protocol, TypeVar

from hostloom.fleet.events import Emit
from hostloom.fleet.streaming.buffer import EventBuffer

R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)

# How long an exiting interpreter waits for cancelled runs to reach their checkpoints.
_EXIT_SECONDS = 2.0


class Work(Protocol[R_co]):
    """What a handle follows. One `perform` method is called, once; `cancel` may come before it."""

    def cancel(self) -> None: ...
    def drain(self) -> None: ...
    def perform(self, emit: Emit) -> R_co: ...
    async def aperform(self, emit: Emit) -> R_co: ...
    def perform_lazily(self, emit: Emit) -> Generator[None, None, R_co]: ...


_on_threads: dict[EventBuffer[Any], Work[Any]] = {}
_on_loops: set[asyncio.Task[Any]] = set()  # a loop keeps only weak references to its tasks


def start_on_thread(work: Work[R], buffer: EventBuffer[R]) -> None:
    def perform() -> None:
        buffer.settle(partial(work.perform, buffer.put))
        del _on_threads[buffer]

    _watch_for_exit()
    _on_threads[buffer] = work
    threading.Thread(
        target=copy_context().run, args=(perform,), name="hostloom-run", daemon=True
    ).start()


def start_on_loop(work: Work[R], buffer: EventBuffer[R]) -> None:
    def end(task: asyncio.Task[R]) -> None:
        _on_loops.discard(task)
        buffer.settle(task.result)

    task = asyncio.get_running_loop().create_task(work.aperform(buffer.put), name="hostloom-run")
    _on_loops.add(task)
    task.add_done_callback(end)


@cache
def _watch_for_exit() -> None:
    atexit.register(_cancel_all)


def _cancel_all() -> None:
    """Let hosts stop at a checkpoint and clean up, rather than be frozen wherever they are."""
    live = _on_threads.copy()
    for work in live.values():
        work.cancel()
    until = monotonic() + _EXIT_SECONDS
    for buffer in live:
        buffer.wait(max(0, until - monotonic()))
