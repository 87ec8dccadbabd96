"""What a stream yields. Each event mirrors the processor hook that ran just before it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hostloom.fleet.results import MultiResult, PartialResult
from hostloom.fleet.task import Task
from hostloom.inventory import Host

# Not frozen: a frozen dataclass takes three times as long to make, and every host makes two.


@dataclass(slots=True)
class HostStarted:
    """A host's first event. A host that is recorded without running has one too."""

    host: Host


@dataclass(slots=True)
class SubtaskStarted:
    host: Host
    task: Task


@dataclass(slots=True)
class SubtaskCompleted:
    host: Host
    task: Task
    result: MultiResult


@dataclass(slots=True)
class HostProgress:
    host: Host
    partial: PartialResult


@dataclass(slots=True)
class HostCompleted:
    """A host's last event, with its final result."""

    host: Host
    result: MultiResult


Event = HostStarted | SubtaskStarted | SubtaskCompleted | HostProgress | HostCompleted

# Work other than a fleet's run adds events of its own.
Emit = Callable[[Any], None]
