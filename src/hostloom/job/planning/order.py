"""The order of a host's guards, changes and checks, as edges beside the graph's own.

An ordering edge is no dependency: it passes no value, and makes no verdict a check.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter
from heapq import heappop, heappush
from itertools import pairwise

from hostloom.graph.node import Node
from hostloom.job.planning.roles import change_of, is_verdict

Edges = dict[str, list[str]]  # a node -> the nodes that must run before it


def ordering_edges(nodes: Sequence[Node], behind: Mapping[str, frozenset[str]]) -> Edges:
    """Each change waits for the one before it, and for every verdict that can run by then."""
    changes = [node.name for node in nodes if change_of(node)]
    place = {name: at for at, name in enumerate(changes)}
    edges: Edges = {name: [] for name in changes}
    for earlier, later in pairwise(changes):
        edges[later].append(earlier)
    for node in filter(is_verdict, nodes):
        last = max((place.get(change, -1) for change in behind.get(node.name, ())), default=-1)
        if last + 1 < len(changes) and node.name not in edges:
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
