"""What a transfer needs of a host's files, whichever way they are reached."""

import errno
import os
import secrets
from collections.abc import Callable
from typing import IO, Literal, NamedTuple, Protocol

Kind = Literal["file", "folder", "link"]
Sink = Callable[[int, bytes], None]  # takes an offset and the bytes there, in any order


class Content(NamedTuple):
    """What to write, and with which permissions."""

    file: IO[bytes]
    size: int
    mode: int | None  # as asked for. None keeps an existing file's
    usual_mode: int  # for a new file, if none was asked for


class RemoteFiles(Protocol):
    """A relative path starts at the login's home. Errors are the usual `OSError`s."""

    async def read(self, path: str, open_sink: Callable[[int], Sink]) -> None:
        """Pass on a regular file's content. `open_sink` gets the permissions that suit a copy."""

    async def write(self, path: str, content: Content) -> None:
        """An existing file keeps its owner, its access and its other names."""

    async def entries(self, folder: str) -> tuple[int, list[tuple[str, Kind]]]:
        """The permissions that suit a copy, and the names in it, except pipes and devices."""

    async def make_folder(self, path: str, mode: int) -> None:
        """Leaves an existing one as it is."""

    async def read_link(self, path: str) -> str: ...

    async def make_link(self, path: str, target: str) -> None:
        """Replaces a file or a link."""


def host_error(code: int, path: str) -> OSError:
    reason = "Not a regular file" if code == errno.EINVAL else os.strerror(code)
    return OSError(code, f"{reason} on the host", path)


def partial_name(name: str) -> str:
    """A name under which a file is written before it takes the place of `name`."""
    return f".{name[:48]}.{secrets.token_hex(6)}.part"
