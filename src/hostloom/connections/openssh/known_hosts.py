"""One known_hosts file, indexed so that its length costs a connection nothing.

asyncssh's reader decodes every key, and hashes each host's name once for every hashed line, on the
event loop. Here keys stay the base64 text that they are in the file, and a hashed line is found
by its key.
"""

import base64
import binascii
import hmac
import os
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from hostloom.connections.openssh.file_cache import FileCache, read_lines
from hostloom.connections.openssh.patterns import is_pattern, matcher

_QUICK_HASHES = 200  # what `has_key` may compute on the event loop


class HostKey(NamedTuple):
    type: str
    data: str


class KnownHosts:
    def __init__(self, path: str) -> None:
        self.revoked: set[HostKey] = set()
        self._plain: dict[str, list[HostKey]] = {}
        self._patterns: list[tuple[Callable[[str], object], HostKey]] = []
        self._authorities: list[tuple[Callable[[str], object], HostKey]] = []
        # A hashed name can't be looked up, but the key that a host presents can.
        self._hashed: dict[HostKey, list[str]] = {}
        self._searched: set[str] = set()
        for line in read_lines(path):
            self._take(line.split())

    def _take(self, words: list[str]) -> None:
        marker = words.pop(0) if words and words[0].startswith("@") else None
        if len(words) < 3 or words[0].startswith("#"):
            return  # as OpenSSH does, pass over a line that can't be read
        names, key = words[0], HostKey(words[1], words[2])
        if marker == "@revoked":
            self.revoked.add(key)
        elif marker == "@cert-authority":
            self._authorities.append((_matcher(names), key))
        elif marker:
            return
        elif names.startswith("|"):
            self._hashed.setdefault(key, []).append(names)
        elif is_pattern(names):
            self._patterns.append((_matcher(names), key))
        else:
            for name in names.lower().split(","):
                self._plain.setdefault(name, []).append(key)

    def keys(self, name: str) -> list[HostKey]:
        """The host's keys. Those of hashed lines are among them only after `search`."""
        return self._plain.get(name, []) + [key for fits, key in self._patterns if fits(name)]

    def authorities(self, name: str) -> list[HostKey]:
        return [key for fits, key in self._authorities if fits(name)]

    def has_key(self, name: str, key: HostKey) -> bool:
        """Whether a line gives this host this key. Quick, so False may need a `search`."""
        hashed = self._hashed.get(key, ())
        return key in self.keys(name) or (
            len(hashed) <= _QUICK_HASHES and any(_hashes_to(each, name) for each in hashed)
        )

    def needs_search(self, name: str) -> bool:
        return bool(self._hashed) and name not in self._searched

    def search(self, name: str) -> None:
        """Try `name` against every hashed line. Slow: for a thread."""
        if self.needs_search(name):
            for key, hashed in self._hashed.items():
                if any(_hashes_to(each, name) for each in hashed):
                    self._plain.setdefault(name, []).append(key)
            self._searched.add(name)


def _matcher(names: str) -> Callable[[str], object]:
    if names.startswith("|"):
        return lambda name: _hashes_to(names, name)
    return matcher(names.lower().split(","))


def _hash(name: str, salt: bytes) -> str:
    digest = hmac.digest(salt, name.encode(), "sha1")
    return f"|1|{base64.b64encode(salt).decode()}|{base64.b64encode(digest).decode()}"


def _hashes_to(hashed: str, name: str) -> bool:
    with suppress(ValueError):
        return _hash(name, binascii.a2b_base64(hashed[3:31])) == hashed
    return False


_files = FileCache(KnownHosts)
read_known_hosts = _files.get


def add_known_host(path: str, name: str, key: HostKey, *, hashed: bool) -> None:
    """Append a line, unless another connection has just given the host a key."""
    with _files.lock:
        os.makedirs(os.path.dirname(path) or ".", mode=0o700, exist_ok=True)
        with open(path, "ab+", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            known = _files.get(path)
            if known is None or known.keys(name):
                return
            file.seek(max(file.tell() - 1, 0))
            gap = "" if file.read(1) in (b"", b"\n") else "\n"
            spelled = _hash(name, os.urandom(20)) if hashed else name
            file.write(f"{gap}{spelled} {key.type} {key.data}\n".encode())
        # Parsing the file again after each new host would be quadratic.
        known._take([name, *key])
        _files.keep(path, known)
