"""Which steps wait for which, for the ways of running that overlap them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from heapq import heappush

from hostloom.graph.marks import NOTHING
from hostloom.graph.run.loop import Values
from hostloom.graph.run.steps import Step


class Schedule:
    """Who waits for whom among steps, by their places in the list. Runs share it.

    `after` has, by a step's name, earlier steps that it waits for without reading them.
    """

    def __init__(
        self,
        steps: Sequence[Step],
        outputs: Iterable[str],
        after: Mapping[str, Iterable[str]] = NOTHING,
    ) -> None:
        self.steps, self.outputs = steps, tuple(outputs)
        place_of = {step.node.name: place for place, step in enumerate(steps)}
        self.readers: list[list[int]] = [[] for _ in steps]
        self.waiting = [0] * len(steps)
        for place, step in enumerate(steps):
            for name in (*step.reads, *after.get(step.node.name, ())):
                if name in place_of:
                    self.readers[place_of[name]].append(place)
                    self.waiting[place] += 1
        self.first = [place for place, count in enumerate(self.waiting) if not count]
        reads = (name for step in steps for name in step.reads)
        self.uses = dict(Counter([*self.outputs, *reads]))


class ScheduleState:
    """How far one run of a schedule has come. Only one thread may touch it."""

    def __init__(self, schedule: Schedule, values: Values) -> None:
        self.steps, self.values = schedule.steps, values
        self.waiting = schedule.waiting.copy()  # by place; -1 once the step has its value
        self.ready = schedule.first.copy()  # a heap of places
        self._readers = schedule.readers
        self._uses = schedule.uses.copy()  # by value: the reads still to come

    def take(self, step: Step) -> list[object]:
        """The step's arguments. The run lets go of those that no other step will read."""
        values, uses, arguments = self.values, self._uses, []
        for name in step.reads:
            uses[name] = left = uses[name] - 1
            arguments.append(values[name] if left else values.pop(name))
        return arguments

    def keep(self, place: int, value: object) -> None:
        """Record a step's value, which may make its readers ready."""
        self.values[self.steps[place].node.name] = value
        waiting = self.waiting
        waiting[place] = -1
        for reader in self._readers[place]:
            waiting[reader] = left = waiting[reader] - 1
            if not left:
                heappush(self.ready, reader)
