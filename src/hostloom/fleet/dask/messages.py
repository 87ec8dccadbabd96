"""What a client and its shards say to each other.

Dask logs a task's arguments, shows them on its pages and keeps them, so a shard's only argument is
a `ShardTicket`. Everything else goes through queues, as a `QueueMessage`, whose repr shows nothing:

    shard                  client
    WorkRequest        ->
                       <-  Assignment      to the first attempt at a shard, and no other
    EventBatch ...     ->
                       <-  Control ...     each renews the lease
    EventBatch(last)   ->

The assignment is sent only once. Dask runs a task again when its worker dies or retires,
and that attempt has no hosts to start.
"""

import sysconfig
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, Literal
from uuid import uuid4

from hostloom.fleet.dask.sources import ModuleSource

PROCESS = uuid4().hex
# Functions may travel as bytecode, and objects by the names of their private fields.
VERSIONS = f"hostloom {version('hostloom')} on Python {sysconfig.get_python_version()}"

WINDOW = 8  # the batches that a shard may send ahead of those that the client has handled

StopKind = Literal["drain", "cancel"]
Phase = Literal["started", "running", "progress", "finished", "printed"]
# With its host's name. Its data is pickled alone, so that one that won't load spoils no other.
# That of "progress" is a plain (result, percent), which is pickled with its whole batch.
# That of "printed" is masked text, and it has no host.
ShardEvent = tuple[str, Phase, Any]


@dataclass(frozen=True)
class ShardTicket:
    reports: str  # the queue that the client reads
    shard: int
    lease: float


class QueueMessage:
    """Subclasses say `repr=False`."""


@dataclass(repr=False)
class WorkRequest(QueueMessage):
    shard: int
    orders: str  # the queue that this attempt reads
    worker: str
    worker_name: object
    scheduler: str  # its address as the worker knows it
    versions: str


@dataclass(repr=False)
class Assignment(QueueMessage):
    work: bytes  # a `ShardWork` and the classes in it, whose loading may need the modules below
    sources: dict[str, ModuleSource]
    origin: str  # the client's PROCESS
    seconds_left: float | None
    stop: StopKind | None = None  # asked for while this was being made


@dataclass(repr=False)
class Control(QueueMessage):
    handled: int  # batches
    stop: StopKind | None


@dataclass(repr=False)
class EventBatch(QueueMessage):
    shard: int
    number: int
    events: list[ShardEvent]
    last: bool = False
    error: bytes | None = None  # in the last: what ended the shard, or escaped from a host


@dataclass(repr=False)
class ShardGone(QueueMessage):
    """The client's note to itself that a shard has ended. It queues behind the shard's batches."""

    shard: int
    error: BaseException
