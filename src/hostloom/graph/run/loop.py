"""The plain loop: steps one after another, each value dropped after its last reader."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from hostloom.graph.run.steps import Step, note_failure

Values = dict[str, Any]


class Loop:
    """Never altered once made, so any number of runs may share it."""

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

    def run(self, values: Values) -> None:
        """Call each step, and put its result in `values`."""
        read = values.__getitem__
        try:
            for step, dying in zip(self.steps, self.dies, strict=True):
                values[step.node.name] = step.call(*map(read, step.reads))
                for name in dying:
                    del values[name]
        except Exception as error:
            note_failure(error, step.node.name)
            raise

    async def arun(self, values: Values) -> None:
        """`run`, for steps that are all async."""
        read = values.__getitem__
        try:
            for step, dying in zip(self.steps, self.dies, strict=True):
                values[step.node.name] = await step.call(*map(read, step.reads))
                for name in dying:
                    del values[name]
        except Exception as error:
            note_failure(error, step.node.name)
            raise
