"""What is wrong with a set of files, gathered so that all of it is reported at once."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from itertools import islice
from pathlib import Path

from hostloom.suggest import did_you_mean

MAX_FILE_BYTES = 100_000_000
MAX_PROBLEMS = 10_000
_SHOWN = 50
_PIECE = 2**16


class InventoryError(ValueError):
    """Files that can't be used. `problems` has a line for each fault, with its file and line."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = list(problems)

    def __str__(self) -> str:
        lines = self.problems[:_SHOWN]
        if len(self.problems) > _SHOWN:
            lines.append(f"and {len(self.problems) - _SHOWN:,} more")
        return "\n".join(lines)


class FileProblems:
    """The faults found so far. Each shows keys and names only, as a value may be a password."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, int, str], None] = {}

    def __len__(self) -> int:
        return len(self._found)

    def add(self, file: object, line: int, text: str) -> None:
        """`line` is 0 for the file as a whole. Raises once there are too many to go on."""
        self._found[str(file), line, text] = None
        if len(self._found) >= MAX_PROBLEMS:
            raise InventoryError(*self._lines(), f"stopped after {MAX_PROBLEMS:,} problems")

    def suggest(self, name: str, known: Iterable[str]) -> str:
        """A "did you mean", only for problems that will be shown: it compares every known name."""
        return did_you_mean(name[:100], known) if len(self._found) < _SHOWN else ""

    def raise_any(self) -> None:
        if self._found:
            raise InventoryError(*self._lines())

    def _lines(self) -> list[str]:
        return [
            f"{file}:{line}: {text}" if line else f"{file}: {text}"
            for file, line, text in sorted(self._found)
        ]


def quoted(name: object) -> str:
    """A key or name for a message: on one line, free of control codes, and short."""
    text = str(name)
    return repr(text if len(text) <= 80 else f"{text[:77]}...")


def read_bytes(path: Path, problems: FileProblems) -> bytes | None:
    try:
        with path.open("rb") as file:
            # In pieces, since one read would take memory for the whole limit.
            pieces = iter(partial(file.read, _PIECE), b"")
            content = b"".join(islice(pieces, MAX_FILE_BYTES // _PIECE + 1))
    except OSError as error:
        problems.add(path, 0, f"can't be read: {error.strerror}")
        return None
    if len(content) > MAX_FILE_BYTES:
        problems.add(path, 0, f"is larger than the limit of {MAX_FILE_BYTES // 10**6} MB")
        return None
    return content


def read_text(path: Path, encoding: str, problems: FileProblems) -> str | None:
    if (content := read_bytes(path, problems)) is None:
        return None
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        problems.add(path, line, f"is not {encoding} text: save the file as UTF-8")
    except LookupError:
        problems.add(path, 0, f"can't be read: there is no encoding {quoted(encoding)}")
    return None
