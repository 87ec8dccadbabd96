"""A store in this process's memory."""

import threading
from collections import OrderedDict

from hostloom.graph.store import check_bound


class MemoryCache:
    """Keeps results in this process, dropping the least recently used beyond its bounds.

    Results are held pickled, so nothing done to a value afterwards can change an entry.
    A copy, or an unpickled MemoryCache, has the same bounds and no entries.
    """

    def __init__(self, max_entries: int | None = 100_000, max_bytes: int | None = 2**30) -> None:
        self.max_entries = max_entries
        self.max_bytes = max_bytes
        self._most_entries = check_bound("max_entries", max_entries)
        self._most_bytes = check_bound("max_bytes", max_bytes)
        self._entries: OrderedDict[str, bytes] = OrderedDict()  # least recently used first
        self._size = 0
        self._lock = threading.Lock()

    def get(self, key: str) -> bytes | None:
        with self._lock:
            value = self._entries.get(key)
            if value is not None:
                self._entries.move_to_end(key)
            return value

    def set(self, key: str, value: bytes) -> None:
        with self._lock:
            self._size -= len(self._entries.pop(key, b""))
            if len(value) > self._most_bytes:
                return
            self._entries[key] = value
            self._size += len(value)
            while len(self._entries) > self._most_entries or self._size > self._most_bytes:
                self._size -= len(self._entries.popitem(last=False)[1])

    def touch(self, key: str) -> bool:
        """Whether there is an entry. This counts as a use."""
        return self.get(key) is not None

    def clear(self) -> None:
        """Drop every entry."""
        with self._lock:
            self._entries.clear()
            self._size = 0

    def __len__(self) -> int:
        return len(self._entries)

    def __bool__(self) -> bool:
        return True  # an empty store is still a store

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.max_entries, self.max_bytes)

    def __repr__(self) -> str:
        return f"MemoryCache(max_entries={self.max_entries}, max_bytes={self.max_bytes})"
