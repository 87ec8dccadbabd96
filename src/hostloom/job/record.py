"""What a running job knows of each host, and of itself under the name None."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from time import monotonic
from typing import Any

from hostloom.fleet import TaskCancelledError, TaskLostError, TaskTimeoutError
from hostloom.inventory import Host
from hostloom.job.changes.applying import LOST, Applier
from hostloom.job.declarations import ByHost
from hostloom.job.errors import EarlierRunError, UndoError
from hostloom.job.events import HostOutcome
from hostloom.job.frames import error_text
from hostloom.job.planning.picture import draw
from hostloom.job.planning.plan import JobPlan
from hostloom.job.planning.roles import change_of
from hostloom.job.result import ChangeState, Failure, Finding, JobResult, Span, Status, Wave
from hostloom.job.running.host_run import StageOutcome
from hostloom.job.running.steps import reason_of
from hostloom.secrets import Masker


class JobRecord:
    """Hosts are settled from many threads at once, but each host by one thread at a time."""

    def __init__(self, plan: JobPlan, mask: Masker, applier: Applier | None) -> None:
        self.started, self.began = datetime.now(UTC), monotonic()
        self.shared = plan.given
        self.values = plan.host_inputs.values  # by host
        self.failures: dict[str | None, Failure] = {}
        self.findings: dict[str | None, list[Finding]] = {}
        self.spans: dict[str, list[Span]] = {}
        self.waves: list[Wave] = []
        self.states: dict[str | None, dict[str, ChangeState]] = {}  # where this run has moved one
        self._withheld: dict[str | None, dict[str, dict[str, Any]]] = {}
        self._plan = plan
        self._mask = mask
        self._applier = applier
        self._host_outputs = [name for name in plan.outputs if name in plan.stages.per_host]
        self._changes: dict[str | None, list[str]] = {}  # under Apply, those planned for each
        for name in plan.verdicts:
            if plan.overrides.get(name, True) is not True:
                finding = Finding(name, None, reason_of(plan.overrides[name]))
                self.findings.setdefault(None, []).append(finding)
        if applier is not None:
            self._take_history(applier)

    def settle(
        self, name: str | None, trace: StageOutcome | None, keep: tuple[str, ...], stop: Any
    ) -> None:
        """Take in a visit. `stop` is the error that the fleet recorded for it, if any."""
        if trace is not None:
            values = trace.values
            kept = {key: values[key] for key in keep if key in values}
            if name is None:
                self.shared.update(kept)
            else:
                self.values[name] = kept
            if trace.secrets or trace.findings or trace.withheld or trace.states:
                self._settle_notes(name, trace)
        if stop is not None:
            trace = trace or StageOutcome()
            status = _status(stop, trace)
            if status == "not_started" and self._has_started(name):  # in an earlier stage
                status = "cancelled"
            error = trace.error or stop
            standing = ", ".join(repr(change) for change, _ in trace.undos)
            remark = f"; not undone: {standing}" if standing and status != "unknown" else ""
            self.fail(name, status, trace.node, error, trace.traceback, remark)
            is_blameless = status in ("cancelled", "not_started") or type(error) is EarlierRunError
            if self._applier is not None and not is_blameless:
                self._applier.spend(name)

    def fail(
        self,
        name: str | None,
        status: Status,
        node: str | None,
        error: BaseException,
        frames: str = "",
        remark: str = "",
    ) -> None:
        mask = self._mask
        self.failures[name] = Failure(
            status, node, error, mask(error_text(error)) + remark, mask(frames)
        )

    def leave_undone(self, name: str, reason: str) -> None:
        """Fail a host whose remaining work never began."""
        started = self._has_started(name)
        error = TaskCancelledError(reason, started=started)
        self.fail(name, "cancelled" if started else "not_started", None, error)

    def gather(self, source: str) -> ByHost[Any]:
        values, failures = dict(self._values_of(source)), {}
        for name in self._names() if len(values) < len(self.values) else ():
            if self.values[name].get(source) is LOST and name not in self.failures:
                lost = EarlierRunError(f"the journal doesn't hold what {source!r} returned")
                self.fail(name, "failed", source, lost)
            if name not in values:
                error = TaskCancelledError(f"{source!r} has no value on this host", started=False)
                unchanged = Failure("not_started", source, error, error_text(error))
                failures[name] = self.failures.get(name, unchanged)
        return ByHost(values, failures)

    def outcome(self, host: Host) -> HostOutcome:
        name, values = host.name, self.values[host.name]
        return HostOutcome(
            host,
            {key: values[key] for key in self._host_outputs if values.get(key, LOST) is not LOST},
            self.failures.get(name),
            self.findings.get(name, []),
            self._withheld.get(name, {}),
            {change: self._state(name, change) for change in self._changes.get(name, ())},
            self._mask,
        )

    def result(self, stopped: str | None) -> JobResult:
        plan, names = self._plan, self._names()
        everyone = (None, *names)
        outputs: dict[str, Any] = {}
        for output in plan.outputs:
            if output in plan.stages.per_host:
                outputs[output] = dict(self._values_of(output))
            elif self.shared.get(output, LOST) is not LOST:
                outputs[output] = self.shared[output]
        withheld: dict[str, dict[str, Any]] = {}
        if self._applier is None:
            withheld = {change: {} for change in plan.changes}
        changes: dict[str, dict[str | None, ChangeState]] = {}
        for name in everyone if plan.changes else ():
            for change, arguments in self._withheld.get(name, {}).items():
                withheld[change].update(arguments if name is None else {name: arguments})
            for change in self._changes.get(name, ()):
                changes.setdefault(change, {})[name] = self._state(name, change)
        failures, findings = self.failures, self.findings
        return JobResult(
            outputs=outputs,
            per_host=frozenset(self._host_outputs),
            verdicts=tuple(plan.verdicts),
            hosts=tuple(names),
            failures={name: failures[name] for name in names if name in failures},
            findings=[one for name in everyone if name in findings for one in findings[name]],
            withheld=withheld,
            changes=changes,
            waves=self.waves,
            journal=self._applier.recorder.path if self._applier else None,
            stopped=stopped,
            shared_failure=failures.get(None),
            started=self.started,
            seconds=monotonic() - self.began,
            spans=self.spans,
            shared=frozenset(plan.stages.nodes.keys() - plan.stages.per_host),
            drawing=partial(draw, plan),
            mask=self._mask,
            addresses={h.name: h.hostname for h in plan.hosts if h.name in failures and h.hostname},
        )

    def _has_started(self, name: str | None) -> bool:
        """In a rollout, a host that was only read is still untouched."""
        if self._applier is None or not self._plan.changes:
            return name in self.spans
        return any(state != "skipped" for state in self.states.get(name, {}).values())

    def _names(self) -> list[str]:
        return [host.name for host in self._plan.hosts]

    def _values_of(self, node: str) -> Iterator[tuple[str, Any]]:
        if node not in self._plan.stages.per_host:  # left at its default, or overridden
            hosts = self._names() if node in self.shared else ()
            return ((name, self.shared[node]) for name in hosts if name not in self.failures)
        every = self.values
        found = ((host.name, every[host.name].get(node, LOST)) for host in self._plan.hosts)
        return (pair for pair in found if pair[1] is not LOST)

    def _state(self, name: str | None, change: str) -> ChangeState:
        assert self._applier is not None
        return self.states.get(name, {}).get(change) or self._applier.recorder.state(name, change)

    def _settle_notes(self, name: str | None, trace: StageOutcome) -> None:
        self._mask.update(trace.secrets)
        for node, reason in trace.findings:
            finding = Finding(node, name, reason and self._mask(reason))
            self.findings.setdefault(name, []).append(finding)
        if trace.withheld:
            self._withheld.setdefault(name, {}).update(trace.withheld)
        if trace.states:
            self.states.setdefault(name, {}).update(trace.states)
            for change, state in self.states[name].items():
                if state in ("rolled_back", "unknown"):  # what it returned no longer holds
                    (self.shared if name is None else self.values[name]).pop(change, None)

    def _take_history(self, applier: Applier) -> None:
        plan, history = self._plan, applier.recorder.history
        self._changes[None] = [name for name in plan.changes if name not in plan.stages.per_host]
        for variant, nodes in plan.needs.nodes.items():
            own = [n.name for n in nodes if change_of(n) and n.name in plan.stages.per_host]
            self._changes.update((host.name, own) for host in variant.hosts)
        for name in self._names() if history.records else ():
            if name not in applier.recorder.redo and (unsettled := history.unsettled(name)):
                status, change = unsettled
                cause = history.records[name][change].error or "it ended during the change"
                error = EarlierRunError(f"left alone, as an earlier run left it: {cause}")
                self.fail(name, status, change, error)


def _status(stop: BaseException, trace: StageOutcome) -> Status:
    states = dict(trace.states).values()
    if "unknown" in states or isinstance(stop, TaskLostError) or type(trace.error) is UndoError:
        return "unknown"
    if "rolled_back" in states:
        return "unknown" if trace.undos else "rolled_back"
    if isinstance(stop, TaskCancelledError | TaskTimeoutError) and trace.error is None:
        if not stop.started:
            return "not_started"
        return "timed_out" if isinstance(stop, TaskTimeoutError) else "cancelled"
    return "failed"
