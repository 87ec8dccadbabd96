"""What the cache asks of a store."""

from typing import Protocol


class Store(Protocol):
    """Bytes by key. It may forget any entry at any time, and is called from many threads."""

    def get(self, key: str, /) -> bytes | None:
        """What was last set under `key`, or None."""

    def set(self, key: str, value: bytes, /) -> object:
        """Keep `value` under `key`."""


def check_bound(name: str, bound: int | None) -> float:
    """A store's bound as a number to compare with. None is no bound."""
    if bound is None:
        return float("inf")
    if isinstance(bound, bool) or not isinstance(bound, int):
        raise TypeError(f"{name} must be an int or None, not {type(bound).__name__}")
    if bound < 1:
        raise ValueError(f"{name} must be at least 1, not {bound}")
    return bound
