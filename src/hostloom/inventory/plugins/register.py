"""Plugins by name: those registered in code, and those installed, loaded when first asked for."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import Any, Generic, NoReturn, TypeVar

from hostloom.suggest import did_you_mean

T = TypeVar("T")


class PluginRegister(Generic[T]):
    """One kind of plugin.

    A name is looked for among the registered plugins, then `builtin` ("module:attribute"), then
    the plugins registered with Nornir's own register (`peer`, spelled likewise), then the entry
    point groups in order. `check` raises if a plugin is unfit, as it is registered or loaded.
    """

    def __init__(
        self,
        *entry_points: str,
        builtin: Mapping[str, str] | None = None,
        peer: str = "",
        check: Callable[[str, Any], None] | None = None,
    ) -> None:
        self.available: dict[str, T] = {}
        self._groups = entry_points
        self._builtin = builtin or {}
        self._peer = peer
        self._check = check
        self._loaded: dict[str, T] = {}
        self._installed: dict[str, Any] | None = None  # entry points, as last seen

    def register(self, name: str, plugin: T) -> None:
        """Raises `PluginAlreadyRegistered` if a different plugin was registered as `name`."""
        if self._check is not None:
            self._check(name, plugin)
        if self.available.setdefault(name, plugin) != plugin:
            refuse_taken(name, self.available[name])

    def auto_register(self) -> None:
        """Load every installed plugin into `available`. `get_plugin` works without this."""
        self._installed = None
        for name in self.names():
            self.available[name] = self.get_plugin(name)

    def deregister(self, name: str) -> None:
        """Forget a registered plugin. An installed one can still be found."""
        if self.available.pop(name, None) is None:
            refuse_unknown(name, list(self.available))

    def deregister_all(self) -> None:
        self.available.clear()

    def get_plugin(self, name: str) -> T:
        """Raises `PluginNotRegistered`, with the names there are, if none is called `name`."""
        plugin = self.find(name)
        if plugin is None:
            self._installed = None  # it may have been installed since the last look
            plugin = self.find(name)
        return refuse_unknown(name, self.names()) if plugin is None else plugin

    def find(self, name: str) -> T | None:
        """The plugin, or None. Only this one is imported."""
        if name in self.available:
            return self.available[name]
        if name in self._loaded:
            return self._loaded[name]
        plugin: T
        if name in self._builtin:
            plugin = resolve_name(self._builtin[name])
        elif name in (with_peer := self._with_peer()):
            return with_peer[name]
        elif name in self._entry_points():
            plugin = self._entry_points()[name].load()
        else:
            return None
        if self._check is not None:
            self._check(name, plugin)
        self._loaded[name] = plugin
        return plugin

    def names(self) -> list[str]:
        """Every registered or installed name. Imports no plugin."""
        return sorted({*self.available, *self._builtin, *self._entry_points()})

    def _with_peer(self) -> Mapping[str, T]:
        module, _, attribute = self._peer.partition(":")
        return getattr(getattr(sys.modules.get(module), attribute, None), "available", {})

    def _entry_points(self) -> dict[str, Any]:
        installed = self._installed
        if installed is None:
            from importlib.metadata import entry_points

            every = entry_points()
            installed = self._installed = {
                point.name: point
                for group in reversed(self._groups)
                for point in every.select(group=group)
            }
        return installed


def refuse_taken(name: str, holder: object) -> NoReturn:
    from hostloom.inventory.plugins.errors import PluginAlreadyRegistered

    raise PluginAlreadyRegistered(f"the name {name!r} is taken by the plugin {holder!r}")


def refuse_unknown(name: str, known: list[str]) -> NoReturn:
    from hostloom.inventory.plugins.errors import PluginNotRegistered

    hint = did_you_mean(str(name), known) or (f"; there are {', '.join(known)}" if known else "")
    raise PluginNotRegistered(f"plugin {name!r} is not registered or installed{hint}")
