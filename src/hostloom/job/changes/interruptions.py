"""Telling the errors after which nobody knows how much of a change happened."""

import errno
import re

_NETWORK = {
    *(errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENOTCONN),
    *(errno.ENETDOWN, errno.ENETRESET, errno.ENETUNREACH),
}
# Libraries' own errors, by name: asyncssh's ConnectionLost, netmiko's ReadTimeout and the like.
_NAMES = re.compile(r"Connection|Disconnect|Timeout|^SSHException$|^EOFError$")


def is_interruption(error: BaseException | None) -> bool:
    """Whether the error is a lost connection or a timeout, or was raised from one."""
    waiting, seen = [error], set()
    while waiting:
        error = waiting.pop()
        if error is None or id(error) in seen:
            continue
        seen.add(id(error))
        if any(_NAMES.search(kind.__name__) for kind in type(error).__mro__):
            return True
        if isinstance(error, OSError) and (
            error.errno in _NETWORK or error.args == ("Socket is closed",)  # paramiko's
        ):
            return True
        waiting += error.exceptions if isinstance(error, BaseExceptionGroup) else [error.__cause__]
    return False
