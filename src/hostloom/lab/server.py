"""One SSH server for all of a lab's hosts. The user name says which host is meant."""

import asyncio
import hmac
import math
import socket
import traceback
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import asyncssh

from hostloom.lab.devices.device import LabDevice
from hostloom.lab.devices.prompt import DevicePrompt
from hostloom.lab.host import LabHost
from hostloom.lab.machine import LabMachine
from hostloom.lab.sftp import LabSftpServer
from hostloom.lab.shell.interpreter import Shell, as_written

T = TypeVar("T")


class _LabSession(asyncssh.SSHServerProcess[bytes]):
    """One channel to a host or a device."""

    def __init__(
        self, machine: LabMachine, connection: asyncssh.SSHServerConnection, sftp: Any = None
    ) -> None:
        super().__init__(self._serve, sftp, sftp_version=3, allow_scp=False)
        self._machine, self._connection = machine, connection
        self._running_task: asyncio.Task[Any] | None = None
        self._logged_as = ""

    async def _serve(self, _: object) -> None:
        raise NotImplementedError

    async def _perform(self, command: str, act: Callable[[], Awaitable[T]]) -> T:
        """Log a command or transfer, and carry it out under the host's fault."""
        if command.startswith("ls -ldn -- "):  # part of an upload, which has a line of its own
            return await act()
        self._machine.commands.append(command)
        self._logged_as, self._running_task = command, asyncio.current_task()
        try:
            fault = self._machine.fault
            if fault is None or not fault.applies_to(command):
                return await act()
            if fault.kind in ("slow", "hung"):
                await asyncio.sleep(fault.seconds if fault.kind == "slow" else math.inf)
            outcome = await act()
            if fault.kind == "dropping":
                self._connection.abort()
            return outcome
        finally:
            self._running_task = None

    def signal_received(self, signal: str) -> None:
        if self._running_task is not None and self._running_task.cancel():
            self._running_task = None
            self._machine.interrupted.append(self._logged_as)
            self.exit_with_signal(signal)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._running_task is not None:
            self._running_task.cancel()
        super().connection_lost(exc)


class _HostSession(_LabSession):
    """A command, or SFTP. There is no shell, and no terminal."""

    def __init__(self, host: LabHost, connection: asyncssh.SSHServerConnection) -> None:
        super().__init__(host, connection, partial(LabSftpServer, host=host, perform=self._perform))
        self._host = host

    def pty_requested(self, *_: Any) -> bool:
        return False

    def shell_requested(self) -> bool:
        return False

    def subsystem_requested(self, subsystem: str) -> bool:
        return subsystem == "sftp"

    async def _serve(self, _: object) -> None:
        line = self.command or ""
        shell = Shell(
            self._host, self._host.name, self.stdin, _sink(self.stdout), _sink(self.stderr)
        )
        try:
            status = await self._perform(as_written(line), lambda: shell.run(line))
        except (asyncssh.Error, ConnectionError):
            return
        except Exception:  # in a user's answer, most likely: show it where the test will look
            shell.stderr(traceback.format_exc().encode())
            status = 70
        if status is None:
            self.channel.close()
        else:
            self.channel.write_eof()
            self.exit(status)


class _DeviceSession(_LabSession):
    """A terminal at the device's prompt, and nothing else."""

    def __init__(self, device: LabDevice, connection: asyncssh.SSHServerConnection) -> None:
        super().__init__(device, connection)
        self._prompt = DevicePrompt(device)

    def exec_requested(self, command: str) -> bool:
        return False

    async def _serve(self, _: object) -> None:
        def say(text: str) -> None:
            self.stdout.write(text.replace("\n", "\r\n").encode(errors="surrogateescape"))

        with suppress(asyncssh.Error, ConnectionError):
            say(f"\n{self._prompt}")
            typed = b""
            while keys := await self.stdin.read(4096):
                for part in keys.splitlines(keepends=True):
                    self.stdout.write(part.rstrip(b"\r\n"))  # each key is echoed as it comes
                    typed += part
                    if not part.endswith((b"\r", b"\n")):
                        continue
                    line, typed = typed.decode(errors="surrogateescape").strip(), b""
                    say("\n")
                    reply = partial(self._prompt.reply, line)
                    said = await self._perform(line, reply) if line else ""
                    if said is None:
                        return self.exit(0)
                    say(f"{said}{self._prompt}")
        self.exit(0)


def _sink(writer: asyncssh.SSHWriter[bytes]) -> Callable[[bytes], None]:
    def write(data: bytes) -> None:
        with suppress(BrokenPipeError):
            writer.write(data)

    return write


class _LoginServer(asyncssh.SSHServer):
    """Checks one connection's login, and gives it sessions on the host that it named."""

    def __init__(
        self,
        hosts: Mapping[str, LabMachine],
        keys: set[bytes],
        connections: set[asyncssh.SSHServerConnection],
    ) -> None:
        self._hosts, self._keys, self._connections = hosts, keys, connections
        self._host: LabMachine | None = None
        self._logged_in = False

    def connection_made(self, conn: asyncssh.SSHServerConnection) -> None:
        self._connection = conn
        self._connections.add(conn)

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
        self._logged_in = True
        self._host.logins += 1
        self._host.connections += 1

    def session_requested(self) -> Any:
        if isinstance(self._host, LabDevice):
            return _DeviceSession(self._host, self._connection)
        assert isinstance(self._host, LabHost)
        return _HostSession(self._host, self._connection)

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.discard(self._connection)
        if self._logged_in and self._host is not None:
            self._host.connections -= 1


async def serve(
    listener: socket.socket,
    hosts: Mapping[str, LabMachine],
    host_key: str,
    authorized_keys: Sequence[str],
    until: Awaitable[object],
) -> None:
    """Serve `hosts` on `listener` until `until` is done, then cut every connection."""
    keys = {asyncssh.import_public_key(key).public_data for key in authorized_keys}
    connections: set[asyncssh.SSHServerConnection] = set()
    server = await asyncssh.listen(
        sock=listener,
        backlog=socket.SOMAXCONN,
        config=None,
        server_factory=lambda: _LoginServer(hosts, keys, connections),
        server_host_keys=[asyncssh.import_private_key(host_key)],
        x509_trusted_certs=None,
        gss_host=None,
        encoding=None,
        line_editor=False,
        agent_forwarding=False,
        max_startups=None,  # one port stands for every host
    )
    try:
        await until
    finally:
        server.close()
        await asyncio.sleep(0.01)  # those just accepted are among the connections by now
        while connections:
            for connection in list(connections):
                connection.abort()
            await asyncio.sleep(0)
