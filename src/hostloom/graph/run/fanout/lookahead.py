"""Guards the items of an iterator that moves on while their branches are still running."""

from __future__ import annotations

from collections import deque
from itertools import groupby, islice
from operator import is_not
from typing import Any

_GROUP = type(next(groupby([0]))[1])  # it is emptied when the next group is taken
_SAMPLED = 64  # the members of a container by which a refill is noticed


class Lookahead:
    """Sees each item of one iterator in turn, before the next is pulled."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._last: dict[int, tuple[object, Any]] = {}  # by id: a container, and its sample

    def checked(self, item: Any) -> object:
        """The item as its branch may keep it. Raises ValueError if it is the last one, refilled."""
        parts = item if type(item) is tuple else (item,)
        last, self._last = self._last, {}
        for part in parts:
            if type(part) is _GROUP:
                kept = tuple(iter(list(one)) if type(one) is _GROUP else one for one in parts)
                return kept if parts is item else kept[0]
            if (sample := _sample(part)) is not None:
                if id(part) in last and _differ(last[id(part)][1], sample):
                    raise ValueError(
                        f"{self._source!r} gave the same {type(part).__name__} again with other "
                        "contents, while a branch may still be reading it: yield a copy"
                    )
                self._last[id(part)] = part, sample
        return item


def _sample(part: Any) -> Any:
    """A container's length, and the bytes or members at its start. None for any other value."""
    if isinstance(part, dict):
        return len(part), b"", [*islice(part, _SAMPLED), *islice(part.values(), _SAMPLED)]
    if isinstance(part, (list, set, deque, bytearray)):
        return len(part), b"", list(islice(part, _SAMPLED))
    if type(part).__name__ == "ndarray":
        return part.size, part.flat[:: part.size // _SAMPLED + 1].tobytes(), []
    return None


def _differ(old: Any, new: Any) -> bool:
    return old[:2] != new[:2] or any(map(is_not, old[2], new[2]))
