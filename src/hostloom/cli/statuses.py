"""Exit statuses, and how a refusal reaches the user."""

import functools
import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

OK, FAILED, REFUSED, INTERRUPTED = 0, 1, 2, 130


class Refusal(Exception):
    """Bad input, found before anything ran. Its text is all that the user sees."""


@contextmanager
def refusing(*kinds: type[BaseException]) -> Iterator[None]:
    """Around a step that runs no node: its ValueError, OSError or one of `kinds` is bad input."""
    kinds += (ValueError, OSError)
    try:
        yield
    except kinds as error:
        raise Refusal(str(error)) from None


def say(text: str) -> None:
    """Print a message for the user on standard error."""
    from hostloom.report import inert

    print(inert(text), file=sys.stderr, flush=True)


def exits(command: Callable[..., int]) -> Callable[..., None]:
    """End the process with the command's status."""

    @functools.wraps(command)
    def exiting(**flags: Any) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # What isn't shown on a terminal is a file or goes to a program, and those expect UTF-8.
            encoding = None if sys.stdout.isatty() else "utf-8"
            sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
        try:
            status = command(**flags)
        except Refusal as refusal:
            say(str(refusal))
            status = REFUSED
        except KeyboardInterrupt:
            status = INTERRUPTED
        sys.exit(status)

    return exiting
