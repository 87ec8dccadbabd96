"""What `Ssh` and `Cli` share as connection plugins."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from hostloom.connections.errors import ConnectError
from hostloom.connections.options import Login, SshOptions, read_options
from hostloom.connections.permit import must_be_awaited
from hostloom.connections.transport.loops import await_on, background_loop, wait_on

if TYPE_CHECKING:
    from hostloom.connections.transport.reconnecting import Reconnecting

T = TypeVar("T")

_RESTARTING = 5.0  # seconds for which a server that was just reloaded may not be listening


class SshPlugin:
    """A connection plugin that reaches its host over SSH."""

    plugin_name: ClassVar[str]
    wants_name = True

    def __init__(self) -> None:
        self._opened: Reconnecting | None = None
        self._host_name: str | None = None
        self._opened_with: tuple[Login, SshOptions, str | None] | None = None

    @property
    def connection(self) -> Self:
        return self

    @classmethod
    def check_extras(cls, extras: Mapping[str, Any] | None) -> None:
        """Raise the ValueError that opening with these extras would. Touches no host or file."""
        read_options(cls.plugin_name, extras)

    def open(
        self,
        hostname: str | None = None,
        username: str | None = None,
        password: str | None = None,
        port: int | None = None,
        platform: str | None = None,
        extras: Mapping[str, Any] | None = None,
        configuration: object = None,
        name: str = "",
    ) -> None:
        """Connect and log in, or raise a `ConnectError`. Without a hostname, `name` serves."""
        login = Login(hostname or name, port, username, password)
        self._prepare(background_loop(), login, extras, configuration, name, platform)
        try:
            self._wait(lambda: self._connect(platform))
        except BaseException:
            self.close()  # it may have connected just as the wait was interrupted
            raise

    async def aopen(
        self,
        hostname: str | None = None,
        username: str | None = None,
        password: str | None = None,
        port: int | None = None,
        platform: str | None = None,
        extras: Mapping[str, Any] | None = None,
        configuration: object = None,
        name: str = "",
    ) -> None:
        """`open`, with the connection on the running loop."""
        login = Login(hostname or name, port, username, password)
        self._prepare(asyncio.get_running_loop(), login, extras, configuration, name, platform)
        try:
            await self._connect(platform)
        except BaseException:
            self._transport.close()
            raise

    def close(self) -> None:
        """Stop what is running and disconnect. Closing twice is harmless."""
        if self._opened is not None:
            self._opened.close()

    async def aclose(self) -> None:
        """`close`, without blocking the loop."""
        if self._opened is not None:
            await self._await(self._opened.aclose)

    def verify_login(self) -> None:
        """Raise a `ConnectError` unless a second login works now. This connection stays open."""
        self._wait(self._log_in_again)

    @must_be_awaited
    async def averify_login(self) -> None:
        """`verify_login`, for a coroutine."""
        await self._await(self._log_in_again)

    def __repr__(self) -> str:
        where = self._opened.login.hostname if self._opened else "(not open)"
        return f"<{type(self).__name__} {where}>"

    def __reduce__(self) -> Any:
        raise TypeError(f"a {type(self).__name__} connection can't be pickled or copied")

    async def _connect(self, platform: str | None) -> None:
        """Log in, on the connection's loop, and get ready for the first command."""
        await self._transport.connection()

    async def _check_usable(self, fresh: Self) -> None:
        """Raise a `ConnectError` if `fresh`, which has just logged in, would be of no use."""

    async def _log_in_again(self) -> None:
        assert self._opened_with is not None
        deadline = time.monotonic() + _RESTARTING
        while True:
            fresh = type(self)()
            fresh._attach(asyncio.get_running_loop(), *self._opened_with)
            try:
                await fresh._connect(self._opened_with[2])
                return await self._check_usable(fresh)
            except ConnectError as error:
                if type(error) is not ConnectError or time.monotonic() > deadline:
                    raise
            finally:
                await fresh.aclose()
            await asyncio.sleep(0.5)

    def _prepare(
        self,
        loop: asyncio.AbstractEventLoop,
        login: Login,
        extras: Mapping[str, Any] | None,
        configuration: object,
        name: str,
        platform: str | None,
    ) -> None:
        if not login.hostname:
            raise ValueError("the host has no hostname")
        self.close()
        self._host_name = name
        self._attach(loop, login, read_options(self.plugin_name, extras, configuration), platform)

    def _attach(
        self,
        loop: asyncio.AbstractEventLoop,
        login: Login,
        options: SshOptions,
        platform: str | None,
    ) -> None:
        from hostloom.connections.transport.reconnecting import Reconnecting

        self._opened_with = login, options, platform
        self._opened = Reconnecting(login, options, loop)

    @property
    def _transport(self) -> "Reconnecting":
        if self._opened is None:
            raise ConnectError("the connection has not been opened")
        return self._opened

    def _wait(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        return wait_on(self._transport.loop(background_loop), work)

    def _await(self, work: Callable[[], Coroutine[Any, Any, T]]) -> Coroutine[Any, Any, T]:
        return await_on(self._transport.loop(asyncio.get_running_loop), work)
