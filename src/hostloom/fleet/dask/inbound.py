"""Unpickles a shard's events and records them in the client's run."""

from typing import Any

from hostloom.fleet.dask.messages import ShardEvent
from hostloom.fleet.dask.pickling import SharedObjects, loads
from hostloom.fleet.dask.reporter import ShardOutcome
from hostloom.fleet.events import HostProgress
from hostloom.fleet.results import PartialResult
from hostloom.fleet.run.context import RunContext
from hostloom.fleet.run.failures import logger
from hostloom.inventory import Host


def replay(run: RunContext, event: ShardEvent, shared: SharedObjects) -> None:
    name, phase, data = event
    host = shared.hosts[name]
    if phase == "started":
        run.host_started(host)
    elif phase == "progress":
        run.relay(HostProgress(host, PartialResult(host, data[0], percent=data[1])))
    elif isinstance(loaded := read(data, shared), ShardOutcome):
        _finish(run, host, loaded)
    elif phase == "finished":
        run.host_finished(host, loaded)
    elif not isinstance(loaded, Exception):
        run.relay(loaded)


def read(data: bytes, shared: SharedObjects) -> Any:
    """What was pickled, or an error that says why not."""
    try:
        return loads(data, shared)
    except Exception as error:
        return TypeError(f"what the worker sent back can't be unpickled here: {error}")


def _finish(run: RunContext, host: Host, outcome: ShardOutcome) -> None:
    for name, value in outcome.edits.items():
        setattr(host, name, value)
    if outcome.packed is not None:
        run.task.task.unpack(host.name, outcome.packed)  # type: ignore[attr-defined]
    own = outcome.results[0]
    if own.masked_error is not None:  # the task raised, which only the worker's log has seen
        logger.error("Host %r: task %r failed:\n%s", host.name, own.name, own.result)
    run.host_finished(host, outcome.results)
