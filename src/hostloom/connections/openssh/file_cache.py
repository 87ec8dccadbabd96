"""Files parsed once, and again only when they change."""

import os
import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")

Stamp = tuple[int, int, int] | None  # None: there is no such file


def stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def read_lines(path: str) -> list[str]:
    with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
        text = file.read()
    if "\0" in text:  # as Windows PowerShell writes it. No line would match any host.
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8")
    return text.split("\n")


class FileCache(Generic[T]):
    """Remembers `parse(path, *arguments)` for as long as the file stays as it was."""

    def __init__(self, parse: Callable[..., T]) -> None:
        self._parse = parse
        self._entries: dict[tuple[Hashable, ...], tuple[Stamp, T]] = {}
        self.lock = threading.RLock()

    def get(self, path: str, *arguments: Hashable) -> T | None:
        """None if the file is missing."""
        with self.lock:
            if (now := stamp(path)) is None:
                return None
            entry = self._entries.get((path, *arguments))
            if entry is None or entry[0] != now:
                entry = self._entries[path, *arguments] = now, self._parse(path, *arguments)
            return entry[1]

    def keep(self, path: str, value: T) -> None:
        """Take `value` as the parse of the file as it stands, which the caller has just written."""
        self._entries[path,] = stamp(path), value

    def forget(self, path: str) -> None:
        self._entries.pop((path,), None)
