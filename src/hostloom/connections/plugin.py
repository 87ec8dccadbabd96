"""What `Ssh` and `Cli` share as connection plugins."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

from hostloom.connections.errors import CommandError, ConnectError
from hostloom.connections.options import Login, read_options
from hostloom.connections.result import CommandResult

if TYPE_CHECKING:
    import asyncio

    from hostloom.connections.transport.reconnecting import Reconnecting


class SshPlugin:
    """A connection plugin that reaches its host over SSH."""

    plugin_name: ClassVar[str]
    wants_name = True

    def __init__(self) -> None:
        self._opened: Reconnecting | None = None
        self._host_name: str | None = None

    @property
    def connection(self) -> Self:
        return self

    @classmethod
    def check_extras(cls, extras: Mapping[str, Any] | None) -> None:
        """Raise the ValueError that opening with these extras would. Touches no host or file."""
        read_options(cls.plugin_name, extras)

    def close(self) -> None:
        """Stop what is running and disconnect. Closing twice is harmless."""
        if self._opened is not None:
            self._opened.close()

    def __repr__(self) -> str:
        where = self._opened.login.hostname if self._opened else "(not open)"
        return f"<{type(self).__name__} {where}>"

    def __reduce__(self) -> Any:
        raise TypeError(f"a {type(self).__name__} connection can't be pickled or copied")

    def _prepare(
        self,
        loop: "asyncio.AbstractEventLoop",
        login: Login,
        extras: Mapping[str, Any] | None,
        configuration: object,
        name: str,
    ) -> "Reconnecting":
        from hostloom.connections.transport.reconnecting import Reconnecting

        if not login.hostname:
            raise ValueError("the host has no hostname")
        self.close()
        self._host_name = name
        self._opened = Reconnecting(
            login, read_options(self.plugin_name, extras, configuration), loop
        )
        return self._opened

    @property
    def _transport(self) -> "Reconnecting":
        if self._opened is None:
            raise ConnectError("the connection has not been opened")
        return self._opened

    def _failure(
        self, kind: type[CommandError], what: str, said: str, result: CommandResult
    ) -> CommandError:
        """An error that ends with the last of what the host `said`."""
        said = self._transport.options.hide(said[-2000:], self._transport.login)
        lines = [line.strip() for line in said.splitlines() if line.strip()]
        ending = " / ".join(lines[-3:])[-300:]
        return kind(f"{what}: {ending}" if ending else what, result)


def check_timeout(timeout: float | None) -> None:
    if timeout is not None and not timeout > 0:
        raise ValueError("timeout must be a number of seconds above zero, or None")
