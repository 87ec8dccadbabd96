"""Standard input, which may hold a password's line and then the text for `exec --stdin`."""

import os
import select
import stat
import sys
from contextlib import suppress

import click

from hostloom.cli.statuses import Refusal

_MOST_MIB = 64
_WAIT = 0.25  # seconds for a pipe's first byte: under CI or ssh, one stays open and idle


def ask_password(prompt: str = "Password", flag: str = "--ask-password") -> str:
    """From the terminal, or without one from the first line of standard input."""
    if _has_terminal():
        return str(click.prompt(prompt, hide_input=True, err=True))
    with open(0, "rb", buffering=0, closefd=False) as unbuffered:  # the rest must stay unread
        password = os.fsdecode(unbuffered.readline()).rstrip("\r\n")
    if not password:
        raise Refusal(f"{flag}: there is no terminal, and no password on standard input")
    return password


def read_input() -> bytes:
    """All of it. None at all is refused: the program before the pipe has most likely failed."""
    data = sys.stdin.buffer.read(_MOST_MIB * 2**20 + 1)
    if not data:
        raise Refusal("--stdin: standard input is empty")
    if len(data) > _MOST_MIB * 2**20:
        raise Refusal(f"--stdin takes at most {_MOST_MIB} MiB: copy more with Ssh.put, in a job")
    return data


def has_input() -> bool:
    """Whether a file or a pipe has bytes waiting. It reads none: they may be a calling script's."""
    if os.isatty(0):
        return False
    status = os.fstat(0)
    if stat.S_ISREG(status.st_mode):
        return status.st_size > os.lseek(0, 0, os.SEEK_CUR)
    with suppress(ImportError, OSError):  # Windows can't tell, and /dev/null has no count
        import fcntl
        import termios

        select.select([0], [], [], _WAIT)
        return any(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))
    return False


def _has_terminal() -> bool:
    with suppress(OSError), open("/dev/tty", "rb"):
        return True
    return os.isatty(0)
