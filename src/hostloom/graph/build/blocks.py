"""Finds the nodes that run once for each item of a `Parallelizable`, and checks what they read.

A *source* is a node that gives items. Its *block* is the source and all that depends on it, up to
the `Collect` parameters. One item's pass through the block is a *branch*.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from hostloom.graph.node import Node, Param, defined_at
from hostloom.graph.types.markers import collected_type, item_type

Sources = tuple[str, ...]  # those of the blocks that a node is in, outermost first


def collects(param: Param) -> bool:
    """Whether the parameter is annotated `Collect[T]`."""
    return collected_type(param.type) is not None


class Blocks:
    """`sources` has each node that is in a block. The graph is sound if `problems` is empty."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        """`nodes` are all of a graph's, in topological order."""
        self.sources: dict[str, Sources] = {}
        self.problems: list[str] = []
        self._nodes: dict[str, Node] = {}
        self._entered_by: dict[str, str] = {}  # the dependency that put a node in its block
        for node in nodes:
            self._nodes[node.name] = node
            self._place(node)
        if not self.problems:
            self._refuse_waiting_for_itself()

    def _seen_through(self, param: Param) -> Sources:
        """The blocks that a node is in because of this parameter."""
        sources = self.sources.get(param.source, ())
        return sources[:-1] if sources and collects(param) else sources

    def _place(self, node: Node) -> None:
        deepest: Sources = ()
        for param in node.params:
            if param.source in self._nodes and param.source not in self.sources and collects(param):
                self._refuse(
                    node,
                    f"{node.name}.{param.name} is a Collect, but {param.source} depends on no "
                    "Parallelizable that is still to be collected",
                )
            sources = self._seen_through(param)
            shared = min(len(sources), len(deepest))
            if sources[:shared] != deepest[:shared]:
                first = self._path(deepest[-1], self._entered_by[node.name])
                second = self._path(sources[-1], param.source)
                self._refuse(
                    node,
                    f"{node.name} reads the items of two blocks, by {first} and by {second}: "
                    "collect one of them, or have one source read the other's item",
                )
            elif len(sources) > len(deepest):
                deepest, self._entered_by[node.name] = sources, param.source
        for marked in sorted(node.marks.keys() & {"changes", "verdict"}) if deepest else ():
            self._refuse(
                node,
                f"{node.name} is marked @{marked}, so it can't run for each item, as it would by "
                f"{self._path(deepest[-1], node.name)}: read the items through Collect",
            )
        if deepest and "writes_path" in node.marks:
            paths = [self._seen_through(param) for param in node.params if param.name == "path"]
            if paths != [deepest]:
                self._refuse(
                    node,
                    f"{node.name} would write every item of {deepest[-1]} to one file: give "
                    "path=source(...) a node that names a file for each item, or save a Collect",
                )
        if item_type(node.type) is not None:
            deepest = (*deepest, node.name)
            if "changes" in node.marks:
                self._refuse(node, f"{node.name} is marked @changes, so it can't be Parallelizable")
        if deepest:
            self.sources[node.name] = deepest

    def _refuse_waiting_for_itself(self) -> None:
        """A block runs as one step, so nothing in it may need what is collected from it."""
        reads: dict[Sources, dict[Sources, tuple[str, str]]] = defaultdict(dict)
        for node in self._nodes.values():
            for param in node.params:
                depth = len(self._seen_through(param))
                reader, read = self._step(node.name, depth), self._step(param.source, depth)
                reads[reader][read] = (param.source, node.name)
        try:
            TopologicalSorter(reads).prepare()
        except CycleError as error:
            cycle = error.args[1]
            edges = [reads[reader][read] for read, reader in pairwise(cycle)]
            start = next(at for at, step in enumerate(cycle) if step[0] == "block")
            names = [name for edge in (*edges[start:], *edges[:start]) for name in edge]
            path = [name for name, after in pairwise([*names, None]) if name != after]
            self._refuse(
                self._nodes[names[-1]],
                f"{names[-1]} runs for each item of {cycle[start][1]}, but needs all of them "
                f"collected first, by {' -> '.join(map(str, path))}: compute it after the "
                "Collect, or in a second block",
            )

    def _step(self, name: str, depth: int) -> Sources:
        """What runs the node, as seen from within `depth` blocks: a deeper block, or itself."""
        sources = self.sources.get(name, ())
        return ("block", sources[depth]) if len(sources) > depth else ("node", name)

    def _path(self, source: str, name: str) -> str:
        path = [name]
        while path[-1] != source:
            path.append(self._entered_by[path[-1]])
        return " -> ".join(reversed(path))

    def _refuse(self, node: Node, problem: str) -> None:
        self.problems.append(f"{problem}; see {defined_at(node.origin)}")


def is_source(name: str, blocks: Mapping[str, Sources]) -> bool:
    """Whether the node gives the items of a block."""
    return name in blocks and blocks[name][-1] == name
