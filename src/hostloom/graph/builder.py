"""The builder, which collects a graph's functions and settings and makes a driver of them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from hostloom.graph.async_driver import AsyncDriver
from hostloom.graph.build.assemble import assemble
from hostloom.graph.build.recipe import IN_FLIGHT, Part, Recipe, Wrapper
from hostloom.graph.decorators.bindings import SourceBinding, ValueBinding
from hostloom.graph.driver import Driver
from hostloom.graph.hooks import EVENTS, Hook, listeners
from hostloom.graph.planning import SyncNodes
from hostloom.graph.run.request import as_mapping

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from hostloom.graph.store import Store

R = TypeVar("R", covariant=True)
T = TypeVar("T")
Bind = Mapping[str, str | SourceBinding | ValueBinding] | None

_EMPTY = Recipe()


class Builder(Generic[R]):
    """Each method returns a new builder, and leaves this one as it was.

    The type parameter is what the driver's `execute` returns.
    """

    __slots__ = ("_recipe",)

    def __init__(self: Builder[dict[str, object]]) -> None:
        self._recipe = _EMPTY

    @property
    def recipe(self) -> Recipe:
        """All that the builder has been told."""
        return self._recipe

    def with_modules(
        self, *modules: ModuleType, namespace: str | None = None, bind: Bind = None
    ) -> Builder[R]:
        """Make a node of each public function that these modules define.

        Under a `namespace`, nodes are called `namespace.name` and read their own namespace first.
        `bind` maps a name that they read to another's full name, or to a `value(...)`.
        """
        for module in modules:
            if not isinstance(module, ModuleType):
                fix = ": use with_functions" if inspect.isfunction(module) else ""
                raise TypeError(f"with_modules takes modules, not a {type(module).__name__}{fix}")
        return self._with_part(modules, (), namespace, bind)

    def with_functions(
        self, *functions: Callable[..., Any], namespace: str | None = None, bind: Bind = None
    ) -> Builder[R]:
        """Make a node of each of these functions, as `with_modules` would."""
        for function in functions:
            if not inspect.isroutine(inspect.unwrap(function)) or inspect.isbuiltin(function):
                raise TypeError(f"with_functions takes functions, not a {type(function).__name__}")
            if function.__name__ == "<lambda>":
                raise TypeError("with_functions can't take a lambda: a node needs a name and types")
        return self._with_part((), functions, namespace, bind)

    def with_config(self, config: Mapping[str, object]) -> Builder[R]:
        """Add keys that choose `@config` variants. One that names an input also supplies it."""
        return self._with(config={**self._recipe.config, **as_mapping("config", config)})

    def allow_module_overrides(self) -> Builder[R]:
        """Let a later module's node replace an earlier module's of the same name."""
        return self._with(module_overrides=True)

    def with_declared_inputs(self, *names: str) -> Builder[R]:
        """Fail the build unless the graph's inputs are exactly the names declared."""
        if not all(isinstance(name, str) for name in names):
            raise TypeError("with_declared_inputs takes names, each as its own argument")
        return self._with(
            declared_inputs=frozenset(names).union(self._recipe.declared_inputs or ())
        )

    def with_strict_overrides(self) -> Builder[R]:
        """Refuse an override of a needed input that isn't also supplied."""
        return self._with(strict_overrides=True)

    def with_result_builder(self, build: Callable[[dict[str, Any]], T]) -> Builder[T]:
        """Have `execute` return `build(outputs)` in place of the dict of outputs."""
        _require_plain("a result builder", build)
        if (earlier := self._recipe.result_builder) is not None:
            both = " and ".join(getattr(one, "__qualname__", repr(one)) for one in (earlier, build))
            raise ValueError(f"a builder takes one result builder, and was given {both}")
        return self._with(result_builder=build)

    def with_deep_type_checks(self) -> Builder[R]:
        """Check every item of standard collections, however deep, in place of their class alone."""
        return self._with(deep=True)

    def with_numeric_widening(self) -> Builder[R]:
        """Let an int or a numpy number fit `float`, and a numpy integer fit `int`."""
        return self._with(widen=True)

    def with_value_check(self, check: Callable[[Any, Any], object]) -> Builder[R]:
        """Admit a value that the default check refuses, if `check(declared, value)` is true."""
        _require_plain("a value check", check)
        return self._with(value_checks=(*self._recipe.value_checks, check))

    def with_output_type_checks(self) -> Builder[R]:
        """Fail a node whose result doesn't fit its return annotation."""
        return self._with(check_outputs=True)

    def without_input_type_checks(self) -> Builder[R]:
        """Check no input, override or extracted field. Edges are still checked, at build."""
        return self._with(check_inputs=False)

    def without_override_type_checks(self) -> Builder[R]:
        """Check no override. Inputs are still checked."""
        return self._with(check_overrides=False)

    def with_hooks(self, *hooks: Hook) -> Builder[R]:
        """Add hooks. They get each event in the order given."""
        for hook in hooks:
            _require_hook(hook)
        return self._with(hooks=(*self._recipe.hooks, *hooks))

    def with_node_wrappers(self, *wrappers: Wrapper) -> Builder[R]:
        """Run each node through `wrapper(node, call, inputs)`. The first is the outermost."""
        for wrapper in wrappers:
            _require_plain("a node wrapper", wrapper)
        return self._with(wrappers=(*self._recipe.wrappers, *wrappers))

    def with_cache(self, store: Store) -> Builder[R]:
        """Reuse results from a `MemoryCache`, a `DiskCache`, or a store with `get` and `set`."""
        methods = (getattr(store, name, None) for name in ("get", "set"))
        if isinstance(store, type) or not all(map(callable, methods)):
            raise TypeError("with_cache takes a store with get and set, such as MemoryCache()")
        return self._with(cache=store)

    def with_threads(self, count: int) -> Builder[R]:
        """Run up to `count` nodes and branches at once. The results are those of one thread.

        The async driver overlaps nodes in any case, and takes this as its bound on branches.
        """
        return self._with(threads=_require_count("with_threads", count))

    def with_executor(self, executor: Executor, *, in_flight: int = IN_FLIGHT) -> Builder[R]:
        """Run the branches of each outermost block on `executor`, which stays yours to shut down.

        It is given up to `in_flight` batches at a time. A batch is one item, or a few quick ones.
        """
        if hasattr(executor, "get_executor"):
            raise TypeError("with_executor takes an executor: give client.get_executor()")
        if isinstance(executor, type) or not callable(getattr(executor, "submit", None)):
            raise TypeError("with_executor takes an executor, such as ProcessPoolExecutor()")
        return self._with(executor=executor, in_flight=_require_count("in_flight", in_flight))

    def build(self) -> Driver[R]:
        """The driver, or a ValueError with a line for each thing wrong with the graph."""
        return Driver(assemble(self._recipe), self._recipe)

    def build_async(self, *, sync_nodes: SyncNodes = "thread") -> AsyncDriver[R]:
        """A driver for `async def` nodes. Plain ones run in threads, or "inline" on the loop."""
        return AsyncDriver(assemble(self._recipe), self._recipe, sync_nodes)

    def _with(self, **changes: Any) -> Builder[Any]:
        builder = object.__new__(type(self))
        builder._recipe = self._recipe._replace(**changes)
        return builder

    def _with_part(
        self,
        modules: tuple[ModuleType, ...],
        functions: tuple[Callable[..., Any], ...],
        namespace: str | None,
        bind: Bind,
    ) -> Builder[R]:
        if namespace is not None and not (isinstance(namespace, str) and all(namespace.split("."))):
            raise ValueError(f"a namespace must be a name, such as 'east', not {namespace!r}")
        bindings = {}
        for name, bound in as_mapping("bind", bind).items():
            if not isinstance(bound, str | SourceBinding | ValueBinding):
                raise TypeError(
                    f"bind: {name!r} must map to a name, or to value(...) for a constant"
                )
            bindings[name] = SourceBinding(bound) if isinstance(bound, str) else bound
        part = Part(modules, functions, namespace, bindings)
        return self._with(parts=(*self._recipe.parts, part))


def build(
    *modules: ModuleType, config: Mapping[str, object] | None = None
) -> Driver[dict[str, object]]:
    """The driver of these modules' functions, with no other setting."""
    builder = Builder().with_modules(*modules)
    return (builder if config is None else builder.with_config(config)).build()


def _require_count(what: str, count: int) -> int:
    if isinstance(count, bool) or not isinstance(count, int):
        raise TypeError(f"{what} takes a whole number, not a {type(count).__name__}")
    if count < 1:
        raise ValueError(f"{what} takes a number of at least 1, not {count}")
    return count


def _require_hook(hook: Hook) -> None:
    if not isinstance(hook, Hook):
        given = f"the class {hook.__name__}" if isinstance(hook, type) else type(hook).__name__
        raise TypeError(f"with_hooks takes instances of Hook's subclasses, not {given}")
    kind = type(hook)
    for event in EVENTS:
        _require_plain(f"{kind.__name__}.{event}", getattr(hook, event))
    if not any(listeners([hook], event) for event in EVENTS):
        for name in dir(kind):
            if name not in EVENTS and {"before", "after"}.intersection(name.split("_")):
                raise TypeError(
                    f"{kind.__name__}.{name} would never be called: "
                    f"a hook's methods are {', '.join(EVENTS)}"
                )


def _require_plain(what: str, function: object) -> None:
    if not callable(function):
        raise TypeError(f"{what} must be callable, not a {type(function).__name__}")
    if any(map(inspect.iscoroutinefunction, (function, type(function).__call__))):
        raise TypeError(f"{what} is called synchronously, so it can't be an async def")
