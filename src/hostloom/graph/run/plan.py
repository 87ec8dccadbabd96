"""A request as a flat list of steps."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hostloom.graph.build.wiring import refuse
from hostloom.graph.hooks import Run
from hostloom.graph.run.loop import Loop, Values
from hostloom.graph.run.request import Given, Request, as_mapping
from hostloom.graph.run.steps import RUN, Step


class Plan:
    """A request's steps, and the check of its values. Any number of runs may share it."""

    def __init__(self, request: Request, steps: Sequence[Step]) -> None:
        self.request = request
        recipe = request.recipe
        self.watched = bool(recipe.hooks) or recipe.cache is not None  # it needs `RunEvents`
        self.steps = steps
        self._loop = Loop(steps, request.outputs)
        self.dies = self._loop.dies
        self._names = (frozenset(request.inputs), frozenset(request.overrides))

    def admit(self, inputs: Given, overrides: Given) -> Values:
        """The values that a run starts with, once their names and types are checked."""
        request = self.request
        inputs, overrides = as_mapping("inputs", inputs), as_mapping("overrides", overrides)
        if inputs.keys() != self._names[0] or overrides.keys() != self._names[1]:
            lines = _differences("inputs", self._names[0], inputs)
            refuse([*lines, *_differences("overrides", self._names[1], overrides)])
        if problems := request.value_problems(inputs, overrides):
            refuse(problems)
        return {**request.constants, **inputs, **overrides}

    def loop(self, values: Values) -> Values:
        """Run the steps on `values`, and give the outputs."""
        self._loop.run(values)
        return {name: values[name] for name in self.request.outputs}


class RunEvents:
    """The hooks' run events around a block, which gives `built` the outputs once it has them."""

    def __init__(self, request: Request, values: Values, inputs: Given, overrides: Given) -> None:
        self._run = values[RUN] = Run(request.recipe.hooks, request.outputs, inputs, overrides)
        self._planned = request.planned
        self._results: Values | None = None

    def __enter__(self) -> RunEvents:
        try:
            self._run.start(self._planned)
        except BaseException as error:
            self._run.end(None, error)
            raise
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._run.end(self._results, error)

    def built(self, results: Values, build: Callable[[Values], Any] | None) -> Any:
        self._results = dict(results)  # the builder may alter the dict it gets
        return results if build is None else build(results)


def _differences(what: str, prepared: frozenset[str], given: Mapping[str, Any]) -> list[str]:
    sides = {"missing": prepared - given.keys(), "unexpected": given.keys() - prepared}
    parts = [
        f"{side} {', '.join(sorted(map(repr, names)))}" for side, names in sides.items() if names
    ]
    return (
        [f"{what} differ from those the plan was prepared for: {'; '.join(parts)}"] if parts else []
    )
