"""What a host's task and subtasks share while the host runs: whether it must stop."""

from __future__ import annotations

import asyncio
import copy
from _thread import RLock  # the class itself: threading's is a function around it
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING, Any

from hostloom.fleet.errors import TaskStoppedError

if TYPE_CHECKING:
    from hostloom.fleet.run.context import RunContext
    from hostloom.fleet.task import Task

# A host past its deadline gets this long to clean up, then is interrupted again.
CLEANUP_SECONDS = 5.0
_RECHECK_SECONDS = 0.05


class RunningHost:
    # Why the host must stop. Set once, under the run's lock; each checkpoint raises a copy.
    stop: TaskStoppedError | None = None
    # The task has been told to stop, so whatever it returns is not a finished piece of work.
    told = False
    # The host has its final result. Nothing more is announced for it.
    recorded = False
    # It was recorded while its task was still at work, and not on a loop that can interrupt it.
    overdue = False
    # The error of a `task_instance_started` hook. The task doesn't run.
    refusal: BaseException | None = None
    # The subtasks that have begun and not ended, oldest first. Guarded by `turn`.
    subtasks: dict[Task, None] | None = None
    # The asyncio task that is inside the host's function, and the cancellations sent to it.
    coroutine: asyncio.Task[Any] | None = None
    interrupts = 0
    _reminder: asyncio.TimerHandle | None = None

    def __init__(self, run: RunContext, deadline: float | None) -> None:
        self.run = run
        self.deadline = deadline
        # Held while one of this host's events is announced, which keeps them in order even when
        # another thread records the host. Taken before the run's lock, never after it.
        self.turn = RLock()

    def check(self) -> None:
        """Raise if the host must stop."""
        if self.stop is not None or (self.deadline is not None and monotonic() >= self.deadline):
            self.told = True
            raise self.reason()

    def reason(self) -> TaskStoppedError:
        if self.stop is not None:
            return copy.copy(self.stop)
        return self.run._timeout_error(self.deadline)

    def announce(self, tell: Callable[..., BaseException | None], *what: object) -> Any:
        """Call one of the audience's methods, unless the host's last event has gone out."""
        with self.turn:
            return None if self.recorded else tell(*what)

    def interrupt(self) -> None:
        """From any thread, cancel what the host awaits. A host on a thread is left alone."""
        if (coroutine := self.coroutine) is not None:
            with suppress(RuntimeError):  # the host has just ended, and its loop is closed
                coroutine.get_loop().call_soon_threadsafe(self._interrupt)

    def _interrupt(self) -> None:
        if self.coroutine is None:
            return
        later = self.coroutine.get_loop().call_later
        if self.run._abandoned and self.coroutine.cancelling():
            # Already cancelled, as when a loop shuts down: another would cut its cleanup short.
            # Look again, in case that was only a timeout of the task's own.
            self._reminder = later(_RECHECK_SECONDS, self._interrupt)
            return
        self.told = True
        self.interrupts += 1
        self.coroutine.cancel()
        if self.recorded and not self.run._abandoned:
            self._reminder = later(CLEANUP_SECONDS, self._interrupt)

    def take_back_interrupts(self, coroutine: asyncio.Task[Any]) -> None:
        """Leave the asyncio task as it was found: a runner may use it for another host."""
        for _ in range(self.interrupts):
            coroutine.uncancel()
        if self._reminder is not None:
            self._reminder.cancel()
