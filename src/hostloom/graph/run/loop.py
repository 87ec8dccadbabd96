"""The plain loop: steps one after another, each value dropped after its last reader."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter
from typing import Any

from hostloom.graph.run.steps import Call, Step, note_failure

Values = dict[str, Any]


class Loop:
    """Steps in order, with when each value can be dropped. Any number of runs may share it."""

    def __init__(self, steps: Sequence[Step], keep: Iterable[str]) -> None:
        self.steps = steps
        self.dies: list[list[str]] = []  # for each step, the values no later one reads
        self.needs = alive = set(keep)  # what must outlive any steps that run before these
        for step in reversed(steps):
            self.dies.append(dying := [])
            for name in step.reads:
                if name not in alive:
                    alive.add(name)
                    dying.append(name)
        self.dies.reverse()
        # For one name `itemgetter` gives the value, and for several a tuple.
        self._rows: list[tuple[str, Call, Call, bool, list[str]]] = [
            (
                step.node.name,
                step.call,
                itemgetter(*step.reads) if step.reads else _no_arguments,
                len(step.reads) == 1,
                dying,
            )
            for step, dying in zip(steps, self.dies, strict=True)
        ]

    def run(self, values: Values, before: Callable[[str], None] | None = None) -> None:
        """Call each step, and put its result in `values`. `before` is told each one's name."""
        try:
            for name, call, read, is_single, dying in self._rows:
                if before is not None:
                    before(name)
                values[name] = call(read(values)) if is_single else call(*read(values))
                for dead in dying:
                    del values[dead]
        except Exception as error:
            note_failure(error, name)
            raise

    async def arun(self, values: Values, before: Callable[[str], None] | None = None) -> None:
        """`run`, for steps that are all async."""
        try:
            for name, call, read, is_single, dying in self._rows:
                if before is not None:
                    before(name)
                values[name] = await (call(read(values)) if is_single else call(*read(values)))
                for dead in dying:
                    del values[dead]
        except Exception as error:
            note_failure(error, name)
            raise


def _no_arguments(values: Values) -> tuple[()]:
    return ()
