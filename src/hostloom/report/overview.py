"""What the reports say about a result, worked out once. All text in it is masked, none escaped."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from textwrap import dedent
from typing import TYPE_CHECKING, Any, NamedTuple

from hostloom.report.causes import Cause, by_cause
from hostloom.report.values import Mask, as_block, plain

if TYPE_CHECKING:
    from hostloom.job.result import Failure, Finding, JobResult, Status, Wave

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
# The tone of a change's state says how it went; these say what the host is left with.
MEANINGS = {
    "unknown": "may or may not have changed: check by hand",
    "failed": "the change raised, and was not undone",
    "rolled_back": "changed, then undone",
    "skipped": "not changed",
    "resumed": "changed by an earlier run",
}
VERDICTS = {True: "pass", False: "FAIL"}
_STOP_ERROR = re.compile(r"^Task(Cancelled|Timeout)Error: ")


class Withheld(NamedTuple):
    """The arguments, as text by name, that a change would get on `hosts` (none if it's shared)."""

    arguments: tuple[tuple[str, str], ...]
    hosts: list[str]


class WaveRun(NamedTuple):
    """One wave, or several in a row that went well, and how their hosts ended."""

    label: str
    hosts: list[str]
    totals: dict[str, int]
    failed: tuple[str, ...]


def totals_of(statuses: Iterable[str] | Counter[str]) -> dict[str, int]:
    """How often each status occurs, from the least urgent to the most."""
    counts = Counter(statuses)
    return {status: counts[status] for status in reversed(TONES) if status in counts}


def status_of(failure: Failure | None, has_findings: bool) -> str:
    return failure.status if failure else "finding" if has_findings else "ok"


def by_state(states: Mapping[str | None, str]) -> dict[str, list[str]]:
    """One change's hosts by state, the least urgent first. A shared change has a state only."""
    hosts: dict[str, list[str]] = {state: [] for state in totals_of(states.values())}
    for host, state in states.items():
        if host is not None:
            hosts[state].append(host)
    return hosts


class Overview:
    def __init__(self, result: JobResult) -> None:
        self.result = result
        # A fleet says the same few things over and over.
        self.mask: Mask = lru_cache(maxsize=4096)(result.mask)
        self._texts: dict[int, str] = {}  # by the id of an argument, which the result keeps alive

    @cached_property
    def statuses(self) -> dict[str, str]:
        """Every host's status: its failure's, else `finding`, else `ok`."""
        statuses = dict.fromkeys(self.result.hosts, "ok")
        for host in (*self.findings, *self.result.failures):
            if host is not None:
                statuses[host] = status_of(self.result.failures.get(host), host in self.findings)
        return statuses

    @cached_property
    def totals(self) -> dict[str, int]:
        return totals_of(self.statuses.values())

    @cached_property
    def columns(self) -> dict[str, dict[str, Any]]:
        """The per-host outputs as plain data, by output and host."""
        return {
            name: {host: plain(value, self.mask) for host, value in values.items()}
            for name, values in self.result.outputs.items()
            if name in self.result.per_host
        }

    @cached_property
    def shared(self) -> dict[str, Any]:
        """The shared outputs as plain data."""
        return {
            name: plain(value, self.mask)
            for name, value in self.result.outputs.items()
            if name not in self.result.per_host
        }

    @cached_property
    def shared_texts(self) -> dict[str, str]:
        verdicts = self.result.verdicts
        return {
            name: VERDICTS[bool(data)] if name in verdicts else as_block(data)
            for name, data in self.shared.items()
        }

    @cached_property
    def findings(self) -> dict[str | None, list[Finding]]:
        """By host; the shared ones are under None."""
        findings: dict[str | None, list[Finding]] = {}
        for finding in self.result.findings:
            findings.setdefault(finding.host, []).append(finding)
        return findings

    @cached_property
    def failures(self) -> dict[str, Failure]:
        """Those that need telling. A failed check that was undone is told as a finding."""
        return {
            host: failure
            for host, failure in self.result.failures.items()
            if failure.status != "rolled_back"
            or all(finding.node != failure.node for finding in self.findings.get(host, ()))
        }

    @cached_property
    def failure_causes(self) -> list[Cause[tuple[Status, str | None]]]:
        """Keyed by status and node. The most urgent status is first, then the largest cause."""
        failures = self.failures.items()
        troubles = (((f.status, f.node), host, self.message(f)) for host, f in failures)
        causes = by_cause(troubles, self.result.addresses, any_address=True)
        return sorted(causes, key=lambda cause: URGENCY[cause.key[0]])

    @cached_property
    def finding_causes(self) -> list[Cause[str]]:
        """The hosts' findings, keyed by verdict."""
        findings = self.result.findings
        troubles = ((f.node, f.host, self.reason(f)) for f in findings if f.host is not None)
        # Here another address is the point, as in a wrong NTP server, or is a version: 17.3.1.2.
        return by_cause(troubles, self.result.addresses, any_address=False)

    @cached_property
    def withheld(self) -> dict[str, list[Withheld]]:
        """For each withheld change, its hosts grouped by equal arguments."""
        changes = {}
        for change, given in self.result.withheld.items():
            if change in self.result.shared:
                changes[change] = [Withheld(self._arguments(given), [])]
                continue
            groups: dict[tuple[tuple[str, str], ...], list[str]] = {}
            for host, arguments in given.items():
                groups.setdefault(self._arguments(arguments), []).append(host)
            changes[change] = [Withheld(*group) for group in groups.items()]
        return changes

    @cached_property
    def waves(self) -> list[WaveRun]:
        """The rollout. When it is long, waves in a row with only `ok` hosts are told as one."""
        runs: list[list[Wave]] = []
        may_join = False
        for wave in self.result.waves:
            dull = len(self.result.waves) > 20 and all(self.statuses[h] == "ok" for h in wave.hosts)
            if dull and may_join:
                runs[-1].append(wave)
            else:
                runs.append([wave])
            may_join = dull
        return [self._wave_run(run) for run in runs]

    def message(self, failure: Failure) -> str:
        """For people. Nothing went wrong on a host that was only stopped, so no error is named."""
        if failure.status in ("not_started", "cancelled"):
            return self.mask(_STOP_ERROR.sub("", failure.message))
        return self.mask(failure.message)

    def reason(self, finding: Finding) -> str:
        return self.mask(finding.reason or "returned False")

    def findings_text(self, host: str | None) -> str:
        return "\n".join(f"{f.node}: {self.reason(f)}" for f in self.findings.get(host, ()))

    def traceback(self, failure: Failure) -> str:
        """The user's frames, to go under the message: without a heading or the message again."""
        text = failure.traceback.rstrip()
        before, message, notes = text.rpartition(failure.message.rstrip())
        if message:  # what comes before it on its line is the error's module
            text = (before.rpartition("\n")[0] + notes).lstrip("\n")
        return dedent(self.mask(text.removeprefix("Traceback (most recent call last):\n")))

    def running_time(self, host: str) -> float:
        return sum([span.end - span.start for span in self.result.spans.get(host, ())])

    def _arguments(self, given: Mapping[str, object]) -> tuple[tuple[str, str], ...]:
        # Every host may be given one large shared value, so each is put into words once.
        for value in given.values():
            if id(value) not in self._texts:
                self._texts[id(value)] = as_block(plain(value, self.mask))
        return tuple((name, self._texts[id(value)]) for name, value in given.items())

    def _wave_run(self, waves: list[Wave]) -> WaveRun:
        first, last = waves[0], waves[-1]
        label = f"wave {first.number}" if first is last else f"waves {first.number}-{last.number}"
        hosts = [host for wave in waves for host in wave.hosts]
        return WaveRun(label, hosts, totals_of(self.statuses[h] for h in hosts), first.failed)
