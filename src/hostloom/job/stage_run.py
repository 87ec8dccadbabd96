"""One fleet run of a job: a stage's hosts, a wave of them, or a stage's shared nodes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any

from hostloom.fleet import Fleet, MultiResult, RunContext, RunOptions, Task
from hostloom.fleet.events import Emit
from hostloom.fleet.processors import Processors
from hostloom.inventory import Host
from hostloom.job.record import JobRecord
from hostloom.job.result import Span
from hostloom.job.running.stage_task import StageTask


class StageRun:
    """It is the run's first processor: the ledger learns of a host before anyone else does, and
    before the host's slot goes to another."""

    def __init__(
        self,
        fleet: Fleet,
        runner: Any,
        stage: StageTask,
        number: int,
        hosts: Sequence[Host],
        ledger: JobRecord,
        options: RunOptions,
        emit: Emit | None,
    ) -> None:
        self.runner = runner
        self.hosts = hosts
        self._stage = stage
        self._number = number
        self._ledger = ledger
        self._starts: dict[str, float] = {}
        self._limit = options.per_host_timeout
        self.processors = Processors(() if stage.is_shared or stage.is_scout else fleet.processors)
        own = Processors([self, *self.processors])
        self.task = Task(stage, fleet, fleet.data.dry_run, own, f"stage {number}")
        allowance: Callable[[Host], float] | None = self._allowance
        if self._limit is None or not ledger.spans:
            allowance = None
        self.run = RunContext(self.task, hosts, options, emit=emit, allowance=allowance)

    def task_instance_started(self, task: Task, host: Host) -> None:
        self._starts[host.name] = monotonic()

    def task_instance_completed(self, task: Task, host: Host, result: MultiResult) -> None:
        self.settle(host.name, result[0].exception)

    def settle(self, name: str, error: BaseException | None) -> None:
        start = self._starts.pop(name, None)
        if start is None:
            return
        stage, ledger = self._stage, self._ledger
        trace, keep = stage.traces.pop(name, None), stage.routes[name].keep
        if error is None and stage.is_scout:
            return
        ledger.settle(None if stage.is_shared else name, trace, keep, error)
        if error is not None:  # only now, or the thread's lost connection would pass for the cause
            stage.leave(trace)
        if not stage.is_shared and (error is None or getattr(error, "started", True)):
            span = Span(self._number, start - ledger.began, monotonic() - ledger.began)
            ledger.spans.setdefault(name, []).append(span)

    def running(self) -> list[str]:
        return list(self._starts)

    def _allowance(self, host: Host) -> float:
        assert self._limit is not None
        spent = sum(span.end - span.start for span in self._ledger.spans.get(host.name, ()))
        return max(0.0, self._limit - spent)
