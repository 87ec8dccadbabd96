"""The one place where a job opens and closes connections."""

from __future__ import annotations

import asyncio
import copy
import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from typing import Any

from hostloom.connections import AuthenticationError, ConnectError, HostKeyError
from hostloom.connections.transport.loops import checkpoint, poll_interval
from hostloom.graph.run.procedures import Procedure, Wait
from hostloom.inventory import Host, connection_capabilities

# These plugins' connections serve any number of threads and event loops, and reconnect themselves.
SHAREABLE = frozenset({"ssh", "cli"})
_MOST_IDLE = 64  # shared connections that stay open with no host using them
_MOST_SET_ASIDE = 16
_LONGEST_SET_ASIDE = 30  # seconds, after which a firewall may have forgotten the connection


class ConnectionProvider:
    """Connections by host and plugin.

    A host's own stay open until it leaves its stage, and those that hosts share until the job ends.
    """

    def __init__(self) -> None:
        self._shared: dict[tuple[str, str], _SharedConnection] = {}  # the last one used is last
        self._set_aside: dict[str, tuple[float, Host]] = {}  # since when, and a copy that holds it
        self._lock = threading.Lock()

    def open(
        self, host: Host, plugin: str, config: object, loop: asyncio.AbstractEventLoop | None
    ) -> Procedure[Any]:
        """The connection, opened now unless it is open: on `loop`, if the plugin can use one."""
        if plugin == "ssh" and (aside := self._set_aside.pop(host.name, None)):
            since, holder = aside
            if plugin in host.connections or time.monotonic() - since > _LONGEST_SET_ASIDE:
                threading.Thread(target=close, args=([holder],), daemon=True).start()
            else:
                host.connections[plugin] = holder.connections.pop(plugin)
        if (opened := host.connections.get(plugin)) is not None:
            return opened.connection
        if loop is None or "asyncio" not in connection_capabilities(plugin):
            return (yield partial(host.get_connection, plugin, config))
        connect = partial(host.aget_connection, plugin, config)
        return (
            yield Wait(lambda: asyncio.run_coroutine_threadsafe(connect(), loop).result(), connect)
        )

    def set_aside(self, host: Host) -> None:
        """Keep the host's `Ssh` open for its next `open`, which saves a login, if there is room."""
        with self._lock:
            if "ssh" in host.connections and len(self._set_aside) < _MOST_SET_ASIDE:
                holder = copy.copy(host)
                holder.connections["ssh"] = host.connections.pop("ssh")
                self._set_aside[host.name] = time.monotonic(), holder

    def share(self, host: Host, plugin: str, config: object, user: object) -> Procedure[Any]:
        """The one connection to `host` that all its users get, until each calls `release`."""
        with self._lock:
            shared = self._shared.pop((host.name, plugin), None)
            if shared is None or shared.may_try_again:
                shared = _SharedConnection(host, plugin, config)
            self._shared[host.name, plugin] = shared
            shared.users.add(user)
        try:
            return (yield Wait(shared.wait, partial(asyncio.wrap_future, shared.opened)))
        except ConnectError as error:  # it would otherwise seem to be the user's own host's
            named = type(error)(f"on {host.name}: {error}")
            vars(named).update(vars(error))
            raise named from None

    def release(self, user: object) -> None:
        with self._lock:
            for shared in self._shared.values():
                shared.users.discard(user)
            idle = [key for key, shared in self._shared.items() if not shared.users]
            surplus = [self._shared.pop(key) for key in idle[:-_MOST_IDLE]]
        for shared in surplus:
            threading.Thread(target=shared.close, daemon=True).start()

    def close_shared(self) -> None:
        while self._shared:
            self._shared.popitem()[1].close()
        while self._set_aside:
            close([self._set_aside.popitem()[1][1]])


def close(hosts: Iterable[Host]) -> None:
    """Their work is done or has failed already, so an error here tells nobody anything."""
    for host in hosts:
        with suppress(Exception):
            host.close_connections()


async def aclose(hosts: Iterable[Host]) -> None:
    for host in hosts:
        with suppress(Exception):
            await host.aclose_connections()


class _SharedConnection:
    """It opens on a thread of its own, so that one user's deadline doesn't fail the others."""

    def __init__(self, host: Host, plugin: str, config: object) -> None:
        self.users: set[object] = set()
        self.opened: Future[object] = Future()
        self.opened.set_running_or_notify_cancel()
        self._host = copy.copy(host)  # if it is selected too, it closes its own connections
        threading.Thread(target=self._open, args=(plugin, config), daemon=True).start()

    @property
    def may_try_again(self) -> bool:
        """Whether it failed to open. A refused login stands: a thousand could lock the account."""
        error = self.opened.exception() if self.opened.done() else None
        return error is not None and not isinstance(error, AuthenticationError | HostKeyError)

    def wait(self) -> object:
        while not wait([self.opened], poll_interval()).done:
            checkpoint()
        return self.opened.result()

    def close(self) -> None:
        self.opened.add_done_callback(lambda _: close([self._host]))

    def _open(self, plugin: str, config: object) -> None:
        try:
            self.opened.set_result(self._host.get_connection(plugin, config))
        except BaseException as error:
            self.opened.set_exception(error)
