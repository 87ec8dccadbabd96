"""Hosts as tasks of the caller's event loop."""

import asyncio
from collections.abc import Sequence
from contextvars import copy_context
from functools import partial
from itertools import islice

from hostloom.fleet.results import AggregatedResult
from hostloom.fleet.run.context import RunContext
from hostloom.fleet.run.driving import context_for
from hostloom.fleet.runners.pooled import PooledRunner
from hostloom.fleet.task import Task
from hostloom.inventory import Host


class AsyncioRunner(PooledRunner):
    """Runs `async def` tasks, up to `num_workers` at once. Hosts stop where they await."""

    async def arun(self, task: Task, hosts: list[Host]) -> AggregatedResult:
        with context_for(self, task, hosts) as run:
            run.watch_caller()
            await self.aexecute(run.task, hosts, run)
        return run.result()

    async def aexecute(self, task: Task, hosts: Sequence[Host], run: RunContext) -> None:
        await _Slots(task, hosts, run).fill_and_wait(self.num_workers)


class _Slots:
    """Each running host has an asyncio task, and starts the next host as it ends."""

    def __init__(self, task: Task, hosts: Sequence[Host], run: RunContext) -> None:
        self._task = task
        self._queue = iter(hosts)
        self._run = run
        self._loop = asyncio.get_running_loop()
        self._context = copy_context()  # the caller's: a host must not inherit the previous host's
        self._live: dict[str, asyncio.Task[None]] = {}
        self._woken = asyncio.Event()

    async def fill_and_wait(self, slots: int) -> None:
        run = self._run
        run.add_wake_callback(partial(self._loop.call_soon_threadsafe, self._woken.set))
        run.add_cancel_callback(self._interrupt_all)
        try:
            for host in islice(self._queue, slots):
                self._launch(host)
            await self._coordinate()
        except asyncio.CancelledError:
            run.abandon()
            await self._wait_for_cleanup()
            raise

    def _launch(self, host: Host) -> None:
        # Not create_task: under an eager task factory each host would start inside the last one.
        self._live[host.name] = asyncio.Task(
            self._serve(host), loop=self._loop, context=self._context.copy()
        )

    async def _serve(self, host: Host) -> None:
        run = self._run
        try:
            await run.astart_host(self._task.copy(), host)
        except Exception as error:  # the run's own fault: without this it would never finish
            run.escape(error)
            run.give_up()
        finally:
            del self._live[host.name]
        if run.accepting and (following := next(self._queue, None)) is not None:
            self._launch(following)
        elif not self._live:
            self._woken.set()

    def _interrupt_all(self) -> None:
        for host in self._run.running_hosts():
            self._run.interrupt(host)

    async def _coordinate(self) -> None:
        # A host that timed out is recorded at once, but its task lives until it has cleaned up.
        while self._live or not self._run.finished:
            seconds = self._run.seconds_to_next_deadline()
            alarm = None if seconds is None else self._loop.call_later(seconds, self._woken.set)
            try:
                await self._woken.wait()
            finally:
                if alarm is not None:
                    alarm.cancel()
            self._woken.clear()
            self._run.expire()

    async def _wait_for_cleanup(self) -> None:
        while pending := [each for each in self._live.values() if not each.done()]:
            try:
                await asyncio.wait(pending)
            except asyncio.CancelledError:  # the caller insists
                for each in pending:
                    each.cancel()
