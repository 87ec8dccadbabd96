"""One stage as a fleet's task: each host takes its nodes one at a time, then hangs up."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, groupby
from types import ModuleType
from typing import Any, Self

from hostloom.connections.permit import current_permit
from hostloom.fleet import Result, Task
from hostloom.fleet.run.tracebacks import release_frames
from hostloom.job.changes.applying import Applier
from hostloom.job.frames import error_text
from hostloom.job.planning.convert import is_immutable
from hostloom.job.planning.stage_plan import StagePlan
from hostloom.job.planning.variants import Variants
from hostloom.job.running.cache import GuardedStore
from hostloom.job.running.credentials import Credentials
from hostloom.job.running.host_run import HostRun, StageOutcome
from hostloom.job.running.scripts import aplay, play
from hostloom.job.running.steps import OpMaker
from hostloom.job.running.threads import Threads
from hostloom.job.running.walks import Telling, Walk, make_walk
from hostloom.secrets import Masker, given_secrets, secrets_in

_IMMUTABLE = frozenset({str, int, float, bool, type(None)})


@dataclass(eq=False, repr=False)
class StageTask:
    """Called with a host's task. What the host comes to is left in `traces`, whatever happens."""

    variants: Variants
    routes: dict[str, StagePlan]  # by host
    values: dict[str, dict[str, Any]]  # by host: what it brings from its data and earlier stages
    common: dict[str, Any]  # the shared values that the stage reads
    secrets: dict[str, list[str]]  # by host
    mask: Callable[[str], str]
    is_shared: bool  # it runs the shared nodes, on a stand-in for a host
    applier: Applier | None
    threads: Threads | None
    fetched: dict[Any, Any]  # the job's `WritePermit.fetched`
    traces: dict[str, StageOutcome] = field(default_factory=dict)
    is_scout: bool = False  # it only finds out which hosts fail before their changes
    is_lazy: bool = False  # its stream moves only when it yields
    _credentials: Credentials = field(default_factory=Credentials)
    _walks: dict[StagePlan, list[tuple[bool, Walk]]] = field(default_factory=dict)
    # In a copy, so that a runner sees what to send with it: a recipe pickles only their names.
    _modules: list[ModuleType] = field(default_factory=list)

    def __call__(self, task: Task) -> Any:
        steps = self._steps(task)
        if self.is_lazy:
            return steps
        try:
            next(steps)  # it has nothing to yield
        except StopIteration as end:
            return end.value

    def for_hosts(self, names: Iterable[str]) -> Self:
        """A copy for another process, with no other host's data."""
        routes = {name: self.routes[name] for name in names}
        secrets = {name: self.secrets[name] for name in routes if name in self.secrets}
        values = {name: self.values[name] for name in routes}
        return replace(
            self,
            routes=routes,
            values=values,
            secrets=secrets,
            mask=Masker(chain(*secrets.values(), given_secrets(self.common), secrets_in(values))),
            threads=None,
            traces={},
            _credentials=Credentials(),
            _walks={},
            _modules=[module for part in self.variants.recipe.parts for module in part.modules],
        )

    def scout(self) -> Self:
        return replace(self, applier=None, is_scout=True, traces={}, _walks={})

    def leave(self, trace: StageOutcome | None) -> None:
        """Hang up for a host that was recorded while its thread is stuck in a call."""
        if isinstance(trace, HostRun) and trace.threads is None and trace.task.host.connections:
            threading.Thread(target=_hang_up, args=(trace,), daemon=True).start()

    def parts(self) -> dict[str, object]:
        """What travels with a copy, by the words for it in an error."""
        values = {f"the value of {name!r}": value for name, value in self.common.items()}
        recipe = self.variants.recipe
        return {"its modules": self._modules, "a hook": recipe.hooks, **values, "its graph": recipe}

    def pack(self, name: str) -> StageOutcome | None:
        trace = self.traces.pop(name, None)
        return trace and trace.copy_with(self.routes[name].keep)

    def unpack(self, name: str, packed: StageOutcome | None) -> None:
        if packed is not None:
            self.traces[name] = packed

    def salvage(self, packed: StageOutcome, trouble_with: Callable[[object], str | None]) -> None:
        """Take out of `packed` what won't pickle, and lay the host's failure at that node."""
        for node, value in [*packed.values.items(), *packed.withheld]:
            if trouble_with(value):
                packed.values.pop(node, None)
                packed.withheld = tuple(pair for pair in packed.withheld if pair[0] != node)
                packed.node = packed.node if packed.error else node
        if trouble_with(packed.error):
            packed.error = None

    def close(self) -> None:
        """End the threads that a copy from `for_hosts` has made."""
        if self.threads is not None:
            self.threads.close()

    def _steps(self, task: Task) -> Generator[Any, None, Result | None]:
        visit, [(_, walk)] = self._enter(task)
        token = current_permit.set(visit)
        try:
            yield from walk(visit) or ()
        except (Exception, SystemExit) as error:
            visit.fail(error)
            if self.applier is not None:
                play(self.applier.roll_back(visit))
            return self._failure(visit)
        finally:
            current_permit.reset(token)
            if task.host.connections:
                _hang_up(visit)
        return None

    def _enter(self, task: Task) -> tuple[HostRun, list[tuple[bool, Walk]]]:
        name = task.host.name
        route = self.routes[name]
        visit = HostRun(task, None if self.is_shared else name, self.common, self.values[name])
        visit.fetched, visit.read_credentials = self.fetched, self._credentials
        visit.job_mask = self.mask
        self.traces[name] = visit
        for mutable in route.mutable:  # the host's own, though its group's hosts share the data
            visit.values[mutable] = _own_copy(visit.values[mutable])
        if route.blocked:
            visit.blocked = True
        if route not in self._walks:
            self._walks[route] = self._make_walks(route, task.is_watched)
        return visit, self._walks[route]

    def _make_walks(self, route: StagePlan, is_watched: bool) -> list[tuple[bool, Walk]]:
        """One for each run of sync or of async ops, with whether it is async."""
        graph, recipe = self.variants.graph(route.select), self.variants.recipe
        if recipe.cache is not None:
            recipe = recipe._replace(cache=GuardedStore(recipe.cache))
        maker = OpMaker(
            recipe,
            graph,
            route.absent,
            self.common,
            route.after_change,
            self.applier,
            on_loop=isinstance(self, AsyncStageTask),
            scouting=self.is_scout,
        )
        nodes = [graph.nodes[name] for name in route.nodes]
        ops = maker.ops(nodes, route.done, route.total, set(route.keep))
        telling: Telling = "yielded" if self.is_lazy else "reported" if is_watched else "silent"
        runs = groupby(ops, lambda op: op.is_async)
        return [(is_async, make_walk(list(run), telling)) for is_async, run in runs]

    def _failure(self, visit: HostRun) -> Result:
        """What the fleet's processors are told."""
        host, error = visit.task.host, visit.error
        assert error is not None
        release_frames(error)
        text = visit.mask(f"in node {visit.node!r}: {error_text(error)}")
        return _Failed(host, text, failed=True, exception=error)


class AsyncStageTask(StageTask):
    """A stage on the event loop. Sync nodes that follow each other share one trip to a thread."""

    async def __call__(self, task: Task) -> Result | None:
        visit, walks = self._enter(task)
        visit.threads = threads = self.threads = self.threads or Threads()
        token = current_permit.set(visit)
        try:
            for is_async, walk in walks:
                await (walk(visit) if is_async else threads.run(partial(_on_thread, walk, visit)))
        except (Exception, SystemExit) as error:
            visit.fail(error)
            if self.applier is not None:
                await aplay(self.applier.roll_back(visit))
            return self._failure(visit)
        finally:
            visit.left = True
            current_permit.reset(token)
            if task.host.connections:
                with suppress(Exception):
                    await task.host.aclose_connections()
        return None


class _Failed(Result):
    def __str__(self) -> str:
        return str(self.result)


def _on_thread(walk: Walk, visit: HostRun) -> None:
    try:
        walk(visit)
    finally:
        if visit.left:  # the host was interrupted, and this thread may have connected since
            _hang_up(visit)


def _hang_up(visit: HostRun) -> None:
    """The host's work is done or has failed already, so an error here tells nobody anything."""
    with suppress(Exception):
        visit.task.host.close_connections()


def _own_copy(value: Any) -> Any:
    kind = type(value)
    if kind is list:
        return [item if type(item) in _IMMUTABLE else _own_copy(item) for item in value]
    if kind is dict:
        return {key: _own_copy(item) for key, item in value.items()}
    return value if is_immutable(value) else copy.deepcopy(value)
