"""A device's prompt over our own SSH connection, in the shape that netmiko expects of paramiko.

So `Cli` gets host keys, jump hosts, the SSH config and the descriptor limit from the same code as
`Ssh`, and netmiko does what only it knows: each platform's prompts, modes and paging.
"""

import asyncio
import codecs
import threading
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

import asyncssh

from hostloom.connections.errors import (
    CommandTimeoutError,
    ConnectError,
    ConnectionLostError,
    OutputLimitError,
)
from hostloom.connections.openssh.target import CONNECT_TIMEOUT
from hostloom.connections.transport.connection import SshConnection
from hostloom.connections.transport.loops import background_loop, checkpoint, wait_on
from hostloom.connections.transport.reconnecting import Reconnecting


class Terminal(asyncssh.SSHClientSession[bytes]):
    """Filled on the event loop, and read by the thread that netmiko runs on."""

    def __init__(self, transport: Reconnecting) -> None:
        self._transport = transport
        # Seconds that the device has to finish answering what was last typed.
        self.patience = transport.options.connect_timeout or CONNECT_TIMEOUT
        self._typed_at = 0.0
        self._leave_by: float | None = None
        self._lock = threading.Lock()
        # netmiko decodes each piece by itself, so a piece must not end inside a character.
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unread = bytearray()
        self._tail = b""  # the end of what has been read
        self._received = 0  # since the last write
        self._connection: SshConnection | None = None
        self._channel: Any = None
        self._lost = False

    @property
    def began(self) -> bool:
        return self._channel is not None

    @property
    def is_open(self) -> bool:
        return self.began and not self._lost

    @property
    def prompt(self) -> str:
        """The last line read, less the mark that says whether the user is privileged."""
        return self._tail.decode(errors="replace").rpartition("\n")[2].strip().rstrip("#>")

    def leave_within(self, seconds: float) -> None:
        """From now on waiting is brief, and no checkpoint: a cancelled host takes leave too."""
        self._leave_by = time.monotonic() + seconds

    def connect(self, username: str, **_: object) -> None:
        if (
            self._transport.login.username
        ):  # RouterOS takes the terminal's settings in the user's name
            self._transport.login = replace(self._transport.login, username=username)

    def invoke_shell(self, term: str, width: int, height: int) -> "Terminal":
        wait_on(background_loop(), lambda: self._open(term, width, height))
        self._typed_at = time.monotonic()
        return self

    async def _open(self, term: str, width: int, height: int) -> None:
        connection = self._connection = await self._transport.connection()
        connection.pinned = True
        try:
            async with asyncio.timeout(self.patience):
                self._channel, _ = await connection.ssh.create_session(
                    lambda: self, term_type=term, term_size=(width, height)
                )
        except (OSError, asyncssh.Error):
            raise ConnectError("the host let us log in, but gave no terminal") from None

    def data_received(self, data: bytes, datatype: int | None) -> None:
        with self._lock:
            self._received += len(data)
            if self._received <= self._transport.options.max_output:
                self._unread += self._decoder.decode(data).encode()

    def connection_lost(self, exc: Exception | None) -> None:
        self._lost = True

    def _check(self) -> None:
        if self._leave_by is None:
            checkpoint()
        elif time.monotonic() > self._leave_by:
            self._lost = True

    def recv_ready(self) -> bool:
        """netmiko polls this while it waits, so here is where a wait is broken off."""
        self._check()
        assert self._connection is not None
        now = self._connection.idle_since = time.monotonic()
        if self._received > (limit := self._transport.options.max_output):
            raise OutputLimitError(
                f"the command was cut off after {limit:,} bytes of output; raise `max_output` in "
                "the connection's extras"
            )
        if self._lost and not self._unread:
            raise ConnectionLostError(
                "the connection was lost during the command, which may have run"
            )
        if now - self._typed_at > self.patience:
            raise CommandTimeoutError(f"no prompt within the timeout of {self.patience:g} s")
        return bool(self._unread)

    def recv(self, size: int) -> bytes:
        with self._lock:
            data, self._unread = self._unread, bytearray()
        self._tail = (self._tail + data[-200:])[-200:]
        return bytes(data)

    def sendall(self, data: bytes) -> None:
        self._check()
        if self._lost:
            raise ConnectionLostError("the device has ended the session")
        self.allow(self.patience)
        background_loop().call_soon_threadsafe(self._write, data)

    def allow(self, seconds: float) -> None:
        """Begin a new wait, of at most so long."""
        with self._lock:
            self.patience, self._typed_at, self._received = seconds, time.monotonic(), 0

    def _write(self, data: bytes) -> None:
        with suppress(BrokenPipeError):  # the next read reports it
            self._channel.write(data)

    def settimeout(self, seconds: float) -> None:
        """No read blocks."""

    def close(self) -> None:
        self._lost = True
        self._transport.hang_up()
