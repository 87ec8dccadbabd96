"""The steps of one stage, cut into runs of the graph's loop."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from inspect import unwrap
from typing import Any, NamedTuple

from hostloom.connections.permit import current_permit
from hostloom.fleet import PartialResult
from hostloom.graph.build.graph import Graph
from hostloom.graph.build.recipe import Recipe
from hostloom.graph.node import Param
from hostloom.graph.run.loop import Loop
from hostloom.graph.run.procedures import Procedure, Wait
from hostloom.graph.run.steps import Step
from hostloom.job.planning.roles import HOST, resource_of, value_name
from hostloom.job.planning.stage_plan import StagePlan
from hostloom.job.running.host_run import HostRun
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
        self,
        plan: StagePlan,
        graph: Graph,
        recipe: Recipe,
        common: dict[str, Any],
        *,
        is_watched: bool,
        is_lazy: bool,
        keeps_values: bool,
    ) -> None:
        self.plan = plan
        self.graph = graph
        self.common = common  # the shared values that the stage reads
        self.reports_progress = is_watched and not is_lazy
        self._recipe = recipe
        self._is_lazy = is_lazy  # it yields each node's progress, and waits to be resumed
        self._keeps_values = keeps_values
        self._may_skip = keeps_values or not plan.behind.keys().isdisjoint(plan.nodes)
        self.percent = {
            name: 100 * place / plan.total for place, name in enumerate(plan.nodes, plan.done)
        }
        self._segments: dict[tuple[str, ...], list[_Segment]] = {}

    def resource_of(self, param: Param) -> str | None:
        """The host or connection that it gets, unless a node or a value of its name wins."""
        source = param.source
        is_named = source in self.graph.nodes or source in self.common or source in self.plan.absent
        return None if is_named else resource_of(param)

    @cached_property
    def change_functions(self) -> frozenset[object]:
        """Those of the host's changes, in any stage."""
        names = (name for name, changes in self.plan.behind.items() if name in changes)
        return frozenset(unwrap(self.graph.nodes[name].origin) for name in names)

    def run(self, run: HostRun, names: Collection[str] | None) -> Procedure[None]:
        values, chosen = run.values, self.plan.nodes
        if names is not None:
            chosen = tuple(sorted(names, key=self.percent.__getitem__))
        if self._may_skip:
            chosen = self._runnable(chosen, values)
        if (segments := self._segments.get(chosen)) is None:
            segments = self._segments[chosen] = self._cut(chosen)
        for first, opens, is_async, loop in segments:
            if self._is_lazy:
                run.node = first
                yield PartialResult(run.task.host, first, percent=self.percent[first])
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
                for param in self.graph.nodes[name].params
                if param.source not in self.plan.absent and self.resource_of(param) is None
            ]
            for name in self.plan.nodes
        }

    def _cut(self, names: Sequence[str]) -> list[_Segment]:
        groups: list[tuple[dict[str, Param], list[Step]]] = []
        opened: set[str] = set()
        for name in names:
            step, resources = self._step(name)
            opens = {key: param for key, param in resources.items() if key not in opened}
            opened.update(opens)
            if opens or self._is_lazy or not groups or step.is_async != groups[-1][1][0].is_async:
                groups.append((opens, [step]))
            else:
                groups[-1][1].append(step)
        keep = set(self.plan.keep)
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
        node = self.graph.nodes[name]
        found = [(one, kind) for one in node.params if (kind := self.resource_of(one)) is not None]
        connects = any(kind != HOST for _, kind in found)
        step = graph_step(node, self._recipe, self.plan.absent, connects)
        # Two nodes may use one parameter name for different connections.
        keys = {param.source: f"<{kind}>" for param, kind in found}
        step = replace(step, reads=tuple(keys.get(read, read) for read in step.reads))
        step = with_rules(step) if has_rules(node) else step
        return step, {keys[param.source]: param for param, _ in found}
