"""What a job requires of fan-out: the nodes that run for each item must be able to run as one."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterable

from hostloom.graph.build.blocks import collects
from hostloom.graph.build.graph import Graph
from hostloom.graph.node import Node
from hostloom.job.planning.order import Behind
from hostloom.job.planning.problems import Problems
from hostloom.job.planning.roles import gathers, resource_of


def branches_of(graph: Graph, nodes: Iterable[Node]) -> list[list[Node]]:
    """For each outermost block, those of `nodes` that run for each of its items.

    Its source isn't among them. That may be shared, or run earlier, and hand on a list.
    """
    found: dict[str, list[Node]] = {}
    for node in nodes if graph.blocks else ():
        if (source := graph.blocks.get(node.name, (node.name,))[0]) != node.name:
            found.setdefault(source, []).append(node)
    return list(found.values())


def join_after_changes(
    graph: Graph,
    nodes: Collection[Node],
    outputs: Container[str],
    behind: Behind,
    problems: Problems,
) -> None:
    """Put a whole branch after the changes that any of its nodes depends on.

    That is refused for a node whose value would then no longer be from before them.
    """
    collected = {one.source for node in nodes for one in node.params if collects(one)}
    for branch in branches_of(graph, nodes):
        changes = frozenset[str]().union(*(behind.get(node.name, ()) for node in branch))
        early = [node for node in branch if changes.difference(behind.get(node.name, ()))]
        seen = [
            node
            for node in early
            if node.name in collected or node.name in outputs or any(map(resource_of, node.params))
        ]
        for node in seen:
            change = min(changes.difference(behind.get(node.name, ())))
            problems.about_node(
                node,
                f"{node.name!r} should run before the change {change!r}, but shares items with a "
                "node that depends on it: give each its own Parallelizable",
            )
        if not seen:
            behind.update((node.name, changes) for node in early)


def check_blocks(
    graph: Graph, nodes: Iterable[Node], overrides: Iterable[str], problems: Problems
) -> None:
    for name in overrides:
        if (sources := graph.blocks.get(name, (name,))) != (name,):
            problems.add(
                f"{name!r} runs for each item, so it can't be overridden: try {sources[0]!r}"
            )
    for node in nodes if graph.blocks else ():
        for param in node.params:
            if gathers(param) and param.source in graph.blocks and not collects(param):
                text = f"{node.name!r} gathers {param.source!r}, which has a value for each item"
                problems.about_node(node, f"{text}: gather a node that collects it")
