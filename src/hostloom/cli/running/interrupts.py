"""Ctrl-C during a job: the first drains it, the second cancels it, and a third stops waiting."""

import queue
import signal
import sys
import threading
from contextlib import ExitStack, suppress
from typing import Self

from hostloom.job.run import JobRun

_GRACE = 5.0  # seconds that cancelled hosts get to stop


class Interrupts:
    """A supervisor's SIGTERM, and the SIGHUP of a dropped session, count as Ctrl-C."""

    def __init__(self, run: JobRun) -> None:
        self.count = 0
        self._run = run
        # A handler interrupts the main thread anywhere, even inside the run's lock, so it only
        # posts here. SimpleQueue.put is reentrant. False ends the watcher.
        self._signals: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        watcher = threading.Thread(target=self._watch, name="hostloom-interrupts", daemon=True)
        watcher.start()
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                self._stack.callback(signal.signal, number, signal.signal(number, self._handle))
        self._stack.callback(self._signals.put, False)
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def _handle(self, number: int, frame: object) -> None:
        # A closing terminal sends SIGHUP twice, and that must not cut a change short.
        if self.count and signal.Signals(number).name == "SIGHUP":
            return
        self.count += 1
        self._signals.put(True)
        if self.count >= 3:  # a shared node may be stuck on this very thread
            raise KeyboardInterrupt

    def _watch(self) -> None:
        for stop, text in (
            (self._run.drain, "Starting no more hosts. Ctrl-C again cancels those still running."),
            (self._run.cancel, "Cancelling."),
        ):
            if not self._signals.get():
                return
            stop()
            print(text, file=sys.stderr)  # through the capture, to stand above the live view
        with suppress(queue.Empty):
            self._signals.get(timeout=_GRACE)
        self._run.give_up()
