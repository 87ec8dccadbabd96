"""The steps of one stage, cut into runs of the graph's loop."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

from hostloom.connections.permit import current_permit
from hostloom.fleet import PartialResult
from hostloom.graph.build.recipe import Recipe
from hostloom.graph.node import Param
from hostloom.graph.run.loop import Loop
from hostloom.graph.run.procedures import Procedure, Wait
from hostloom.graph.run.steps import Step
from hostloom.job.planning.roles import (
    is_verdict,
    other_host_in,
    resource_of,
    value_name,
    verdict_of,
)
from hostloom.job.running.host_run import HostRun
from hostloom.job.running.stage_context import StageContext
from hostloom.job.running.steps import graph_step, has_rules, with_rules


class _Segment(NamedTuple):
    """Steps that are all sync or all async, of which only the first opens any connection.

    On the event loop, sync steps that follow each other thus share one trip to a thread.
    """

    first: str
    opens: Mapping[str, Param]  # by the connection's name among the host's values
    is_async: bool
    loop: Loop


class StageSteps:
    """Made once for all the hosts that share a `StagePlan`."""

    def __init__(
        self, context: StageContext, recipe: Recipe, *, is_lazy: bool, keeps_values: bool
    ) -> None:
        self.context = context
        self._plan = plan = context.plan
        self._recipe = recipe
        self._is_lazy = is_lazy  # it yields each node's progress, and waits to be resumed
        self._keeps_values = keeps_values
        self._may_skip = keeps_values or not plan.behind.keys().isdisjoint(plan.nodes)
        self._segments: dict[tuple[tuple[str, ...], bool], list[_Segment]] = {}

    def run(
        self, run: HostRun, names: Collection[str] | None, until_finding: bool
    ) -> Procedure[None]:
        values, chosen, findings = run.values, self._plan.nodes, run.findings
        if names is not None:
            chosen = tuple(sorted(names, key=self.context.percent.__getitem__))
        if self._may_skip:
            chosen = self._runnable(chosen, values)
        if (segments := self._segments.get((chosen, until_finding))) is None:
            segments = self._segments[chosen, until_finding] = self._cut(chosen, until_finding)
        for first, opens, is_async, loop in segments:
            if self._is_lazy:
                run.node = first
                yield PartialResult(run.task.host, first, percent=self.context.percent[first])
            for name, param in opens.items():
                run.begin(first)
                values[name] = yield from run.connection(param)
            if run.loop is None:
                loop.run(values, run.begin)
            else:
                block = partial(loop.run, values, run.begin)
                yield Wait(block, partial(loop.arun, values, run.begin)) if is_async else block
            if (common := current_permit.get()) is not None and common.calls:
                common.require_awaited()
            if until_finding and run.findings is not findings:
                return

    def _runnable(self, names: Sequence[str], values: Mapping[str, object]) -> tuple[str, ...]:
        """Those that have no value yet, and whose arguments will all have one."""
        made: dict[str, None] = {}
        for name in names:
            if name not in values and all(
                one in values or one in made for one in self._needs[name]
            ):
                made[name] = None
        return tuple(made)

    @cached_property
    def _needs(self) -> dict[str, list[str]]:
        return {
            name: [
                value_name(param)
                for param in self.context.graph.nodes[name].params
                if param.source not in self._plan.absent and self.context.resource_of(param) is None
            ]
            for name in self._plan.nodes
        }

    def _cut(self, names: Sequence[str], after_verdicts: bool) -> list[_Segment]:
        groups: list[tuple[dict[str, Param], list[Step]]] = []
        opened: set[str] = set()
        for name in names:
            step, resources = self._step(name)
            opens = {key: param for key, param in resources.items() if key not in opened}
            opened.update(opens)
            last = groups[-1][1][-1] if groups else None
            if (
                last is None
                or opens
                or self._is_lazy
                or step.is_async != last.is_async
                or (after_verdicts and is_verdict(last.node))
            ):
                groups.append((opens, []))
            groups[-1][1].append(step)
        keep = set(self._plan.keep)
        if self._keeps_values:
            keep.update(read for _, steps in groups for step in steps for read in step.reads)
        segments = []
        for opens, steps in reversed(groups):
            loop = Loop(steps, keep)
            keep = loop.needs
            segments.append(_Segment(steps[0].node.name, opens, steps[0].is_async, loop))
        return segments[::-1]

    def _step(self, name: str) -> tuple[Step, dict[str, Param]]:
        """The node's step, and the parameters that get its host or connections."""
        node = self.context.graph.nodes[name]
        resources = [param for param in node.params if self.context.resource_of(param) is not None]
        step = graph_step(node, self._recipe, self._plan.absent, resources)
        # Two nodes may use one parameter name for different connections.
        keys = {param.name: _key_of(param) for param in resources}
        reads = list(step.reads)
        for place, name in enumerate(step.names, len(reads) - len(step.names)):
            reads[place] = keys.get(name, reads[place])
        step = replace(step, reads=tuple(reads))
        if (verdict := verdict_of(node)) and verdict.waits:
            resources = []
        step = with_rules(step) if has_rules(node) else step
        return step, {keys[param.name]: param for param in resources}


def _key_of(param: Param) -> str:
    """The name of a host or connection among the host's values."""
    return f"<{resource_of(param)} {other_host_in(param.type)}>"
