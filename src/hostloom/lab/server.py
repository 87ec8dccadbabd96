"""One SSH server for all of a lab's hosts. The user name says which host is meant."""

import asyncio
import hmac
import math
import socket
import traceback
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import asyncssh
from asyncssh.stream import SSHServerStreamSession

from hostloom.connections.transport.batching import Wire
from hostloom.lab.host import LabHost
from hostloom.lab.sftp import LabSftpServer
from hostloom.lab.shell.interpreter import Shell, as_written

T = TypeVar("T")


class _Session(SSHServerStreamSession[bytes]):
    """One channel: a command, or SFTP. There is no shell, and no terminal."""

    def __init__(self, host: LabHost, connection: asyncssh.SSHServerConnection) -> None:
        super().__init__(
            self._serve, lambda channel: LabSftpServer(channel, host, self._perform), 3
        )
        self._host, self._connection = host, connection
        self._working: asyncio.Task[Any] | None = None
        self._command = ""

    def shell_requested(self) -> bool:
        return False

    def pty_requested(self, *_: Any) -> bool:
        return False

    def subsystem_requested(self, subsystem: str) -> bool:
        return subsystem == "sftp"

    async def _serve(self, stdin: Any, stdout: Any, stderr: Any) -> None:
        channel = stdin.channel
        line = channel.get_command()
        process = Shell(self._host, self._host.name, stdin, _sink(stdout), _sink(stderr))
        try:
            status = await self._perform(as_written(line), lambda: process.run(line))
        except (asyncssh.Error, ConnectionError):
            return
        except Exception:  # in a user's answer, most likely: show it where the test will look
            process.stderr(traceback.format_exc().encode())
            status = 70
        if status is None:
            channel.close()
        else:
            channel.write_eof()
            channel.exit(status)

    async def _perform(self, command: str, act: Callable[[], Awaitable[T]]) -> T:
        self._host.commands.append(command)
        self._command, self._working = command, asyncio.current_task()
        try:
            fault = self._host.fault
            if fault is None or not fault.strikes(command):
                return await act()
            if fault.kind in ("slow", "hung"):
                await asyncio.sleep(fault.seconds if fault.kind == "slow" else math.inf)
            outcome = await act()
            if fault.kind == "dropping":
                self._connection.abort()
            return outcome
        finally:
            self._working = None

    def signal_received(self, signal: str) -> None:
        if self._working is not None and self._working.cancel():
            self._working = None
            self._host.interrupted.append(self._command)
            self._chan.exit_with_signal(signal)  # type: ignore[union-attr]

    def connection_lost(self, exc: Exception | None) -> None:
        if self._working is not None:
            self._working.cancel()
        super().connection_lost(exc)


def _sink(writer: asyncssh.SSHWriter[bytes]) -> Callable[[bytes], None]:
    def write(data: bytes) -> None:
        with suppress(BrokenPipeError):
            writer.write(data)

    return write


class _LoginServer(asyncssh.SSHServer):
    """One connection's login."""

    def __init__(self, hosts: Mapping[str, LabHost], keys: set[bytes]) -> None:
        self._hosts, self._keys = hosts, keys
        self._host: LabHost | None = None
        self._inside = False

    def connection_made(self, conn: asyncssh.SSHServerConnection) -> None:
        self._connection = conn

    def begin_auth(self, username: str) -> bool:
        host = self._host = self._hosts.get(username)
        if host and host.fault and host.fault.kind == "refusing":
            self._host = None
            self._connection.disconnect(asyncssh.DISC_HOST_NOT_ALLOWED_TO_CONNECT, "login refused")
        return True

    def password_auth_supported(self) -> bool:
        return True

    def kbdint_auth_supported(self) -> bool:
        return False

    def public_key_auth_supported(self) -> bool:
        return bool(self._keys)

    def validate_password(self, username: str, password: str) -> bool:
        if self._host is None:
            return False
        right = hmac.compare_digest(password.encode(), self._host.password.encode())
        self._host.wrong_passwords += not right
        return right

    def validate_public_key(self, username: str, key: asyncssh.SSHKey) -> bool:
        return self._host is not None and key.public_data in self._keys

    def auth_completed(self) -> None:
        assert self._host is not None
        self._inside = True
        self._host.logins += 1
        self._host.connections += 1

    def session_requested(self) -> Any:
        assert self._host is not None
        return _Session(self._host, self._connection)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._inside and self._host is not None:
            self._host.connections -= 1


class _Connection(asyncssh.SSHServerConnection):
    async def reload_config(self) -> None:
        """There is no config file, and asyncssh would rebuild its options at every login."""


async def serve(
    listener: socket.socket,
    hosts: Mapping[str, LabHost],
    host_key: str,
    authorized_keys: Sequence[str],
    until: Awaitable[object],
) -> None:
    loop = asyncio.get_running_loop()
    keys = {asyncssh.import_public_key(key).public_data for key in authorized_keys}
    options = asyncssh.SSHServerConnectionOptions(
        config=None,
        server_factory=lambda: _LoginServer(hosts, keys),
        server_host_keys=[asyncssh.import_private_key(host_key)],
        x509_trusted_certs=None,
        gss_host=None,
        encoding=None,
        line_editor=False,
        agent_forwarding=False,
        max_startups=None,  # one port stands for every host
    )
    connections: set[_Connection] = set()

    def accept() -> Wire:
        connection = _Connection(loop, options)
        return Wire(
            connection, lambda: connections.add(connection), lambda: connections.discard(connection)
        )

    server = await loop.create_server(accept, sock=listener, backlog=socket.SOMAXCONN)
    try:
        await until
    finally:
        server.close()
        await asyncio.sleep(0.01)  # those just accepted are among the connections by now
        while connections:
            for connection in list(connections):
                connection.abort()
            await asyncio.sleep(0)
