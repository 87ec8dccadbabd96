"""A host's files over SFTP. A file is replaced whole or not at all, wherever the host allows."""

import asyncio
import errno
import posixpath
import re
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, aclosing, asynccontextmanager, suppress
from typing import Any

import asyncssh
from asyncssh import SFTPAttrs, SFTPClient

from hostloom.connections.errors import CommandTimeoutError, ConnectionLostError
from hostloom.connections.ssh.files.over_sh import ShFiles
from hostloom.connections.ssh.files.remote import Content, Kind, Sink, host_error
from hostloom.connections.ssh.files.sftp_writing import (
    create,
    opened,
    overwrite,
    replace,
    stat_regular,
)
from hostloom.connections.ssh.shell import RemoteShell
from hostloom.connections.transport.connection import SshConnection

_ERRNOS = {asyncssh.FX_NO_SUCH_FILE: errno.ENOENT, asyncssh.FX_PERMISSION_DENIED: errno.EACCES}
_LOST = (asyncssh.SFTPConnectionLost, asyncssh.SFTPNoConnection, asyncssh.DisconnectError)
_KINDS: dict[int, Kind] = {
    asyncssh.FILEXFER_TYPE_REGULAR: "file",
    asyncssh.FILEXFER_TYPE_DIRECTORY: "folder",
    asyncssh.FILEXFER_TYPE_SYMLINK: "link",
}
_LISTED = re.compile(r"(?m)^([-d])[-rwxsStT]{9}(\S?) +(\d+) ")


class SftpFiles:
    """`RemoteFiles`, for one `put` or `get`."""

    def __init__(self, shell: RemoteShell) -> None:
        self._shell = shell
        self._asking = asyncio.Lock()
        self._unasked: list[str] = []
        self._renamable: dict[str, bool | None] = {}

    async def read(self, path: str, open_sink: Callable[[int], Sink]) -> None:
        async with self._session(path) as sftp:
            attrs = await stat_regular(sftp, path)
            async with opened(sftp, path, "rb") as file:
                sink = open_sink((attrs.permissions or 0) & 0o777 | 0o600)  # private stays private
                end = 0
                if attrs.size:
                    blocks: Any = await file.read_parallel(attrs.size, 0)
                    async with aclosing(blocks):
                        async for offset, data in blocks:
                            sink(offset, data)
                            end = max(end, offset + len(data))
                # To the end, not to the size: a log grows, and files in /proc claim none.
                while rest := await file.read(2**14, end):
                    sink(end, rest)
                    end += len(rest)

    async def write(self, path: str, content: Content) -> None:
        async with self._session(path) as sftp:
            try:
                old = await stat_regular(sftp, path)
            except asyncssh.SFTPNoSuchFile:
                await create(sftp, path, content)
                return
            real = await sftp.realpath(path)  # a link stays a link
        renamable = await self._is_renamable(real)
        if renamable is not False:
            async with self._session(path) as sftp:
                if renamable is None:
                    await overwrite(sftp, real, content, old)
                    return
                if await replace(sftp, real, content, old):
                    return
        await ShFiles(self._shell, sudo=False).write(real, content)

    async def entries(self, folder: str) -> tuple[int, list[tuple[str, Kind]]]:
        async with self._session(folder) as sftp:
            mode = ((await sftp.stat(folder)).permissions or 0) & 0o777 | 0o700
            return mode, [
                (str(each.filename), _KINDS[each.attrs.type])
                for each in await sftp.readdir(folder)
                if each.attrs.type in _KINDS and each.filename not in (".", "..")
            ]

    async def make_folder(self, path: str, mode: int) -> None:
        async with self._session(path) as sftp:
            if not await sftp.isdir(path):
                if await sftp.lexists(path):
                    raise host_error(errno.ENOTDIR, path)
                await sftp.mkdir(path, SFTPAttrs(permissions=mode))

    async def read_link(self, path: str) -> str:
        async with self._session(path) as sftp:
            return str(await sftp.readlink(path))

    async def make_link(self, path: str, target: str) -> None:
        async with self._session(path) as sftp:
            with suppress(asyncssh.SFTPNoSuchFile):
                await sftp.remove(path)
            await sftp.symlink(target, path)

    async def _is_renamable(self, path: str) -> bool | None:
        """Whether a new file in its place would have the same access. None if the host has no `ls`.

        SFTP shows neither an ACL nor a second hard link. Files written together are asked about
        together, and share the answer.
        """
        self._unasked.append(path)
        async with self._asking:
            if path not in self._renamable:
                paths, self._unasked = self._unasked, []
                asked = sorted({*paths, *map(posixpath.dirname, paths)})
                listed = []
                with suppress(ConnectionLostError, CommandTimeoutError):
                    result = await self._shell.run(["ls", "-ldn", "--", *asked], timeout=20)
                    listed = _LISTED.findall(result.stdout)
                plain = [
                    mark != "+" and (kind == "d" or names == "1") for kind, mark, names in listed
                ]
                answer = all(plain) and len(plain) == len(asked) if plain else None
                self._renamable.update(dict.fromkeys(paths, answer))
        return self._renamable[path]

    @asynccontextmanager
    async def _session(self, path: str) -> AsyncIterator[SFTPClient]:
        async def join(connection: SshConnection) -> tuple[SshConnection, SFTPClient]:
            client = await connection.sftp.join()
            held.enter_context(connection)
            held.callback(connection.sftp.leave)
            return connection, client

        with ExitStack() as held:
            connection, sftp = await self._shell.transport.use(join)
            try:
                yield sftp
            except asyncio.CancelledError:
                connection.retire()  # requests in flight would hold its session
                raise
            except (*_LOST, BrokenPipeError, ConnectionResetError):
                connection.retire()
                raise ConnectionLostError("the connection was lost during the transfer") from None
            except asyncssh.SFTPError as error:
                code = _ERRNOS.get(error.code, errno.EIO)
                # OpenSSH has one word for most failures.
                reason = error.reason.replace("Failure", "Failure, such as a full disk,")
                raise OSError(code, f"{reason} on the host", path) from None
