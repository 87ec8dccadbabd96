"""Telling the errors after which nobody knows how much of a change happened."""

import errno
import sys

_NETWORK = {
    *(errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENOTCONN),
    *(errno.ENETDOWN, errno.ENETRESET, errno.ENETUNREACH),
}
# By module: libraries' lost connections and timeouts that derive from none of Python's.
_LIBRARIES = {
    "aiohttp": ("ClientConnectionError",),
    "asyncssh": ("DisconnectError", "SFTPConnectionLost", "SFTPNoConnection"),
    "httpx": ("TransportError",),
    "jnpr.junos.exception": ("ConnectError", "RpcTimeoutError"),
    "napalm.base.exceptions": ("ConnectionException", "CommandTimeoutException"),
    "ncclient.operations.errors": ("TimeoutExpiredError",),
    "ncclient.transport.errors": ("TransportError",),
    "netmiko.exceptions": ("ConnectionException", "ReadTimeout"),
    "paramiko": ("SSHException",),
    "requests": ("ConnectionError", "Timeout"),
    "scrapli.exceptions": (
        "ScrapliConnectionError",
        "ScrapliConnectionNotOpened",
        "ScrapliTimeout",
    ),
    "subprocess": ("TimeoutExpired",),
    "urllib3.exceptions": ("ProtocolError", "TimeoutError"),
}


def is_interruption(error: BaseException | None) -> bool:
    """Whether the error is a lost connection or a timeout, or was raised from one."""
    kinds: tuple[type, ...] = (
        ConnectionError,
        TimeoutError,
        EOFError,
        *_kinds_of_loaded_libraries(),
    )
    waiting, seen = [error], set()
    while waiting:
        error = waiting.pop()
        if error is None or id(error) in seen:
            continue
        seen.add(id(error))
        if isinstance(error, kinds):
            return True
        if isinstance(error, OSError) and (
            error.errno in _NETWORK or error.args == ("Socket is closed",)  # paramiko's
        ):
            return True
        waiting += error.exceptions if isinstance(error, BaseExceptionGroup) else [error.__cause__]
    return False


def _kinds_of_loaded_libraries() -> list[type[BaseException]]:
    """A library that was never imported has raised nothing."""
    found = (
        getattr(sys.modules.get(module), name, None)
        for module, names in _LIBRARIES.items()
        for name in names
    )
    return [kind for kind in found if kind is not None]
