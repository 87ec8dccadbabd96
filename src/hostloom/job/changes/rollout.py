"""Running a job's stages under `Apply`, with each stage's changes made a wave at a time."""

from __future__ import annotations

from functools import partial

from hostloom.fleet import TaskLostError
from hostloom.job.changes.applying import Applier, HostChanges
from hostloom.job.changes.dry_run import survey
from hostloom.job.changes.options import Apply
from hostloom.job.changes.waves import Waves
from hostloom.job.errors import EarlierRunError, UndoError
from hostloom.job.events import WaveEnded, WaveStarted
from hostloom.job.journal.recorder import Recorder
from hostloom.job.planning.stage_plan import StagePlan
from hostloom.job.record import StageEnd
from hostloom.job.result import Status, Wave
from hostloom.job.stage_runner import StageRunner, StageRuns


class Rollout:
    """Making one opens the journal."""

    def __init__(self, runner: StageRunner, apply: Apply) -> None:
        plan, record = runner.plan, runner.record
        self._runner, self._record = runner, record
        recorder = Recorder(plan, apply, runner.mask)
        self._applier = Applier(apply.budget(len(plan.hosts)), recorder, runner)
        self._waves = Waves(apply, runner.hosts, record, self._applier)
        record.is_dry, record.journal = False, recorder.path
        record.states[None] = {c: recorder.state(None, c) for c in plan.changes if c in plan.shared}
        for name in runner.hosts:
            own = [c for _, one in sorted(runner.plans_of(name).items()) for c in one.changes]
            record.states[name] = {change: recorder.state(name, change) for change in own}
            if name not in recorder.redo and (unsettled := recorder.history.unsettled(name)):
                status, change = unsettled
                cause = recorder.history.records[name][change].error or "it ended during the change"
                error = EarlierRunError(f"left alone, as an earlier run left it: {cause}")
                record.fail(name, status, change, error)

    def runs(self) -> StageRuns:
        runner, apply = self._runner, self._applier.apply
        for number in range(runner.plan.stages.count):
            for plan in runner.shared_plans(number):
                yield from runner.run_shared(number, plan, apply, self._settle)
            plans = runner.host_plans(number)
            if any(plan.changes for plan in set(plans.values())):
                yield from self._in_waves(number, plans)
            else:
                yield from runner.run_hosts(number, plans, apply, self._settle)
            if runner.is_cut_short:
                return

    def close(self, finished: bool) -> None:
        self._applier.close(finished)

    def _in_waves(self, number: int, plans: dict[str, StagePlan]) -> StageRuns:
        runner, record = self._runner, self._record
        shared, stages = runner.shared_values(plans), runner.plan.stages
        partners = {name: plans[name] for name in self._waves.partners(plans)}
        look = partial(survey, stages.per_host & stages.nodes.keys())
        yield from runner.run_hosts(number, partners, look, self._settle_failure, shared, "survey")
        for names in self._waves.of(plans):
            if not runner.may_go_on():
                return
            count, wave = len(record.waves) + 1, {name: plans[name] for name in names}
            runner.announce(WaveStarted(count, tuple(names)))
            yield from runner.run_hosts(number, wave, self._applier.apply, self._settle, shared)
            failed = tuple(name for name in names if name in self._applier.spent)
            record.waves.append(Wave(count, tuple(names), failed))
            runner.announce(WaveEnded(record.waves[-1]))

    def _settle_failure(self, end: StageEnd) -> None:
        if end.stop is not None:
            self._settle(end)

    def _settle(self, end: StageEnd) -> None:
        record, name = self._record, end.name
        made: HostChanges | None = end.outcome.changes if end.outcome else None
        if end.outcome is None or not isinstance(made, HostChanges):
            record.settle(end)
            return
        states, standing = dict(made.states), [change for change, _ in made.undos]
        record.states[name].update(states)
        status: Status | None = None
        is_lost = isinstance(end.stop, TaskLostError) or type(end.outcome.error) is UndoError
        if is_lost or "unknown" in states.values():
            status = "unknown"
        elif "rolled_back" in states.values():
            status = "unknown" if standing else "rolled_back"
        remark = f"; not undone: {', '.join(map(repr, standing))}"
        record.settle(end, status, remark if standing and status is None else "")
        for change, state in states.items():
            if state in ("rolled_back", "unknown"):  # what it returned no longer holds
                (record.shared if name is None else record.values[name]).pop(change, None)
        failure = record.failures.get(name)
        is_at_fault = failure and type(failure.error) is not EarlierRunError
        if failure and is_at_fault and failure.status not in ("cancelled", "not_started"):
            self._applier.spend(name)
