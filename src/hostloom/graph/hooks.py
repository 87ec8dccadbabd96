"""Hooks, their events, and the code that fires those around a run and around a node."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple

from hostloom.graph.calling import by_name
from hostloom.graph.node import Node, NodeView
from hostloom.graph.notes import add_note

EVENTS = ("before_run", "before_node", "after_node", "after_run")

Listeners = Sequence[Callable[[Any], object]]


def _brief(event: Any) -> str:
    """An event's repr leaves out inputs and results: some are passwords."""
    about = f"node={event.node.name!r}" if hasattr(event, "node") else f"outputs={event.outputs}"
    ending = f", ok={event.ok}" if hasattr(event, "ok") else ""
    return f"{type(event).__name__}(run_id={event.run_id!r}, {about}{ending})"


class RunStart(NamedTuple):
    """A request passed its checks, and no node has run yet."""

    run_id: str
    outputs: tuple[str, ...]
    inputs: Mapping[str, Any]
    overrides: Mapping[str, Any]


class NodeStart(NamedTuple):
    """`inputs` are by parameter name. `cache` is the node's status in the cache, or None.

    `item` has the index of the item in each block that the node runs in, outermost first. `time_ns`
    is None, unless the event happened earlier, in another process.
    """

    run_id: str
    node: NodeView
    inputs: Mapping[str, Any]
    cache: str | None
    item: tuple[int, ...] = ()
    time_ns: int | None = None


class NodeEnd(NamedTuple):
    """A node gave `result`, or else failed with `error`."""

    run_id: str
    node: NodeView
    inputs: Mapping[str, Any]
    cache: str | None
    ok: bool
    error: BaseException | None
    result: Any
    item: tuple[int, ...] = ()
    time_ns: int | None = None


class RunEnd(NamedTuple):
    """`results` are the outputs before any result builder, or None if a node failed."""

    run_id: str
    outputs: tuple[str, ...]
    inputs: Mapping[str, Any]
    overrides: Mapping[str, Any]
    ok: bool
    error: BaseException | None
    results: Mapping[str, Any] | None


for _kind in (RunStart, NodeStart, NodeEnd, RunEnd):
    _kind.__repr__ = _brief  # type: ignore[method-assign]


class Hook:
    """Subclass it, and override the events you want. A hook that raises fails the run."""

    # If no hook reads a node's `inputs` or `result`, other processes needn't send them back.
    wants_values = True

    def before_run(self, event: RunStart) -> None:
        """Once, before any node."""

    def on_plan(self, node_count: int) -> None:
        """After `before_run`: how many nodes will run once, not for each item. In a job, 0."""

    def before_node(self, event: NodeStart) -> None:
        """Before each node, outside its wrappers and retries."""

    def after_node(self, event: NodeEnd) -> None:
        """After each node that `before_node` announced, whatever the outcome."""

    def after_run(self, event: RunEnd) -> None:
        """Once, last, whatever the outcome."""


def listeners(hooks: Iterable[Hook], event: str) -> Listeners:
    """The methods that are overridden. An event that none wants is never made."""
    methods = (getattr(hook, event) for hook in hooks)
    return [one for one in methods if getattr(one, "__func__", None) is not getattr(Hook, event)]


class Run:
    """One run as its hooks see it. Steps read it under `steps.RUN`."""

    def __init__(
        self,
        hooks: Sequence[Hook],
        outputs: Iterable[str],
        inputs: Mapping[str, object] | None,
        overrides: Mapping[str, object] | None,
    ) -> None:
        self.id = os.urandom(16).hex()
        self.cache: Any = None  # what the cache keeps for the length of this run
        self.item: tuple[int, ...] = ()  # as in the events
        self.parent: Run | None = None  # in a branch, the run or the branch around it
        # By source: what fires `after_node` for a generator whose items are still being read.
        self.unfinished: dict[str, Callable[[Any, Any], None]] = {}
        self._hooks = hooks
        self._request = (tuple(outputs), dict(inputs or ()), dict(overrides or ()))

    def branch(self, index: int) -> Run:
        """The run as the nodes of one item see it."""
        run = object.__new__(Run)
        run.id, run.cache, run.parent, run.unfinished = self.id, self.cache, self, {}
        run.item = (*self.item, index)
        return run

    def close_cache(self) -> None:
        """Let the cache finish what it has put off. A branch leaves this to its run."""
        if self.cache is not None:
            self.cache.close()

    def start(self, node_count: int = 0) -> None:
        event = RunStart(*self._fields())
        for hook in self._hooks:
            hook.before_run(event)
            hook.on_plan(node_count)

    def end(self, results: Mapping[str, object] | None, error: BaseException | None) -> None:
        """Raises a hook's error only if the run has none of its own."""
        self.close_cache()
        shown = None if results is None else MappingProxyType(results)
        event = RunEnd(*self._fields(), error is None, error, shown)
        tell_all([hook.after_run for hook in self._hooks], event, error)

    def _fields(self) -> tuple[str, tuple[str, ...], Mapping[str, Any], Mapping[str, Any]]:
        outputs, inputs, overrides = self._request
        return self.id, outputs, MappingProxyType(inputs), MappingProxyType(overrides)


def with_events(
    call: Callable[..., Any],
    is_async: bool,
    node: Node,
    names: tuple[str, ...],
    before: Listeners,
    after: Listeners,
    cache: str | None,
) -> Callable[..., Any]:
    """Wraps `call` in its node's events. The result takes the `Run`, then `call`'s arguments."""
    view, gives_items, named, new = node.view, node.gives_items, by_name(names), tuple.__new__

    def end(run: Run, inputs: Any, result: object, own: Any, raised: Any) -> None:
        """`own` is the node's error. No hook's error replaces the one that is being `raised`."""
        result = result if own is None else None
        tell_all(
            after, NodeEnd(run.id, view, inputs, cache, own is None, own, result, run.item), raised
        )

    def succeeded(run: Run, inputs: Mapping[str, Any], result: object) -> None:
        if gives_items and isinstance(result, Iterator | AsyncIterator):
            run.unfinished[view.name] = partial(end, run, inputs, result)
        elif after:
            event = new(NodeEnd, (run.id, view, inputs, cache, True, None, result, run.item, None))
            tell_all(after, event, None)

    def watched(run: Run, *args: object) -> Any:
        inputs = named(*args)
        try:
            for listener in before:
                listener(new(NodeStart, (run.id, view, inputs, cache, run.item, None)))
            result = call(*args)
        except BaseException as error:
            end(run, inputs, None, error, error)
            raise
        succeeded(run, inputs, result)
        return result

    async def awatched(run: Run, *args: object) -> Any:
        inputs = named(*args)
        try:
            for listener in before:
                listener(new(NodeStart, (run.id, view, inputs, cache, run.item, None)))
            result = await call(*args)
        except BaseException as error:
            end(run, inputs, None, error, error)
            raise
        succeeded(run, inputs, result)
        return result

    return awatched if is_async else watched


def tell_all(told: Listeners, event: object, error: BaseException | None) -> None:
    """Tell every listener, even after one raises. The first error stands; others become notes."""
    first = error
    for listener in told:
        try:
            listener(event)
        except Exception as raised:
            if first is None:
                first = raised
            elif raised is not first:
                name = getattr(listener, "__qualname__", "a hook")
                add_note(first, f"then {name} raised {type(raised).__name__}: {raised}")
    if first is not error and first is not None:
        raise first
