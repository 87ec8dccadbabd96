"""Threads for the sync nodes of a job on the event loop."""

import asyncio
import contextvars
import queue
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

_Call = tuple[asyncio.Future[object], contextvars.Context, Callable[[], object]]


class Threads:
    """Daemon threads, made as needed: at most one for each host in flight.

    `ThreadPoolExecutor` won't do. It joins its threads at exit, so a node stuck past its deadline
    would hang the interpreter, and it would leave later hosts waiting for that node's thread
    while their own deadlines ran.
    """

    def __init__(self) -> None:
        self._idle: deque[tuple[threading.Thread, queue.SimpleQueue[_Call | None]]] = deque()
        self._lock = threading.Lock()
        self._closed = False

    async def run(self, function: Callable[[], object]) -> object:
        """Call `function` on a thread, with the caller's context variables."""
        future: asyncio.Future[object] = asyncio.get_running_loop().create_future()
        try:
            _, inbox = self._idle.pop()
        except IndexError:
            inbox = queue.SimpleQueue()
            threading.Thread(
                target=self._serve, args=(inbox,), name="hostloom-node", daemon=True
            ).start()
        inbox.put((future, contextvars.copy_context(), function))
        return await future

    def close(self) -> None:
        """End the idle threads now, and each busy one when its call returns."""
        with self._lock:
            self._closed = True
        while self._idle:
            thread, inbox = self._idle.pop()
            inbox.put(None)
            thread.join()

    def _serve(self, inbox: "queue.SimpleQueue[_Call | None]") -> None:
        while call := inbox.get():
            future, context, function = call
            value = None
            error: BaseException | None = None
            try:
                if not future.cancelled():
                    value = context.run(function)
            except StopIteration as raised:  # which an asyncio future refuses, and then hangs
                error = RuntimeError("the node raised StopIteration")
                error.__cause__ = raised
            except BaseException as raised:
                error = raised
            # Idle before the caller wakes, or its next call would start another thread.
            with self._lock:
                if self._closed:
                    inbox.put(None)
                else:
                    self._idle.append((threading.current_thread(), inbox))
            with suppress(RuntimeError):  # the job has ended, and its loop is closed
                future.get_loop().call_soon_threadsafe(_settle, future, value, error)


def _settle(future: asyncio.Future[object], value: object, error: BaseException | None) -> None:
    if not future.cancelled():
        future.set_result(value) if error is None else future.set_exception(error)
