"""How many hosts a rollout may lose."""

import threading
from collections.abc import Callable, Iterable


class FailureBudget:
    """Once it has `halted`, no change starts. `stop(reason)` drains the job."""

    def __init__(self, limit: int, spent: Iterable[str], stop: Callable[[str], None]) -> None:
        self.spent = set(spent)
        self.halted: str | None = None
        self._limit = limit
        self._stop = stop
        self._lock = threading.Lock()

    def spend(self, host: str | None) -> None:
        """Count a host that has failed, or had a finding, in or after a change."""
        if host is None:
            return
        with self._lock:
            self.spent.add(host)
            is_over = len(self.spent) > self._limit
        if is_over:
            self.halt("the failure budget is spent")

    def halt(self, reason: str) -> None:
        self.halted = self.halted or reason
        self._stop(reason)
