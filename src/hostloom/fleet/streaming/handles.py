"""Following and stopping work that goes on in the background: handles and streams."""

import sys
import threading
from collections import deque
from collections.abc import AsyncIterator, Iterator
from typing import Any, Generic, Self, TypeVar

from hostloom.fleet.events import HostCompleted
from hostloom.fleet.results import MultiResult, NornirExecutionError, PartialResult
from hostloom.fleet.streaming.background import Work, start_on_loop, start_on_thread
from hostloom.fleet.streaming.buffer import EventBuffer

R = TypeVar("R")


class _Handle(Generic[R]):
    def __init__(self, work: Work[R], *, keep: bool) -> None:
        self._work = work
        self._buffer: EventBuffer[R] = EventBuffer(keep=keep)

    def cancel(self) -> None:
        """Start no more hosts, and tell the running ones to stop. Doesn't wait for them."""
        if not self._buffer.done:
            self._work.cancel()

    def drain(self) -> None:
        """Start no more hosts, and let the running ones finish."""
        if not self._buffer.done:
            self._work.drain()

    def done(self) -> bool:
        return self._buffer.done

    def progress(self) -> dict[str, PartialResult]:
        """The latest progress of each host that has reported any, by name."""
        return self._buffer.latest.copy()


class RunHandle(_Handle[R]):
    """A run on a background thread. It keeps its events, so each reader gets them all."""

    def __init__(self, work: Work[R]) -> None:
        super().__init__(work, keep=True)
        start_on_thread(work, self._buffer)

    def events(self) -> Iterator[Any]:
        """Every event from the run's start, as it happens."""
        return self._buffer.read()

    def results(self) -> Iterator[MultiResult]:
        """Each host's final result, in the order the hosts complete."""
        return (event.result for event in self._buffer.read() if type(event) is HostCompleted)

    def result(self, timeout: float | None = None) -> R:
        """Wait for the run's result, or its error. After `timeout` seconds the run goes on."""
        if not self._buffer.wait(timeout):
            raise TimeoutError(f"the run has not finished after {timeout} s")
        return self._buffer.outcome()


class AsyncRunHandle(_Handle[R]):
    """A run on the event loop. It keeps its events, so each reader gets them all."""

    def __init__(self, work: Work[R]) -> None:
        super().__init__(work, keep=True)
        start_on_loop(work, self._buffer)

    def events(self) -> AsyncIterator[Any]:
        """Every event from the run's start, as it happens."""
        return self._buffer.aread()

    async def results(self) -> AsyncIterator[MultiResult]:
        """Each host's final result, in the order the hosts complete."""
        async for event in self._buffer.aread():
            if type(event) is HostCompleted:
                yield event.result

    async def result(self) -> R:
        """Wait for the run's result, or its error. Cancelling the wait leaves the run going."""
        await self._buffer.await_done()
        return self._buffer.outcome()


class _Stream(_Handle[R]):
    def __init__(self, work: Work[R]) -> None:
        super().__init__(work, keep=False)
        self._raised = False

    def __del__(self) -> None:
        self.cancel()

    def _outcome(self) -> R:
        self._raised = True
        return self._buffer.outcome()

    def _raise_unseen(self, left_early: bool) -> None:
        """Raise the run's error once. Hosts that failed by the reader's leaving are not one."""
        error = self._buffer.error
        if error is None or self._raised:
            return
        if not (left_early and isinstance(error, NornirExecutionError)):
            self._outcome()


class RunStream(_Stream[R]):
    """A run's events, for one loop. Leaving the loop or the `with` block cancels the run."""

    def __init__(self, work: Work[R], *, on_caller: bool) -> None:
        super().__init__(work)
        self._on_caller = on_caller
        if on_caller:
            self._events = _advance(work, self._buffer)
        else:
            self._events = self._buffer.read()
            start_on_thread(work, self._buffer)

    def __iter__(self) -> Iterator[Any]:
        reader = threading.get_ident()
        try:
            for event in self._events:  # noqa: UP028  # `yield from` would close them with this
                yield event
        except GeneratorExit:
            self.cancel()
            # The collector may do this on one of the run's own threads, or after they have frozen.
            if threading.get_ident() == reader and not sys.is_finalizing():
                self._wait()
            raise
        except BaseException:  # Ctrl-C
            self.cancel()
            raise
        self._raise_unseen(left_early=False)

    def __next__(self) -> Any:
        for event in self._events:
            return event
        self._raise_unseen(left_early=False)
        raise StopIteration

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close()
        if error is None:
            self._raise_unseen(left_early=True)

    def close(self) -> None:
        """Cancel the run, if it is still going, and wait until every host is recorded."""
        self.cancel()
        self._wait()

    def result(self) -> R:
        """Let the run end, dropping unread events, and give its result or its error."""
        self._wait()
        return self._outcome()

    def _wait(self) -> None:
        deque(self._events, maxlen=0)
        if not self._on_caller:
            self._buffer.wait()  # Ctrl-C may have ended the events early


def _advance(work: Work[R], buffer: EventBuffer[R]) -> Iterator[Any]:
    """The events of work that goes on only while the next one is asked for."""
    steps = work.perform_lazily(buffer.put)
    while not buffer.done:
        try:
            next(steps)
        except StopIteration as end:
            buffer.end(end.value)
        except BaseException as error:
            buffer.end(error=error)
        yield from buffer.take()


class AsyncRunStream(_Stream[R]):
    """A run's events, for one `async for`. The run starts with the loop or the `async with` block.

    Leaving the loop cancels the run. Leaving the block also waits for the hosts' cleanup.
    """

    def __init__(self, work: Work[R]) -> None:
        super().__init__(work)
        self._started = False
        self._batch: deque[Any] = deque()

    def __del__(self) -> None:
        if self._started:
            self.cancel()

    def __aiter__(self) -> AsyncIterator[Any]:
        return _AsyncReader(self)

    async def __anext__(self) -> Any:
        if not self._batch:
            self._start()
            self._batch.extend(await self._buffer.anext_batch())
            if not self._batch:
                self._raise_unseen(left_early=False)
                raise StopAsyncIteration
        return self._batch.popleft()

    async def __aenter__(self) -> Self:
        self._start()
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        await self.aclose()
        if error is None:
            self._raise_unseen(left_early=True)

    async def aclose(self) -> None:
        """Cancel the run, if it is still going, and wait until every host has cleaned up."""
        self.cancel()
        await self._wait()

    async def result(self) -> R:
        """Let the run end, dropping unread events, and give its result or its error."""
        await self._wait()
        return self._outcome()

    async def _wait(self) -> None:
        self._start()
        self._batch.clear()
        while await self._buffer.anext_batch():
            pass

    def _start(self) -> None:
        if not self._started:
            start_on_loop(self._work, self._buffer)
            self._started = True


class _AsyncReader:
    """Dropped at a `break`, and cancels then. An async generator would be closed only later."""

    def __init__(self, stream: AsyncRunStream[Any]) -> None:
        self._stream = stream

    def __aiter__(self) -> Self:
        return self

    def __anext__(self) -> Any:
        return self._stream.__anext__()

    def __del__(self) -> None:
        self._stream.cancel()
