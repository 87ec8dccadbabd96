"""What a lab host's program is: a coroutine that returns its output, or raises `Exit`."""

import getopt
import inspect
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from types import ModuleType

from hostloom.lab.disk import Disk
from hostloom.lab.host import LabHost


@dataclass
class Exit(Exception):
    """Ends a program with a status."""

    status: int
    stderr: str = ""
    stdout: str | bytes = ""


@dataclass(frozen=True)
class Invocation:
    """What a program is given: its host, user, files, arguments and input."""

    host: LabHost
    user: str
    disk: Disk
    words: list[str]
    stdin: Callable[[], Awaitable[bytes]]
    run: Callable[[list[str]], Awaitable[int | None]]  # another program, on the same streams

    def options(self, short: str, *long: str) -> tuple[dict[str, str], list[str]]:
        flags, operands = getopt.gnu_getopt(self.words, short, long)
        return dict(flags), operands

    async def content(self, paths: list[str]) -> bytes:
        return b"".join(map(self.disk.read, paths)) if paths else await self.stdin()

    async def lines(self, paths: list[str]) -> list[str]:
        return (await self.content(paths)).decode(errors="replace").splitlines()

    def only_on(self, platform: str, name: str) -> None:
        if self.host.platform != platform:
            raise Exit(127, f"sh: {name}: command not found")


Program = Callable[[Invocation], Awaitable[str | bytes]]


def programs_of(*modules: ModuleType) -> dict[str, Program]:
    """Each public coroutine function, by its name as a shell spells it."""
    return {
        "[" if name == "bracket" else name.rstrip("_").replace("_", "-"): function
        for module in modules
        for name, function in inspect.getmembers(module, inspect.iscoroutinefunction)
        if not name.startswith("_")
    }


def as_lines(lines: Iterable[object]) -> str:
    return "".join(f"{line}\n" for line in lines)


def encoded(text: str | bytes) -> bytes:
    return text.encode(errors="surrogateescape") if isinstance(text, str) else text


def decoded(content: bytes | bytearray) -> str:
    return content.decode(errors="surrogateescape")
