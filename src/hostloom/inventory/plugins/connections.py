"""Connection plugins: their two protocols, and a register for each."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, ClassVar, Protocol

from hostloom.inventory.plugins.register import PluginRegister, refuse_taken, refuse_unknown

_METHODS = {"sync": ("open", "close"), "asyncio": ("aopen", "aclose")}
_SYNC_ONLY = frozenset({"sync"})


class ConnectionPlugin(Protocol):
    """A connection that blocks. One whose class sets `wants_name` is also opened with `name=`."""

    def open(
        self,
        hostname: str | None,
        username: str | None,
        password: str | None,
        port: int | None,
        platform: str | None,
        extras: dict[str, Any] | None = None,
        configuration: Any = None,
    ) -> None: ...

    def close(self) -> None: ...

    @property
    def connection(self) -> Any:
        """What `Host.get_connection` returns."""


class CapabilityConnectionPlugin(Protocol):
    """Has `open` and `close` if it declares "sync", and `aopen` and `aclose` if "asyncio"."""

    capabilities: ClassVar[Collection[str]]

    @property
    def connection(self) -> Any:
        """What `Host.get_connection` and `Host.aget_connection` return."""


def _check_legacy(name: str, plugin: Any) -> None:
    if name in CapabilityConnectionPluginRegister.available:
        refuse_taken(name, CapabilityConnectionPluginRegister.available[name])
    _require_methods(name, plugin, "sync")


def _check_capable(name: str, plugin: Any) -> None:
    if name in ConnectionPluginRegister.available:
        refuse_taken(name, ConnectionPluginRegister.available[name])
    declared = getattr(plugin, "capabilities", None)
    if not (isinstance(declared, Collection) and declared and set(declared) <= set(_METHODS)):
        raise TypeError(
            f"the connection plugin {name!r} must declare capabilities as "
            '{"sync"}, {"asyncio"} or {"sync", "asyncio"}'
        )
    for capability in declared:
        _require_methods(name, plugin, capability)


def _require_methods(name: str, plugin: object, capability: str) -> None:
    from inspect import iscoroutinefunction

    if not callable(plugin):
        raise TypeError(f"the connection plugin {name!r} must be a class, not an instance")
    is_async = capability == "asyncio"
    for wanted in _METHODS[capability] if isinstance(plugin, type) else ():
        method = getattr(plugin, wanted, None)
        if not callable(method) or iscoroutinefunction(method) != is_async:
            raise TypeError(
                f"the connection plugin {name!r} needs `{'async ' * is_async}def {wanted}` "
                f"for the capability {capability!r}"
            )


ConnectionPluginRegister: PluginRegister[type[ConnectionPlugin]] = PluginRegister(
    "nornir.plugins.connections",
    peer="nornir.core.plugins.connections:ConnectionPluginRegister",
    check=_check_legacy,
)
CapabilityConnectionPluginRegister: PluginRegister[type[CapabilityConnectionPlugin]] = (
    PluginRegister("hostloom.plugins.connections", check=_check_capable)
)


def find_connection_plugin(name: str) -> tuple[Any, frozenset[str]] | None:
    """The class called `name` in either connection register, and its capabilities."""
    legacy, capable = ConnectionPluginRegister, CapabilityConnectionPluginRegister
    if name not in legacy.available and (declaring := capable.find(name)) is not None:
        return declaring, frozenset(declaring.capabilities)
    return None if (plugin := legacy.find(name)) is None else (plugin, _SYNC_ONLY)


def connection_plugin(name: str) -> tuple[Any, frozenset[str]]:
    if (found := find_connection_plugin(name)) is None:
        known = {*ConnectionPluginRegister.names(), *CapabilityConnectionPluginRegister.names()}
        refuse_unknown(name, sorted(known))
    return found


def connection_capabilities(name: str) -> frozenset[str]:
    """Which of "sync" and "asyncio" a connection plugin has. Raises `PluginNotRegistered`."""
    return connection_plugin(name)[1]
