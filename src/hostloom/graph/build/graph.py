"""A built graph: its nodes, inputs, order and lineage. Nothing recurses, so any depth works."""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from heapq import heapify, heappop, heappush
from typing import Any

from hostloom.graph.node import InputView, Node, Param, defined_at
from hostloom.suggest import hints

_CYCLE_SHOWN = 50  # names


@dataclass(eq=False, repr=False)
class Graph:
    nodes: Mapping[str, Node]
    inputs: Mapping[str, InputView]  # in name order
    unselected: Mapping[str, frozenset[str]]  # no variant gave the name -> the keys they test
    read_by_unselected: set[str]
    # A function's parameters, read as those of the named node are.
    params_of: Callable[[Callable[..., Any], str], tuple[Param, ...]]

    def __post_init__(self) -> None:
        # For each node that runs once an item, the sources of its blocks, outermost first.
        self.blocks: Mapping[str, tuple[str, ...]] = {}
        # A node is listed once for each of its parameters that reads the name.
        self._readers: dict[str, list[str]] = {}
        nodes, readers, waiting = self.nodes, self._readers, {}
        for name, node in nodes.items():
            count = 0
            for param in node.params:
                if (source := param.source) in readers:
                    readers[source].append(name)
                else:
                    readers[source] = [name]
                count += source in nodes
            waiting[name] = count
        self._order = self._released(waiting)

    def __contains__(self, name: object) -> bool:
        return name in self.nodes or name in self.inputs

    def names(self) -> list[str]:
        return sorted([*self.nodes, *self.inputs])

    def type_of(self, name: str) -> Any:
        return (self.nodes.get(name) or self.inputs[name]).type

    def ends(self) -> list[str]:
        """The nodes that nothing reads, sorted."""
        return sorted(self.nodes.keys() - self._readers.keys())

    def order(self, outputs: Iterable[str], given: Container[str]) -> list[Node]:
        """The nodes that the outputs need, in the order they run. `given` ones cut the walk."""
        nodes = self.nodes
        needed = {name for name in outputs if name in nodes and name not in given}
        pending, cut = list(needed), False
        while pending:
            for param in nodes[pending.pop()].params:
                source = param.source
                if source not in needed and source in nodes:
                    if source in given:
                        cut = True
                    else:
                        needed.add(source)
                        pending.append(source)
        # With all that they read among them, nodes keep the order they have in the whole graph.
        if len(needed) == len(nodes):
            names = self._order
        else:
            names = self._sorted(needed) if cut else sorted(needed, key=self._rank.__getitem__)
        return [nodes[name] for name in names]

    def upstream(self, names: Iterable[str]) -> set[str]:
        return _reached(names, self._sources)

    def downstream(self, names: Iterable[str]) -> set[str]:
        return _reached(names, lambda name: self._readers.get(name, ()))

    def path(self, upstream: str, downstream: str) -> list[str]:
        between = self.downstream([upstream]) & self.upstream([downstream])
        return [*(between - self.nodes.keys()), *self._sorted(between & self.nodes.keys())]

    def cycles(self) -> list[str]:
        """A line naming each of some cycles that share no node; none if there is no cycle."""
        if len(self._order) == len(self.nodes):
            return []
        stuck = self.nodes.keys() - self._order
        lines, walked = [], set[str]()
        for name in sorted(stuck):
            trail = []
            while name not in walked:
                walked.add(name)
                trail.append(name)
                name = min(source for source in self._sources(name) if source in stuck)
            if name in trail:
                loop = trail[trail.index(name) :]
                shown = loop if len(loop) <= _CYCLE_SHOWN else [*loop[:_CYCLE_SHOWN], "..."]
                where = defined_at(self.nodes[name].origin)
                lines.append(
                    f"cycle: {' -> '.join([*shown, name])}, each reading the next; see {where}"
                )
        return lines

    def resolve(self, outputs: Iterable[Any]) -> tuple[list[str], list[str]]:
        """The names that the outputs mean, each once, and a line for each that means none.

        Raises TypeError, with all the lines, if one is malformed or means several nodes.
        """
        names: dict[str, None] = {}
        lines, unknown, malformed = [], set(), False
        for output in outputs:
            if isinstance(output, str):
                if output in self:
                    names[output] = None
                elif output in self.unselected:
                    lines.append(self.why_unselected(output))
                else:
                    unknown.add(output)
            elif not callable(output):
                malformed = True
                lines.append(f"an output is a name or a function, not a {type(output).__name__}")
            elif len(made := self._made_by(output)) == 1:
                names[made[0]] = None
            elif made:
                malformed = True
                listed = ", ".join(map(repr, made))
                lines.append(
                    f"{_called(output)} makes several nodes, so pass their names: {listed}"
                )
            else:
                lines.append(f"no node of this graph comes from the function {_called(output)}")
        lines += self.unknown_names("outputs", unknown)
        if malformed:
            raise TypeError("\n".join(sorted(set(lines))))
        return list(names), lines

    def unknown_names(self, what: str, names: Iterable[str]) -> list[str]:
        """A line for each of `names` that the graph lacks."""
        if not (unknown := [name for name in names if name not in self]):
            return []
        return [f"unknown {what}: {name!r}{hint}" for name, hint in hints(unknown, self.names())]

    def why_unselected(self, name: str) -> str:
        keys = ", ".join(map(repr, sorted(self.unselected[name])))
        return f"no @config variant of {name!r} matches (chosen by {keys})"

    def _made_by(self, function: Any) -> list[str]:
        made = self._by_origin.get(_identity(function), [])
        alike = [
            node
            for node in made
            if node.name.removeprefix(f"{node.namespace}.") == getattr(function, "__name__", None)
        ]
        return sorted(node.name for node in (alike if len(alike) == 1 else made))

    @cached_property
    def _by_origin(self) -> dict[object, list[Node]]:
        made: dict[object, list[Node]] = {}
        for node in self.nodes.values():
            if node.role in ("function", "relay"):
                made.setdefault(_identity(node.origin), []).append(node)
        return made

    @cached_property
    def _rank(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self._order)}

    def _sources(self, name: str) -> list[str]:
        return [param.source for param in self.nodes[name].params] if name in self.nodes else []

    def _sorted(self, names: Collection[str]) -> list[str]:
        """Topologically, with ties broken by name."""
        counts = {name: sum(one in names for one in self._sources(name)) for name in names}
        return self._released(counts)

    def _released(self, waiting: dict[str, int]) -> list[str]:
        """The names in topological order, from each one's count of dependencies.

        Those on or behind a cycle are left out.
        """
        readers, order = self._readers, []
        ready = [name for name, count in waiting.items() if not count]
        heapify(ready)
        while ready:
            order.append(name := heappop(ready))
            for reader in readers.get(name, ()):
                if reader in waiting:
                    waiting[reader] = left = waiting[reader] - 1
                    if not left:
                        heappush(ready, reader)
        return order


def _reached(start: Iterable[str], onward: Callable[[str], Iterable[str]]) -> set[str]:
    reached = set(start)
    pending = list(reached)
    while pending:
        new = set(onward(pending.pop())) - reached
        reached |= new
        pending += new
    return reached


def _identity(function: Any) -> object:
    """A key for a function. `id` won't do: a bound method is new at each lookup."""
    return id(getattr(function, "__func__", function)), id(getattr(function, "__self__", None))


def _called(function: object) -> str:
    name = getattr(function, "__qualname__", type(function).__name__)
    return repr(f"{getattr(function, '__module__', '?')}.{name}")
