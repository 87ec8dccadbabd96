"""Sends what the user's code prints or logs to standard error, with secrets masked."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from typing import Any

from hostloom.job.running.host_run import mask_here


@dataclass
class _MaskedStream:
    """Masks each write as a whole, so nothing is held back and a key of many lines is found."""

    target: Any
    mask: Callable[[Any], Any]

    def write(self, data: str | bytes) -> int:
        self.target.write(self.mask(data))
        return len(data)

    def writelines(self, lines: Iterable[str | bytes]) -> None:
        for line in lines:
            self.write(line)

    @property
    def buffer(self) -> "_MaskedStream":
        """Some libraries print through this, as click does."""
        return _MaskedStream(self.target.buffer, self._mask_bytes)

    def _mask_bytes(self, data: bytes) -> bytes:
        return os.fsencode(self.mask(os.fsdecode(bytes(data))))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.target, name)


# One for the process: a logging handler keeps the stream that it found when the job's file loaded.
_STREAM: Any = _MaskedStream(None, str)


@contextmanager
def prints_diverted(mask: Callable[[str], str] = lambda text: text) -> Iterator[None]:
    """Send both of Python's streams through `mask` to standard error."""
    _STREAM.target, _STREAM.mask = sys.stderr, lambda text: mask(mask_here(text))
    with redirect_stdout(_STREAM), redirect_stderr(_STREAM):
        yield
