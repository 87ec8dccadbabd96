"""A job's stream: the events of its fleet runs, with one start and one end for each host."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from hostloom.fleet import HostCompleted, HostProgress, HostStarted, MultiResult, PartialResult
from hostloom.fleet.events import Emit
from hostloom.inventory import Host
from hostloom.job.planning.stage_plan import StagePlan
from hostloom.job.record import JobRecord


class Announcer:
    def __init__(self, emit: Emit, ledger: JobRecord, route_of: Callable[[str], StagePlan]) -> None:
        self._emit = emit
        self._ledger = ledger
        self._route_of = route_of
        self._started: set[str] = set()
        self._completed: set[str] = set()

    def __call__(self, event: Any) -> None:
        if type(event) is HostStarted:
            self._start(event.host)
        elif type(event) is not HostCompleted:
            self._emit(event)
        else:
            self._leave_stage(event.host)

    def complete(self, hosts: Iterable[Host]) -> None:
        for host in hosts:
            if host.name not in self._completed:
                self._completed.add(host.name)
                self._start(host)
                results = MultiResult("job")
                results.append(self._ledger.outcome(host))
                results[0].name = results.name
                self._emit(HostCompleted(host, results))

    def _leave_stage(self, host: Host) -> None:
        route = self._route_of(host.name)
        done = route.done + len(route.nodes)
        if done == route.total or host.name in self._ledger.failures:
            self.complete([host])
        else:  # in no node, until the other hosts have caught up
            self._emit(HostProgress(host, PartialResult(host, percent=100 * done / route.total)))

    def _start(self, host: Host) -> None:
        if host.name not in self._started:
            self._started.add(host.name)
            self._emit(HostStarted(host))
