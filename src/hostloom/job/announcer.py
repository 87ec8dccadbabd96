"""A job's stream: the events of its fleet runs, with one start and one end for each host."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from hostloom.fleet import HostCompleted, HostProgress, HostStarted, MultiResult, PartialResult
from hostloom.fleet.events import Emit
from hostloom.inventory import Host
from hostloom.job.record import JobRecord


class Announcer:
    """Called with each event of a fleet run, it passes on those that are news for the job."""

    def __init__(self, emit: Emit, record: JobRecord) -> None:
        self._emit = emit
        self._record = record
        self._started: set[str] = set()
        self._completed: set[str] = set()

    def __call__(self, event: Any) -> None:
        if getattr(getattr(event, "host", None), "name", None) in self._completed:
            return  # it is asked again after a wave of others
        if type(event) is HostStarted:
            self._start(event.host)
        elif type(event) is not HostCompleted:
            self._emit(event)
        elif self._record.is_over(event.host.name):
            self.complete([event.host])
        else:  # in no node, until the other hosts have caught up
            percent = self._record.percent.get(event.host.name, 0)
            self._emit(HostProgress(event.host, PartialResult(event.host, percent=percent)))

    def complete(self, hosts: Iterable[Host]) -> None:
        for host in hosts:
            if host.name not in self._completed:
                self._completed.add(host.name)
                self._start(host)
                results = MultiResult("job")
                results.append(self._record.outcome(host))
                results[0].name = results.name
                self._emit(HostCompleted(host, results))

    def _start(self, host: Host) -> None:
        if host.name not in self._started:
            self._started.add(host.name)
            self._emit(HostStarted(host))
