"""Rebooting a Linux host, and waiting until it is back."""

import asyncio
from contextlib import suppress

from hostloom.connections.errors import (
    AuthenticationError,
    CommandError,
    CommandTimeoutError,
    ConnectionLostError,
    HostKeyError,
    SudoError,
)
from hostloom.connections.ssh.shell import RemoteShell

_BOOT_ID = ["cat", "/proc/sys/kernel/random/boot_id"]
_SILENCE = 10.0  # seconds after which a connection is taken to have gone down with its host
_PAUSE = 0.5
_PAUSE_AFTER_REFUSAL = 5.0  # a host refuses users while it boots, but may count the tries


async def reboot(shell: RemoteShell, sudo: bool | str, timeout: float) -> None:
    """Return once the host answers with another boot id."""
    before = await _boot_id(shell)
    seen = "it never went down"
    try:
        async with asyncio.timeout(timeout):
            await _ask_to_reboot(shell, sudo)
            while True:
                pause = _PAUSE
                try:
                    if await _boot_id(shell) != before:
                        return
                except HostKeyError:
                    raise
                except (ConnectionError, CommandTimeoutError, CommandError) as error:
                    seen = str(error)
                    pause = (
                        _PAUSE_AFTER_REFUSAL if isinstance(error, AuthenticationError) else pause
                    )
                    await shell.transport.ahang_up()
                    shell.transport.forget_refusal()
                await asyncio.sleep(pause)
    except TimeoutError:
        raise CommandTimeoutError(
            f"the host was not back within {timeout:g} s of the reboot: {seen}"
        ) from None


async def _ask_to_reboot(shell: RemoteShell, sudo: bool | str) -> None:
    with suppress(ConnectionLostError):  # the host may go down before it answers, or in silence
        try:
            await shell.run(["reboot"], sudo=sudo, timeout=6 * _SILENCE, check=True)
        except CommandTimeoutError:
            await shell.transport.ahang_up()
        except CommandError as error:
            if isinstance(error, SudoError) or 0 < error.exit_status < 128:  # not by a signal
                raise


async def _boot_id(shell: RemoteShell) -> list[str]:
    await shell.transport.connection()  # logging in has a limit of its own
    return (await shell.run(_BOOT_ID, timeout=_SILENCE, check=True)).stdout.split()[-1:]
