"""Between asyncssh and its transport: one write for each turn of the loop."""

import asyncio
from collections.abc import Callable
from typing import Any


class Wire(asyncio.Protocol):
    """The protocol of a socket or tunnel, and the transport of the SSH connection on it.

    asyncssh writes every packet by itself, and a padding packet before most. Each would be a
    system call here, and a wake-up on the other side.
    """

    def __init__(
        self, connection: Any, on_made: Callable[[], None], on_lost: Callable[[], None]
    ) -> None:
        self._connection = connection
        self._on_made, self._on_lost = on_made, on_lost
        self._call_soon = asyncio.get_running_loop().call_soon
        self._pending: list[bytes] = []
        self._transport: Any = None

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        self._on_made()
        self._connection.connection_made(self)

    def session_started(self) -> None:
        """Called by a tunnel."""

    def data_received(self, data: bytes, datatype: object = None) -> None:
        self._connection.data_received(data)

    def eof_received(self) -> None:
        self._connection.connection_lost(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._connection.connection_lost(exc)
        self._connection = None  # the two refer to each other
        self._call_soon(self._on_lost)  # by then the socket is closed

    def pause_writing(self) -> None:
        self._connection.pause_writing()

    def resume_writing(self) -> None:
        self._connection.resume_writing()

    def write(self, data: bytes) -> None:
        if not self._pending:
            self._call_soon(self._flush)
        self._pending.append(data)

    def _flush(self) -> None:
        pending, self._pending = self._pending, []
        if pending and not self._transport.is_closing():
            self._transport.write(b"".join(pending))

    def abort(self) -> None:
        self._flush()
        self._transport.abort()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
