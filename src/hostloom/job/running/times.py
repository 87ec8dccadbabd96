"""How long each node took on one host."""

from __future__ import annotations

import threading
from array import array
from collections.abc import Iterator, Mapping
from time import perf_counter

_ADDING = threading.Lock()


class NodeTimes(Mapping[str, float]):
    """Seconds by node. A node that never started has none.

    Nodes that run in turn cost 16 bytes each until they are looked up, as a job may have millions.
    """

    __slots__ = ("_added", "_began", "_totals", "marks", "names")

    def __init__(self) -> None:
        self.names: list[str | None] = []  # what ran from each mark on; None for nothing
        self.marks = array("d")
        self._added: dict[str, float] | None = None
        self._began: dict[str, float] | None = None  # of those that are running beside others
        self._totals: dict[str, float] | None = None

    def mark(self, node: str | None) -> None:
        """From now on `node` is running, and the one before it has ended."""
        self.names.append(node)
        self.marks.append(perf_counter())

    def start(self, node: str) -> None:
        """Start the clock of a node that runs beside others, or start it anew."""
        self._began = self._began or {}
        self._began[node] = perf_counter()

    def end(self, node: str) -> None:
        if (began := (self._began or {}).pop(node, None)) is not None:
            self.add({node: perf_counter() - began})

    def stop(self) -> None:
        """Stop every clock."""
        self.mark(None)
        for node in list(self._began) if self._began else ():
            self.end(node)

    def add(self, times: Mapping[str, float]) -> None:
        """Count nodes that ran beside others. Any thread may call it."""
        with _ADDING:
            added = self._added = self._added or {}
            for node, seconds in times.items():
                added[node] = added.get(node, 0) + seconds

    def forget(self, node: str) -> None:
        """Take back a node that was added."""
        with _ADDING:
            (self._added or {}).pop(node, None)

    def __or__(self, later: Mapping[str, float]) -> dict[str, float]:
        return self._read() | dict(later.items())

    def __ror__(self, earlier: Mapping[str, float]) -> dict[str, float]:
        return {**earlier, **self._read()}

    def __getitem__(self, node: str) -> float:
        if not self._totals:
            self._totals = self._read()
        return self._totals[node]

    # From the first look-up on they are fixed, though a thread past its deadline may add more.

    def __iter__(self) -> Iterator[str]:
        return iter(self._totals or self._read())

    def __len__(self) -> int:
        return len(self._totals or self._read())

    def __repr__(self) -> str:
        return repr(self._read())

    def _read(self) -> dict[str, float]:
        totals: dict[str, float] = {}
        for node, start, end in zip(self.names, self.marks, self.marks[1:], strict=False):
            if node is not None:
                totals[node] = totals.get(node, 0) + end - start
        for node, seconds in (self._added or {}).copy().items():
            totals[node] = totals.get(node, 0) + seconds
        return totals
