"""One run of a job: its stages in turn, until they are done or something stops it."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from math import inf
from pathlib import Path
from time import monotonic
from typing import Any

from hostloom.fleet import (
    AsyncioRunner,
    Fleet,
    RunOptions,
    SerialRunner,
    TaskCancelledError,
    ThreadedRunner,
)
from hostloom.fleet.events import Emit
from hostloom.fleet.run import driving
from hostloom.graph.hooks import Run
from hostloom.graph.run.steps import RUN
from hostloom.inventory import Host
from hostloom.job.announcer import Announcer
from hostloom.job.changes.applying import Applier
from hostloom.job.changes.options import Apply, DryRun
from hostloom.job.changes.waves import Waves
from hostloom.job.events import WaveEnded, WaveStarted
from hostloom.job.journal.recorder import Recorder
from hostloom.job.planning.plan import JobPlan
from hostloom.job.planning.roles import awaits, gathered_name
from hostloom.job.planning.stage_plan import StagePlan, host_plans, shared_plans
from hostloom.job.record import JobRecord
from hostloom.job.result import JobResult, Wave
from hostloom.job.running.stage_task import AsyncStageTask, StageTask
from hostloom.job.running.threads import Threads
from hostloom.job.stage_run import StageRun
from hostloom.secrets import Masker

_TIMED_OUT = "the job passed its timeout"


class JobRun:
    """The `Work` behind each of a job's entry points. Making one opens the journal."""

    def __init__(
        self,
        plan: JobPlan,
        fleet: Fleet,
        on_loop: bool,
        options: RunOptions,
        changes: DryRun | Apply | None,
        mask: Masker,
    ) -> None:
        self.result: JobResult | None = None
        self._plan = plan
        self._fleet = fleet
        self._on_loop = on_loop
        self._options = options
        self.mask = mask
        self._hosts = {host.name: host for host in plan.hosts}
        self._routes = [(shape, host_plans(plan, shape)) for shape in plan.host_inputs.shapes]
        self._threads = Threads()
        self._fetched: dict[Any, Any] = {}
        self._lock = threading.RLock()  # a signal handler may drain or cancel
        self._stopped: str | None = None  # once set, no leg starts
        self._leg: StageRun | None = None
        self._cut_short = False  # some work was left undone
        self._is_lazy = False
        self._stage_routes: Mapping[str, StagePlan] = {}  # the current leg's
        self._announcer: Announcer | None = None
        self._has_begun = False
        self._applier = self._waves = None
        if not isinstance(changes, Apply):
            self._ledger = JobRecord(plan, mask, None)
            return
        budget, recorder = changes.budget(len(plan.hosts)), Recorder(plan, changes, mask)
        self._applier = Applier(budget, recorder, self._stop)
        self._ledger = JobRecord(plan, mask, self._applier)
        self._waves = Waves(changes, self._hosts, self._ledger, self._applier)

    def release_if_unbegun(self) -> None:
        if not self._has_begun and self._applier is not None:
            self.cancel()
            self._applier.close(finished=False)

    def drain(self) -> None:
        self._stop("the job was told to stop")

    def cancel(self) -> None:
        self._stop("the job was cancelled", cancel=True)

    def give_up(self) -> None:
        """Cancel, and record the running hosts now, though their threads are stuck in calls."""
        self.cancel()
        if (leg := self._leg) is not None:
            leg.run.give_up()

    @property
    def journal(self) -> Path | None:
        return self._applier.recorder.path if self._applier else None

    def complete(
        self,
        emit: Emit | None = None,
        new_loop: Callable[[], asyncio.AbstractEventLoop] | None = None,
    ) -> JobResult:
        """Block until the end, on a loop of its own if the runner needs one."""
        if driving.supports(self._fleet.runner, "run"):
            return self.perform(emit)
        try:
            with asyncio.Runner(loop_factory=new_loop) as runner:
                return runner.run(self.aperform(emit))
        except KeyboardInterrupt as interrupt:
            interrupt.result = self.result  # type: ignore[attr-defined]
            raise

    def perform(self, emit: Emit | None) -> JobResult:
        with self._running(emit):
            for leg in self._legs():
                if driving.supports(leg.runner, "run"):
                    driving.drive(leg.runner, leg.task, leg.hosts, leg.run)
                else:  # async shared nodes, of a job whose hosts run elsewhere
                    asyncio.run(driving.adrive(leg.runner, leg.task, leg.hosts, leg.run))
        assert self.result is not None
        return self.result

    async def aperform(self, emit: Emit | None) -> JobResult:
        with self._running(emit):
            for leg in self._legs():
                await driving.adrive(leg.runner, leg.task, leg.hosts, leg.run)
        assert self.result is not None
        return self.result

    def perform_lazily(self, emit: Emit) -> Generator[None, None, JobResult]:
        self._is_lazy = True
        with self._running(emit):
            for leg in self._legs():
                yield from driving.drive_lazily(leg.runner, leg.task, leg.hosts, leg.run)
        assert self.result is not None
        return self.result

    def _stop(self, reason: str, cancel: bool = False) -> None:
        with self._lock:
            self._stopped = self._stopped or reason
            leg = self._leg
        if leg is not None:
            leg.run.cancel() if cancel else leg.run.drain()

    @contextmanager
    def _running(self, emit: Emit | None) -> Iterator[None]:
        plan, ledger = self._plan, self._ledger
        self._has_begun, ledger.began = True, monotonic()
        if emit is not None:
            self._announcer = Announcer(emit, ledger, lambda name: self._stage_routes[name])
        hooks = plan.variants.recipe.hooks
        run = Run(hooks, plan.outputs, plan.inputs, plan.overrides) if hooks else None
        error: Any = None
        try:
            if run is not None:
                ledger.shared[RUN] = run
                run.start()
            yield
        except BaseException as raised:
            error = raised
            self._cut_short = True
            failed = isinstance(error, Exception)
            self._stop(f"the job {'failed' if failed else 'was interrupted'}", cancel=True)
            raise
        finally:
            self._finish()
            assert self.result is not None
            try:
                if run is not None:
                    run.end(self.result.outputs, error)
            except BaseException as raised:
                error = raised
                raise
            finally:
                with suppress(AttributeError):
                    error.result = self.result

    def _legs(self) -> Iterator[StageRun]:
        """Each fleet run. The caller drives one to its end before it asks for the next."""
        ledger, shared = self._ledger, shared_plans(self._plan)
        for number in range(self._plan.stages.count):
            for route in (routes[number] for routes in shared if number in routes):
                stage = self._stage({"": route}, is_shared=True)
                yield from self._leg_of(stage, number, [Host("")])
                if (failure := ledger.failures.get(None)) and isinstance(failure.error, Exception):
                    self._stopped = f"the shared node {failure.node!r} failed"
                    raise failure.error
                if self._cut_short or failure:
                    self._cut_short = True
                    return
            if routes := self._routes_at(number):
                yield from self._host_legs(self._stage(routes, is_shared=False), number)
            if self._cut_short:
                return

    def _host_legs(self, stage: StageTask, number: int) -> Iterator[StageRun]:
        ledger = self._ledger
        announce: Emit = self._announcer or (lambda event: None)
        if self._waves is None or not any(route.changes for route in set(stage.routes.values())):
            yield from self._leg_of(stage, number, [self._hosts[name] for name in stage.routes])
            return
        assert self._applier is not None
        if partners := self._waves.partners(stage.routes):
            yield from self._leg_of(stage.scout(), number, [self._hosts[name] for name in partners])
        for names in self._waves.of(stage.routes):
            if not self._may_go_on():
                return
            count = len(ledger.waves) + 1
            announce(WaveStarted(count, tuple(names)))
            yield from self._leg_of(stage, number, [self._hosts[name] for name in names])
            failed = tuple(name for name in names if name in self._applier.spent)
            ledger.waves.append(Wave(count, tuple(names), failed))
            announce(WaveEnded(ledger.waves[-1]))

    def _leg_of(self, stage: StageTask, number: int, hosts: list[Host]) -> Iterator[StageRun]:
        if not self._may_go_on():
            return
        left = self._seconds_left()
        per_host = None if stage.is_shared else self._options.per_host_timeout
        leg = StageRun(
            self._fleet,
            self._shared_runner(stage) if stage.is_shared else self._fleet.runner,
            stage,
            number + 1,
            hosts,
            self._ledger,
            RunOptions(per_host, None if left == inf else left),
            None if stage.is_shared or stage.is_scout else self._announcer,
        )
        with self._lock:
            self._leg, self._stage_routes = leg, stage.routes
            stopped = self._stopped
        if stopped:  # while the leg was being made
            leg.run.drain()
        leg.processors.task_started(leg.task)
        yield leg
        self._leg = None
        if leg.processors:
            leg.processors.task_completed(leg.task, leg.run.result())
        if not self._seconds_left():
            self._stop(_TIMED_OUT)

    def _may_go_on(self) -> bool:
        if not self._seconds_left():
            self._stop(_TIMED_OUT)
        elif self._hosts and len(self._ledger.failures) >= len(self._hosts):
            self._stop("no host is left")
        self._cut_short |= self._stopped is not None
        return self._stopped is None

    def _seconds_left(self) -> float:
        timeout = self._options.timeout
        return inf if timeout is None else max(0.0, self._ledger.began + timeout - monotonic())

    def _shared_runner(self, stage: StageTask) -> object:
        """Shared nodes stay on the job's own thread, unless a deadline must get past them."""
        if isinstance(stage, AsyncStageTask):
            return AsyncioRunner(1)
        if self._options.timeout is None or driving.runs_on_caller(self._fleet.runner):
            return SerialRunner()
        return ThreadedRunner(1)

    def _routes_at(self, number: int) -> dict[str, StagePlan]:
        """The hosts that have work in this stage and have not failed, in inventory order."""
        found = {
            host.name: routes[number]
            for shape, routes in self._routes
            if number in routes
            for host in shape.hosts
        }
        failures = self._ledger.failures
        return {name: found[name] for name in self._hosts if name in found and name not in failures}

    def _stage(self, routes: dict[str, StagePlan], is_shared: bool) -> StageTask:
        plan, ledger = self._plan, self._ledger
        distinct = set(routes.values())
        reads = {RUN}.union(*(route.reads for route in distinct))
        common = {name: ledger.shared[name] for name in reads if name in ledger.shared}
        for source in set[str]().union(*(route.gathers for route in distinct)):
            values = ledger.gather(source)
            # Of changes that were withheld everywhere there is nothing to gather.
            if not plan.needs.follows_change(source) or (self._applier is not None and values):
                common[gathered_name(source)] = values
        if plan.needs.behind and ledger.findings:
            blocked = cache(lambda route: replace(route, blocked=True))
            for name, route in routes.items():
                if None in ledger.findings or name in ledger.findings:
                    routes[name] = blocked(route)
        on_loop = self._on_loop
        if is_shared and driving.supports(self._fleet.runner, "run"):
            on_loop = any(awaits(plan.stages.nodes[name]) for name in routes[""].nodes)
        return (AsyncStageTask if on_loop else StageTask)(
            plan.variants,
            routes,
            {"": {}} if is_shared else ledger.values,
            common,
            plan.host_inputs.secrets,
            self.mask,
            is_shared,
            self._applier,
            self._threads,
            self._fetched,
            is_lazy=self._is_lazy and not is_shared,
        )

    def _finish(self) -> None:
        """Give every host a status, and release the threads and the journal."""
        ledger, reason = self._ledger, self._stopped or ""
        for name in self._leg.running() if self._leg else ():  # the caller gave up waiting
            assert self._leg is not None
            self._leg.settle(name, TaskCancelledError(reason))
        for shape, routes in self._routes if self._stopped else ():
            for host in shape.hosts:
                visited = len(ledger.spans.get(host.name, ()))
                if visited < len(routes) and host.name not in ledger.failures:
                    ledger.leave_undone(host.name, reason)
        self._threads.close()
        stopped = self._stopped if self._cut_short or ledger.failures else None
        if self._applier is not None:
            self._applier.close(finished=not stopped)
        self.result = ledger.result(stopped)
        if self._announcer is not None:
            self._announcer.complete(self._plan.hosts)
