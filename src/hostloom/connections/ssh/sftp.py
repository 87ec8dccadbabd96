"""Files over SFTP. A file is replaced whole or not at all, wherever the host allows that."""

import asyncio
import errno
import io
import os
import posixpath
import secrets
import stat
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, BinaryIO

import asyncssh
from asyncssh import SFTPAttrs, SFTPClient

from hostloom.connections.errors import ConnectionLostError, OutputLimitError
from hostloom.connections.transport.connection import NotSent, SshConnection
from hostloom.connections.transport.loops import GRACE

_CHUNK = 4 * 2**20  # asyncssh keeps a chunk's requests in flight together
_ERRNOS = {asyncssh.FX_NO_SUCH_FILE: errno.ENOENT, asyncssh.FX_PERMISSION_DENIED: errno.EACCES}
_LOST = (asyncssh.SFTPConnectionLost, asyncssh.SFTPNoConnection, asyncssh.DisconnectError)


@asynccontextmanager
async def _sftp(connection: SshConnection, remote: str) -> AsyncIterator[SFTPClient]:
    try:
        try:
            sftp = await connection.ssh.start_sftp_client()
        except asyncssh.ChannelOpenError as error:
            if error.code == asyncssh.OPEN_REQUEST_SESSION_FAILED and connection.usable:
                raise OSError(errno.ENOTSUP, "the host has no SFTP service") from None
            raise NotSent(error.reason) from None
        try:
            yield sftp
        finally:
            sftp.exit()
    except asyncio.CancelledError:
        connection.retire()  # requests in flight would hold its channel
        raise
    except (*_LOST, BrokenPipeError, ConnectionResetError):
        raise ConnectionLostError("the connection was lost during the transfer") from None
    except asyncssh.SFTPError as error:
        code = _ERRNOS.get(error.code, errno.EIO)
        raise OSError(code, f"{error.reason} on the host", remote) from None


def _beside(name: str) -> str:
    return f".{name[:64]}.{secrets.token_hex(6)}.part"


async def _chunks(sftp: SFTPClient, remote: str, attrs: SFTPAttrs) -> AsyncIterator[bytes]:
    # To the end, not to the size: files in /proc claim none.
    size = min(max(attrs.size or 0, 2**14), _CHUNK)
    file: Any = await sftp.open(remote, "rb")
    while chunk := await file.read(size):
        yield chunk
    await file.close()


async def _regular(sftp: SFTPClient, remote: str) -> SFTPAttrs:
    attrs = await sftp.stat(remote)
    if attrs.type == asyncssh.FILEXFER_TYPE_DIRECTORY:
        raise OSError(errno.EISDIR, "Is a directory on the host", remote)
    if attrs.type not in (asyncssh.FILEXFER_TYPE_REGULAR, asyncssh.FILEXFER_TYPE_UNKNOWN):
        raise OSError(errno.EINVAL, "Not a regular file on the host", remote)
    return attrs


async def read(connection: SshConnection, remote: str, limit: int) -> bytes:
    content = bytearray()
    async with _sftp(connection, remote) as sftp:
        async for chunk in _chunks(sftp, remote, await _regular(sftp, remote)):
            content += chunk
            if len(content) > limit:
                raise OutputLimitError(
                    f"the file is larger than {limit:,} bytes; give `get` a local path, or raise "
                    "`max_output` in the connection's extras"
                )
    return bytes(content)


async def download(connection: SshConnection, remote: str, local: str) -> None:
    if os.path.isdir(local):
        # Every host's file would have the same name there, and the last would win.
        raise IsADirectoryError(errno.EISDIR, "Name the local file, not its folder", local)
    folder, name = os.path.split(os.path.realpath(local))
    if os.path.exists(local) and not os.path.isfile(local):
        raise OSError(errno.EINVAL, "Not a regular file", local)
    partial = os.path.join(folder, _beside(name))
    async with _sftp(connection, remote) as sftp:
        attrs = await _regular(sftp, remote)
        os.makedirs(folder, exist_ok=True)
        mode = (attrs.permissions or 0) & 0o777 | 0o600  # a private file stays private
        with suppress(FileNotFoundError):
            mode = stat.S_IMODE(os.stat(local).st_mode)
        try:
            with open(partial, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
                async for chunk in _chunks(sftp, remote, attrs):
                    file.write(chunk)
            os.replace(partial, os.path.join(folder, name))
        finally:
            with suppress(FileNotFoundError):
                os.unlink(partial)


async def upload(
    connection: SshConnection, source: str | bytes, remote: str, mode: int | None
) -> None:
    with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as content:
        usual = 0o644 if isinstance(source, bytes) else os.stat(source).st_mode & 0o777
        async with _sftp(connection, remote) as sftp:
            if isinstance(source, str) and await sftp.isdir(remote):
                remote = posixpath.join(remote, os.path.basename(source))
            old = None
            with suppress(asyncssh.SFTPNoSuchFile):
                old = await _regular(sftp, remote)
            if old is not None:
                remote = await sftp.realpath(remote)  # a link stays a link
                # Renaming over a file needs no right to write to it, so ask for that first.
                await (await sftp.open(remote, asyncssh.FXF_WRITE)).close()
                if mode is None and old.permissions is not None:
                    mode = stat.S_IMODE(old.permissions)
            if not await _replace(sftp, content, remote, old, mode, usual):
                content.seek(0)
                await _write(sftp, content, remote, usual if mode is None else mode)
                if mode is not None and mode != stat.S_IMODE((old and old.permissions) or 0):
                    await sftp.chmod(remote, mode)


async def _replace(
    sftp: SFTPClient,
    content: BinaryIO,
    remote: str,
    old: SFTPAttrs | None,
    mode: int | None,
    usual: int,
) -> bool:
    """Write beside `remote` and rename. False if the host won't have it that way."""
    folder, name = posixpath.split(remote)
    partial = posixpath.join(folder, _beside(name))
    try:
        await _write(sftp, content, partial, usual if mode is None else 0o600)
        if old is not None and old.uid is not None and old.gid is not None:
            await sftp.chown(partial, old.uid, old.gid)
        if mode is not None:
            await sftp.chmod(partial, mode)
        await (sftp.rename if old is None else sftp.posix_rename)(partial, remote)
    except BaseException as error:
        with suppress(OSError, asyncssh.Error):
            async with asyncio.timeout(GRACE):
                await sftp.remove(partial)
        # Not on any other failure: with a full disk, writing in place would destroy the old file.
        if isinstance(error, asyncssh.SFTPPermissionDenied | asyncssh.SFTPOpUnsupported):
            return False
        raise
    return True


async def _write(sftp: SFTPClient, content: BinaryIO, remote: str, mode: int) -> None:
    file = await sftp.open(remote, "wb", SFTPAttrs(permissions=mode))
    while chunk := content.read(_CHUNK):
        await file.write(chunk)
    await file.close()
