"""What plugins and connections raise. Each is also Nornir's, so importing this loads Nornir."""

from typing import TYPE_CHECKING

from hostloom.nornir_bases import nornir_base

if TYPE_CHECKING:
    _Connection = Exception
    _Open = Exception
    _NotOpen = Exception
    _Registered = Exception
    _NotRegistered = Exception
else:

    def _base(name: str) -> type:
        return nornir_base("nornir.core.exceptions", name, Exception)

    _Connection = _base("ConnectionException")
    _Open = _base("ConnectionAlreadyOpen")
    _NotOpen = _base("ConnectionNotOpen")
    _Registered = _base("PluginAlreadyRegistered")
    _NotRegistered = _base("PluginNotRegistered")


class ConnectionException(_Connection):
    """A host's connection was asked for what it can't do. `connection` is the plugin's name."""

    def __init__(self, connection: str) -> None:
        self.connection = connection


class ConnectionAlreadyOpen(ConnectionException, _Open):
    """The host already has this connection."""

    def __str__(self) -> str:
        return f"the connection {self.connection!r} is already open"


class ConnectionNotOpen(ConnectionException, _NotOpen):
    """The host has no such connection to close."""

    def __str__(self) -> str:
        return f"the connection {self.connection!r} is not open"


class ConnectionCapabilityError(TypeError):
    """A sync entry point was used with an asyncio-only plugin, or the other way round."""


class PluginAlreadyRegistered(_Registered):
    """Another plugin has this name."""


class PluginNotRegistered(_NotRegistered):
    """No plugin of this name is registered or installed."""
