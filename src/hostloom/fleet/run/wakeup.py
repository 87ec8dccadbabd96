"""Waking a thread from anywhere, even from a signal handler that has interrupted that thread."""

from contextlib import suppress
from queue import Empty, SimpleQueue


class Bell:
    """For one waiter. Setting a `threading.Event` deadlocks if its own waiter was interrupted."""

    def __init__(self) -> None:
        self._rings: SimpleQueue[None] = SimpleQueue()

    def ring(self) -> None:
        if self._rings.empty():
            self._rings.put(None)

    def wait(self, timeout: float | None = None) -> None:
        """Until it rings, or at once if it has rung since the last wait."""
        with suppress(Empty):
            self._rings.get(timeout=timeout)
