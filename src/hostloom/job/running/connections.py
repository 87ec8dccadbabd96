"""The one place where a job opens and closes connections."""

from __future__ import annotations

import asyncio
import threading
from contextlib import suppress
from functools import partial
from typing import Any

from hostloom.graph.run.procedures import Procedure, Wait
from hostloom.inventory import Host, connection_capabilities


class ConnectionProvider:
    """Connections by host and plugin. A host's own stay open until it leaves its stage."""

    def open(
        self, host: Host, plugin: str, config: object, loop: asyncio.AbstractEventLoop | None
    ) -> Procedure[Any]:
        """The connection, opened now unless it is open: on `loop`, if the plugin can use one."""
        if (opened := host.connections.get(plugin)) is not None:
            return opened.connection
        if loop is None or "asyncio" not in connection_capabilities(plugin):
            return (yield partial(host.get_connection, plugin, config))
        connect = partial(host.aget_connection, plugin, config)
        return (
            yield Wait(lambda: asyncio.run_coroutine_threadsafe(connect(), loop).result(), connect)
        )

    def close(self, host: Host) -> None:
        """The host's work is done or has failed already, so an error here tells nobody anything."""
        with suppress(Exception):
            host.close_connections()

    async def aclose(self, host: Host) -> None:
        with suppress(Exception):
            await host.aclose_connections()

    def close_in_background(self, host: Host) -> None:
        """For a host whose thread is stuck in a call, which `close` might wait for."""
        threading.Thread(target=self.close, args=(host,), daemon=True).start()
