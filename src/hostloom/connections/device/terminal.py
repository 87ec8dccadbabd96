"""A terminal on a device, over the same SSH connection that `Ssh` would make."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

import asyncssh

from hostloom.connections.errors import ConnectError, ConnectionLostError, OutputLimitError
from hostloom.connections.transport.connection import SshConnection


class Terminal(asyncssh.SSHClientSession[bytes]):
    """Used on its connection's loop, by one reader at a time."""

    _channel: asyncssh.SSHClientChannel[bytes]

    def __init__(self, connection: SshConnection, limit: int) -> None:
        self.on_data: Callable[[bytes], None] | None = None
        self._connection, self._limit = connection, limit
        self._unread = bytearray()
        self._received = 0  # since the last `take`
        self._waiter: asyncio.Future[None] | None = None
        self._lost = False

    async def open(self, term: str, width: int, height: int) -> None:
        self._connection.pinned = True
        try:
            self._channel, _ = await self._connection.ssh.create_session(
                lambda: self, term_type=term, term_size=(width, height), encoding=None
            )
        except (OSError, asyncssh.Error):
            raise ConnectError("the host let us log in, but gave no terminal") from None

    @property
    def is_open(self) -> bool:
        on_this_loop = self._connection.resources.loop is asyncio.get_running_loop()
        return not self._lost and on_this_loop and self._connection.usable

    def write(self, data: bytes) -> None:
        if self._lost:
            raise ConnectionLostError("the device has ended the session")
        with suppress(BrokenPipeError):  # the next read reports it
            self._channel.write(data)

    def take(self) -> bytes:
        """What has come unasked. The output limit counts anew from here."""
        data, self._received = bytes(self._unread), 0
        self._unread.clear()
        return data

    async def read(self, quiet: float | None = None) -> bytes:
        """What has arrived, once anything has. Empty after `quiet` seconds of nothing."""
        loop = asyncio.get_running_loop()
        if not self._unread and not self._lost:
            self._waiter = loop.create_future()
            timer = None if quiet is None else loop.call_later(quiet, self._wake)
            try:
                await self._waiter
            finally:
                if timer is not None:
                    timer.cancel()
        self._connection.idle_since = time.monotonic()
        if self._received > self._limit:
            raise OutputLimitError(
                f"the command was cut off after {self._limit:,} bytes of output; raise "
                "`max_output` in the connection's extras"
            )
        if self._lost and not self._unread:
            raise ConnectionLostError(
                "the connection was lost during the command, which may have run"
            )
        data = bytes(self._unread)
        self._unread.clear()
        return data

    def data_received(self, data: bytes, datatype: int | None) -> None:
        self._received += len(data)
        if self._received <= self._limit:
            self._unread += data
            if self.on_data is not None:
                self.on_data(data)
        self._wake()

    def connection_lost(self, exc: Exception | None) -> None:
        self._lost = True
        self._wake()

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)
