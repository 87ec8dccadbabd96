"""`Ssh`: commands and files on a host, from threads and from coroutines alike."""

import asyncio
import os
import re
import shlex
import stat
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, TypeVar, overload

from hostloom.connections.errors import CommandError, SudoError
from hostloom.connections.options import Login
from hostloom.connections.permit import claim_local_file, must_be_awaited, require_change
from hostloom.connections.plugin import SshPlugin, check_timeout
from hostloom.connections.result import CommandResult
from hostloom.connections.transport.loops import await_on, background_loop, wait_on

T = TypeVar("T")
Path = str | os.PathLike[str]
Command = str | Sequence[Path | int]


class Ssh(SshPlugin):
    """A host's SSH connection. Each method has an async form, and either works however it opened.

    If the connection has gone between two commands, the second opens another. A command that may
    have reached the host is never sent again.
    """

    plugin_name = "ssh"
    capabilities = frozenset({"sync", "asyncio"})

    def open(
        self,
        hostname: str | None = None,
        username: str | None = None,
        password: str | None = None,
        port: int | None = None,
        platform: str | None = None,
        extras: Mapping[str, Any] | None = None,
        configuration: object = None,
        name: str = "",
    ) -> None:
        """Connect and log in, or raise a `ConnectError`. Without a hostname, `name` serves."""
        login = Login(hostname or name, port, username, password)
        transport = self._prepare(background_loop(), login, extras, configuration, name)
        try:
            self._wait(transport.connection)
        except BaseException:
            transport.close()  # it may have connected just as the wait was interrupted
            raise

    async def aopen(
        self,
        hostname: str | None = None,
        username: str | None = None,
        password: str | None = None,
        port: int | None = None,
        platform: str | None = None,
        extras: Mapping[str, Any] | None = None,
        configuration: object = None,
        name: str = "",
    ) -> None:
        """`open`, with the connection on the running loop."""
        login = Login(hostname or name, port, username, password)
        await self._prepare(
            asyncio.get_running_loop(), login, extras, configuration, name
        ).connection()

    async def aclose(self) -> None:
        """`close`, without blocking the loop."""
        if self._opened is not None:
            await self._await(self._opened.aclose)

    def run(
        self,
        command: Command,
        *,
        input: str | bytes | None = None,
        timeout: float | None = None,
        sudo: bool | str = False,
        check: bool = True,
    ) -> CommandResult:
        """Run text in the host's shell, or a list of words, each of which arrives as it is.

        `sudo` is True or a user's name. Raises `CommandError` on a status other than 0, unless
        `check` is False. Waiting is a checkpoint: a cancelled host stops its command.
        """
        return self._wait(lambda: self._run(command, input, timeout, sudo, check))

    @must_be_awaited
    async def arun(
        self,
        command: Command,
        *,
        input: str | bytes | None = None,
        timeout: float | None = None,
        sudo: bool | str = False,
        check: bool = True,
    ) -> CommandResult:
        """`run`, for a coroutine. Cancelling it stops the command."""
        return await self._await(lambda: self._run(command, input, timeout, sudo, check))

    @overload
    def get(self, remote: Path, *, timeout: float | None = None) -> bytes: ...
    @overload
    def get(self, remote: Path, local: Path, *, timeout: float | None = None) -> None: ...
    def get(
        self, remote: Path, local: Path | None = None, *, timeout: float | None = None
    ) -> bytes | None:
        """Copy a file from the host to `local`, or return its content if there is no `local`."""
        if local is not None:
            claim_local_file(os.fspath(local), self._host_name)
        return self._wait(lambda: self._get(remote, local, timeout))

    @overload
    async def aget(self, remote: Path, *, timeout: float | None = None) -> bytes: ...
    @overload
    async def aget(self, remote: Path, local: Path, *, timeout: float | None = None) -> None: ...
    @must_be_awaited
    async def aget(
        self, remote: Path, local: Path | None = None, *, timeout: float | None = None
    ) -> bytes | None:
        """`get`, for a coroutine."""
        if local is not None:
            claim_local_file(os.fspath(local), self._host_name)
        return await self._await(lambda: self._get(remote, local, timeout))

    def put(
        self,
        local: Path | bytes,
        remote: Path,
        *,
        mode: int | None = None,
        timeout: float | None = None,
    ) -> None:
        """Copy a local file, or write bytes, to the host. A file there keeps its owner and mode."""
        require_change("Ssh.put", self._host_name)
        self._wait(lambda: self._put(local, remote, mode, timeout))

    @must_be_awaited
    async def aput(
        self,
        local: Path | bytes,
        remote: Path,
        *,
        mode: int | None = None,
        timeout: float | None = None,
    ) -> None:
        """`put`, for a coroutine."""
        require_change("Ssh.aput", self._host_name)
        await self._await(lambda: self._put(local, remote, mode, timeout))

    def _wait(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        return wait_on(self._transport.loop(background_loop), work)

    def _await(self, work: Callable[[], Coroutine[Any, Any, T]]) -> Coroutine[Any, Any, T]:
        return await_on(self._transport.loop(asyncio.get_running_loop), work)

    async def _run(
        self,
        command: Command,
        input: str | bytes | None,
        timeout: float | None,
        sudo: bool | str,
        check: bool,
    ) -> CommandResult:
        from hostloom.connections.ssh.command import (
            WRONG_PASSWORD,
            PasswordlessSudoCommand,
            RemoteCommand,
            SudoCommand,
        )

        check_timeout(timeout)
        transport, text = self._transport, _quoted(command)
        if not isinstance(input, str | bytes | bytearray | None):
            raise TypeError(f"input is text or bytes, not {type(input).__name__}")
        data = input.encode() if isinstance(input, str) else bytes(input or b"")
        limit = transport.options.max_output
        if sudo is False:
            session = RemoteCommand(text, data, limit)
        elif password := transport.options.sudo_password or transport.login.password:
            # Once refused, it is not tried again: a few wrong tries lock the account.
            known_wrong = transport.wrong_sudo_password
            session = SudoCommand(text, data, limit, _sudo(sudo), None if known_wrong else password)
        else:
            # A list goes to sudo as it is, so that a sudoers rule for just that program applies.
            program = f"sh -c {shlex.quote(text)}" if isinstance(command, str) else text
            session = PasswordlessSudoCommand(f"{_sudo(sudo)} -n -- {program}", data, limit)
        await transport.use(session.run, timeout)
        stdout = session.stdout.decode(errors="replace")
        stderr = session.stderr.decode(errors="replace")
        result = CommandResult(text, stdout, stderr, session.exit_status)
        refusal = session.refusal
        transport.wrong_sudo_password |= refusal == WRONG_PASSWORD
        if refusal:  # whatever `check` says: the status is sudo's, and would pass for an answer
            raise self._failure(SudoError, refusal, stderr, result)
        if check and not result.ok:
            raise self._failure(CommandError, _ending(result), stderr.strip() or stdout, result)
        return result

    async def _get(self, remote: Path, local: Path | None, timeout: float | None) -> bytes | None:
        from hostloom.connections.ssh.sftp import download, read

        check_timeout(timeout)
        transport, path = self._transport, os.fspath(remote)
        if local is None:
            return await transport.use(
                lambda connection: read(connection, path, transport.options.max_output), timeout
            )
        await transport.use(
            lambda connection: download(connection, path, os.fspath(local)), timeout
        )
        return None

    async def _put(
        self, local: Path | bytes, remote: Path, mode: int | None, timeout: float | None
    ) -> None:
        from hostloom.connections.ssh.sftp import upload

        check_timeout(timeout)
        if mode is not None and not _is_mode(mode):
            raise ValueError("mode is an octal number: write 0o644, not 644")
        source = os.fspath(local)
        if isinstance(source, str) and "\n" in source:
            raise ValueError("put takes text as a local path; to write content, pass text.encode()")
        await self._transport.use(
            lambda connection: upload(connection, source, os.fspath(remote), mode), timeout
        )


def _quoted(command: Command) -> str:
    if isinstance(command, str):
        text = command
    elif isinstance(command, list | tuple):
        words = [str(word) if type(word) is int else os.fspath(word) for word in command]
        text = shlex.join(words)
        if words and "=" in words[0] and text[0] != "'":  # or the shell would run the next word
            text = f"'{words[0]}'{text[len(words[0]) :]}"
    else:
        raise TypeError(f"a command is text or a list of words, not {type(command).__name__}")
    if not text.strip():
        raise ValueError("the command is empty")
    if "\0" in text:
        raise ValueError("a command can't hold a NUL character; pass such data as input=")
    return text


def _is_mode(mode: object) -> bool:
    if type(mode) is not int or not 0 <= mode <= 0o7777:
        return False
    # Without their 0o, the modes from 512 to 777 set the sticky bit, which no file has use for.
    return not mode & stat.S_ISVTX and mode not in (400, 440, 444)


def _sudo(sudo: bool | str) -> str:
    if sudo is True:
        return "sudo"
    if not isinstance(sudo, str) or not sudo:
        raise TypeError("sudo is True, False or the name of a user")
    return f"sudo -u {shlex.quote(sudo)}"


def _ending(result: CommandResult) -> str:
    # Only the program is named: its arguments may be secret, and may differ by host.
    program = re.match(r"\s*([\w./+-]+)(\s|$)", result.command)
    subject = f"`{program[1]}`" if program else "the command"
    if result.exit_status < 0:
        return f"{subject} was ended by signal {-result.exit_status}"
    return f"{subject} exited with status {result.exit_status}"
