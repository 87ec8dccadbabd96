"""A lab host's files as one of its users sees them, for commands and SFTP alike."""

import errno
import os
import posixpath

from hostloom.lab.host import LabHost

MAX_FILE = 64 * 2**20


def _error(code: int, path: str) -> OSError:
    return OSError(code, os.strerror(code), path)


class Disk:
    """Folders exist wherever a file needs them. Only root may touch /etc/shadow."""

    def __init__(self, host: LabHost, user: str) -> None:
        self._host, self._user = host, user
        self.home = f"/home/{host.name}"

    def absolute(self, path: str) -> str:
        return "/" + posixpath.normpath(posixpath.join(self.home, path)).lstrip("/")

    def _allowed(self, path: str) -> str:
        if (full := self.absolute(path)) == "/etc/shadow" and self._user != "root":
            raise _error(errno.EACCES, path)
        if full not in self._host.files and self.is_folder(full):
            raise _error(errno.EISDIR, path)
        return full

    def is_file(self, path: str) -> bool:
        return self.absolute(path) in self._host.files

    def is_folder(self, path: str) -> bool:
        return self.absolute(path) in (self.home, "/tmp") or bool(self.names(path))

    def names(self, folder: str) -> list[str]:
        prefix = self.absolute(folder).rstrip("/") + "/"
        inside = (path for path in list(self._host.files) if path.startswith(prefix))
        return sorted({path.removeprefix(prefix).partition("/")[0] for path in inside})

    def read(self, path: str) -> bytes:
        if self.absolute(path) == "/dev/null":
            return b""
        if (content := self._host.files.get(self._allowed(path))) is None:
            raise _error(errno.ENOENT, path)
        return content.encode() if isinstance(content, str) else content

    def write(self, path: str, content: bytes, *, append: bool = False) -> None:
        if append and self.is_file(path):
            content = self.read(path) + content
        if len(content) > MAX_FILE:
            raise _error(errno.ENOSPC, path)
        if self.absolute(path) != "/dev/null":
            self._host.files[self._allowed(path)] = content

    def remove(self, path: str) -> None:
        self.read(path)
        self._host.files.pop(self.absolute(path), None)
        self._host.modes.pop(self.absolute(path), None)

    def move(self, path: str, to: str) -> None:
        if self.absolute(path) != self.absolute(to):
            self.write(to, self.read(path))
            self.chmod(to, self.mode(path))
            self.remove(path)

    def mode(self, path: str) -> int:
        return self._host.modes.get(self.absolute(path), 0o644)

    def chmod(self, path: str, mode: int) -> None:
        self.read(path)
        self._host.modes[self.absolute(path)] = mode & 0o7777
