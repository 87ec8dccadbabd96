"""An SSH connection that reconnects between commands."""

import asyncio
import copy
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from hostloom.connections.errors import (
    AuthenticationError,
    CommandTimeoutError,
    ConnectError,
    ConnectionLostError,
)
from hostloom.connections.openssh.target import resolve
from hostloom.connections.options import Login, SshOptions
from hostloom.connections.transport.connection import NotSent, SshConnection
from hostloom.connections.transport.login import back_off, log_in
from hostloom.connections.transport.loops import is_current, wait_on

T = TypeVar("T")

_MAX_REFUSALS = 6
_moving = threading.Lock()


class Reconnecting:
    """Logs in when first needed, and again if the connection has gone. Await it on `loop()`."""

    def __init__(self, login: Login, options: SshOptions, loop: asyncio.AbstractEventLoop) -> None:
        self.login, self.options = login, options
        self.wrong_sudo_password = False
        self._loop = loop
        self._connection: SshConnection | None = None
        self._connecting = asyncio.Lock()
        self._closed = False
        self._refused: ConnectError | None = None

    def loop(self, otherwise: Callable[[], asyncio.AbstractEventLoop]) -> asyncio.AbstractEventLoop:
        """The loop that carries the connection. If that has stopped, `otherwise()` takes over."""
        if not self._loop.is_running():
            with _moving:
                if not self._loop.is_running():
                    self._drop()
                    self._loop, self._connecting = otherwise(), asyncio.Lock()
        return self._loop

    async def connection(self) -> SshConnection:
        async with self._connecting:
            if not self._closed and (self._connection is None or not self._connection.usable):
                if self._refused:
                    raise copy.copy(self._refused)
                try:
                    self._connection = await log_in(await resolve(self.login, self.options))
                except AuthenticationError as error:
                    self._refused = copy.copy(error)  # each command would be a failed login
                    raise
            if self._closed:
                self._drop()
                raise ConnectError("the connection has been closed")
            assert self._connection is not None
            return self._connection

    async def use(self, work: Callable[[SshConnection], Awaitable[T]], timeout: float | None) -> T:
        """`work` on a channel of its own. It is begun again only after it raises `NotSent`."""
        limit = asyncio.timeout(timeout)
        refusals = 0
        try:
            async with limit:
                while True:
                    connection = await self.connection()
                    try:
                        return await connection.on_channel(work)
                    except NotSent as refusal:
                        if not refusal.args:
                            continue
                        # While others hold the host's few channels, waiting is all there is to do.
                        refusals += not (connection.usable and connection.working)
                        if refusals == _MAX_REFUSALS:
                            raise ConnectError(f"the host opens no session: {refusal}") from None
                        if refusals == _MAX_REFUSALS // 2:
                            connection.retire()  # some devices allow one session for each login
                        await back_off(refusals)
        except TimeoutError:
            if limit.expired():
                raise CommandTimeoutError(
                    f"no answer within the timeout of {timeout:g} s"
                ) from None
            raise

    async def aclose(self) -> None:
        self._closed = True
        await self.ahang_up()

    def close(self) -> None:
        self._closed = True
        self.hang_up()

    def hang_up(self) -> None:
        """`ahang_up` from any thread. On the loop's own, it doesn't wait for the socket."""
        if self._connection is not None and self._loop.is_running() and not is_current(self._loop):
            with suppress(RuntimeError, ConnectionLostError):  # the loop ended, and closed it
                wait_on(self._loop, self.ahang_up, is_checkpoint=False)
        self._drop()

    async def ahang_up(self) -> None:
        """Disconnect. Unlike after `close`, the next command logs in again."""
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.close()
            await connection.wait_closed()

    def _drop(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.from_any_thread(connection.close)
