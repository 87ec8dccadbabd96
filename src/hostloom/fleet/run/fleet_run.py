"""One call of a fleet's entry point: checks it, runs the task, and notes which hosts failed."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any

from hostloom.fleet.events import Emit
from hostloom.fleet.functions import check_arguments, require_async, require_sync
from hostloom.fleet.options import RunOptions
from hostloom.fleet.processors import check_processor
from hostloom.fleet.results import AggregatedResult
from hostloom.fleet.run import driving, overdue
from hostloom.fleet.run.context import RunContext
from hostloom.fleet.run.failures import logger
from hostloom.fleet.state import GlobalState
from hostloom.fleet.task import Task
from hostloom.inventory import Host


class FleetRun:
    """The `Work` behind each of a fleet's entry points."""

    def __init__(
        self,
        entry_point: str,
        task: Task,
        runner: Any,
        hosts: list[Host],
        skipped: list[Host],
        run_options: RunOptions | None,
        data: GlobalState,
        raise_on_error: bool,
    ) -> None:
        self._task = task
        self._runner = runner
        self._hosts = hosts
        self._skipped = [host.name for host in skipped]
        self._data = data
        self._raises = raise_on_error
        self._check(entry_point)
        self._options = driving.options_of(runner, run_options)
        self._begun = False
        self._lock = threading.RLock()
        self._run: RunContext | None = None
        self._early: list[Callable[[RunContext], None]] = []  # asked before there was a context

    def _check(self, entry_point: str) -> None:
        function = self._task.task
        if entry_point not in ("run", "arun"):  # these two name a task of the wrong kind first
            driving.require(self._runner, entry_point)
        check_arguments(function, self._task.params)
        if entry_point.startswith("a"):
            require_async(function, entry_point, f"{entry_point[1:]}() on ThreadedRunner")
        elif getattr(self._runner, "accepts_async_tasks", False):
            require_async(function, entry_point, "a runner for plain tasks")
        else:
            require_sync(function, entry_point, f"a{entry_point}() on AsyncioRunner")
        driving.require(self._runner, entry_point)
        for processor in self._task.processors:
            check_processor(processor)

    def begin(self) -> FleetRun:
        """Tell the processors, on this thread, unless they have been told."""
        if not self._begun:
            self._begun = True
            if self._hosts:
                logger.info("Running task %r on %d hosts", self._task.name, len(self._hosts))
            else:
                logger.warning("Task %r has no host to run on", self._task.name)
            self._task.processors.task_started(self._task)
        return self

    def cancel(self) -> None:
        self._ask(RunContext.cancel)

    def drain(self) -> None:
        self._ask(RunContext.drain)

    def perform(self, emit: Emit | None) -> AggregatedResult:
        with self._context(emit) as run:
            driving.drive(self._runner, self._task, self._hosts, run)
        return self._complete(run)

    async def aperform(self, emit: Emit | None) -> AggregatedResult:
        with self._context(emit) as run:
            await driving.adrive(self._runner, self._task, self._hosts, run)
        return self._complete(run)

    def perform_lazily(self, emit: Emit) -> Generator[None, None, AggregatedResult]:
        with self._context(emit) as run:
            yield from driving.drive_lazily(self._runner, self._task, self._hosts, run)
        return self._complete(run)

    def _ask(self, request: Callable[[RunContext], None]) -> None:
        with self._lock:
            if self._run is None:
                self._early.append(request)
                return
        request(self._run)

    @contextmanager
    def _context(self, emit: Emit | None) -> Iterator[RunContext]:
        self.begin()
        overdue.discard_connections(self._hosts)
        run = RunContext(self._task, self._hosts, self._options, emit=emit)
        with self._lock:
            self._run = run
        for request in self._early:
            request(run)
        try:
            yield run
        except (Exception, KeyboardInterrupt, SystemExit):
            # If the program goes on, its next run must not build on a host that this one left out.
            if not self._raises:
                self._data.failed_hosts.update(run.result().failed_hosts)
            raise

    def _complete(self, run: RunContext) -> AggregatedResult:
        result = run.result()
        result.skipped = self._skipped
        if self._raises:
            result.raise_on_error()
        else:
            self._data.failed_hosts.update(result.failed_hosts)
        try:
            self._task.processors.task_completed(self._task, result)
        except Exception as error:
            run.escape(error)
        run.raise_escaped()
        return result
