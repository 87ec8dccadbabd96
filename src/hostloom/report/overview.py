"""What people are told about a run: its record grouped and counted, for the terminal and page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from textwrap import dedent
from typing import TYPE_CHECKING, NamedTuple

from hostloom.report.causes import Cause, by_cause
from hostloom.report.record import RecordedFailure, RecordedFinding, RunRecord
from hostloom.report.values import as_block

if TYPE_CHECKING:
    from hostloom.job.result import Wave

# Hosts' statuses and changes' states, the most urgent first, each with the tone it is shown in.
TONES = {
    "unknown": "unsure",
    "failed": "bad",
    "timed_out": "bad",
    "rolled_back": "bad",
    "finding": "warn",
    "cancelled": "quiet",
    "not_started": "quiet",
    "skipped": "quiet",
    "changed": "good",
    "resumed": "good",
    "ok": "good",
}
URGENCY = {status: rank for rank, status in enumerate(TONES)}
# What each state of a change leaves the host with.
MEANINGS = {
    "unknown": "may or may not have changed: check by hand",
    "failed": "the change raised, and was not undone",
    "rolled_back": "changed, then undone",
    "skipped": "not changed",
    "resumed": "changed by an earlier run",
}
VERDICTS = {True: "pass", False: "FAIL"}


class Withheld(NamedTuple):
    """The arguments, as text by name, that a change would get on `hosts` (none if it's shared)."""

    arguments: tuple[tuple[str, str], ...]
    hosts: list[str]


class WaveGroup(NamedTuple):
    """One wave, or several in a row that went well, and how their hosts ended."""

    label: str
    hosts: list[str]
    totals: dict[str, int]
    failed: tuple[str, ...]


def totals_of(statuses: Iterable[str] | Counter[str]) -> dict[str, int]:
    """How often each status occurs, from the least urgent to the most."""
    counts = Counter(statuses)
    return {status: counts[status] for status in reversed(TONES) if status in counts}


def reason_of(finding: RecordedFinding) -> str:
    return finding.reason or "returned False"


def frames_of(failure: RecordedFailure) -> str:
    """The traceback, to go under the message: without a heading or the message again."""
    text = failure.traceback.rstrip()
    before, message, notes = text.rpartition(failure.error.rstrip())
    if message:  # what comes before it on its line is the error's module
        text = (before.rpartition("\n")[0] + notes).lstrip("\n")
    return dedent(text.removeprefix("Traceback (most recent call last):\n"))


def by_state(states: Mapping[str | None, str]) -> dict[str, list[str]]:
    """One change's hosts by state, the least urgent first. A shared change has a state only."""
    hosts: dict[str, list[str]] = {state: [] for state in totals_of(states.values())}
    for host, state in states.items():
        if host is not None:
            hosts[state].append(host)
    return hosts


class Overview:
    """Each part is worked out when it is first read."""

    def __init__(self, record: RunRecord) -> None:
        self.record = record
        self.totals = totals_of(record.hosts.values())
        self._texts: dict[int, str] = {}  # by the id of an argument, which the record keeps alive

    @cached_property
    def shared_texts(self) -> dict[str, str]:
        verdicts = self.record.verdicts
        return {
            name: VERDICTS[bool(data)] if name in verdicts else as_block(data)
            for name, data in self.record.shared.items()
        }

    @cached_property
    def findings(self) -> dict[str | None, list[RecordedFinding]]:
        """By host; the shared ones are under None."""
        findings: dict[str | None, list[RecordedFinding]] = {}
        for finding in self.record.findings:
            findings.setdefault(finding.host, []).append(finding)
        return findings

    @cached_property
    def failures(self) -> dict[str, RecordedFailure]:
        """All but the failed checks that were undone, which are shown as findings."""
        return {
            host: failure
            for host, failure in self.record.failures.items()
            if failure.status != "rolled_back"
            or all(finding.node != failure.node for finding in self.findings.get(host, ()))
        }

    @cached_property
    def failure_causes(self) -> list[Cause[tuple[str, str | None]]]:
        """Keyed by status and node. The most urgent status is first, then the largest cause."""
        failures = self.failures.items()
        troubles = (((f.status, f.node), host, f.message) for host, f in failures)
        causes = by_cause(troubles, self.record.addresses, any_address=True)
        return sorted(causes, key=lambda cause: URGENCY[cause.key[0]])

    @cached_property
    def finding_causes(self) -> list[Cause[str]]:
        """The hosts' findings, keyed by verdict."""
        findings = self.record.findings
        troubles = ((f.node, f.host, reason_of(f)) for f in findings if f.host is not None)
        # Here another address is the point, as in a wrong NTP server, or is a version: 17.3.1.2.
        return by_cause(troubles, self.record.addresses, any_address=False)

    @cached_property
    def withheld(self) -> dict[str, list[Withheld]]:
        """For each withheld change, its hosts grouped by equal arguments."""
        changes = {}
        for change, given in self.record.withheld.items():
            groups: dict[tuple[tuple[str, str], ...], list[str]] = {}
            for host, arguments in given.items():
                hosts = groups.setdefault(self._arguments(arguments), [])
                hosts += [] if host is None else [host]
            changes[change] = [Withheld(*group) for group in groups.items()]
        return changes

    @cached_property
    def waves(self) -> list[WaveGroup]:
        """The rollout. When it is long, waves in a row with only `ok` hosts are joined."""
        runs: list[list[Wave]] = []
        may_join = False
        for wave in self.record.waves:
            went_well = len(self.record.waves) > 20 and all(
                self.record.hosts[h] == "ok" for h in wave.hosts
            )
            if went_well and may_join:
                runs[-1].append(wave)
            else:
                runs.append([wave])
            may_join = went_well
        return [self._wave_group(run) for run in runs]

    def findings_text(self, host: str | None) -> str:
        return "\n".join(f"{f.node}: {reason_of(f)}" for f in self.findings.get(host, ()))

    def running_time(self, host: str) -> float:
        return sum([span.end - span.start for span in self.record.spans.get(host, ())])

    def _arguments(self, given: Mapping[str, object]) -> tuple[tuple[str, str], ...]:
        # Every host may be given one large shared value, so each is put into words once.
        for value in given.values():
            if id(value) not in self._texts:
                self._texts[id(value)] = as_block(value)
        return tuple((name, self._texts[id(value)]) for name, value in given.items())

    def _wave_group(self, waves: list[Wave]) -> WaveGroup:
        first, last = waves[0], waves[-1]
        label = f"wave {first.number}" if first is last else f"waves {first.number}-{last.number}"
        hosts = [host for wave in waves for host in wave.hosts]
        return WaveGroup(label, hosts, totals_of(self.record.hosts[h] for h in hosts), first.failed)
