"""Replaces the steps of each block with one step that runs them for every item.

Outside a block, the name of a node in it stands for the list of that node's values. So a `Collect`
parameter and an output read the name as any other, and whatever runs steps needs to know no more.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from heapq import heappop
from operator import itemgetter
from typing import Any

from hostloom.graph.build.graph import Graph
from hostloom.graph.node import Node
from hostloom.graph.run.fanout.block import Block
from hostloom.graph.run.schedule import Schedule, ScheduleState
from hostloom.graph.run.steps import Call, Step

# How a block is run: the call, the names it reads after the block's own, and whether it is async.
Runner = tuple[Call, tuple[str, ...], bool]


def in_turn(block: Block) -> Runner:
    """Runs one branch at a time."""
    if not block.awaits:
        return block.run, (), False
    from hostloom.graph.run.fanout.on_loop import run_on_loop

    return partial(run_on_loop, block, 1, True, None), (), True


def fold_blocks(
    steps: Sequence[Step],
    graph: Graph,
    outputs: Iterable[str],
    runner: Callable[[Block], Runner] = in_turn,
    depth: int = 0,
) -> list[Step]:
    """The steps, with each block as one step followed by one for each value collected from it.

    They keep their order, but that a block and its readers wait for all that the block reads.
    """
    if not graph.blocks:
        return list(steps)

    def source_of(name: str) -> str | None:
        sources = graph.blocks.get(name, ())
        return sources[depth] if len(sources) > depth else None

    inside: dict[str, list[Step]] = defaultdict(list)
    exports: dict[str, dict[str, None]] = defaultdict(dict)
    for step in steps:
        if (own := source_of(step.node.name)) is not None:
            inside[own].append(step)
        for name in step.reads:
            if (source := source_of(name)) not in (None, own):
                exports[source][name] = None
    made = {step.node.name for step in steps}
    for name in outputs:
        if name in made and (source := source_of(name)) is not None:
            exports[source][name] = None
    if not inside and not exports:
        return list(steps)

    folded: dict[str, list[Step]] = {}  # by source
    renamed = {}
    for source in {**inside, **exports}:
        members, names = inside[source], exports[source]
        start = next((step for step in members if step.node.name == source), None)
        others = [step for step in members if step is not start]
        branch = fold_blocks(others, graph, names, runner, depth + 1)
        block = Block(graph.nodes[source], start, branch, list(names))
        if start is None:  # the override has the name, and may be an iterator
            renamed[source] = f"<items of {source}>"
        folded[source] = _block_steps(block, members, runner, renamed)
    ordered: list[Step] = []
    for step in steps:
        own = source_of(step.node.name)
        for source in (own, *map(source_of, step.reads)):
            ordered += folded.pop(source or "", ())
        if own is None:
            ordered.append(step)
    if renamed:
        ordered = [_reading(step, renamed) for step in ordered]
    return _sorted(ordered)


def _block_steps(
    block: Block, members: list[Step], runner: Callable[[Block], Runner], renamed: dict[str, str]
) -> list[Step]:
    def own_node(name: str, params: Any = ()) -> Node:
        return Node(name, Any, params, call, block.source.origin, is_async, role="field")

    call, more, is_async = runner(block)
    name, reads = f"<each {block.source.name}>", (*block.reads, *more)
    params = tuple(p for step in members for p in step.node.params if p.source in reads)
    steps = [Step(own_node(name, params), call, reads, is_async, ())]
    for place, export in enumerate(block.exports):
        node = replace(own_node(renamed.get(export, export)), is_async=False)
        steps.append(Step(node, itemgetter(place), (name,), False, ()))
    return steps


def _reading(step: Step, renamed: dict[str, str]) -> Step:
    """The step reading the list of an overridden source's items. Its block reads the override."""
    reads = [
        name if step.node.name == f"<each {name}>" else renamed.get(name, name)
        for name in step.reads
    ]
    return replace(step, reads=tuple(reads))


def _sorted(steps: list[Step]) -> list[Step]:
    """Topologically, with ties broken by their present order."""
    state, order = ScheduleState(Schedule(steps, ()), {}), []
    while state.ready:
        order.append(steps[place := heappop(state.ready)])
        state.keep(place, None)
    return order
