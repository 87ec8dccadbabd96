"""Copying a file or a whole folder, in either direction."""

import asyncio
import errno
import io
import os
import posixpath
import shutil
import stat
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from typing import IO

from hostloom.connections.errors import OutputLimitError
from hostloom.connections.ssh.files.remote import Content, Kind, RemoteFiles, Sink, partial_name

_AT_ONCE = 32  # entries of a folder
_LARGE_AT_ONCE = 2  # each has a descriptor, and a few megabytes in flight
_SMALL = 2**18  # bytes

Copy = Callable[[], Awaitable[list["Copy"]]]  # copies one entry, and gives those inside it


async def read(files: RemoteFiles, remote: str, limit: int) -> bytes:
    content = io.BytesIO()

    def keep(offset: int, data: bytes) -> None:
        if offset + len(data) > limit:
            raise OutputLimitError(
                f"the file is larger than {limit:,} bytes; give `get` a local path, or raise "
                "`max_output` in the connection's extras"
            )
        content.seek(offset)
        content.write(data)

    await files.read(remote, lambda _: keep)
    return content.getvalue()


async def download(files: RemoteFiles, remote: str, local: str) -> None:
    local = os.path.realpath(local)
    try:
        await _download_file(files, remote, local)
    except IsADirectoryError as error:
        if error.filename != remote:
            raise
    else:
        return
    await _copy_all(partial(_download_entry, files, remote, local, "folder"))


async def _download_file(files: RemoteFiles, remote: str, local: str) -> None:
    folder, name = os.path.split(local)
    copy = os.path.join(folder, partial_name(name))

    def create(mode: int) -> Sink:
        _check_replaceable(local)
        os.makedirs(folder, exist_ok=True)
        os.close(os.open(copy, os.O_CREAT | os.O_EXCL, 0o600 if replaces else mode))
        return write

    def write(offset: int, data: bytes) -> None:
        # Opened for each block: many hosts' folders at once would run out of descriptors.
        with open(copy, "r+b") as file:
            file.seek(offset)
            file.write(data)

    replaces = os.path.isfile(local) and not os.path.islink(local)
    try:
        await files.read(remote, create)
        if replaces:
            shutil.copymode(local, copy)
        os.replace(copy, local)
    finally:
        with suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(copy)


def _check_replaceable(local: str) -> None:
    if os.path.islink(local):
        return
    if os.path.isdir(local):
        # Every host's file would have the same name there, and the last would win.
        raise IsADirectoryError(errno.EISDIR, "Name the local file, not its folder", local + os.sep)
    if os.path.exists(local) and not os.path.isfile(local):
        raise OSError(errno.EINVAL, "Not a regular file", local)


async def _download_entry(files: RemoteFiles, remote: str, local: str, kind: Kind) -> list[Copy]:
    """Never follows a local link: an earlier download may have let the host choose its target."""
    if kind == "file":
        await _download_file(files, remote, local)
        return []
    if kind == "link":
        target = await files.read_link(remote)
        with suppress(FileNotFoundError):
            os.unlink(local)
        os.symlink(target, local)
        return []
    mode, entries = await files.entries(remote)
    names = {name for name, _ in entries}
    if len(names) < len(entries) or any(os.path.basename(n) != n or n in ".." for n in names):
        raise OSError(errno.EINVAL, "The host lists a name that no folder can hold", remote)
    if os.path.islink(local):
        os.unlink(local)
    os.makedirs(local, mode, exist_ok=True)
    return [
        partial(_download_entry, files, posixpath.join(remote, name), os.path.join(local, name), of)
        for name, of in entries
    ]


async def upload(files: RemoteFiles, source: str | bytes, remote: str, mode: int | None) -> None:
    if isinstance(source, bytes):
        if remote.endswith("/"):
            raise IsADirectoryError(errno.EISDIR, "Name the file on the host", remote)
        await files.write(remote, Content(io.BytesIO(source), len(source), mode, 0o644))
        return
    os.stat(source)  # before anything is made on the host
    inside = posixpath.join(remote, os.path.basename(os.path.abspath(source)))
    if remote.endswith("/"):
        await files.make_folder(remote, 0o777)
        remote = inside
    if os.path.isdir(source):
        large = asyncio.Semaphore(_LARGE_AT_ONCE)
        await _copy_all(
            partial(_upload_entry, files, os.path.realpath(source), remote, mode, large)
        )
        return
    with _content(source, mode) as content:
        try:
            await files.write(remote, content)
        except IsADirectoryError:
            await files.write(inside, content)


async def _upload_entry(
    files: RemoteFiles, local: str, remote: str, mode: int | None, large: asyncio.Semaphore
) -> list[Copy]:
    status = os.lstat(local)
    if stat.S_ISDIR(status.st_mode):
        await files.make_folder(remote, status.st_mode & 0o777 | 0o700)
        paths = ((os.path.join(local, n), posixpath.join(remote, n)) for n in os.listdir(local))
        return [partial(_upload_entry, files, *pair, mode, large) for pair in paths]
    if stat.S_ISLNK(status.st_mode):
        await files.make_link(remote, os.readlink(local))
    elif stat.S_ISREG(status.st_mode):
        async with large if status.st_size > _SMALL else nullcontext():
            with _content(local, mode) as content:
                await files.write(remote, content)
    return []


@contextmanager
def _content(path: str, mode: int | None) -> Iterator[Content]:
    """A local file, which can be read again and whose size is known, even if it is a pipe."""
    with ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(open(path, "rb"))
        status = os.fstat(file.fileno())
        if status.st_size <= _SMALL:
            source, file = file, stack.enter_context(tempfile.SpooledTemporaryFile(_SMALL))
            with source:
                shutil.copyfileobj(source, file)
        yield Content(file, file.seek(0, os.SEEK_END), mode, status.st_mode & 0o777)


async def _copy_all(first: Copy) -> None:
    """Several at once. After an error no more begin, and it is raised when the rest have ended."""
    waiting, running = [first], set[asyncio.Future[list[Copy]]]()
    try:
        while waiting or running:
            while waiting and len(running) < _AT_ONCE:
                running.add(asyncio.ensure_future(waiting.pop()()))
            done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            for each in done:
                waiting += each.result()
                running.remove(each)
    except asyncio.CancelledError:
        for each in running:
            each.cancel()
        raise
    finally:
        await asyncio.gather(*running, return_exceptions=True)
