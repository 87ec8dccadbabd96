"""Runs a command line against a lab host's state. Nothing here runs a real program."""

import asyncio
import functools
import getopt
import inspect
import re
import shlex
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Protocol

from hostloom.lab.answers import Answer, Given, Reply
from hostloom.lab.disk import Disk
from hostloom.lab.host import LabHost
from hostloom.lab.shell.programs import PROGRAMS, Exit, Invocation
from hostloom.lab.shell.syntax import SimpleCommand, parse

Sink = Callable[[bytes], object]


class InputStream(Protocol):
    def read(self) -> Awaitable[bytes]: ...
    def readline(self) -> Awaitable[bytes]: ...


@dataclass(frozen=True)
class Shell:
    """A shell on a host, with its user and its three streams."""

    host: LabHost
    user: str
    stdin: InputStream
    stdout: Sink
    stderr: Sink

    async def run(self, line: str) -> int | None:
        """Run `line` and return its exit status, or None if the host is to send none."""
        if (answer := self.host.answer_to(line)) is not None:
            return await self._answer(answer, line)
        try:
            commands = parse(line)
        except ValueError as error:
            return self._fail(f"sh: {error}; give the host an answer for this command", 2)
        status: int | None = 0
        skipping, piped = False, bytearray()
        for command, following in zip(commands, [*commands[1:], None], strict=False):
            if command.after != "|":
                skipping = command.after == ("||" if status == 0 else "&&")
            if not skipping:
                shell = replace(self, stdin=_source(piped)) if command.after == "|" else self
                if following and following.after == "|":
                    piped = bytearray()
                    shell = replace(shell, stdout=piped.extend)
                status = await shell._redirected(command)
                if command.words[:1] == ["exit"] and shell is self:
                    break
        return status

    async def _redirected(self, command: SimpleCommand) -> int | None:
        shell, disk = self, Disk(self.host, self.user)
        try:
            for operator, target in command.redirections:
                if operator == "<":
                    shell = replace(shell, stdin=_source(disk.read(target)))
                    continue
                if operator.endswith("&"):
                    sink = shell.stderr if target == "2" else shell.stdout
                else:
                    disk.write(target, b"", append=operator.endswith(">>"))
                    sink = functools.partial(disk.write, target, append=True)
                if operator.startswith("2"):
                    shell = replace(shell, stderr=sink)
                else:
                    shell = replace(shell, stdout=sink)
        except OSError as error:
            return self._fail(f"sh: {error.filename}: {error.strerror}", 2)
        return await shell._call(command.words)

    async def _call(self, words: list[str]) -> int | None:
        if not words:
            return 0
        line, name, arguments = shlex.join(words), words[0].rpartition("/")[2], words[1:]
        if (answer := self.host.answer_to(line)) is not None:
            return await self._answer(answer, line)
        try:
            if name == "sudo":
                return await self._sudo(arguments)
            if name == "exec":
                return await self._call(arguments)
            if name in ("sh", "bash") and arguments[:1] == ["-c"]:
                return await self.run(arguments[1])
            if name not in PROGRAMS:
                return self._fail(f"sh: {name}: command not found", 127)
            call = Invocation(
                self.host, self.user, Disk(self.host, self.user), arguments, self.stdin.read
            )
            self.stdout(_bytes(await PROGRAMS[name](call)))
            return 0
        except Exit as ended:
            self.stdout(_bytes(ended.stdout))
            return self._fail(ended.stderr, ended.status) if ended.stderr else ended.status
        except OSError as error:
            return self._fail(f"{name}: {error.filename}: {error.strerror}", 1)
        except (getopt.GetoptError, IndexError, KeyError, ValueError, re.error):
            return self._fail(f"{name}: a lab host does not understand these arguments", 2)

    async def _answer(self, answer: Answer, command: str) -> int | None:
        if callable(answer):
            # In a thread, so that a function which waits for the test holds up no other host.
            given = await asyncio.to_thread(answer, self.host, command)
            answer = await given if inspect.isawaitable(given) else given
        if not isinstance(answer, Given | None):
            raise TypeError(f"an answer is text, bytes or a Reply, not {type(answer).__name__}")
        reply = answer if isinstance(answer, Reply) else Reply(answer or "")
        self.stdout(_bytes(reply.stdout))
        self.stderr(_bytes(reply.stderr))
        return reply.exit_status

    async def _sudo(self, arguments: list[str]) -> int | None:
        flags, words = _sudo_flags(arguments)
        if self.host.sudo != "nopasswd" and self.user != "root":
            if "-S" not in flags:
                return self._fail("sudo: a password is required", 1)
            while True:
                self.stderr(flags.get("-p", "Password: ").encode())
                if not (typed := await self.stdin.readline()):
                    return self._fail("sudo: no password was provided", 1)
                if typed == f"{self.host.password}\n".encode():
                    break
                self.host.wrong_passwords += 1
                self.stderr(b"Sorry, try again.\n")
        if self.host.sudo == "denied":
            return self._fail("This user is not in the sudoers file.", 1)
        return await replace(self, user=flags.get("-u", "root"))._call(words)

    def _fail(self, message: str, status: int) -> int:
        self.stderr(f"{message}\n".encode())
        return status


def as_written(line: str) -> str:
    """`line` without the wrapping that `Ssh.run(..., sudo=True)` adds, except the word sudo."""
    if line.startswith("sudo "):
        with suppress(ValueError, getopt.GetoptError):
            _, words = _sudo_flags(shlex.split(line)[1:])
            if " -- " in line and len(words) == 3 and words[:2] == ["sh", "-c"]:
                wrapped = re.fullmatch(r"printf %s \S+ >&2; exec sh -c (.*)", words[2], re.S)
                return f"sudo {shlex.split(wrapped[1])[0] if wrapped else words[2]}"
            return line.replace("sudo -n -- ", "sudo ", 1)
    return line


def _sudo_flags(arguments: list[str]) -> tuple[dict[str, str], list[str]]:
    flags, words = getopt.getopt(arguments, "nSHkEp:u:")
    return dict(flags), words


def _source(content: bytes | bytearray) -> asyncio.StreamReader:
    reader = asyncio.StreamReader()
    reader.feed_data(content)
    reader.feed_eof()
    return reader


def _bytes(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else text
