"""One command on one channel: its input, its output, sudo's questions, and stopping it."""

import asyncio
import re
import secrets
import shlex
from contextlib import suppress
from typing import Any

import asyncssh

from hostloom.connections.errors import ConnectionLostError, OutputLimitError
from hostloom.connections.transport.connection import NotSent, SshConnection
from hostloom.connections.transport.loops import GRACE

WRONG_PASSWORD = "sudo refused the password"
_DENIED = "sudo refused to run the command"
_SUDO_REFUSAL = re.compile(
    rb"(?m)^sudo: .*(password is required|authentication is required)"
    rb"|^sudo: (?:unknown user|.*must have a tty)"
    rb"|not in the sudoers file|is not allowed to (?:execute|run sudo)"
)


class RemoteCommand(asyncssh.SSHClientSession[bytes]):
    """Runs `command`, once. Afterwards it holds what the command gave."""

    def __init__(self, command: str, input: bytes, limit: int) -> None:
        self.command, self._input, self._limit = command, input, limit
        self.stdout, self.stderr = bytearray(), bytearray()
        self.exit_status = 0
        self.refusal: str | None = None  # why the command was never started
        self._channel: asyncssh.SSHClientChannel[bytes] | None = None
        self._over = asyncio.Event()
        self._flooded = self._complete = False

    async def run(self, connection: SshConnection) -> None:
        try:
            try:
                await connection.ssh.create_session(lambda: self, self.command, request_pty=False)
            except (OSError, asyncssh.Error) as error:
                # asyncssh hands us the channel before it sends the command.
                if self._channel is None:
                    raise NotSent(getattr(error, "reason", "connection lost")) from None
                if connection.usable:
                    raise ConnectionLostError(
                        "the host did not accept the command; a device that only offers a prompt "
                        "needs Cli, not Ssh"
                    ) from None
            else:
                assert self._channel is not None
                connection.commands.add(self._channel)
                self._begin()
                await self._over.wait()
            self._conclude()
        except BaseException:
            await self._stop(connection)
            raise
        finally:
            connection.commands.discard(self._channel)

    def _conclude(self) -> None:
        assert self._channel is not None
        if self._flooded:
            raise OutputLimitError(
                f"the command was cut off after {self._limit:,} bytes of output; raise "
                "`max_output` in the connection's extras, or fetch the data as a file"
            )
        status = self._channel.get_returncode()
        if self._channel.is_connection_closed() and (status is None or not self._complete):
            raise ConnectionLostError(
                "the connection was lost during the command, which may have run"
            )
        if status is None:
            raise ConnectionLostError(
                "the host gave no exit status for the command, which may have run"
            )
        self.exit_status = status

    async def _stop(self, connection: SshConnection) -> None:
        if (channel := self._channel) is None:
            return
        closed = False
        try:
            channel.terminate()
            channel.abort()
            with suppress(TimeoutError):
                async with asyncio.timeout(GRACE):
                    await channel.wait_closed()
                    closed = True
        finally:
            if not closed:  # the host counts it against its few channels for as long as it runs
                connection.retire()

    def _begin(self) -> None:
        self._send(self._input, last=True)

    def _send(self, data: bytes, *, last: bool) -> None:
        assert self._channel is not None
        with suppress(BrokenPipeError):  # the command ended without reading it
            if data:
                self._channel.write(data)
            if last:
                self._channel.write_eof()

    def connection_made(self, chan: Any) -> None:
        self._channel = chan

    def data_received(self, data: bytes, datatype: int | None) -> None:
        if len(self.stdout) + len(self.stderr) + len(data) > self._limit:
            self._flooded = True
            self._over.set()
        else:
            (self.stdout if datatype is None else self.stderr).extend(data)

    def eof_received(self) -> bool:
        self._complete = True
        return True  # a command may close its output and go on reading

    def connection_lost(self, exc: Exception | None) -> None:
        self._over.set()


class PasswordlessSudoCommand(RemoteCommand):
    """Runs a `sudo -n` command. Only its words tell sudo's status from the command's."""

    def _conclude(self) -> None:
        super()._conclude()
        if self.exit_status == 1 and (found := _SUDO_REFUSAL.search(self.stderr[:1000])):
            needed = "sudo needs `sudo_password` in the connection's extras"
            self.refusal = needed if found[1] else _DENIED


class SudoCommand(RemoteCommand):
    """Gives the password only when sudo asks, and the input only when the command has started.

    Sent blindly, the password would become the command's input wherever sudo needs none.
    """

    def __init__(
        self, command: str, input: bytes, limit: int, sudo: str, password: str | None
    ) -> None:
        token = secrets.token_hex(8)
        prompt, started = f"[password-{token}]", f"started-{token}"
        script = f"printf %s {started} >&2; exec sh -c {shlex.quote(command)}"
        words = shlex.join(["-S", "-p", prompt, "--", "sh", "-c", script])
        super().__init__(f"{sudo} {words}", input, limit)
        self._prompt, self._started = prompt.encode(), started.encode()
        self._password = None if password is None else f"{password}\n".encode()
        self.refusal = _DENIED

    def _begin(self) -> None:
        pass

    def data_received(self, data: bytes, datatype: int | None) -> None:
        searched = max(len(self.stderr) - len(self._prompt), 0)
        super().data_received(data, datatype)
        if datatype is None or self.refusal is None:
            return
        if (at := self.stderr.find(self._started, searched)) >= 0:
            del self.stderr[: at + len(self._started)]
            self.refusal = None
            super()._begin()
        elif self.stderr.find(self._prompt, searched) >= 0:
            self.stderr.clear()
            password, self._password = self._password, None
            if password is None:
                self.refusal = WRONG_PASSWORD
            self._send(password or b"", last=password is None)
