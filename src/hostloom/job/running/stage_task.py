"""One stage as a fleet's task: each host runs its nodes, and then its connections are closed."""

from __future__ import annotations

import asyncio
import copy
import threading
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, field, replace
from itertools import chain
from types import ModuleType
from typing import Any, Self

from hostloom.connections.permit import active_permits, current_permit
from hostloom.fleet import PartialResult, Result, Task
from hostloom.fleet.run.tracebacks import release_frames
from hostloom.graph.run.procedures import START, Procedure, aperform, attempt, perform, resume
from hostloom.graph.run.steps import RUN
from hostloom.inventory.host import secret_values_of
from hostloom.job.frames import error_text
from hostloom.job.planning.convert import is_immutable
from hostloom.job.planning.stage_plan import StagePlan
from hostloom.job.planning.variants import Variants
from hostloom.job.running.connections import aclose, close
from hostloom.job.running.host_run import HostRun, NodeRun
from hostloom.job.running.outcome import StageOutcome
from hostloom.job.running.resources import JobResources
from hostloom.job.running.stage_context import StageContext
from hostloom.job.running.stage_steps import StageSteps
from hostloom.secrets import Masker, given_secrets, secrets_in

_IMMUTABLE = frozenset({str, int, float, bool, type(None)})


@dataclass(eq=False, repr=False)
class StageTask:
    """Called with a host's task. What the host comes to is left in `outcomes`, whatever happens."""

    variants: Variants
    plans: dict[str, StagePlan]  # by host
    values: dict[str, dict[str, Any]]  # by host: what it brings from its data and earlier stages
    common: dict[str, Any]  # the shared values that the stage reads
    secrets: dict[str, list[str]]  # by host
    mask: Masker
    is_shared: bool  # it runs the shared nodes, on a stand-in for a host
    shared: JobResources
    # Takes a host through a stage that has changes. Without one, the host runs all its nodes.
    procedure: Callable[[HostRun], Procedure[None]] | None = None
    is_lazy: bool = False  # its stream moves only when it yields
    outcomes: dict[str, StageOutcome] = field(default_factory=dict)
    _steps: dict[StagePlan, StageSteps] = field(default_factory=dict, init=False)
    # In a copy, so that a runner sees what to send with it: a recipe pickles only their names.
    _modules: list[ModuleType] = field(default_factory=list)

    def __call__(self, task: Task) -> Any:
        run = self._enter(task)
        if self.is_lazy:
            return self._lazily(run)
        try:
            return perform(self._run(run))
        finally:
            if task.host.connections or run.others:
                close(run.connected_hosts())

    def leave(self, outcome: StageOutcome | None) -> None:
        """Let go of a host that was recorded while its thread is stuck in a call."""
        if isinstance(outcome, HostRun) and outcome.loop is None and not outcome.has_left:
            outcome.times.stop()
            permits = (one for one in active_permits.copy() if isinstance(one, NodeRun))
            active_permits.difference_update([one for one in permits if one.run is outcome])
            if hosts := outcome.connected_hosts():
                threading.Thread(target=close, args=(hosts,), daemon=True).start()

    # A runner that works in other processes calls the next six methods.

    def for_hosts(self, names: Iterable[str]) -> Self:
        """A copy for another process, with the data of no other host but those they connect to."""
        plans = {name: self.plans[name] for name in names}
        secrets = {name: self.secrets[name] for name in plans if name in self.secrets}
        values = {name: self.values[name] for name in plans}
        inventory = self.shared.inventory
        named = {on.name_for(inventory[name]) for name, plan in plans.items() for on in plan.others}
        others = {name: inventory[name] for name in named if name is not None}
        known = given_secrets(self.common), secrets_in(values), secret_values_of(others.values())
        return replace(
            self,
            plans=plans,
            values=values,
            secrets=secrets,
            mask=Masker(chain(*secrets.values(), *known)),
            shared=JobResources(hosts=others),
            outcomes={},
            _modules=[module for part in self.variants.recipe.parts for module in part.modules],
        )

    def parts(self) -> dict[str, object]:
        """What travels with a copy, by the words for it in an error."""
        values = {f"the value of {name!r}": value for name, value in self.common.items()}
        recipe = self.variants.recipe
        return {"its modules": self._modules, "a hook": recipe.hooks, **values, "its graph": recipe}

    def pack(self, name: str) -> StageOutcome | None:
        outcome = self.outcomes.pop(name, None)
        return outcome and outcome.copy_with(self.plans[name].keep)

    def unpack(self, name: str, packed: StageOutcome | None) -> None:
        if packed is not None:
            self.outcomes[name] = packed

    def salvage(self, packed: StageOutcome, trouble_with: Callable[[object], str | None]) -> None:
        """Take out of `packed` what won't pickle, and lay the host's failure at that node."""
        for by_node in (packed.values, getattr(packed.changes, "withheld", {})):
            for node in [node for node, value in by_node.items() if trouble_with(value)]:
                del by_node[node]
                packed.node = packed.node if packed.error else node
        if trouble_with(packed.error):
            packed.error = None

    def close(self) -> None:
        """Release what a copy from `for_hosts` has made."""
        self.shared.close()

    def _enter(self, task: Task) -> HostRun:
        name = task.host.name
        plan = self.plans[name]
        if (steps := self._steps.get(plan)) is None:
            self.shared.begin()
            graph, recipe = self.variants.graph(plan.select), self.variants.recipe
            context = StageContext(plan, graph, self.common, task.is_watched and not self.is_lazy)
            steps = self._steps[plan] = StageSteps(
                context, recipe, is_lazy=self.is_lazy, keeps_values=self.procedure is not None
            )
        own_name = None if self.is_shared else name
        run = HostRun(
            task, own_name, steps.context, steps.run, self.values[name], self.shared, self.mask
        )
        self.outcomes[name] = run
        for mutable in plan.mutable:  # the host's own, though its group's hosts share the data
            run.values[mutable] = _own_copy(run.values[mutable])
        if steps.context.graph.blocks and RUN in run.values:
            # It holds the events that a generator's hooks are owed, by the node's name alone.
            own = run.values[RUN] = copy.copy(run.values[RUN])
            own.unfinished = {}
        return run

    def _run(self, run: HostRun) -> Procedure[Result | None]:
        """Gives what the fleet's processors are told of a failure."""
        # It serves the nodes that are called bare, and the code between nodes.
        token = current_permit.set(common := NodeRun(run, None))
        active_permits.add(common)
        try:
            yield from self.procedure(run) if self.procedure else run.run_nodes()
        except (Exception, SystemExit) as error:
            if run.error is None:
                run.fail(error)
        finally:
            run.has_left = True
            if self.procedure is not None:  # which may have begun a node itself
                run.times.stop()
            if run.others:
                self.shared.connections.release(run)
            active_permits.discard(common)
            current_permit.reset(token)
        if run.error is None:
            return None
        release_frames(run.error)
        text = run.mask(f"in node {run.node!r}: {error_text(run.error)}")
        return _Failed(run.task.host, text, failed=True, exception=run.error)

    def _lazily(self, run: HostRun) -> Generator[PartialResult, None, Any]:
        """`perform`, as a task that yields its progress."""
        procedure = self._run(run)
        try:
            is_over, need = resume(procedure, START)
            while not is_over:
                try:
                    outcome = ((yield need), None) if type(need) is PartialResult else attempt(need)
                except BaseException as error:
                    outcome = None, error
                is_over, need = resume(procedure, outcome)
            return need
        finally:
            close(run.connected_hosts())


class AsyncStageTask(StageTask):
    """A stage on the event loop."""

    async def __call__(self, task: Task) -> Result | None:
        run = self._enter(task)
        run.loop = asyncio.get_running_loop()
        try:
            return await aperform(self._run(run), run.offload)
        finally:
            if task.host.connections or run.others:
                await aclose(run.connected_hosts())


class _Failed(Result):
    def __str__(self) -> str:
        return str(self.result)


def _own_copy(value: Any) -> Any:
    kind = type(value)
    if kind is list:
        return [item if type(item) in _IMMUTABLE else _own_copy(item) for item in value]
    if kind is dict:
        return {key: _own_copy(item) for key, item in value.items()}
    return value if is_immutable(value) else copy.deepcopy(value)
