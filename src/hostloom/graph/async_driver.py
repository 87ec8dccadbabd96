"""Running a graph on an event loop. asyncio is imported only when such a driver first plans."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar

from hostloom.graph.base_driver import BaseDriver, BasePlan
from hostloom.graph.build.graph import Graph
from hostloom.graph.build.recipe import Recipe
from hostloom.graph.planning import SyncNodes, make_plan
from hostloom.graph.run.loop import Values
from hostloom.graph.run.plan import Plan, RunEvents
from hostloom.graph.run.request import Given, Outputs, Request
from hostloom.graph.run.steps import is_bound_to_thread

R = TypeVar("R", covariant=True)


class AsyncPreparedPlan(BasePlan, Generic[R]):
    """One request, ready to run with new values as often as you like, on any event loop."""

    def __init__(self, plan: Plan, compute: Callable[[Values], Awaitable[Values]]) -> None:
        super().__init__(plan)
        self._compute = compute

    async def run(self, *, inputs: Given = None, overrides: Given = None) -> R:
        """The outputs, through the result builder. The names must be those it was prepared for."""
        return await self._run(inputs, overrides, self._build)  # type: ignore[no-any-return]

    async def run_raw(self, *, inputs: Given = None, overrides: Given = None) -> dict[str, object]:
        """`run`, without the result builder."""
        return await self._run(inputs, overrides, None)  # type: ignore[no-any-return]

    async def _run(
        self, inputs: Given, overrides: Given, build: Callable[[Values], Any] | None
    ) -> Any:
        values = self._plan.admit(inputs, overrides)
        if not self._plan.watched:
            results = await self._compute(values)
            return results if build is None else build(results)
        with RunEvents(self._plan.request, values, inputs, overrides) as events:
            return events.built(await self._compute(values), build)


class AsyncDriver(BaseDriver[AsyncPreparedPlan[R]]):
    """A built graph whose nodes may be `async def`. `Builder.build_async` makes one.

    A node starts once all that it reads is ready. When one fails, or the caller is cancelled, the
    others are cancelled and awaited before the error reaches the caller.
    """

    def __init__(
        self, graph: Graph, recipe: Recipe | None = None, sync_nodes: SyncNodes = "thread"
    ) -> None:
        if sync_nodes not in ("thread", "inline"):
            raise ValueError(f"sync_nodes must be 'thread' or 'inline', not {sync_nodes!r}")
        super().__init__(graph, recipe)
        self._sync_nodes = sync_nodes

    @property
    def sync_nodes(self) -> SyncNodes:
        """Where plain functions run: in the loop's default executor, or on the loop."""
        return self._sync_nodes

    async def execute(
        self, final_vars: Outputs, *, inputs: Given = None, overrides: Given = None
    ) -> R:
        """`Driver.execute`, as a coroutine."""
        plan = self._plan_for(final_vars, inputs, overrides)
        return await plan.run(inputs=inputs, overrides=overrides)

    async def raw_execute(
        self, final_vars: Outputs, *, inputs: Given = None, overrides: Given = None
    ) -> dict[str, object]:
        """`execute`, without the result builder."""
        plan = self._plan_for(final_vars, inputs, overrides)
        return await plan.run_raw(inputs=inputs, overrides=overrides)

    def prepare(
        self, final_vars: Outputs, *, inputs: Given = None, overrides: Given = None
    ) -> AsyncPreparedPlan[R]:
        """The request as a plan. Only the names in `inputs` and `overrides` are read."""
        return self._prepare(final_vars, inputs, overrides)

    def _settings(self) -> tuple[object, ...]:
        return (self._sync_nodes,)

    def _compile(self, request: Request) -> AsyncPreparedPlan[R]:
        from hostloom.graph.run.scheduler import LoopSchedule

        plan = make_plan(request, self._sync_nodes)
        schedule = LoopSchedule(plan.steps, request.outputs)
        is_bound = any(map(is_bound_to_thread, request.nodes))
        return AsyncPreparedPlan(plan, schedule.run_with_bound_thread if is_bound else schedule.run)
