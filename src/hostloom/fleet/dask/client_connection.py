"""A shard's connection to its client: sends events, takes orders, and notices if it has gone."""

import pickle
import threading
from concurrent.futures import CancelledError, Future, wait
from time import monotonic
from typing import Any
from uuid import uuid4

from distributed import get_client, get_worker

from hostloom.fleet.dask import internals
from hostloom.fleet.dask.channel import QueueChannel
from hostloom.fleet.dask.messages import (
    VERSIONS,
    WINDOW,
    Assignment,
    EventBatch,
    ShardEvent,
    ShardTicket,
    StopKind,
    WorkRequest,
)
from hostloom.fleet.dask.pickling import LenientPickler
from hostloom.fleet.errors import TaskCancelledError, TaskLostError
from hostloom.fleet.run.context import RunContext

_TICK = 0.05  # events gather for this long, since a message costs as much as dozens of hosts
# A longer gap means that this process was held up, and has yet to read its renewals.
_LONGEST_TICK = 0.5
_MOST_EVENTS = 10_000
_MOST_BYTES = 8 << 20


class ClientConnection:
    """Made on the thread of the Dask task. Its own thread blocks on nothing but its tick."""

    def __init__(self, ticket: ShardTicket) -> None:
        self._ticket = ticket
        self._worker = get_worker()
        self._key = self._worker.get_current_task()
        client = get_client()
        self._reports = QueueChannel(client, ticket.reports)
        self._orders = QueueChannel(client, f"hostloom-{uuid4().hex}")
        self._thread = threading.Thread(target=self._serve, name="hostloom-shard", daemon=True)
        self._woken = threading.Event()
        self._changed = threading.Condition()  # guards all below
        self._assignment: Assignment | None = None
        self._run: RunContext | None = None
        self._stop: StopKind | None = None
        self._orphaned = False  # the client has gone, so no event is sent
        self._events: list[ShardEvent] = []
        self._bytes = 0
        self._sent = self._handled = 0  # batches
        self._ending = False
        self._error: bytes | None = None

    def ask_for_work(self) -> Assignment:
        """Raises `TaskLostError` if there is none."""
        worker = self._worker
        request = (
            self._orders.name,
            worker.address,
            worker.name,
            worker.scheduler.address,
            VERSIONS,
        )
        wait([self._orders.open()], timeout=self._ticket.lease)
        self._sending = self._reports.send(WorkRequest(self._ticket.shard, *request))
        self._thread.start()
        with self._changed:
            self._changed.wait_for(lambda: self._assignment or self._orphaned or self._stop)
            if self._assignment is None:
                raise TaskLostError("the shard was given no hosts")
            return self._assignment

    def check(self) -> None:
        """Raise if the shard must start no host."""
        if self._orphaned:
            raise TaskLostError("nobody waits for the shard")
        if self._stop:
            raise TaskCancelledError("the run stopped before this host started", started=False)

    def control(self, run: RunContext) -> None:
        """Pass on to `run` each order to stop, past or future."""
        self._run = run
        self._apply_stop()

    def post(self, event: ShardEvent) -> None:
        """Holds a host back while the client is behind, as a slow hook would on one machine."""
        if event[1] == "progress" and len(self._events) < _MOST_EVENTS and not self._orphaned:
            return self._events.append(event)  # a job's threads would queue for the lock here
        with self._changed:
            while self._is_full() and threading.current_thread() is not self._thread:
                self._woken.set()
                self._changed.wait()
            if not self._orphaned:
                self._events.append(event)
                self._bytes += len(event[2])

    def post_printed(self, text: str) -> None:
        """It never waits, as the threads that would end the wait may be printing too."""
        if not self._orphaned:
            self._events.append(("", "printed", text))

    def end(self, error: BaseException | None) -> None:
        """Return once the scheduler has every event, or never will."""
        self._error, self._ending = None if error is None else _pickled(error), True
        self._woken.set()
        self._thread.join()
        wait([self._orders.close(), self._reports.close()], timeout=1)

    def _is_full(self) -> bool:
        full = len(self._events) >= _MOST_EVENTS or self._bytes >= _MOST_BYTES
        return full and not self._orphaned

    def _serve(self) -> None:
        try:
            self._exchange()
        except (Exception, TaskLostError) as error:
            with self._changed:
                if isinstance(error, TaskLostError):  # the client may yet read what is finished
                    self._error, self._ending = _pickled(error), True
                    self._send()
                self._orphaned = True
                self._changed.notify_all()
            self._apply_stop()

    def _exchange(self) -> None:
        receiving = self._watched(self._orders.receive())
        silence, then, sent_last = 0.0, monotonic(), False
        while not (sent_last and self._sending.done()):
            self._woken.wait(_TICK)
            self._woken.clear()
            silence, then = silence + min(monotonic() - then, _LONGEST_TICK), monotonic()
            if receiving.done():
                self._take(receiving.result())
                silence, receiving = 0.0, self._watched(self._orders.receive())
            self._check_wanted(silence)
            if self._sending.done() and not sent_last:
                self._sending.result()
                sent_last = self._send()
        self._sending.result()

    def _check_wanted(self, silence: float) -> None:
        if internals.is_cancelled(self._worker, self._key):  # long before the lease would end
            raise CancelledError
        address, lease = self._worker.address, self._ticket.lease
        if silence > lease and self._assignment:  # until then, the client may just be busy
            raise TaskLostError(f"the worker {address} had no word from its client for {lease:g} s")
        if internals.is_closing(self._worker):
            raise TaskLostError(f"the worker {address} was closed")

    def _take(self, message: Any) -> None:
        with self._changed:
            if isinstance(message, Assignment):
                self._assignment = message
            else:
                self._handled = message.handled
            self._stop = message.stop
            self._changed.notify_all()
        self._apply_stop()

    def _apply_stop(self) -> None:
        if self._run is None:
            return
        if self._orphaned or self._stop == "cancel":
            self._run.cancel()
        elif self._stop == "drain":
            self._run.drain()

    def _send(self) -> bool:
        """Send what has gathered, if the client is ready for it. True after the last batch."""
        with self._changed:
            last = self._ending
            if not last and (not self._events or self._sent - self._handled >= WINDOW):
                return False
            self._sent += 1
            error = self._error if last else None
            events = self._events.copy()
            del self._events[: len(events)]  # progress may have been added since
            self._bytes = 0
            batch = EventBatch(self._ticket.shard, self._sent, events, last, error)
            self._changed.notify_all()
        self._sending = self._reports.send(batch)
        if last:
            self._watched(self._sending)
        return last

    def _watched(self, future: Future[Any]) -> Future[Any]:
        future.add_done_callback(lambda _: self._woken.set())
        return future


def _pickled(error: BaseException) -> bytes:
    vars(error).pop("result", None)  # the shard's results, which have gone already
    try:
        return LenientPickler().dumps(error)
    except Exception:
        return pickle.dumps(RuntimeError(f"a shard ended with {type(error).__name__}"))
