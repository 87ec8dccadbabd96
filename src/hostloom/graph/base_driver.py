"""What the sync and async drivers share: planning, validating, lineage and drawing."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from functools import cached_property
from types import MappingProxyType, ModuleType
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from hostloom.graph.build.assemble import assemble
from hostloom.graph.build.graph import Graph
from hostloom.graph.build.recipe import Recipe
from hostloom.graph.node import InputView, NodeView
from hostloom.graph.run.plan import Plan
from hostloom.graph.run.request import Given, Outputs, Request, as_mapping, as_outputs

if TYPE_CHECKING:
    from hostloom.graph.caching.explain import CacheStatus
    from hostloom.graph.draw.drawing import Drawing

MAX_PLANS = 256  # that a driver keeps for `execute`; the oldest goes first


class BasePlan:
    """What the sync and async prepared plans share."""

    def __init__(self, plan: Plan) -> None:
        # Set only by `prepare`, for pickling: without the cycle, a dropped driver is freed at once.
        self._driver: BaseDriver[Any] | None = None
        self._plan = plan
        self._build = plan.request.recipe.result_builder

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names that a run returns."""
        return tuple(self._plan.request.outputs)

    @property
    def order(self) -> tuple[str, ...]:
        """The nodes that a run computes, each after all that it reads."""
        return tuple(node.name for node in self._plan.request.nodes)

    def __reduce__(self) -> tuple[Any, ...]:
        request = self._plan.request
        return _prepared, (self._driver, request.outputs, request.inputs, request.overrides)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} for {self._plan.request.outputs}>"


def _prepared(driver: Any, outputs: list[str], inputs: list[str], overrides: list[str]) -> Any:
    return driver.prepare(outputs, inputs=dict.fromkeys(inputs), overrides=dict.fromkeys(overrides))


def _built(kind: Callable[..., Any], recipe: Recipe, *settings: object) -> Any:
    return kind(assemble(recipe), recipe, *settings)


P = TypeVar("P", bound=BasePlan)


class BaseDriver(Generic[P]):
    def __init__(self, graph: Graph, recipe: Recipe | None = None) -> None:
        if not isinstance(graph, Graph):
            raise TypeError("make a driver with Builder().with_modules(...).build()")
        self._graph = graph
        self._has_builder = recipe is not None
        self._recipe = recipe or Recipe()
        self._plans: dict[tuple[object, ...], P] = {}  # read freely, changed under the lock
        self._lock = threading.Lock()

    def validate(
        self, final_vars: Outputs, *, inputs: Given = None, overrides: Given = None
    ) -> list[str]:
        """Every reason `execute` would refuse this request, a line each, sorted. Runs nothing."""
        request = Request(self._graph, self._recipe, final_vars, inputs, overrides)
        given = as_mapping("inputs", inputs), as_mapping("overrides", overrides)
        return sorted({*request.problems, *request.value_problems(*given)})

    def explain_cache(
        self, final_vars: Outputs, *, inputs: Given = None, overrides: Given = None
    ) -> dict[str, CacheStatus]:
        """Each needed node's `(status, reason)`, in the order of a run. Runs nothing.

        A status is `hit`, `miss`, `uncacheable`, or `unknown` until an earlier node has run.
        """
        from hostloom.graph.caching.explain import explain

        if self._recipe.cache is None:
            raise ValueError("this driver has no cache to explain: build it with with_cache(...)")
        plan = self._plan_for(final_vars, inputs, overrides)._plan
        return explain(plan.request, plan.admit(inputs, overrides))

    @cached_property
    def nodes(self) -> Mapping[str, NodeView]:
        """Every node, inputs included, in name order."""
        nodes, inputs = self._graph.nodes, self._graph.inputs
        return MappingProxyType(
            {
                name: nodes[name].view if name in nodes else NodeView(name, inputs[name].type)
                for name in self._graph.names()
            }
        )

    @property
    def modules(self) -> tuple[ModuleType, ...]:
        """The modules the graph was built from, each once, in the order given."""
        return tuple(dict.fromkeys(one for part in self._recipe.parts for one in part.modules))

    @property
    def config(self) -> Mapping[str, object]:
        """What `with_config` set, read-only."""
        return MappingProxyType(self._recipe.config)

    def node_names(self) -> list[str]:
        """The name of every node, inputs included, sorted."""
        return self._graph.names()

    def inputs(self) -> dict[str, InputView]:
        """Every input, in name order."""
        return dict(self._graph.inputs)

    def outputs(self) -> list[str]:
        """The nodes that nothing reads, sorted."""
        return self._graph.ends()

    def what_is_upstream_of(self, *names: str) -> list[str]:
        """These nodes and all that they depend on, sorted."""
        return sorted(self._graph.upstream(self._known(*names)))

    def what_is_downstream_of(self, *names: str) -> list[str]:
        """These nodes and all that depend on them, sorted."""
        return sorted(self._graph.downstream(self._known(*names)))

    def what_is_the_path_between(self, upstream: str, downstream: str) -> list[str]:
        """Every node on a path from one to the other, in topological order, ties by name."""
        return self._graph.path(*self._known(upstream, downstream))

    def drawing(
        self, final_vars: Outputs | None = None, *, inputs: Given = None, overrides: Given = None
    ) -> Drawing:
        """The whole graph, or what one request needs of it. Inputs may be missing."""
        from hostloom.graph.draw.picture import draw

        return draw(self._graph, final_vars, inputs, overrides)

    def to_mermaid(
        self, final_vars: Outputs | None = None, *, inputs: Given = None, overrides: Given = None
    ) -> str:
        """`drawing` as a Mermaid flowchart."""
        return self.drawing(final_vars, inputs=inputs, overrides=overrides).to_mermaid()

    def to_dot(
        self, final_vars: Outputs | None = None, *, inputs: Given = None, overrides: Given = None
    ) -> str:
        """`drawing` as source for Graphviz."""
        return self.drawing(final_vars, inputs=inputs, overrides=overrides).to_dot()

    def rebuild(self) -> Self:
        """A new driver from the same builder, which sees its modules as they are now."""
        build, arguments = self.__reduce__()
        return build(*arguments)  # type: ignore[no-any-return]

    def __reduce__(self) -> tuple[Any, ...]:
        if not self._has_builder:
            raise TypeError(
                "this driver was made from a graph, and has no builder to build it again"
            )
        return _built, (type(self), self._recipe, *self._settings())

    def __repr__(self) -> str:
        graph = self._graph
        return f"<{type(self).__name__}: {len(graph.nodes)} nodes, {len(graph.inputs)} inputs>"

    def _repr_svg_(self) -> str:
        return self.drawing().to_svg()

    def _settings(self) -> tuple[object, ...]:
        """The constructor's arguments after the recipe."""
        return ()

    def _compile(self, request: Request) -> P:
        raise NotImplementedError

    def _known(self, *names: str) -> tuple[str, ...]:
        for name in names:
            if not isinstance(name, str):
                raise TypeError(f"a node's name is a str, not a {type(name).__name__}")
        if unknown := sorted({name for name in names if name not in self._graph}):
            raise ValueError(f"unknown nodes: {', '.join(map(repr, unknown))}")
        return names

    def _prepare(self, final_vars: Outputs, inputs: Given, overrides: Given) -> P:
        given = as_mapping("inputs", inputs), as_mapping("overrides", overrides)
        plan = self._plan_for(final_vars, *given)
        plan._driver = self
        return plan

    def _plan_for(self, final_vars: Outputs, inputs: Given, overrides: Given) -> P:
        if type(final_vars) is not list:
            final_vars = as_outputs(final_vars)
        try:
            key = (*final_vars, None, *(inputs or ()), None, *(overrides or ()))
            return self._plans[key]
        except KeyError:
            pass
        except (TypeError, ValueError):  # malformed, as `Request` will say
            key = (object(),)
        plan = self._compile(Request(self._graph, self._recipe, final_vars, inputs, overrides))
        with self._lock:
            if len(self._plans) >= MAX_PLANS:
                del self._plans[next(iter(self._plans))]
            return self._plans.setdefault(key, plan)
