"""Running a job's stages with every change withheld."""

from __future__ import annotations

import copy
from collections.abc import Container
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from hostloom.graph.run.procedures import Procedure
from hostloom.job.planning.roles import UNDO, resource_of, value_name
from hostloom.job.record import StageEnd
from hostloom.job.running.host_run import HostRun
from hostloom.job.stage_runner import StageRunner, StageRuns


@dataclass
class Preview:
    """What a stage's changes would do on one host."""

    withheld: dict[str, dict[str, Any]] = field(default_factory=dict)  # each one's arguments


class ReadOnlyStages:
    """A dry run, or a job that has no changes."""

    def __init__(self, runner: StageRunner) -> None:
        self._runner = runner

    def runs(self) -> StageRuns:
        runner = self._runner
        for number in range(runner.plan.stages.count):
            for plan in runner.shared_plans(number):
                procedure = self._procedure() if plan.changes else None
                yield from runner.run_shared(number, plan, procedure, self._settle)
            plans = runner.host_plans(number)
            has_changes = any(plan.changes for plan in set(plans.values()))
            procedure = self._procedure() if has_changes else None
            yield from runner.run_hosts(number, plans, procedure, self._settle)
            if runner.is_cut_short:
                return

    def close(self, finished: bool) -> None:
        """It holds nothing open."""

    def _procedure(self) -> partial[Procedure[None]]:
        return partial(dry_run, frozenset(self._runner.record.findings))

    def _settle(self, end: StageEnd) -> None:
        record = self._runner.record
        if end.outcome is not None and end.outcome.changes is not None:
            record.withheld.setdefault(end.name, {}).update(end.outcome.changes.withheld)
        record.settle(end)


def dry_run(with_findings: Container[str | None], run: HostRun) -> Procedure[None]:
    """Run a host's nodes but its changes, and note the arguments that each would get."""
    is_blocked = None in with_findings or run.name in with_findings
    run.changes = preview = Preview()
    yield from run.run_nodes(run.plan.before)
    for name in run.plan.changes:
        if not (is_blocked or run.findings):
            preview.withheld[name] = {
                param.name: run.values[value_name(param)]
                for param in run.graph_node(name).params
                if value_name(param) in run.values and not param.name.startswith(UNDO)
            }
        yield from run.run_nodes(run.plan.after[name])


def survey(own_values: Container[str], run: HostRun) -> Procedure[None]:
    """Connect and read, leaving the values of the host's earlier stages as they are."""
    for name in [name for name in run.plan.reads if name in own_values and name in run.values]:
        try:
            run.values[name] = copy.deepcopy(run.values[name])
        except Exception:  # its readers wait for the host's wave
            del run.values[name]
    yield from run.run_nodes(run.plan.before)
    for name in run.plan.changes:
        run.node = name
        yield from run.arguments(filter(resource_of, run.graph_node(name).params))
