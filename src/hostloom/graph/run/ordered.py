"""The rules for overlapping steps so that the outcome is that of running them in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from heapq import heappop, heappush

from hostloom.graph.run.loop import Values
from hostloom.graph.run.schedule import Schedule, ScheduleState
from hostloom.graph.run.steps import Step, note_failure


class OrderedRun:
    """Says which step may start next. It neither runs nor waits, and one thread may touch it.

    Up to `limit` of the steps for which `overlaps` is true run at once. The others run one at a
    time, in the list's order. The run's failure is the first in that order: steps before it still
    start and finish, and later ones don't start.
    """

    def __init__(
        self, schedule: Schedule, values: Values, limit: int, overlaps: Callable[[Step], bool]
    ) -> None:
        self.overlapping = [overlaps(step) for step in schedule.steps]  # by place
        self.running: set[int] = set()
        self.failed_at = len(schedule.steps)  # the place of the first failure, or past the end
        self._state = ScheduleState(schedule, values)
        self._room = limit
        self._ready: list[int] = []  # a heap of the overlapping steps that may start
        self._in_turn = deque(at for at, flag in enumerate(self.overlapping) if not flag)
        self._error: BaseException | None = None

    def next(self) -> tuple[int, list[object]] | None:
        """The place and arguments of a step that is to start now, if there is one."""
        if (place := self._startable()) is None:
            return None
        if self.overlapping[place]:
            heappop(self._ready)
            self._room -= 1
        self.running.add(place)
        return place, self._state.take(self._state.steps[place])

    def finish(self, place: int, value: object) -> None:
        """The step gave `value`."""
        self._release(place)
        self._state.keep(place, value)

    def fail(self, place: int, error: BaseException) -> None:
        """The step raised `error`."""
        self._release(place)
        if place < self.failed_at:
            self.failed_at, self._error = place, error

    @property
    def can_start(self) -> bool:
        """Whether `next` would give a step."""
        return self._startable() is not None

    @property
    def is_over(self) -> bool:
        """Whether nothing is running, and nothing more will start."""
        return not self.running and not self.can_start

    def conclude(self) -> None:
        """If a step failed, drop the values of later ones, and raise its error."""
        if self._error is None:
            return
        steps = self._state.steps
        for step in steps[self.failed_at :]:
            self._state.values.pop(step.node.name, None)
        note_failure(self._error, steps[self.failed_at].node.name)
        try:
            raise self._error
        finally:
            self._error = None  # or its traceback would hold it through this frame

    def _startable(self) -> int | None:
        state, place = self._state, self.failed_at
        while state.ready:
            if self.overlapping[ready := state.ready.pop()]:
                heappush(self._ready, ready)
        if self._ready and self._room:
            place = min(place, self._ready[0])
        if self._in_turn and not state.waiting[turn := self._in_turn[0]]:
            place = place if turn in self.running else min(place, turn)
        return place if place < self.failed_at else None

    def _release(self, place: int) -> None:
        self.running.remove(place)
        if self.overlapping[place]:
            self._room += 1
        else:
            self._in_turn.popleft()
            self._state.waiting[place] = -1
