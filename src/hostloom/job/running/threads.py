"""Threads for a job's sync nodes: those on the event loop, and those that overlap."""

import asyncio
import contextvars
import queue
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from hostloom.graph.run.procedures import Outcome, Wait, attempt

# Beyond one for each host in flight. A node that finds none left runs on its host's own.
MOST_EXTRA_THREADS = 512

_Work = tuple[contextvars.Context, Callable[[], object], Callable[[Outcome], None]]


class Threads:
    """Daemon threads, made as needed.

    `ThreadPoolExecutor` won't do. It joins its threads at exit, so a node stuck past its deadline
    would hang the interpreter, and it would leave later hosts waiting for that node's thread
    while their own deadlines ran.
    """

    def __init__(self) -> None:
        self.extra = threading.Semaphore(MOST_EXTRA_THREADS)  # taken by a call that overlaps
        self._idle: deque[tuple[threading.Thread, queue.SimpleQueue[_Work | None]]] = deque()
        self._lock = threading.Lock()
        self._closed = False

    def start(self, function: Callable[[], object], done: Callable[[Outcome], None]) -> None:
        """Call `function` on a thread with the caller's context variables, and then `done`."""
        try:
            _, inbox = self._idle.pop()
        except IndexError:
            inbox = queue.SimpleQueue()
            threading.Thread(
                target=self._serve, args=(inbox,), name="hostloom-node", daemon=True
            ).start()
        inbox.put((contextvars.copy_context(), function, done))

    async def run(self, function: Callable[[], object]) -> object:
        """Await `function` on a thread. Cancelled, it stops waiting and drops the result."""
        future: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()

        def settle(outcome: Outcome) -> None:
            if not future.cancelled():
                future.set_result(outcome)

        self.start(lambda: future.cancelled() or function(), on_loop(settle))
        value, error = await future
        if error is not None:
            raise error
        return value

    def close(self) -> None:
        """End the idle threads now, and each busy one when its call returns."""
        with self._lock:
            self._closed = True
        while self._idle:
            thread, inbox = self._idle.pop()
            inbox.put(None)
            thread.join()

    def _serve(self, inbox: "queue.SimpleQueue[_Work | None]") -> None:
        while work := inbox.get():
            context, function, done = work
            outcome = context.run(attempt, Wait(function, function))
            # Idle before the caller wakes, or its next call would start another thread.
            with self._lock:
                if self._closed:
                    inbox.put(None)
                else:
                    self._idle.append((threading.current_thread(), inbox))
            done(outcome)
            del work, context, function, done, outcome  # a host's values must not outlive it here


def on_loop(callback: Callable[[Outcome], None]) -> Callable[[Outcome], None]:
    """`callback` for any thread to call, which then runs on the present event loop."""
    loop = asyncio.get_running_loop()

    def call(outcome: Outcome) -> None:
        with suppress(RuntimeError):  # the job has ended, and its loop is closed
            loop.call_soon_threadsafe(callback, outcome)

    return call
