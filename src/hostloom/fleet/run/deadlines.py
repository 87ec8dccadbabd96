"""A run's time limits, and the deadlines of its running hosts."""

import heapq
from collections.abc import Callable, Container
from math import inf
from time import monotonic

from hostloom.fleet.errors import TaskTimeoutError
from hostloom.fleet.options import RunOptions
from hostloom.inventory import Host


class Deadlines:
    """One heap, on the monotonic clock. The run's lock guards it.

    Starting and ending a host only write to `fresh`; it is sorted into the heap when somebody asks
    what is next. So a host that ends sooner than that never costs a push.
    """

    def __init__(self, options: RunOptions, allowance: Callable[[Host], float] | None) -> None:
        self.allowance = allowance
        self.per_host = inf if options.per_host_timeout is None else options.per_host_timeout
        self.run_ends = inf if options.timeout is None else monotonic() + options.timeout
        self.are_set = options.has_deadlines or allowance is not None
        self.fresh: dict[str, float] = {}
        self._heap: list[tuple[float, str]] = []  # may hold hosts that have ended since

    def error(self, deadline: float | None) -> TaskTimeoutError:
        """The error of a host that has passed `deadline`."""
        if deadline == self.run_ends:
            return TaskTimeoutError("the run passed its timeout")
        seconds = f" of {self.per_host:g} s" if self.per_host < inf else ""
        return TaskTimeoutError(f"the host passed its per_host_timeout{seconds}")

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
