"""Entries that go to disk together, so that many hosts share one wait for it."""

import asyncio
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple


class JournalEntry(NamedTuple):
    event: str
    change: str | None
    host: str | None  # None for the job itself and its shared nodes
    data: dict[str, Any]


class Commit:
    """Any number of threads may wait for it, and of tasks on one event loop."""

    def __init__(self) -> None:
        self.entries: list[JournalEntry] = []
        self._tried: Future[None] = Future()
        self._ended: asyncio.Event | None = None

    def end(self) -> None:
        self._tried.set_result(None)

    def wait(self) -> None:
        """Return once the entries are on disk, or the file has noted its `trouble`."""
        self._tried.result()

    async def await_end(self) -> None:
        """`wait`, on the loop. A waiter that is cancelled takes no entry back."""
        if self._ended is None:
            loop, ended = asyncio.get_running_loop(), asyncio.Event()

            def wake(tried: object) -> None:
                with suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(ended.set)

            self._ended = ended
            self._tried.add_done_callback(wake)
        await self._ended.wait()
