"""What a dry run would do to the hosts, or what a rollout did, grouped for people."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from hostloom.report.causes import Cause, by_cause
from hostloom.report.pieces import identity, readable
from hostloom.report.record import RunRecord
from hostloom.report.text import spoken

if TYPE_CHECKING:
    from hostloom.job.result import Wave

PLANNED = ("would_change", "already_right", "held_back")
_DONE = (
    "changed",
    "unchanged",
    "changed_earlier",
    "rolled_back",
    "left_alone",
    "failed",
    "unknown",
)
_MOST_SINGLE_WAVES = 20
_OWN_NAME = object()  # stands for an argument that is the name of its host


class ChangeGroup(NamedTuple):
    """Hosts on which one change has the same diff or, if it has none, the same arguments."""

    change: str
    hosts: list[str]  # none if the change is shared
    varying: dict[str, str]  # the arguments that differ among them, and how


class Irreversible(NamedTuple):
    """A change, or a part of one, that can't be undone on `hosts` (none if it is shared)."""

    change: str
    part: str
    hosts: list[str]


class ChangeOutcomes:
    """Each part is worked out when it is first read."""

    def __init__(self, record: RunRecord) -> None:
        self._record = record
        self.made = "rolled_back" if record.mode == "undo" else "changed"  # the state it aims at
        self._diff = "diff_to_reverse" if record.mode == "undo" else "diff"  # its name as a part
        self._first_finding = {one.host: one.node for one in reversed(record.findings)}

    @cached_property
    def by_host(self) -> dict[str, str]:
        """One of `PLANNED` in a dry run, else what became of it. Empty if none has changes."""
        record = self._record
        if record.shared_nodes.issuperset(record.order):
            return {}
        if not record.is_dry:
            return {host: self._done(host) for host in record.hosts}
        changing = set(record.would_change)
        return {host: self._planned(host, host in changing) for host in record.hosts}

    @cached_property
    def hosts(self) -> dict[str, list[str]]:
        """By outcome. A dry run has all three, even with no host."""
        is_dry = self._record.is_dry
        hosts: dict[str, list[str]] = {outcome: [] for outcome in (PLANNED if is_dry else _DONE)}
        for host, outcome in self.by_host.items():
            hosts[outcome].append(host)
        return {key: found for key, found in hosts.items() if found or (is_dry and self.by_host)}

    @cached_property
    def reasons(self) -> dict[str, str]:
        """Why each host was held back or left alone."""
        given = self._record.left_alone
        return {
            host: given.get(host) or self._reason(host)
            for host, outcome in self.by_host.items()
            if host in given or outcome in ("held_back", "left_alone")
        }

    @cached_property
    def reason_causes(self) -> list[Cause[None]]:
        reasons = ((None, host, why) for host, why in self.reasons.items())
        return by_cause(reasons, self._record.addresses, any_address=False)

    @cached_property
    def groups(self) -> dict[str, list[ChangeGroup]]:
        """By change, the largest first: what a dry run withheld, or the diffs that were applied."""
        record = self._record
        return {
            change: self._grouped(change, self._reached(change))
            for change in record.order
            if not record.is_dry or change in record.withheld
        }

    @cached_property
    def undecided(self) -> dict[str, list[str]]:
        """In a dry run, where each change can't be decided until an earlier one has run."""
        record, found = self._record, {}
        for change in record.order if record.is_dry else ():
            given, states = record.withheld.get(change, {}), record.changes.get(change, {})
            if change not in record.shared_nodes:
                changing = self.hosts.get("would_change", ())
                found[change] = [h for h in changing if h not in given and h not in states]
        return {change: hosts for change, hosts in found.items() if hosts}

    @cached_property
    def irreversible(self) -> list[Irreversible]:
        found: dict[tuple[str, str], list[str]] = {}
        for change, by_host in self._record.irreversible.items():
            for host, parts in by_host.items():
                for part in parts.splitlines():
                    hosts = found.setdefault((change, part), [])
                    hosts += [] if host is None else [host]
        return [Irreversible(*key, hosts) for key, hosts in found.items()]

    @cached_property
    def in_force(self) -> dict[str, list[str]]:
        """The hosts on which each temporary change was not lifted."""
        hosts: dict[str, list[str]] = {}
        for host, changes in self._record.in_force.items():
            for change in changes:
                hosts.setdefault(change, []).append(host)
        return hosts

    @cached_property
    def waves(self) -> list[WaveGroup]:
        """When there are many, waves in a row with only `ok` hosts are joined."""
        record, may_join = self._record, False
        runs: list[list[Wave]] = []
        for wave in record.waves:
            went_well = all(record.hosts[host] == "ok" for host in wave.hosts)
            if went_well and may_join and len(record.waves) > _MOST_SINGLE_WAVES:
                runs[-1].append(wave)
            else:
                runs.append([wave])
            may_join = went_well
        return list(map(_joined, runs))

    def parts(self, change: str, host: str | None) -> dict[str, Any]:
        """The change's diff on a host, then its withheld arguments."""
        record = self._record
        arguments = record.withheld.get(change, {}).get(host, {})
        if not (diff := record.diffs.get(change, {}).get(host)):
            return arguments
        others = ((name, value) for name, value in arguments.items() if value != diff)
        return {self._diff: diff} | {
            f"{n} (argument)" if n == self._diff else n: v for n, v in others
        }

    def texts(self, group: ChangeGroup) -> Iterator[tuple[str, str]]:
        """The parts that the group's hosts have in common, by name."""
        parts = self.parts(group.change, next(iter(group.hosts), None))
        return ((name, readable(part)) for name, part in parts.items() if name not in group.varying)

    def _reached(self, change: str) -> Iterable[str | None]:
        record = self._record
        if record.is_dry:
            return record.withheld[change]
        states = record.changes.get(change, {})
        return [host for host in record.diffs.get(change, ()) if states.get(host) == self.made]

    def _grouped(self, change: str, hosts: Iterable[str | None]) -> list[ChangeGroup]:
        groups: dict[object, tuple[ChangeGroup, dict[str, object]]] = {}
        diffs = self._record.diffs.get(change, {})
        parts: dict[str, Any] = {}
        marks: dict[str, object] = {}
        for host in hosts:
            before, parts = parts, self.parts(change, host)
            marks = {  # every host may be given one large shared value
                name: marks[name] if name in before and before[name] is part else identity(part)
                for name, part in parts.items()
            }
            named = {name: _OWN_NAME for name, part in parts.items() if host and part == host}
            own = marks | named
            key = marks[self._diff] if host in diffs and self._diff in marks else tuple(own.items())
            group, first = groups.setdefault(key, (ChangeGroup(change, [], {}), own))
            if group.hosts:
                for name in first | own:
                    if first.get(name) != own.get(name):
                        group.varying[name] = "differs by host"
                    elif name in named:
                        group.varying.setdefault(name, "the host's name")
            group.hosts.extend([] if host is None else [host])
        return sorted((group for group, _ in groups.values()), key=lambda one: -len(one.hosts))

    def _planned(self, host: str, has_work: bool) -> str:
        record = self._record
        if host in record.left_alone or host in record.failures:
            return "held_back"
        if has_work:
            return "would_change"
        return "held_back" if host in self._first_finding or self._job_ended() else "already_right"

    def _done(self, host: str) -> str:
        record = self._record
        states = {change: own[host] for change, own in record.changes.items() if host in own}
        lasting = [state for change, state in states.items() if change not in record.temporaries]
        for state in ("unknown", "failed"):
            if state in states.values():
                return state
        if record.mode == "undo":  # the states are the journal's, so `changed` is one that stands
            if host in record.left_alone or {"changed", "resumed"} & {*states.values()}:
                return "left_alone"
            return "rolled_back" if "rolled_back" in lasting else "unchanged"
        for state in ("changed", "rolled_back"):
            if state in lasting:
                return state
        if host in record.left_alone:
            return "left_alone"
        if "changed" in states.values():
            return "changed"
        if "resumed" in lasting:
            return "changed_earlier"
        was_stopped = "skipped" in lasting or (not lasting and host in record.failures)
        return "left_alone" if was_stopped else "unchanged"

    def _job_ended(self) -> bool:
        return bool(self._record.stopped or self._record.shared_failure)

    def _reason(self, host: str) -> str:
        record = self._record
        if failure := record.failures.get(host):
            if failure.status in ("failed", "timed_out") and failure.node:
                return f"it {spoken(failure.status)} in {failure.node}"
            return failure.message
        if verdict := self._first_finding.get(host) or self._first_finding.get(None):
            return f"the verdict {verdict!r} did not pass"
        return record.stopped or "the job did not reach its changes"


class WaveGroup(NamedTuple):
    """One wave, or several in a row that went well."""

    label: str
    hosts: list[str]
    failed: tuple[str, ...]


def _joined(waves: list[Wave]) -> WaveGroup:
    first, last = waves[0], waves[-1]
    label = f"wave {first.number}" if first is last else f"waves {first.number}-{last.number}"
    return WaveGroup(label, [host for wave in waves for host in wave.hosts], first.failed)
