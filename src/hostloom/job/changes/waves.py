"""A stage's hosts in waves, under `Apply`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from hostloom.inventory import Host
from hostloom.job.changes.applying import Applier
from hostloom.job.changes.options import Apply, WaitingHosts
from hostloom.job.planning.stage_plan import StagePlan
from hostloom.job.record import JobRecord


class Waves:
    def __init__(
        self, apply: Apply, hosts: Mapping[str, Host], record: JobRecord, applier: Applier
    ) -> None:
        self._sizes = apply.sizes(len(hosts))
        self._key = apply.one_per
        self._record = record
        self._applier = applier
        # As text, so that the pair 1 in one file and "1 " in another are one pair.
        self._values = {
            name: str(value).strip().lower().removesuffix(".0")
            for name, host in hosts.items()
            if apply.one_per is not None and (value := host.value_of(apply.one_per)) is not None
        }
        self._held: dict[str, str] = {}  # a value -> the failed host that holds it

    def partners(self, plans: Mapping[str, StagePlan]) -> list[str]:
        """The hosts that would come after another of their value. One of them may be down already,
        which must be known before that other is changed."""
        firsts: dict[str, str] = {}
        waiting = (name for name in self._sorted(plans)[1] if name in self._values)
        return [name for name in waiting if firsts.setdefault(self._values[name], name) != name]

    def of(self, plans: Mapping[str, StagePlan]) -> Iterator[list[str]]:
        """Each wave, once the last has run. Hosts that a failure holds back are left undone."""
        record = self._record
        self._hold([*record.failures, *self._applier.spent])
        plans = {name: plan for name, plan in plans.items() if name not in record.failures}
        settled, rest = self._sorted(plans)
        taken: set[str] = set()
        for names, sizes in ((settled, [len(settled)]), (rest, self._sizes)):
            waiting, batch = WaitingHosts(names, self._values), 0
            while wave := waiting.take(sizes[batch], self._held):
                yield wave
                taken.update(wave)
                self._hold([n for n in wave if n in record.failures or n in self._applier.spent])
                # A wave that changed no host proved nothing, so the next is no larger.
                if any(self._began_a_change(name, plans[name]) for name in wave):
                    batch = min(batch + 1, len(sizes) - 1)
        for name in plans:
            if name not in taken:
                holder = self._held[self._values[name]]
                record.leave_unfinished(name, f"{holder} has failed, and has the same {self._key}")

    def _sorted(self, plans: Mapping[str, StagePlan]) -> tuple[list[str], list[str]]:
        """Hosts with nothing left to change, which go first and together as they would be no
        canaries; then the others, led by those to redo, which may be down."""
        recorder, findings = self._applier.recorder, self._record.findings
        settled: list[str] = []
        rest: list[str] = []
        for name, plan in plans.items():
            is_done = all(recorder.finished(name, change) for change in plan.changes)
            is_blocked = None in findings or name in findings
            (settled if is_done or is_blocked else rest).append(name)
        return settled, sorted(rest, key=lambda name: name not in recorder.redo)

    def _hold(self, names: list[str | None] | list[str]) -> None:
        for name in names:
            if name in self._values:
                self._held.setdefault(self._values[name], name)

    def _began_a_change(self, name: str, plan: StagePlan) -> bool:
        states = self._record.states.get(name, {})
        return any(states[change] not in ("skipped", "resumed") for change in plan.changes)
