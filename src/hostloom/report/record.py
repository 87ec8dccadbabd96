"""The record of a run: plain, masked data, from which every report is made."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from hostloom.report.values import Mask, plain

if TYPE_CHECKING:
    from hostloom.graph.draw.drawing import Drawing
    from hostloom.job.result import Failure, Finding, JobResult, Span, Wave


class RecordedFailure(NamedTuple):
    """Why a host, or the job, didn't finish."""

    status: str
    node: str | None
    error: str  # its type and text
    message: str  # for people: the same, but with no type if the host was only stopped
    traceback: str


class RecordedFinding(NamedTuple):
    """A verdict that didn't pass. `host` is None for a shared one, `reason` for a bare False."""

    node: str
    host: str | None
    reason: str | None


@dataclass(frozen=True)
class RunRecord:
    """All text in it is masked, and none is escaped. A host of None stands for what is shared."""

    started: datetime
    seconds: float
    drawing: Callable[[], Drawing]
    mask: Mask  # for what a report adds, such as its title
    outputs: dict[str, Any]  # by name: values by host for those in `per_host`, else one value
    per_host: frozenset[str] = frozenset()
    verdicts: tuple[str, ...] = ()
    hosts: dict[str, str] = field(default_factory=dict)  # each one's status, in inventory order
    failures: dict[str, RecordedFailure] = field(default_factory=dict)
    shared_failure: RecordedFailure | None = None
    addresses: Mapping[str, str] = field(default_factory=dict)  # of the hosts that failed
    findings: list[RecordedFinding] = field(default_factory=list)
    # By change and host: the arguments that a dry run withheld, and the state that a rollout left.
    withheld: dict[str, dict[str | None, dict[str, Any]]] = field(default_factory=dict)
    changes: Mapping[str, Mapping[str | None, str]] = field(default_factory=dict)
    waves: list[Wave] = field(default_factory=list)
    spans: Mapping[str, list[Span]] = field(default_factory=dict)
    journal: str | None = None
    stopped: str | None = None

    @property
    def ok(self) -> bool:
        return not (self.failures or self.findings or self.shared_failure or self.stopped)

    @property
    def columns(self) -> dict[str, Mapping[str, Any]]:
        """The per-host outputs, by name and host."""
        return {name: values for name, values in self.outputs.items() if name in self.per_host}

    @property
    def shared(self) -> dict[str, Any]:
        """The other outputs."""
        return {name: value for name, value in self.outputs.items() if name not in self.per_host}


def record_of(result: JobResult | RunRecord) -> RunRecord:
    if isinstance(result, RunRecord):
        return result
    mask = lru_cache(maxsize=4096)(result.mask)  # a fleet says the same few things over and over
    converted: dict[int, Any] = {}  # by id: every host may be given one large shared value

    def arguments(given: Mapping[str, object]) -> dict[str, Any]:
        for value in given.values():
            if id(value) not in converted:
                converted[id(value)] = plain(value, mask)
        return {name: converted[id(value)] for name, value in given.items()}

    shared_failure = record_failure(result.shared_failure, mask) if result.shared_failure else None
    found = {finding.host for finding in result.findings}
    return RunRecord(
        result.started,
        result.seconds,
        result.drawing,
        mask,
        outputs={
            name: {host: plain(own, mask) for host, own in value.items()}
            if name in result.per_host
            else plain(value, mask)
            for name, value in result.outputs.items()
        },
        per_host=result.per_host,
        verdicts=result.verdicts,
        hosts={host: status_of(result.failures.get(host), host in found) for host in result.hosts},
        failures={host: record_failure(one, mask) for host, one in result.failures.items()},
        shared_failure=shared_failure,
        addresses=result.addresses,
        findings=[record_finding(finding, mask) for finding in result.findings],
        withheld={
            change: {None: arguments(given)}
            if change in result.shared
            else {host: arguments(own) for host, own in given.items()}
            for change, given in result.withheld.items()
        },
        changes=result.changes,
        waves=result.waves,
        spans=result.spans,
        journal=None if result.journal is None else str(result.journal),
        stopped=plain(result.stopped, mask),
    )


def record_failure(failure: Failure, mask: Mask) -> RecordedFailure:
    message = error = plain(failure.message, mask)
    if failure.status in ("not_started", "cancelled"):
        message = error.removeprefix(f"{type(failure.error).__name__}: ")
    return RecordedFailure(
        failure.status, failure.node, error, message, plain(failure.traceback, mask)
    )


def record_finding(finding: Finding, mask: Mask) -> RecordedFinding:
    return RecordedFinding(finding.node, finding.host, plain(finding.reason, mask))


def status_of(failure: Failure | RecordedFailure | None, has_findings: bool) -> str:
    """A host's status: its failure's, else `finding`, else `ok`."""
    return failure.status if failure else "finding" if has_findings else "ok"
