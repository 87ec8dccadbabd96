"""SFTP onto a lab host's files, which are in memory."""

import errno
import io
import os
import posixpath
import stat
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any, NoReturn

import asyncssh
from asyncssh import SFTPAttrs

from hostloom.lab.disk import MAX_FILE, Disk
from hostloom.lab.host import LabHost

# Logs a transfer and subjects it to the host's fault, as is done for a command.
Perform = Callable[[str, Callable[[], Awaitable[None]]], Awaitable[None]]


class _OpenFile(io.BytesIO):
    def __init__(self, path: str, content: bytes) -> None:
        super().__init__(content)
        self.path, self.written = path, False

    def seek(self, offset: int, whence: int = 0) -> int:
        # Also the two questions that find a sparse file's data. There are no holes.
        size = self.getbuffer().nbytes
        if whence > io.SEEK_END and offset >= size:
            raise OSError(errno.ENXIO, "no more data")
        if whence > io.SEEK_END:
            return super().seek(offset if whence == os.SEEK_DATA else size)
        return super().seek(offset, whence)


class LabSftpServer(asyncssh.SFTPServer):
    def __init__(self, channel: Any, host: LabHost, perform: Perform) -> None:
        super().__init__(channel)
        self._disk, self._perform = Disk(host, host.name), perform

    def map_path(self, path: bytes) -> NoReturn:
        """Every inherited operation asks this for a path on the real disk, and gets none."""
        raise asyncssh.SFTPOpUnsupported("a lab host does not support this")

    def _path(self, path: bytes) -> str:
        return self._disk.absolute(path.decode(errors="replace"))

    async def _logged(self, verb: str, path: str, act: Callable[[], object]) -> None:
        async def action() -> None:
            act()

        # The file that an upload fills before renaming it isn't worth a line of its own.
        await (action() if path.endswith(".part") else self._perform(f"sftp {verb} {path}", action))

    def realpath(self, path: bytes) -> bytes:
        return self._path(path).encode()

    def stat(self, path: bytes) -> SFTPAttrs:
        name = self._path(path)
        if not self._disk.is_file(name) and self._disk.is_folder(name):
            return SFTPAttrs(asyncssh.FILEXFER_TYPE_DIRECTORY, permissions=stat.S_IFDIR | 0o755)
        size, mode = len(self._disk.read(name)), stat.S_IFREG | self._disk.mode(name)
        return SFTPAttrs(asyncssh.FILEXFER_TYPE_REGULAR, size=size, permissions=mode)

    lstat = stat

    def fstat(self, file_obj: Any) -> SFTPAttrs:
        return self.stat(file_obj.path.encode())

    def setstat(self, path: bytes, attrs: SFTPAttrs) -> None:
        if attrs.permissions is not None:
            self._disk.chmod(self._path(path), attrs.permissions)

    def fsetstat(self, file_obj: Any, attrs: SFTPAttrs) -> None:
        self.setstat(file_obj.path.encode(), attrs)

    async def scandir(self, path: bytes) -> AsyncIterator[Any]:
        for name in map(str.encode, self._disk.names(self._path(path))):
            attrs = SFTPAttrs()
            with suppress(PermissionError):
                attrs = self.stat(posixpath.join(path, name))
            yield asyncssh.SFTPName(name, attrs=attrs)

    async def open(self, path: bytes, pflags: int, attrs: SFTPAttrs) -> _OpenFile:
        name = self._path(path)
        if not pflags & asyncssh.FXF_WRITE:
            await self._logged("get", name, lambda: None)
        elif pflags & asyncssh.FXF_CREAT and not self._disk.is_file(name):
            self._disk.write(name, b"")
            self.setstat(path, attrs)
        content = self._disk.read(name)
        file = _OpenFile(name, b"" if pflags & asyncssh.FXF_TRUNC else content)
        file.written = bool(pflags & asyncssh.FXF_TRUNC)
        return file

    def write(self, file_obj: Any, offset: int, data: bytes) -> int:
        if offset + len(data) > MAX_FILE:
            raise OSError(errno.ENOSPC, "No space left on device")
        file_obj.written = True
        file_obj.seek(offset)
        return int(file_obj.write(data))

    async def close(self, file_obj: Any) -> None:
        if file_obj.written:
            path, content = file_obj.path, file_obj.getvalue()
            await self._logged("put", path, lambda: self._disk.write(path, content))

    def remove(self, path: bytes) -> None:
        self._disk.remove(self._path(path))

    async def rename(self, oldpath: bytes, newpath: bytes) -> None:
        old, new = self._path(oldpath), self._path(newpath)
        await self._logged("put", new, lambda: self._disk.move(old, new))

    posix_rename = rename

    def fsync(self, file_obj: Any) -> None:
        pass

    def fstatvfs(self, file_obj: Any) -> NoReturn:
        self.map_path(b"")
