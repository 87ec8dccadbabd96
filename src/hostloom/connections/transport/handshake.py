"""Answering asyncssh during a login: whether the host's key will do, and the credentials."""

import asyncio
from collections.abc import Sequence

import asyncssh

from hostloom.connections.openssh.host_keys import HostKeyCheck
from hostloom.connections.transport.connection import SshConnection


class Handshake(asyncssh.SSHClient):
    """Gives no credential until the host's key is confirmed, and the password only once."""

    def __init__(self, connection: SshConnection, check: HostKeyCheck) -> None:
        self.keys: Sequence[asyncssh.SSHKeyPair] = ()
        self.saw_key = False
        self._connection, self._check = connection, check
        self._password = connection.target.password
        self._offered_keys = self._tried_questions = False
        self._confirming: asyncio.Task[bool] | None = None

    def connection_made(self, conn: asyncssh.SSHClientConnection) -> None:
        self._connection.began(conn)

    def connection_lost(self, exc: Exception | None) -> None:
        self._connection.resources.loop.call_soon(self._connection.ended)  # the socket closes first

    def validate_host_public_key(
        self, host: str, addr: str, port: int, key: asyncssh.SSHKey
    ) -> bool:
        self.saw_key = True
        return self._check.may_accept(key)

    def validate_host_ca_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
        self.saw_key = True
        return self._check.accepts_authority(key)

    async def confirmation(self) -> bool:
        """The outcome of `HostKeyCheck.confirm`. Its slow form runs once, whoever is cancelled."""
        key = self._connection.ssh.get_server_host_key()
        assert key is not None
        if not self._check.is_unconfirmed:
            return await self._check.confirm(key)
        if self._confirming is None:
            self._confirming = asyncio.create_task(self._check.confirm(key))
            self._confirming.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(self._confirming)

    async def _is_confirmed(self) -> bool:
        try:
            return await self.confirmation()
        except Exception:  # the login now fails, and whoever waits for it raises this
            return False

    async def public_key_auth_requested(self) -> Sequence[asyncssh.SSHKeyPair] | None:
        if self._offered_keys or not await self._is_confirmed():
            return None
        self._offered_keys = True
        return self.keys

    async def password_auth_requested(self) -> str | None:
        if not await self._is_confirmed():
            return None
        password, self._password = self._password, None
        return password

    async def kbdint_auth_requested(self) -> str | None:
        # Even without a password: a host may ask nothing, as when it sends a push to a phone.
        spent = self._connection.target.password is not None and self._password is None
        if self._tried_questions or spent or not await self._is_confirmed():
            return None
        self._tried_questions = True
        return ""

    async def kbdint_challenge_received(
        self, name: str, instructions: str, lang: str, prompts: Sequence[tuple[str, bool]]
    ) -> Sequence[str] | None:
        """The password answers a lone question whose answer is hidden, in any language."""
        if not prompts:
            return []
        (question, is_echoed), *others = prompts
        if others or (is_echoed and "pass" not in question.lower()):
            return None
        password = await self.password_auth_requested()
        return None if password is None else [password]
