"""One logged-in SSH connection, with what it holds until it ends."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from typing import TypeVar

import asyncssh

from hostloom.connections.transport import descriptors
from hostloom.connections.transport.loops import GRACE
from hostloom.connections.transport.shared import LoopResources

T = TypeVar("T")

# sshd allows ten, but frees one a moment after it has told the client that it is closed.
MAX_CHANNELS = 5


class NotSent(Exception):
    """The work never reached the host, so it can be tried again. The argument says why."""


class SshConnection:
    """Used only on its event loop. `with connection:` marks it as in use."""

    ssh: asyncssh.SSHClientConnection

    def __init__(self, resources: LoopResources) -> None:
        self.resources = resources
        self.held = ExitStack()  # its descriptor, its jump host, its proxy command
        self._channels = asyncio.Semaphore(MAX_CHANNELS)
        self.commands: set[asyncssh.SSHClientChannel[bytes]] = set()  # those running
        self.users = 0
        self.working = 0  # those of the users that have, or are asking for, a channel
        self.idle_since = time.monotonic()
        self.pinned = False  # it has state on the host, so it isn't closed to make room
        self._connected = False  # if so, asyncssh will call `ended`
        self._retired = False
        self._ended = asyncio.Event()
        resources.open.add(self)

    @property
    def usable(self) -> bool:
        return not (self._retired or self.ssh.is_closed())

    def __enter__(self) -> None:
        self.users += 1

    def __exit__(self, *_: object) -> None:
        self.users -= 1
        self.idle_since = time.monotonic()
        if self._retired and not self.users:
            self.close()

    async def on_channel(self, work: Callable[["SshConnection"], Awaitable[T]]) -> T:
        with self:
            async with self._channels:
                if not self.usable:
                    raise NotSent
                self.working += 1
                try:
                    return await work(self)
                finally:
                    self.working -= 1

    def retire(self) -> None:
        """Take no more work, and close once the work in hand is done."""
        self._retired = True
        if not self.users:
            self.close()

    def close(self) -> None:
        self._retired = True
        if not self._connected:
            self.ended()
            return
        for channel in self.commands:
            channel.terminate()
        self.ssh.close()

    async def wait_closed(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(GRACE):
                await self._ended.wait()

    def began(self, ssh: asyncssh.SSHClientConnection) -> None:
        self.ssh, self._connected = ssh, True

    def ended(self) -> None:
        self._retired, self._connected = True, False
        self.resources.open.discard(self)
        self.held.close()
        self._ended.set()

    def from_any_thread(self, action: Callable[[], None]) -> None:
        try:
            self.resources.loop.call_soon_threadsafe(action)
        except RuntimeError:  # its loop was closed by hand; the socket goes with the last reference
            descriptors.give_back(self)
