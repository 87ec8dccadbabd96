"""Deciding whether a host is who it should be, before any credential is sent."""

import asyncio
import base64
import os
import shlex
from collections.abc import Sequence
from contextlib import suppress

import asyncssh

from hostloom.connections.errors import HostKeyError
from hostloom.connections.openssh.known_hosts import (
    HostKey,
    KnownHosts,
    add_known_host,
    read_known_hosts,
)
from hostloom.connections.openssh.target import HostKeyPolicy


class HostKeyCheck:
    """Checks one host's key against known_hosts.

    The usual case is settled during the first handshake. Otherwise that handshake fails, and
    `reconsider` does the slow work, off the loop, and says whether another is worth making.
    """

    def __init__(self, policy: HostKeyPolicy) -> None:
        self._policy = policy
        self._names = [policy.name]
        self._presented: asyncssh.SSHKey | None = None
        self._searched = False
        self._read()
        self._authorities = [key for file in self._files for key in file.authorities(policy.name)]

    def _read(self) -> None:
        self._files: list[KnownHosts] = list(
            filter(None, map(read_known_hosts, self._policy.files))
        )

    def _keys(self, name: str) -> list[HostKey]:
        return [key for file in self._files for key in file.keys(name)]

    def algorithms(self, allowed: Sequence[str]) -> list[str]:
        """What to ask the host for: first the types of key that could be checked."""
        types = {key.type for name in self._names for key in self._keys(name)}
        if "ssh-rsa" in types:
            types |= {"rsa-sha2-512", "rsa-sha2-256"}
        usable = [name for name in allowed if self._authorities or "-cert" not in name]
        return sorted(usable, key=lambda name: "-cert" not in name and name not in types)

    def revoked(self) -> list[asyncssh.SSHKey]:
        """For asyncssh, which alone sees the key inside a certificate."""
        keys = []
        for file in self._files if self._authorities else ():
            for key in file.revoked:
                with suppress(asyncssh.KeyImportError):
                    keys.append(asyncssh.import_public_key(" ".join(key)))
        return keys

    def accepts(self, presented: asyncssh.SSHKey) -> bool:
        self._presented, key = presented, _as_text(presented)
        return not self._is_revoked(key) and any(
            file.has_key(name, key) for name in self._names for file in self._files
        )

    def accepts_authority(self, presented: asyncssh.SSHKey) -> bool:
        return _as_text(presented) in self._authorities

    def _is_revoked(self, key: HostKey) -> bool:
        return any(key in file.revoked for file in self._files)

    async def reconsider(self) -> None:
        """After a refused key: return if another handshake may succeed, else raise."""
        policy, presented = self._policy, self._presented
        if presented is None:
            if not self._authorities:
                raise self._refusal("the host's key can't be verified")
            self._authorities = []  # its certificate failed; its plain key may yet be known
            return
        key = _as_text(presented)
        if self._is_revoked(key):
            raise self._refusal("the host's key is marked @revoked in known_hosts")
        if not self._searched:
            self._searched = True
            await self._search(policy.name)
            if not self._keys(policy.name):
                await self._search(policy.bare_name)
                self._names.append(policy.bare_name)
            known = [each for name in self._names for each in self._keys(name)]
            # A host has a key of each type, and the known one may be of another.
            if key in known or (known and all(each.type != key.type for each in known)):
                return
        if self._keys(policy.name):
            holder = next(
                p for p in policy.files if (f := read_known_hosts(p)) and f.keys(policy.name)
            )
            raise self._refusal(
                f"the host's key has changed: it is not the one in {holder}",
                "Someone may be intercepting the connection. If the host was rebuilt, confirm its"
                " new key.",
                f"Remove the old one: ssh-keygen -R {self._pattern} -f {shlex.quote(holder)}",
                f"Add the new one: {self._scan} >> {shlex.quote(holder)}",
            )
        if not policy.accept_new:
            raise self._refusal(
                f"the host's key is unknown: it is not in {policy.files[0]}",
                f"Confirm the key and add it: {self._scan} >> {shlex.quote(policy.files[0])}",
                "Or, to trust a first sight, put this in the inventory's defaults:",
                f"connection_options: {{{policy.plugin}: {{extras: {{host_keys: accept-new}}}}}}",
            )
        await asyncio.to_thread(self._remember, key)

    async def _search(self, name: str) -> None:
        for file in self._files:
            if file.needs_search(name):
                await asyncio.to_thread(file.search, name)

    def _remember(self, key: HostKey) -> None:
        path = self._policy.files[0]
        try:
            if os.path.exists(path) and not os.path.isfile(path):
                raise OSError(0, "it is not a file")
            add_known_host(path, self._policy.name, key, hashed=self._policy.hash_new)
        except OSError as error:
            raise self._refusal(
                f"the host's key is new, and can't be recorded in {path}: {error.strerror}",
                "Set `known_hosts` in the connection's extras to a file that can be written.",
            ) from None
        self._read()

    @property
    def _pattern(self) -> str:
        return "HOST" if self._policy.name == self._policy.bare_name else "'[HOST]:PORT'"

    @property
    def _scan(self) -> str:
        return "ssh-keyscan HOST" if self._pattern == "HOST" else "ssh-keyscan -p PORT HOST"

    def _refusal(self, reason: str, *advice: str) -> HostKeyError:
        error = HostKeyError("\n".join([f"{reason}. No credential was sent.", *advice]))
        error.fingerprint = self._presented.get_fingerprint() if self._presented else None
        return error


def _as_text(key: asyncssh.SSHKey) -> HostKey:
    return HostKey(key.get_algorithm(), base64.b64encode(key.public_data).decode())
