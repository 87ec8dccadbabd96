"""The running hosts' deadlines, soonest first."""

import heapq
from collections.abc import Container
from math import inf


class Deadlines:
    """One heap, on the monotonic clock. The run's lock guards it.

    Starting and ending a host only write to `fresh`; it is sorted into the heap when somebody asks
    what is next. So a host that ends sooner than that never costs a push.
    """

    def __init__(self) -> None:
        self.fresh: dict[str, float] = {}
        self._heap: list[tuple[float, str]] = []  # may hold hosts that have ended since

    def soonest(self, running: Container[str]) -> float:
        for name, deadline in self.fresh.items():
            heapq.heappush(self._heap, (deadline, name))
        self.fresh.clear()
        while self._heap and self._heap[0][1] not in running:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else inf

    def pop_due(self, now: float, running: Container[str]) -> list[str]:
        due = []
        while self.soonest(running) <= now:
            due.append(heapq.heappop(self._heap)[1])
        return due
