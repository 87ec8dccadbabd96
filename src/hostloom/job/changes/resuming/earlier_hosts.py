"""What a resumed job takes over from its journal's earlier runs."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from typing import Any

from hostloom.graph.run.procedures import Procedure
from hostloom.job.changes.budget import FailureBudget
from hostloom.job.changes.resuming.opening import AFRESH
from hostloom.job.changes.resuming.recorded_values import RecordedValues, Resumption
from hostloom.job.declarations import ByHost
from hostloom.job.errors import EarlierRunError, RolloutRefusedError
from hostloom.job.journal.history import HostHistory
from hostloom.job.journal.journal import Journal
from hostloom.job.planning.roles import is_verdict
from hostloom.job.planning.stage_plan import StagePlan
from hostloom.job.running.host_run import HostRun
from hostloom.job.stage_run import Settle
from hostloom.job.stage_runner import StageRunner, StageRuns


class EarlierHosts:
    """In a job that isn't resumed, it finds that no host has begun."""

    def __init__(
        self, runner: StageRunner, journal: Journal, values: RecordedValues, redone: Iterable[str]
    ) -> None:
        self.redone = frozenset(redone)
        self.shared: dict[str, Any] = {}  # the shared values and gathers from the record
        self._runner, self._record, self._journal = runner, runner.record, journal
        self._hosts, self._values = journal.history.hosts, values
        self._begun: dict[str, Resumption] = {}
        self._waiting: set[str] = set()  # those that need their stage's shared nodes to run first
        self._lost: set[str] = set()
        self._shared_resumption: Resumption | None = None

    def take_in(self, lost_wave_check: str | None) -> None:
        """Put the finished hosts and those left alone in the job's record, and sort the rest."""
        self._take_shared()
        record = self._record
        for name in self._runner.hosts:
            host = self._hosts[name]
            if host.phase == "finished" or host.is_stuck:
                record.values[name].update(self._values.restore(name)[0])
                record.percent[name] = 100
                if host.is_stuck:
                    self._leave_alone(name, host)
            elif host.has_begun:
                resumption = self._resumption(name)
                if lost_wave_check and host.phase in ("changing", "checked"):
                    self._lose(name, None if name in self.redone else lost_wave_check)
                if resumption.lost or resumption.reads_again:
                    self._waiting.add(name)

    def ready_at(self, number: int) -> dict[str, Resumption]:
        """The hosts that are midway in this stage, and need nothing but the record."""
        return self._midway(number, (name for name in self._begun if name not in self._waiting))

    def last_try_at(self, number: int, budget: FailureBudget) -> dict[str, Resumption]:
        """The others. By now the shared nodes may have given a secret that their record needs."""
        names = [n for n in self._begun if n in self._waiting and self._begun[n].stage == number]
        if names:
            self.shared |= self._values.restore(None)[0]
        for name in names:
            self._lose(name, self._resumption(name).lost)
            if name in self._lost and not self._hosts[name].is_format_1:  # or none could resume
                budget.spend(name)
        return self._midway(number, names)

    def read_again(self, number: int, settle: Settle) -> StageRuns:
        """Run the read-only nodes of a stage that some hosts are past, but have no record of."""
        runner = self._runner
        plans = {
            name: plan
            for name, plan in (runner.host_plans(number) if self._waiting else {}).items()
            if name in self._waiting and (one := self._begun[name]).reads_again and not one.lost
            if number < one.stage or (number == one.stage and not self._hosts[name].is_midway)
        }

        def procedure(run: HostRun) -> Procedure[None]:
            run.values.update(self._begun[str(run.name)].values)
            yield from run.run_nodes(
                [name for name in run.plan.nodes if name not in run.plan.after]
            )

        yield from runner.run_hosts(number, plans, procedure, settle)

    def joins(self, name: str, number: int) -> bool:
        """Whether the host is surveyed in this stage, as it began no change in it or later."""
        return name not in self._begun or self._begun[name].stage < number

    def unwell(self) -> Iterator[str]:
        """The hosts that hold their `one_per` value for what an earlier run found."""
        for name, host in self._hosts.items() if self._journal.history.run else ():
            is_ill = host.is_ill and name not in self._runner.hosts  # or it is surveyed anew
            if name and (host.is_stuck or host.is_midway or is_ill or name in self._lost):
                yield name

    def shared_start(self, plan: StagePlan) -> tuple[dict[str, Any], Resumption | None]:
        """The recorded values of a stage's shared nodes, and how they go on if they are midway."""
        shared = self._record.shared
        known = {name: shared[name] for name in self.shared.keys() & plan.nodes if name in shared}
        resumption = self._shared_resumption
        return known, resumption if resumption and resumption.plan is plan else None

    def fix_shared(self, values: dict[str, Any]) -> dict[str, Any]:
        """Record the shared values before hosts change. Gives `values`, with recorded gathers."""
        for name, old in self.shared.items():
            if isinstance(old, ByHost) and isinstance(new := values.get(name), ByHost):
                merged = {**new, **old}
                hosts = dict.fromkeys([*self._runner.hosts, *merged])
                failures = {host: one for host, one in new.failures.items() if host not in merged}
                values[name] = ByHost({h: merged[h] for h in hosts if h in merged}, failures)
        given, recorded = self._runner.plan.given, self._hosts[None].values
        fixed = {
            name: value
            for name, value in (self._record.shared | values).items()
            if name in self._values.fixed and name not in given and name not in recorded
        }
        self._journal.share(values.values())
        if fixed:
            self._journal.write(None, "values", values=fixed)
        return values

    def say_what_is_left(self, held: Container[str]) -> None:
        """Put in the job's record what a resume would take on, and what it would leave alone."""
        if self._journal.path is None:
            return
        record, shared = self._record, self._hosts[None]
        once = [name for name in shared.planned if shared.change(name).state == "skipped"]
        record.to_redo = shared.stuck_changes()
        record.to_resume = once if not record.to_redo else []
        for name in self._runner.hosts:
            host = self._hosts[name]
            if host.is_stuck or name in self._lost:
                record.to_redo.append(name)
            elif host.phase != "finished" and name not in held:
                record.to_resume.append(name)

    def _take_shared(self) -> None:
        runner, host = self._runner, self._hosts[None]
        self.shared, causes = self._values.restore(None)
        plan, stages = runner.plan, runner.plan.stages
        lost = [
            f"the journal doesn't hold what {name!r} returned: {cause}"
            for name, cause in causes.items()
            if name in plan.changes and name in self._values.fixed
        ]
        if host.is_midway and host.has_begun:
            plans = [(n, one) for n in range(stages.count) for one in runner.shared_plans(n)]
            is_redone = not self.redone.isdisjoint(host.planned)
            self._shared_resumption = self._values.resumption(None, plans, self.shared, is_redone)
            lost += filter(None, [self._shared_resumption.lost])
        if lost:
            raise RolloutRefusedError(lost, [AFRESH])
        for name in self.shared.keys() & stages.nodes.keys():
            # The hosts that have not begun get a new answer from each shared guard.
            is_guard = is_verdict(stages.nodes[name]) and not plan.needs.follows_change(name)
            if host.has_begun or not is_guard:
                self._record.shared[name] = self.shared[name]

    def _resumption(self, name: str) -> Resumption:
        plans = sorted(self._runner.plans_of(name).items())
        resumption = self._values.resumption(name, plans, self.shared, name in self.redone)
        self._begun[name] = resumption
        self._record.values[name].update(resumption.values)
        return resumption

    def _midway(self, number: int, names: Iterable[str]) -> dict[str, Resumption]:
        return {
            name: self._begun[name]
            for name in names
            if self._begun[name].stage == number and name not in self._record.failures
            if self._hosts[name].is_midway
        }

    def _lose(self, name: str, reason: str | None) -> None:
        if reason is not None:
            self._lost.add(name)
            self._record.fail(name, "unknown", None, EarlierRunError(reason))
            self._record.left_alone[name] = reason

    def _leave_alone(self, name: str, host: HostHistory) -> None:
        record, (status, node, cause) = self._record, host.last_failure()
        for verdict, reason in (host.failure or {}).get("findings", ()):
            record.add_finding(name, verdict, reason)
        record.left_alone[name] = f"an earlier run left it {status or 'with a finding'}"
        if status is not None:
            error = EarlierRunError(f"left alone, as an earlier run left it: {cause}")
            record.fail(name, status, node, error)
