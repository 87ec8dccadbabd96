"""The order of a host's guards, changes and checks, as edges beside the graph's own.

An ordering edge is no dependency: it passes no value, and makes no verdict a check.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from graphlib import TopologicalSorter
from heapq import heappop, heappush
from inspect import unwrap
from itertools import pairwise

from hostloom.graph.build.discovery import functions_of, subdag_recipe
from hostloom.graph.build.graph import Graph
from hostloom.graph.build.recipe import Part, Recipe
from hostloom.graph.marks import marks_of
from hostloom.graph.node import Node
from hostloom.job.planning.roles import change_of, is_temporary, is_verdict

Behind = dict[str, frozenset[str]]  # each node that is a change or depends on any -> those changes
Edges = dict[str, list[str]]  # a node -> the nodes that must run before it


def as_written(recipe: Recipe, graph: Graph) -> list[str]:
    """The graph's changes by where they are written: modules as given, and each from its top."""
    places = dict(_places(recipe))
    changes = [node for node in graph.nodes.values() if change_of(node)]
    last = (len(places),)
    changes.sort(key=lambda node: places.get((node.origin, node.name.rpartition(".")[0]), last))
    return [node.name for node in changes]


def _places(
    recipe: Recipe, outer: str = ""
) -> Iterator[tuple[tuple[object, str], tuple[int, ...]]]:
    """Each function with its namespace, and its place. A subdag's come just before its reader."""
    modules: dict[tuple[Part, str], int] = {}
    for number, (part, name, function) in enumerate(functions_of(recipe)):
        if function not in part.functions:
            number = modules.setdefault((part, function.__module__), number)
        marks = marks_of(function)
        if "changes" in marks or "subdag" in marks:
            namespace = ".".join(filter(None, (outer, part.namespace)))
            place = number, unwrap(function).__code__.co_firstlineno
            yield (function, namespace), (*place, 1)
            if subdag := marks.get("subdag"):
                for key, inner in _places(subdag_recipe(recipe, subdag, name), namespace):
                    yield key, (*place, 0, *inner)


def order_changes(written: Sequence[Node], behind: Behind) -> list[str]:
    """Each after those it depends on, and otherwise as written.

    A temporary comes just before the first per-host change that it doesn't depend on.
    """
    names = {node.name for node in written}
    edges = {node.name: sorted(behind[node.name] & names - {node.name}) for node in written}
    temporaries = [node for node in written if is_temporary(node)]
    bracketed = [node for node in written if not is_temporary(node) and not _is_once(node)]
    for temporary in temporaries:
        for node in bracketed:
            if node.name not in behind[temporary.name]:
                edges[node.name].append(temporary.name)
    others = [node for node in written if not is_temporary(node)]
    at = others.index(bracketed[0]) if bracketed else len(others)
    written = [*others[:at], *temporaries, *others[at:]]
    return [node.name for node in in_order(written, edges)]


def ordering_edges(
    nodes: Sequence[Node], changes: Sequence[str], behind: Behind, only_verdicts: bool
) -> Edges:
    """Each change waits for the one before it, and for every other node that can run by then."""
    place = {name: at for at, name in enumerate(changes)}
    edges: Edges = {name: [] for name in changes}
    for earlier, later in pairwise(changes):
        edges[later].append(earlier)
    for node in filter(is_verdict, nodes) if only_verdicts else nodes:
        last = max((place.get(change, -1) for change in behind.get(node.name, ())), default=-1)
        if node.name not in place:
            edges[node.name] = [changes[last]] if last >= 0 else []
            if last + 1 < len(changes):
                edges[changes[last + 1]].append(node.name)
    return edges


def in_order(nodes: Sequence[Node], edges: Edges) -> list[Node]:
    """Each after what it reads and what `edges` put before it, and otherwise as given."""
    place = {node.name: at for at, node in enumerate(nodes)}
    sorter: TopologicalSorter[int] = TopologicalSorter()
    for at, node in enumerate(nodes):
        earlier = (*(param.source for param in node.params), *edges.get(node.name, ()))
        sorter.add(at, *(place[name] for name in earlier if name in place))
    sorter.prepare()
    ready: list[int] = []
    ordered = []
    while sorter.is_active():
        for at in sorter.get_ready():
            heappush(ready, at)
        sorter.done(at := heappop(ready))
        ordered.append(nodes[at])
    return ordered


def _is_once(node: Node) -> bool:
    return (change := change_of(node)) is not None and change.once
