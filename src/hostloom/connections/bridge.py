"""Running a coroutine on the event loop that owns a connection, from wherever the caller is."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import Context
from typing import Any, TypeVar

from hostloom.connections.errors import ConnectionLostError
from hostloom.fleet import current_task

T = TypeVar("T")

POLL = 0.1  # seconds between the checkpoints of a waiting thread
GRACE = 1.0  # seconds that a host gets to acknowledge that something is over

_starting = threading.Lock()
_loops: dict[int, asyncio.AbstractEventLoop] = {}  # by process: a fork inherits no thread


def background_loop() -> asyncio.AbstractEventLoop:
    """The one loop that carries every connection opened without a loop of the caller's."""
    with _starting:
        if (loop := _loops.get(os.getpid())) is None:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            running = threading.Event()
            loop.call_soon(running.set)
            threading.Thread(target=loop.run_forever, name="hostloom-ssh", daemon=True).start()
            running.wait()
        return loop


def is_current(loop: asyncio.AbstractEventLoop) -> bool:
    return asyncio._get_running_loop() is loop


def checkpoint() -> None:
    """Raise if the host that this thread works for was cancelled or is past a deadline."""
    if (task := current_task()) is not None:
        task.checkpoint()


def wait_on(
    loop: asyncio.AbstractEventLoop,
    work: Callable[[], Coroutine[Any, Any, T]],
    check: Callable[[], None] = checkpoint,
) -> T:
    """Block for `work()`. If `check` or Ctrl-C raises meanwhile, cancel it and let it tidy up."""
    if is_current(loop):
        raise RuntimeError(
            "this call would block the event loop that carries its connection; "
            "in async code, await the method's async form (arun, aget, aput)"
        )
    check()
    tasks: list[asyncio.Task[T]] = []
    finished = threading.Lock()
    finished.acquire()

    def start() -> None:
        tasks.append(loop.create_task(work()))
        tasks[0].add_done_callback(end)

    def end(task: asyncio.Task[T]) -> None:
        if not task.cancelled():
            task.exception()  # the caller may be gone: don't let asyncio log it as unseen
        finished.release()

    # An empty context, or the connection would keep the opening host's task alive.
    loop.call_soon_threadsafe(start, context=Context())
    try:
        while not finished.acquire(timeout=POLL) and not loop.is_closed():
            check()
    except BaseException:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(lambda: tasks[0].cancel())
            finished.acquire(timeout=2 * GRACE)
        raise
    if not tasks or not tasks[0].done() or tasks[0].cancelled():
        raise ConnectionLostError("the event loop that carried the connection has ended")
    return tasks.pop().result()


async def await_on(
    loop: asyncio.AbstractEventLoop, work: Callable[[], Coroutine[Any, Any, T]]
) -> T:
    if is_current(loop):
        return await work()
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work(), loop))
