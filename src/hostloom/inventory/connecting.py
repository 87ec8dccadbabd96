"""A host's connections: opening each on first use, and closing them, from sync or async code."""

from __future__ import annotations

import threading
from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from hostloom.inventory.plugins.connections import connection_plugin, find_connection_plugin
from hostloom.inventory.settings import ConnectionOptions

if TYPE_CHECKING:
    from concurrent.futures import Future


# The task that this code runs for, if any. All that is asked of it here is `stop_if_overdue`.
CALLER: ContextVar[Any] = ContextVar("hostloom_task", default=None)


class Connecting:
    """The part of `Host` that keeps `connections`, the open plugins by name.

    No lock is held while a connection opens. If two callers race, the first to finish is kept
    and the other's is closed.
    """

    __slots__ = ("connections", "name")

    name: str
    connections: dict[str, Any]

    def get_connection_parameters(self, connection: str | None = None) -> ConnectionOptions:
        raise NotImplementedError

    def get_connection(self, connection: str, configuration: Any = None) -> Any:
        """The plugin's `connection`, opened now unless it already is."""
        plugin = self.connections.get(connection)
        if plugin is None:
            plugin, _ = self._open(connection, configuration, self._parameters(connection))
        return plugin.connection

    async def aget_connection(self, connection: str, configuration: Any = None) -> Any:
        """`get_connection` for a plugin with the capability "asyncio"."""
        plugin = self.connections.get(connection)
        if plugin is None:
            plugin, _ = await self._aopen(connection, configuration, self._parameters(connection))
        return plugin.connection

    def open_connection(
        self,
        connection: str,
        configuration: Any = None,
        hostname: str | None = None,
        username: str | None = None,
        password: str | None = None,
        port: int | None = None,
        platform: str | None = None,
        extras: dict[str, Any] | None = None,
        default_to_host_attributes: bool = True,
    ) -> Any:
        """Open with these parameters and return the plugin. Raises `ConnectionAlreadyOpen`."""
        given = ConnectionOptions(hostname, port, username, password, platform, extras)
        _require_new(connection, connection not in self.connections)
        parameters = self._parameters(connection, given, default_to_host_attributes)
        plugin, is_new = self._open(connection, configuration, parameters)
        _require_new(connection, is_new)
        return plugin

    async def aopen_connection(
        self,
        connection: str,
        configuration: Any = None,
        hostname: str | None = None,
        username: str | None = None,
        password: str | None = None,
        port: int | None = None,
        platform: str | None = None,
        extras: dict[str, Any] | None = None,
        default_to_host_attributes: bool = True,
    ) -> Any:
        """`open_connection` for a plugin with the capability "asyncio"."""
        given = ConnectionOptions(hostname, port, username, password, platform, extras)
        _require_new(connection, connection not in self.connections)
        parameters = self._parameters(connection, given, default_to_host_attributes)
        plugin, is_new = await self._aopen(connection, configuration, parameters)
        _require_new(connection, is_new)
        return plugin

    def close_connection(self, connection: str) -> None:
        """Raises `ConnectionNotOpen`. An asyncio-only connection is refused, and stays open."""
        _require_open(connection, connection in self.connections)
        self._close(connection)

    async def aclose_connection(self, connection: str) -> None:
        """Closes either kind. A sync-only plugin closes on a thread, so the loop runs on."""
        _require_open(connection, connection in self.connections)
        await self._aclose(connection)

    def close_connections(self) -> None:
        """Close every one, even if some raise. The first error is raised afterwards."""
        errors = []
        for connection in list(self.connections):
            try:
                self._close(connection)
            except Exception as error:
                errors.append(error)
        if errors:
            raise errors[0]

    async def aclose_connections(self) -> None:
        """`close_connections` for plugins of either kind."""
        errors = []
        for connection in list(self.connections):
            try:
                await self._aclose(connection)
            except Exception as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def discard_connections(self) -> None:
        """Forget those that a thread can use, and close them without waiting."""
        for connection, plugin in self.connections.copy().items():
            if "sync" in _capabilities(connection, plugin):
                self.connections.pop(connection, None)
                _close_on_thread(plugin)

    def _parameters(
        self, connection: str, given: ConnectionOptions | None = None, inherit: bool = True
    ) -> dict[str, Any]:
        base = self.get_connection_parameters(connection) if inherit else ConnectionOptions()
        base.extras = _copied(base.extras, {})
        chosen = given.dict().items() if given else ()
        return base.dict() | {name: value for name, value in chosen if value is not None}

    def _new(self, connection: str, capability: str, parameters: dict[str, Any]) -> Any:
        kind, capabilities = connection_plugin(connection)
        if capability not in capabilities:
            _refuse(connection, "get_connection" if "sync" in capabilities else "aget_connection")
        if getattr(kind, "wants_name", False):
            parameters["name"] = self.name
        return kind()

    def _open(self, connection: str, config: Any, parameters: dict[str, Any]) -> tuple[Any, bool]:
        plugin = self._new(connection, "sync", parameters)
        plugin.open(**parameters, configuration=config)
        if (caller := CALLER.get()) is not None:
            try:
                caller.stop_if_overdue()
            except BaseException:
                with suppress(Exception):
                    plugin.close()
                raise
        kept = self.connections.setdefault(connection, plugin)
        if kept is not plugin:
            plugin.close()
        return kept, kept is plugin

    async def _aopen(
        self, connection: str, config: Any, parameters: dict[str, Any]
    ) -> tuple[Any, bool]:
        plugin = self._new(connection, "asyncio", parameters)
        try:
            await plugin.aopen(**parameters, configuration=config)
        except BaseException as error:
            # Interrupted at any await, the plugin may hold a socket that nobody else can reach.
            if not isinstance(error, Exception | GeneratorExit):
                with suppress(Exception):
                    await plugin.aclose()
            raise
        kept = self.connections.setdefault(connection, plugin)
        if kept is not plugin:
            await plugin.aclose()
        return kept, kept is plugin

    def _close(self, connection: str) -> None:
        if "sync" not in _capabilities(connection, self.connections.get(connection)):
            _refuse(connection, "aclose_connection")
        if (plugin := self.connections.pop(connection, None)) is not None:
            plugin.close()

    async def _aclose(self, connection: str) -> None:
        if (plugin := self.connections.pop(connection, None)) is None:
            return
        if "asyncio" in _capabilities(connection, plugin):
            await plugin.aclose()
        else:
            import asyncio

            await asyncio.wrap_future(_close_on_thread(plugin))


def _copied(value: Any, made: dict[int, Any]) -> Any:
    """New dictionaries and lists around the same leaves: plugins edit the extras they are given."""
    if type(value) in (dict, list) and id(value) not in made:
        made[id(value)] = (
            {key: _copied(part, made) for key, part in value.items()}
            if type(value) is dict
            else [_copied(part, made) for part in value]
        )
    return made.get(id(value), value)


def _capabilities(connection: str, plugin: object) -> frozenset[str]:
    """Of an open plugin. One that was deregistered since must still close."""
    if not hasattr(plugin, "aclose"):
        return frozenset(["sync"])
    if (known := find_connection_plugin(connection)) is not None:
        return known[1]
    return frozenset(["sync", "asyncio"] if hasattr(plugin, "close") else ["asyncio"])


def _close_on_thread(plugin: Any) -> Future[None]:
    """On a daemon, since the loop's own executor would hold up the exit if `close` hung."""
    from concurrent.futures import Future

    closed: Future[None] = Future()
    closed.set_running_or_notify_cancel()

    def close() -> None:
        try:
            plugin.close()
        except BaseException as error:
            closed.set_exception(error)
        else:
            closed.set_result(None)

    threading.Thread(target=close, name="hostloom-close", daemon=True).start()
    return closed


def _refuse(connection: str, method: str) -> None:
    from hostloom.inventory.plugins.errors import ConnectionCapabilityError

    kind, call = (
        ("asyncio", f"await host.{method}") if method[0] == "a" else ("sync", f"host.{method}")
    )
    raise ConnectionCapabilityError(
        f"the connection plugin {connection!r} is {kind} only: use {call}({connection!r})"
    )


def _require_new(connection: str, is_new: bool) -> None:
    if not is_new:
        from hostloom.inventory.plugins.errors import ConnectionAlreadyOpen

        raise ConnectionAlreadyOpen(connection)


def _require_open(connection: str, is_open: bool) -> None:
    if not is_open:
        from hostloom.inventory.plugins.errors import ConnectionNotOpen

        raise ConnectionNotOpen(connection)
