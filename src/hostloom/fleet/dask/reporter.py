"""A shard's one processor, which turns what its hosts do into events for the client."""

import copy
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hostloom.fleet.dask.messages import ShardEvent
from hostloom.fleet.dask.outbound import OPTIONAL_HOOKS, ShardWork
from hostloom.fleet.dask.pickling import LenientPickler, Pickler, SharedObjects, pickling_error
from hostloom.fleet.events import HostProgress, SubtaskCompleted, SubtaskStarted
from hostloom.fleet.results import MultiResult, PartialResult, Result
from hostloom.fleet.task import Task
from hostloom.inventory import Host
from hostloom.inventory.settings import FIELDS

_PLAIN = (type(None), bool, int, float)
_LONGEST_PLAIN_TEXT = 1000


@dataclass(repr=False)
class ShardOutcome:
    """A host's last event."""

    results: MultiResult
    packed: object  # see AssignmentMaker
    edits: dict[str, Any]  # the host's attributes that the task changed


class ShardReporter:
    """Each event is pickled as it happens, since the task may go on to alter what is in it."""

    def __init__(
        self, work: ShardWork, shared: SharedObjects, post: Callable[[ShardEvent], None]
    ) -> None:
        self._function: Any = work.function
        self._shared = shared
        self._post = post
        self._before = {host.name: (self._dumps(host.data), _fields(host)) for host in work.hosts}
        for hook in set(OPTIONAL_HOOKS) - work.wanted:
            setattr(self, hook, None)

    def task_instance_started(self, task: Task, host: Host) -> None:
        self._post((host.name, "started", b""))

    def subtask_instance_started(self, task: Task, host: Host) -> None:
        self._post((host.name, "running", self._dumps(SubtaskStarted(host, task))))

    def subtask_instance_completed(self, task: Task, host: Host, result: MultiResult) -> None:
        try:
            data = self._dumps(SubtaskCompleted(host, task, result))
        except Exception:
            data = self._dumps_leniently(SubtaskCompleted(host, task, self._salvaged(result)))
        self._post((host.name, "running", data))

    def task_instance_progress(self, task: Task, host: Host, partial: PartialResult) -> None:
        if type(partial) is PartialResult and partial.host is host:
            result, percent = partial.result, partial.percent
            is_short = type(result) is str and len(result) <= _LONGEST_PLAIN_TEXT
            if (is_short or type(result) in _PLAIN) and type(percent) in _PLAIN:
                return self._post((host.name, "progress", (result, percent)))
        try:
            data = self._dumps(HostProgress(host, partial))
        except Exception:  # no reason to stop the host's work
            data = self._dumps(HostProgress(host, PartialResult(host, percent=partial.percent)))
        self._post((host.name, "running", data))

    def task_instance_completed(self, task: Task, host: Host, result: MultiResult) -> None:
        packed = self._function.pack(host.name) if hasattr(self._function, "pack") else None
        outcome = ShardOutcome(result, packed, self._edits(host))
        try:
            data = self._dumps(outcome)
        except Exception:
            data = self._dumps_leniently(self._salvaged_outcome(outcome))
        self._post((host.name, "finished", data))

    def _edits(self, host: Host) -> dict[str, Any]:
        data, fields = self._before.pop(host.name)
        edits = {name: value for name, value in _fields(host).items() if value != fields[name]}
        try:
            if self._dumps(host.data) == data:
                return edits
        except Exception:
            pass  # then it has changed
        return edits | {"data": host.data}

    def _salvaged_outcome(self, outcome: ShardOutcome) -> ShardOutcome:
        """What can be sent of it. If anything is left out, the host fails and says what."""
        results = outcome.results = self._salvaged(outcome.results)
        if trouble := self._trouble(outcome.edits):
            outcome.edits.pop("data", None)
            _fail(results[0], "what the task put in the host's data", trouble)
        if trouble := self._trouble(outcome.packed):
            self._function.salvage(outcome.packed, self._trouble)
            _fail(results[0], "a value", trouble)
        return outcome

    def _salvaged(self, results: MultiResult) -> MultiResult:
        salvaged = MultiResult(results.name)
        for result in results:
            if isinstance(result, MultiResult):
                salvaged.append(self._salvaged(result))
                continue
            salvaged.append(result := copy.copy(result))
            for name, value in list(vars(result).items()):
                if trouble := self._trouble(value):
                    setattr(result, name, None)
                    _fail(result, f"the {name} of {result.name}", trouble)
        return salvaged

    def _dumps(self, value: object) -> bytes:
        return Pickler(self._shared).dumps(value)

    def _dumps_leniently(self, value: object) -> bytes:
        return LenientPickler(self._shared).dumps(value)

    def _trouble(self, value: object) -> str | None:
        return pickling_error(value, LenientPickler(self._shared))


def _fields(host: Host) -> dict[str, Any]:
    return {name: getattr(host, name) for name in FIELDS}


def _fail(result: Result, what: str, trouble: str) -> None:
    """An earlier error, and whether something was changed, matter more and are kept."""
    if result.exception is None:
        result.exception = TypeError(f"{what} can't be sent back from its worker: {trouble}")
        result.result = str(result.exception) if result.result is None else result.result
    result.failed, result.severity_level = True, logging.ERROR
