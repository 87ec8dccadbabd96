"""`with_executor`: sends a block's branches to an executor, and brings back what happened there.

A batch that stays in this process runs the plan's own steps. One that is pickled carries the recipe
instead, from which the worker makes the same plan, once. Hooks stay here: the worker records the
nodes' events, and they are told to the hooks when the batch is back.
"""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, Future
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache, partial
from time import time_ns
from types import MappingProxyType
from typing import Any

from hostloom.graph.build.assemble import assemble
from hostloom.graph.build.recipe import Recipe
from hostloom.graph.hooks import Hook, NodeEnd, NodeStart, Run, listeners, tell_all
from hostloom.graph.notes import add_note
from hostloom.graph.reloads import refuse_stale_workers
from hostloom.graph.run.context import Settings, thread_settings, with_settings
from hostloom.graph.run.fanout.batches import Batches, BatchResult, run_batch
from hostloom.graph.run.fanout.block import Block, BlockRun, Row
from hostloom.graph.run.fanout.on_loop import RunBatch, run_branch
from hostloom.graph.run.fanout.sent_errors import SentError
from hostloom.graph.run.loop import Values
from hostloom.graph.run.request import Request
from hostloom.graph.run.steps import RUN
from hostloom.graph.run.threads import BlockThreads

Event = tuple[Any, ...]  # the fields of a node's event, with the node's name for its view
BlocksOf = Callable[[Request], Mapping[str, Block]]

_EVENTS: ContextVar[list[Event]] = ContextVar("_EVENTS")  # those of the batch that is running


class _Recorder(Hook):
    """Stands in for the user's hooks on a worker."""

    def __init__(self, wants_values: bool) -> None:
        self.wants_values = wants_values

    def before_node(self, event: NodeStart) -> None:
        self._record(event, ())

    def after_node(self, event: NodeEnd) -> None:
        self._record(event, (event.ok, event.result if self.wants_values else None))

    def _record(self, event: NodeStart | NodeEnd, ending: tuple[object, ...]) -> None:
        inputs = dict(event.inputs) if self.wants_values else {}
        _EVENTS.get().append((event.node.name, inputs, event.cache, event.item, time_ns(), *ending))


@dataclass(frozen=True)
class SentPlan:
    """All that a worker needs to make a plan again. Two are equal if they have one `key`."""

    key: bytes
    recipe: Recipe = field(compare=False)
    names: tuple[Any, ...] = field(compare=False)  # the outputs, inputs and overrides
    blocks_of: BlocksOf = field(compare=False)

    @lru_cache(8)  # noqa: B019 (a worker is meant to keep its last few plans)
    def blocks(self) -> Mapping[str, Block]:
        return self.blocks_of(Request(assemble(self.recipe), self.recipe, *self.names))


class Sender:
    """Runs one plan's outermost blocks on its recipe's executor."""

    def __init__(self, request: Request, executor: Executor, blocks_of: BlocksOf) -> None:
        recipe = request.recipe
        self.executor, self._nodes = executor, request.graph.nodes
        self.in_flight = recipe.in_flight
        self._before = listeners(recipe.hooks, "before_node")
        self._after = listeners(recipe.hooks, "after_node")
        wants_values = any(hook.wants_values for hook in recipe.hooks)
        hooks = (_Recorder(wants_values),) if self._before or self._after else ()
        recipe = recipe._replace(hooks=hooks, executor=None, threads=None, result_builder=None)
        names = request.outputs, dict.fromkeys(request.inputs), dict.fromkeys(request.overrides)
        self.plan = SentPlan(os.urandom(16), recipe, names, blocks_of)

    def run(self, block: Block, *args: Any) -> list[Any]:
        """The step of a block on the sync driver. `BlockThreads` may follow its arguments."""
        refuse_stale_workers(self.executor)
        own = len(block.reads)
        return _SentBatches(self, BlockRun(block, args[:own]), *args[own:]).collected()

    def batches(self, run: BlockRun) -> RunBatch:
        """What runs a batch of the block's branches for the async driver."""
        refuse_stale_workers(self.executor)

        async def sent(first: int, items: list[object]) -> BatchResult:
            future = self.submit(run, first, items)
            await asyncio.gather(asyncio.wrap_future(future), return_exceptions=True)
            return self.receive(run, future, first)

        return sent

    def submit(self, run: BlockRun, first: int, items: list[object]) -> Future[Any]:
        # One object and no arguments: Dask would look through those for tasks and keys.
        batch = _Batch(self.plan, run.block, run.shared, first, items, thread_settings())
        return self.executor.submit(batch)

    def receive(self, run: BlockRun, future: Future[Any], first: int) -> BatchResult:
        """What a finished batch gave, once the hooks have been told of it."""
        try:
            result: BatchResult = future.result()
        except Exception as error:
            where = f"from index {first} of {run.block.source.name!r}"
            add_note(error, f"while the executor had the items {where}, or their results")
            return BatchResult(error=error)
        if isinstance(result, _SentResult):
            if result.sent_error is not None:
                result.error = result.sent_error.rebuilt()
            self._replay(run, first, result)
        return result

    def _replay(self, run: BlockRun, first: int, result: _SentResult) -> None:
        own_error = result.error
        for name, inputs, cache, item, when, *ending in result.events:
            start = run.shared[RUN].id, self._nodes[name].view, MappingProxyType(inputs), cache
            try:
                if ending:
                    ok, value = ending
                    error = None if ok else own_error
                    tell_all(self._after, NodeEnd(*start, ok, error, value, item, when), error)
                else:
                    tell_all(self._before, NodeStart(*start, item, when), None)
            except Exception as raised:
                if item[0] - first < len(result.rows):  # ahead of any other failure
                    del result.rows[item[0] - first :]
                    result.error = raised


class _SentBatches(Batches):
    def __init__(self, sender: Sender, run: BlockRun, threads: BlockThreads | None = None) -> None:
        super().__init__(run, sender.in_flight, threads)
        self._sender = sender

    def submit(self, first: int, items: list[object]) -> Future[Any]:
        return self._sender.submit(self.run, first, items)

    def result(self, future: Future[Any], first: int) -> BatchResult:
        return self._sender.receive(self.run, future, first)


@dataclass
class _SentResult(BatchResult):
    events: list[Event] = field(default_factory=list)
    sent_error: SentError | None = None


@dataclass(eq=False, repr=False)
class _Batch:
    """What the executor calls. In another process, `block` is the name of the block's source."""

    plan: SentPlan
    block: Block | str
    shared: Values
    first: int
    items: list[object]
    settings: Settings

    def __call__(self) -> BatchResult:
        if isinstance(self.block, Block):
            return self._run(self.block, self.shared, BatchResult())
        block, result = self.plan.blocks()[self.block], _SentResult()
        shared = (
            {**self.shared, RUN: Run((), (), None, None)} if RUN in block.shared else self.shared
        )
        token = _EVENTS.set(result.events)
        self._run(block, shared, result)
        _EVENTS.reset(token)
        if RUN in shared:
            shared[RUN].close_cache()
        if result.error is not None:
            result.sent_error, result.error = SentError.of(result.error), None
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        source = self.block if isinstance(self.block, str) else self.block.source.name
        shared = {name: value for name, value in self.shared.items() if name != RUN}
        return _Batch, (self.plan, source, shared, self.first, self.items, self.settings)

    def __dask_tokenize__(self) -> bytes:
        return os.urandom(16)  # or Dask would pickle it to name it, and run equal batches once

    def _run(self, block: Block, shared: Values, result: BatchResult) -> BatchResult:
        def on_own_loop(index: int, item: object) -> Row:
            return asyncio.run(run_branch(block, shared, index, item))

        branch = on_own_loop if block.branch_awaits else partial(block.branch, shared)
        return with_settings(self.settings, run_batch, branch, self.first, self.items, result)
