"""What the user's code prints or logs: it is no result, and it may hold a credential."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO


class _MaskedStream:
    """Masks each write as a whole, so nothing is held back and a key of many lines is found."""

    target: TextIO
    mask: Callable[[str], str]

    def write(self, text: str) -> int:
        self.target.write(self.mask(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.target, name)


# One for the process: a logging handler keeps the stream that it found when the job's file loaded.
_STREAM: Any = _MaskedStream()


@contextmanager
def prints_diverted(mask: Callable[[str], str] = lambda text: text) -> Iterator[None]:
    """Send both of Python's streams through `mask` to standard error."""
    _STREAM.target, _STREAM.mask = sys.stderr, mask
    with redirect_stdout(_STREAM), redirect_stderr(_STREAM):
        yield
