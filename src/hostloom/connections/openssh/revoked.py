"""A `RevokedHostKeys` file: public keys, one a line, or a KRL as `ssh-keygen -k` writes it."""

import base64
import hashlib
from collections.abc import Iterator

from hostloom.connections.openssh.file_cache import FileCache, read_lines

_KRL_MAGIC = b"SSHKRL\n\0"
_KRL_HEADER = 36  # bytes before its two strings
_CERTIFICATES, _KEYS, _SHA1, _SHA256 = 1, 2, 3, 5  # kinds of section


class RevokedKeys:
    def __init__(self, path: str) -> None:
        self._revoked: set[bytes] = set()  # keys, and digests of keys
        self._doubted: set[bytes] = set()  # authorities with revoked certificates; b"" means all
        with open(path, "rb") as file:
            content = file.read()
        try:
            if content.startswith(_KRL_MAGIC):
                self._read_krl(content)
            else:
                lines = (line.split() for line in read_lines(path))
                keys = (words[1] for words in lines if words and not words[0].startswith("#"))
                self._revoked.update(base64.b64decode(key, validate=True) for key in keys)
        except (IndexError, ValueError):
            raise ValueError(f"{path} is neither a list of public keys nor a KRL") from None

    def _read_krl(self, content: bytes) -> None:
        _, rest = _split(_split(content[_KRL_HEADER:])[1])
        while rest:
            kind, (section, rest) = rest[0], _split(rest[1:])
            if kind == _CERTIFICATES:
                self._doubted.add(_split(section)[0])
            elif kind in (_KEYS, _SHA1, _SHA256):
                self._revoked.update(_strings(section))

    def __contains__(self, key: bytes) -> bool:
        forms = (key, hashlib.sha1(key).digest(), hashlib.sha256(key).digest())
        return not self._revoked.isdisjoint(forms)

    def doubts(self, authority: bytes) -> bool:
        """Whether any certificate of this authority is revoked. asyncssh shows us no serial."""
        return authority in self or not self._doubted.isdisjoint((authority, b""))


def _split(data: bytes) -> tuple[bytes, bytes]:
    """The string that `data` begins with, and the rest."""
    if (end := 4 + int.from_bytes(data[:4])) > len(data):
        raise ValueError
    return data[4:end], data[end:]


def _strings(data: bytes) -> Iterator[bytes]:
    at = 0
    while at < len(data):
        end = at + 4 + int.from_bytes(data[at : at + 4])
        yield _split(data[at:end])[0]
        at = end


read_revoked_keys = FileCache(RevokedKeys).get
