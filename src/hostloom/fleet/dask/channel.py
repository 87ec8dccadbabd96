"""A Dask queue that never blocks its user, so that deadlines hold while the scheduler is away.

Not `log_event`: the scheduler keeps those messages, and shows them to every client.
"""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from distributed import Queue

from hostloom.fleet.dask import internals
from hostloom.fleet.dask.messages import QueueMessage

T = TypeVar("T")


def on_loop(client: Any, work: Coroutine[Any, Any, T]) -> Future[T]:
    """Run `work` on the client's event loop, where its methods return awaitables."""
    try:
        return asyncio.run_coroutine_threadsafe(work, internals.event_loop(client))
    except RuntimeError as error:  # the client has closed, and its loop with it
        work.close()
        failed: Future[T] = Future()
        failed.set_exception(error)
        return failed


class QueueChannel:
    """Messages arrive in the order sent. The scheduler passes them on without unpickling them."""

    def __init__(self, client: Any, name: str) -> None:
        self.name = name
        self._client = client
        self._opening: asyncio.Task[Any] | None = None
        self._lock = asyncio.Lock()
        self._receiving: Future[Any] | None = None

    def open(self) -> Future[Any]:
        """Done once the queue will keep a message even if its sender lets go. Use implies this."""
        return on_loop(self._client, self._open())

    def send(self, message: QueueMessage) -> Future[None]:
        """Done once the scheduler has the message."""
        return on_loop(self._client, self._put(internals.opaque(message)))

    def receive(self) -> Future[Any]:
        self._receiving = on_loop(self._client, self._get())
        return self._receiving

    def empty(self) -> None:
        """Drop what nobody has read. If the other side has died, the queue itself never goes."""
        on_loop(self._client, self._empty())

    def close(self) -> Future[None]:
        return on_loop(self._client, self._close())

    async def _open(self) -> Any:
        if self._opening is None:
            # On a thread: made on the loop it must be awaited, which takes a second reference.
            self._opening = asyncio.create_task(asyncio.to_thread(Queue, self.name, self._client))
        return await self._opening

    async def _put(self, item: object) -> None:
        async with self._lock:
            await (await self._open()).put(item)

    async def _get(self) -> Any:
        return await (await self._open()).get()

    async def _empty(self) -> None:
        async with self._lock:
            await (await self._open()).get(batch=True)

    async def _close(self) -> None:
        async with self._lock:
            queue = await self._open()
            if self._receiving is not None and not self._receiving.done():
                await queue.put(None)  # or the scheduler would wait with it for ever
            queue.close()
