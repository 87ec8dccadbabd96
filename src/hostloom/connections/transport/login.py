"""Making an SSH connection: the route to the host, the handshake, and when to try again."""

import asyncio
import copy
import errno
import os
import random
import socket
import subprocess
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass

import asyncssh

from hostloom.connections.errors import AuthenticationError, ConnectError
from hostloom.connections.openssh.client_keys import keys_to_offer
from hostloom.connections.openssh.host_config import in_shell
from hostloom.connections.openssh.host_keys import HostKeyCheck
from hostloom.connections.openssh.target import SshTarget
from hostloom.connections.transport import descriptors
from hostloom.connections.transport.agent import agent_keys
from hostloom.connections.transport.asyncssh_options import connect_options, offered
from hostloom.connections.transport.connection import SshConnection
from hostloom.connections.transport.handshake import Handshake
from hostloom.connections.transport.shared import LoopResources

MAX_DROPS = 7
_THROTTLED_HANDSHAKES = 8  # sshd begins to drop them at ten


@dataclass
class _Throttle:
    """Limits the handshakes with one address, once it has dropped one."""

    logins: int = 0
    slots: asyncio.Semaphore | None = None


class _Dropped(Exception):
    """The handshake ended before the host showed its key, so nothing secret was sent."""


async def back_off(failures: int) -> None:
    await asyncio.sleep(min(0.05 * 2**failures, 1) * random.uniform(0.5, 1.5))


async def log_in(target: SshTarget) -> SshConnection:
    """A connection that is logged in, or a ConnectError."""
    resources = await LoopResources.current()
    endpoint = (target.hostname, target.port, target.jump)
    throttle: _Throttle = resources.throttles.setdefault(endpoint, _Throttle())
    throttle.logins += 1
    try:
        check, drops = HostKeyCheck(target.policy), 0
        while True:
            try:
                async with throttle.slots or nullcontext():
                    if connection := await _attempt(target, check, resources):
                        return connection
            except asyncssh.HostKeyNotVerifiable:
                await check.reconsider()
            except _Dropped as dropped:
                if (drops := drops + 1) == MAX_DROPS:
                    raise ConnectError(f"{dropped}, {drops} times in a row") from None
                throttle.slots = throttle.slots or asyncio.Semaphore(_THROTTLED_HANDSHAKES)
                await back_off(drops)
    except ConnectError as error:
        if error.hostname is None:
            error.hostname, error.port = target.hostname, target.port
        raise
    finally:
        throttle.logins -= 1
        if not throttle.logins:
            del resources.throttles[endpoint]


async def _attempt(
    target: SshTarget, check: HostKeyCheck, resources: LoopResources
) -> SshConnection | None:
    """None if the host should be asked for a key of another type."""
    connection = SshConnection(target, resources)
    handshake = Handshake(connection, check)
    try:
        with connection, ExitStack() as agent:
            # Waiting for a jump host or a descriptor isn't the host's slowness.
            options = connect_options(target)
            if target.jump:
                options["tunnel"] = (await _jump_host(target.jump, connection)).ssh
            else:
                await descriptors.take(connection, resources.descriptor_queue)
                connection.held.callback(descriptors.give_back, connection)
            limit = asyncio.timeout(target.connect_timeout)
            try:
                async with limit:
                    held = await agent_keys(target.identities.agent, resources, agent)
                    handshake.keys = keys_to_offer(target.identities, held)
                    if target.proxy_command:
                        options["sock"] = _proxy(target.proxy_command, connection)
                    await asyncssh.connect(
                        target.hostname,
                        target.port,
                        client_factory=lambda: handshake,
                        server_host_key_algs=check.algorithms(offered(target, "hostkeyalgorithms")),
                        **options,
                    )
            except asyncssh.HostKeyNotVerifiable:
                raise
            except (OSError, UnicodeError, asyncssh.Error) as error:
                if limit.expired():
                    stage = "finish logging in" if handshake.saw_key else "answer"
                    raise ConnectError(
                        f"the host did not {stage} within {target.connect_timeout:g} s "
                        "(connect_timeout)"
                    ) from None
                if (
                    not isinstance(error, asyncssh.PermissionDenied)
                    or await handshake.confirmation()
                ):
                    raise _explain(error, target, handshake.saw_key, len(handshake.keys)) from None
            if await handshake.confirmation():  # a host may let us in without any credential
                connection.logged_in()
                return connection
    except BaseException:
        connection.close()
        raise
    connection.close()
    return None


async def _jump_host(jump: SshTarget, connection: SshConnection) -> SshConnection:
    async def open() -> SshConnection:
        shared = await log_in(jump)
        shared.users += 1  # never idle: it closes when the last host behind it has
        return shared

    try:
        return await connection.resources.share(jump, open, connection.held)
    except ConnectError as error:
        # A copy: the hosts that waited for it would otherwise share one growing traceback.
        mine = copy.copy(error)
        mine.args = (f"at the jump host {jump.hostname}: {error}",)
        raise mine from None


def _proxy(command: str, connection: SshConnection) -> socket.socket:
    """Start a ProxyCommand. asyncssh's own would get no shell, and would hear Ctrl-C."""
    ours, theirs = socket.socketpair()
    connection.held.callback(ours.close)
    with theirs:
        process = subprocess.Popen(
            in_shell(f"exec {command}"),
            stdin=theirs.fileno(),
            stdout=theirs.fileno(),
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C lets running hosts finish
        )
    connection.held.callback(process.wait)
    connection.held.callback(process.kill)
    return ours


def _explain(error: Exception, target: SshTarget, saw_key: bool, keys: int) -> Exception:
    """The error in words that are the same for every host that failed this way."""
    code = getattr(error, "errno", None)
    if isinstance(error, asyncssh.PermissionDenied) or "authentication fail" in str(error).lower():
        return _refusal(keys, target.password is not None, error)
    if isinstance(error, asyncssh.KeyExchangeFailed):
        return ConnectError(
            f"the host and hostloom agree on no algorithm ({error.reason.partition(',')[0]}); for "
            "an old device, set `legacy_algorithms: true` in the connection's extras"
        )
    if isinstance(error, asyncssh.ChannelOpenError):
        return ConnectError(f"the jump host could not reach the host: {error.reason}")
    if isinstance(error, socket.gaierror | UnicodeError):
        return ConnectError("the host's name does not resolve")
    if code in (errno.EMFILE, errno.ENFILE):
        return _Dropped("this process had no descriptor left (ulimit -n)")
    if isinstance(error, asyncssh.ConnectionLost | ConnectionResetError | BrokenPipeError):
        if saw_key:
            return ConnectError("the host closed the connection during login")
        closer = "the ProxyCommand" if target.proxy_command else "the host"
        return _Dropped(f"{closer} closed the connection before the handshake")
    if isinstance(error, asyncssh.Error):
        return ConnectError(f"the SSH handshake failed: {error.reason}")
    reason = os.strerror(code) if code else "none of its addresses answered"
    return ConnectError(f"could not connect to the host: {reason}")


def _refusal(keys: int, password: bool, error: Exception) -> AuthenticationError:
    had = ["a password"] * password + [f"{keys} key{'s' * (keys > 1)}"] * bool(keys)
    if not had:
        return AuthenticationError(
            "there is no credential to log in with: give the host a password or `client_keys`, "
            "or add a key to the agent"
        )
    advice = "check the username and the credentials"
    if keys > 1 and not isinstance(error, asyncssh.PermissionDenied):
        advice = "it allows few tries, so name the right key, or none, in `client_keys`"
    return AuthenticationError(f"the host refused the login with {' and '.join(had)}; {advice}")
