"""The user's keys that are offered to a host, in order. Each file is read once."""

import copy
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import asyncssh

from hostloom.connections.openssh.file_cache import FileCache
from hostloom.connections.openssh.target import KeyChoice

_USUAL = ("id_ed25519", "id_ecdsa", "id_rsa")


class _KeyFile(NamedTuple):
    pairs: Sequence[asyncssh.SSHKeyPair]
    public: bytes | None  # finds the key in the agent when the file can't be used
    problem: str


def _read(path: str, passphrase: str | None) -> _KeyFile:
    try:
        # Validating an RSA key takes longer than fifty handshakes, and it is the user's own.
        key = asyncssh.read_private_key(path, passphrase, unsafe_skip_rsa_key_validation=True)
        pairs = asyncssh.load_keypairs([key])
        return _KeyFile(pairs, pairs[0].key_public_data, "")
    except (OSError, ValueError) as error:
        for source in (f"{path}.pub", path):
            with suppress(OSError, ValueError):
                return _KeyFile((), asyncssh.read_public_key(source).public_data, str(error))
        return _KeyFile((), None, str(error))


def _read_certificate(path: str) -> asyncssh.SSHCertificate | None:
    with suppress(OSError, ValueError):  # as OpenSSH does, go on with the plain key
        return asyncssh.read_certificate(path)
    return None


_key_files = FileCache(_read)
_certificates = FileCache(_read_certificate)


def keys_to_offer(
    identities: KeyChoice, agents: Sequence[asyncssh.SSHKeyPair]
) -> list[asyncssh.SSHKeyPair]:
    """Named keys, then those of the agent, then the usual files."""
    paths = identities.files
    if paths is None:
        folder = os.path.expanduser("~/.ssh")
        paths = tuple(os.path.join(folder, name) for name in _USUAL)
    files: list[asyncssh.SSHKeyPair] = []
    for path in paths:
        file = _key_files.get(path, identities.passphrase) or _KeyFile((), None, "")
        pairs = file.pairs or [pair for pair in agents if pair.key_public_data == file.public]
        if identities.required and not pairs:
            if not file.problem:
                raise ValueError(f"the client key {path} does not exist")
            raise ValueError(
                f"the client key {path} can't be used: {file.problem}. If it is encrypted, add it "
                "to the agent, or set `passphrase` in the connection's extras"
            )
        files += pairs
    others = [] if identities.only else list(agents)
    offered = others + files if identities.files is None else files + others
    beside = (f"{path.removesuffix('.pub')}-cert.pub" for path in paths)
    offered = _certified(offered, (*identities.certificates, *beside)) + offered
    distinct: dict[bytes, asyncssh.SSHKeyPair] = {}
    for pair in offered:  # a host counts each offer against its few allowed tries
        distinct.setdefault(pair.public_data, pair)
    return list(distinct.values())


def _certified(
    pairs: list[asyncssh.SSHKeyPair], paths: tuple[str, ...]
) -> list[asyncssh.SSHKeyPair]:
    certified = []
    for certificate in filter(None, map(_certificates.get, paths)):
        for pair in pairs:
            if pair.key_public_data == certificate.key.public_data:
                certified.append(copy.copy(pair))
                certified[-1].set_certificate(certificate)
    return certified
