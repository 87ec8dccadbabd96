"""rich consoles for the real streams, while descriptors 1 and 2 lead elsewhere."""

import os
from contextlib import suppress
from typing import Any, TextIO

from rich.console import Console


class _RaisingConsole(Console):
    def on_broken_pipe(self) -> None:
        """rich would end the program, with a status that is not the job's."""
        raise BrokenPipeError


def console_on(stream: TextIO, **options: Any) -> Console:
    """rich asks the standard descriptors for the terminal's size, so this asks `stream`."""
    console = _RaisingConsole(**{"file": stream, **options})
    with suppress(OSError):
        columns, lines = os.get_terminal_size(stream.fileno())
        if columns and lines and "COLUMNS" not in os.environ:
            console.size = columns, lines
    return console
