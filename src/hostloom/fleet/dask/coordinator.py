"""The client's side of a run: it hands each shard its hosts, once, and accounts for them all."""

import asyncio
import sys
import threading
from collections.abc import Container, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from time import monotonic
from typing import Any
from uuid import uuid4

from hostloom.fleet.dask.addresses import require_private
from hostloom.fleet.dask.channel import QueueChannel, on_loop
from hostloom.fleet.dask.inbound import read, replay
from hostloom.fleet.dask.messages import (
    VERSIONS,
    WINDOW,
    Control,
    EventBatch,
    ShardGone,
    ShardTicket,
    StopKind,
    WorkRequest,
)
from hostloom.fleet.dask.outbound import AssignmentMaker
from hostloom.fleet.dask.pickling import NOTHING, SharedObjects
from hostloom.fleet.dask.shard import run_shard
from hostloom.fleet.errors import TaskCancelledError, TaskLostError, TaskTimeoutError
from hostloom.fleet.run.context import RunContext
from hostloom.fleet.run.failures import logger
from hostloom.inventory import Host

_TICK = 0.1
_WATCH_SECONDS = 0.25
_RENEWALS_PER_LEASE = 6
# A worker applies the deadlines, and knows how far a host had come. It has this long to say so.
_GRACE = 2.0


@dataclass(eq=False)
class _Shard:
    """Waiting, then active once it has `orders`, then ended."""

    hosts: Sequence[Host]
    ended: bool = False
    worker: str = ""  # its address as it gives it, which may differ from the scheduler's for it
    worker_name: object = None
    listed_as: str | None = None
    orders: QueueChannel | None = None
    shared: SharedObjects = NOTHING
    unfinished: dict[str, Host] = field(default_factory=dict)
    handled: int = 0  # batches


class Coordinator:
    """Its own thread plays the events and calls the hooks, so that Ctrl-C interrupts none of it.

    Leases are renewed from the client's event loop, where a slow hook can't hold them up.
    """

    def __init__(
        self,
        client: Any,
        run: RunContext,
        maker: AssignmentMaker,
        shards: list[Sequence[Host]],
        lease: float,
    ) -> None:
        self._client = client
        self._run = run
        self._maker = maker
        self._shards = [_Shard(hosts) for hosts in shards]
        self._active: set[_Shard] = set()
        self._lease = lease
        self._reports = QueueChannel(client, f"hostloom-{uuid4().hex}")
        self._futures: list[Any] = []
        self._woken = threading.Event()
        self._ordering = threading.Lock()  # so that no order is overtaken by an older one
        self._stop: StopKind | None = None
        self._closing: list[Future[None]] = []

    def run_to_end(self) -> None:
        """Return when every host is recorded. The first Ctrl-C drains, and the second is raised."""
        done = threading.Event()
        threading.Thread(
            target=copy_context().run, args=(self._work, done), name="hostloom-dask", daemon=True
        ).start()
        try:
            _wait_for(done)
        except KeyboardInterrupt as interrupt:
            self._run.escape(interrupt)
            logger.warning("Waiting for the running hosts. Press Ctrl-C again to leave them.")
            _wait_for(done)

    def _work(self, done: threading.Event) -> None:
        run, watching = self._run, None
        try:
            run.add_wake_callback(self._woken.set)
            run.add_drain_callback(self._pass_on_stop)
            run.add_cancel_callback(self._pass_on_stop)
            tickets = [
                ShardTicket(self._reports.name, n, self._lease) for n in range(len(self._shards))
            ]
            keys = [f"{self._reports.name}-{ticket.shard}" for ticket in tickets]
            self._futures = self._client.map(run_shard, tickets, key=keys)
            watching = on_loop(self._client, self._watch())
            self._coordinate(watching)
            self._end_all(TaskCancelledError("the run has ended"))
        except BaseException as error:
            run.escape(error)
            self._end_all(TaskLostError("the client failed"))
        finally:
            if watching is not None:
                watching.cancel()
            self._release()
            done.set()

    def _coordinate(self, watching: Future[None]) -> None:
        run, receiving = self._run, self._receive()
        overdue_since = None
        # A shard that has reported all its hosts may yet close connections, or report an error.
        while not run.finished or any(not shard.unfinished for shard in self._active):
            self._woken.clear()
            received = receiving.done()
            if self._client.status != "running" or watching.done() or _has_failed(receiving):
                return self._end_all(TaskLostError("the client lost its Dask scheduler"))
            if received:
                message, receiving = receiving.result(), self._receive()
                self._handle(message)
            else:
                self._woken.wait(_TICK)
            if not run.finished and run.seconds_left() != 0 and run.seconds_to_next_deadline() != 0:
                overdue_since = None
            elif received or overdue_since is None:
                overdue_since = monotonic()
            if overdue_since and (not self._active or monotonic() > overdue_since + _GRACE):
                self._expire()

    def _receive(self) -> Future[Any]:
        receiving = self._reports.receive()
        receiving.add_done_callback(lambda _: self._woken.set())
        return receiving

    def _handle(self, message: WorkRequest | EventBatch | ShardGone) -> None:
        shard = self._shards[message.shard]
        if isinstance(message, WorkRequest):
            self._assign(shard, message)
        elif shard.ended:
            return
        elif isinstance(message, ShardGone):
            self._end(shard, message.error)
        elif message.number != shard.handled + 1:
            self._end(shard, TaskLostError(f"a report of the worker {shard.worker} went missing"))
        else:
            self._take(shard, message)

    def _assign(self, shard: _Shard, request: WorkRequest) -> None:
        orders = QueueChannel(self._client, request.orders)
        if shard.ended or shard.orders is not None:  # Dask is trying it again
            self._dismiss(orders)
            return self._end(shard, _lost(shard))
        shard.worker, shard.worker_name, shard.orders = request.worker, request.worker_name, orders
        try:
            _check_worker(request)
            if not (hosts := self._run.hand_over(shard.hosts)):
                return self._end(shard, _lost(shard))
            shard.unfinished = {host.name: host for host in hosts}
            assignment, shard.shared = self._maker.assignment(hosts)
            shard.unfinished = shard.shared.hosts.copy()
        except Exception as error:
            return self._end(shard, error)
        with self._ordering:
            assignment.stop = self._stop
            orders.send(assignment)
            self._active.add(shard)

    def _take(self, shard: _Shard, batch: EventBatch) -> None:
        for event in batch.events:
            name, phase, data = event
            if phase == "printed":
                with suppress(OSError, ValueError):  # a closed stream fails no host
                    sys.stderr.write(data)
                continue
            replay(self._run, event, shard.shared)
            if phase == "finished":
                del shard.unfinished[name]
        shard.handled += 1
        if batch.last:
            error = _lost(shard) if batch.error is None else read(batch.error, NOTHING)
            if not shard.unfinished and not isinstance(error, TaskLostError):
                self._run.escape(error)  # such as a task's SystemExit
            self._end(shard, error)
        elif shard.handled % (WINDOW // 2) == 0:
            self._order([shard])

    def _end(self, shard: _Shard, error: BaseException) -> None:
        """Record its unfinished hosts with `error`. Any of them may have started."""
        if shard.ended:
            return
        shard.ended = True
        with self._ordering:
            self._active.discard(shard)
        if shard.orders is not None:
            self._dismiss(shard.orders)
        if shard.unfinished and isinstance(error, TaskLostError):
            logger.error("%d hosts have an unknown outcome: %s", len(shard.unfinished), error)
        for host in shard.unfinished.values():
            self._run.host_finished(host, error)
        if isinstance(error, TaskLostError):
            error = TaskCancelledError(f"{error} before this host started", started=False)
        for host in self._run.hand_over(shard.hosts):
            self._run.host_finished(host, error)
        shard.shared, shard.unfinished = NOTHING, {}

    def _end_all(self, error: BaseException) -> None:
        for shard in self._shards:
            self._end(shard, error)

    def _expire(self) -> None:
        """Stop waiting for workers that are late with a deadline, or with their last batch."""
        self._run.expire()
        if self._run.finished or self._run.seconds_left() == 0:
            self._end_all(TaskTimeoutError("the run passed its timeout"))

    def _dismiss(self, orders: QueueChannel) -> None:
        orders.empty()  # a dead worker leaves its assignment there
        orders.send(Control(0, "cancel"))
        self._closing.append(orders.close())

    def _pass_on_stop(self) -> None:
        """From any thread. A timeout is not passed on: each shard has it, and names it as such."""
        if self._run.cancelled or self._run.seconds_left() != 0:
            with self._ordering:
                self._stop = "cancel" if self._run.cancelled else "drain"
            self._order(self._active)

    def _order(self, shards: Any) -> None:
        with self._ordering:
            for shard in self._active.intersection(shards):
                assert shard.orders is not None
                shard.orders.send(Control(shard.handled, self._stop))

    async def _watch(self) -> None:
        """Renew the leases, and ask Dask who is gone. It ends if the scheduler does not answer."""
        watched, renewed = dict(enumerate(self._futures)), monotonic()
        while True:
            await asyncio.sleep(min(_WATCH_SECONDS, self._lease / _RENEWALS_PER_LEASE))
            if monotonic() - renewed >= self._lease / _RENEWALS_PER_LEASE:
                renewed = monotonic()
                self._order(self._active)
            active = self._active.copy()  # before asking, or a new worker would seem to be gone
            async with asyncio.timeout(self._lease):  # wait_for can swallow a cancellation
                workers = await self._client.nthreads()
                for shard in active:
                    if shard.listed_as is None:
                        shard.listed_as = await self._listed_address(shard, workers)
            for number, future in list(watched.items()):
                shard = self._shards[number]
                if shard.ended:
                    del watched[number]
                elif future.done() or (shard in active and shard.listed_as not in workers):
                    del watched[number]
                    self._reports.send(ShardGone(number, await _cause(shard, future)))

    async def _listed_address(self, shard: _Shard, workers: Container[str]) -> str:
        """The scheduler's address for the shard's worker: it resolves an advertised DNS name."""
        if shard.worker in workers:
            return shard.worker
        try:
            return next(iter(await self._client.nthreads([shard.worker_name])), "")
        except (TypeError, ValueError, OSError):  # it has gone, and its name is no address
            return ""

    def _release(self) -> None:
        for future in self._futures:
            future.release()
        self._reports.empty()
        self._closing.append(self._reports.close())
        if self._client.status == "running":
            wait(self._closing, timeout=_GRACE)


def _wait_for(done: threading.Event) -> None:
    while not done.wait(_TICK):  # not every platform handles Ctrl-C during a wait
        pass


def _has_failed(future: Future[Any]) -> bool:
    return future.done() and (future.cancelled() or future.exception() is not None)


def _check_worker(request: WorkRequest) -> None:
    require_private(request.scheduler, "scheduler")
    require_private(request.worker, "worker")
    if request.versions != VERSIONS:
        raise ValueError(
            f"the worker {request.worker} has {request.versions}, and needs {VERSIONS}"
        )


def _lost(shard: _Shard) -> TaskLostError:
    return TaskLostError(f"the worker {shard.worker} was lost")


async def _cause(shard: _Shard, future: Any) -> BaseException:
    if future.status == "error" and not shard.worker:
        return RuntimeError(f"Dask could not start a shard: {await future.exception()!r}")
    if future.status == "cancelled":
        return TaskLostError("Dask cancelled the shard")
    return _lost(shard)
