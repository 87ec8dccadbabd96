"""Makes a graph of a recipe: chooses `@config` variants, and resolves namespaces and `bind`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from inspect import isasyncgenfunction, unwrap
from typing import Any

from hostloom.graph.build.absence import absence_problems, mentions_absent, with_absence
from hostloom.graph.build.blocks import Blocks, is_source
from hostloom.graph.build.discovery import Found, functions_of
from hostloom.graph.build.graph import Graph
from hostloom.graph.build.recipe import Part, Recipe
from hostloom.graph.build.wiring import declaration_problems, refuse, wire
from hostloom.graph.decorators.bindings import SourceBinding, bind
from hostloom.graph.decorators.conditions import Condition, variant_name
from hostloom.graph.decorators.expand import expand
from hostloom.graph.decorators.pipes import step_conditions
from hostloom.graph.marks import NOTHING, marks_of
from hostloom.graph.node import Node, Param, defined_at
from hostloom.graph.signature import NodeReader
from hostloom.graph.types.markers import collected_type, item_type, names_absent
from hostloom.suggest import did_you_mean


def conditions(recipe: Recipe) -> list[Condition]:
    """Every test of the config. Two configs that answer them alike give the same graph."""
    return [test for _, _, function in functions_of(recipe) for test in _tests(marks_of(function))]


def assemble(
    recipe: Recipe,
    *,
    select: Mapping[str, object] = NOTHING,
    adapt: Callable[[Node], Node] | None = None,
) -> Graph:
    """The checked graph, or a ValueError with a line for each problem.

    `select` chooses variants as the config does, but supplies no input. `adapt` may replace each
    node before the edges are checked.
    """
    assembly = _Assembly(recipe.parts, {**select, **recipe.config})
    assembly.read(functions_of(recipe))
    nodes = assembly.placed()
    refuse(assembly.problems)
    if adapt is not None:
        nodes = {name: adapt(node) for name, node in nodes.items()}
    configured = {name: nodes.pop(name) for name in recipe.config if name in nodes}
    inputs, problems = wire(nodes, configured)
    if recipe.declared_inputs is not None:
        problems += declaration_problems(recipe.declared_inputs, nodes, inputs, recipe.config)
    graph = Graph(
        nodes, inputs, assembly.unselected, assembly.read_by_unselected, assembly.params_beside
    )
    if cycles := graph.cycles():
        problems += cycles
    elif _uses_markers(nodes.values()):
        problems += _apply_markers(graph, nodes)
    if recipe.wrappers:
        problems += [
            f"node {name!r} is async, and node wrappers can't wrap an async node"
            for name, node in nodes.items()
            if node.is_async
        ]
    refuse(problems)
    return graph


def _uses_markers(nodes: Iterable[Node]) -> bool:
    """Whether the graph may have a block or an absent value. A plain class is quickly passed."""
    returned, read = {}, {}  # each distinct annotation, by its id
    for node in nodes:
        if type(node.type) is not type or node.type is object:
            returned[id(node.type)] = node.type
            if mentions_absent(node):
                return True
        if "absent_on" in node.marks:
            return True
        for param in node.params:
            if type(param.type) is not type:
                read[id(param.type)] = param.type
    if any(names_absent(one) or item_type(one) for one in returned.values()):
        return True
    return any(map(collected_type, read.values()))


def _apply_markers(graph: Graph, nodes: dict[str, Node]) -> list[str]:
    """Give the graph its blocks, and `nodes`, which are the graph's, their rules for absence."""
    blocks = Blocks(graph.order(nodes, ()))
    graph.blocks = blocks.sources
    for name in blocks.sources:
        if is_source(name, blocks.sources):
            node = nodes[name]
            is_async = node.is_async or isasyncgenfunction(unwrap(node.origin))
            nodes[name] = replace(node, gives_items=True, is_async=is_async)
    changed = list(with_absence(graph.order(nodes, ()), blocks.sources))
    nodes.update({node.name: node for node in changed})
    return blocks.problems + [line for node in changed for line in absence_problems(node)]


def _tests(marks: Mapping[str, Any]) -> list[Condition]:
    own = [choice.condition for choice in marks.get("config", ()) if choice.condition]
    return own + step_conditions(marks)


def _qualified(part: Part, name: str) -> str:
    return name if part.namespace is None else f"{part.namespace}.{name}"


class _Assembly:
    """The nodes of one build, as its functions are read and given their full names."""

    def __init__(self, parts: Iterable[Part], config: Mapping[str, object]) -> None:
        self.problems: list[str] = []
        self.unselected: dict[str, frozenset[str]] = {}
        self.read_by_unselected: set[str] = set()
        self._config = config
        self._reader = NodeReader()
        self._chosen: list[tuple[Part, Node]] = []  # under their names within their namespace
        self._passed_over: list[tuple[Part, Node]] = []
        self._keys: dict[str, frozenset[str]] = {}  # by full name: what its variants test
        # The names in `bind` that nothing has read yet.
        self._unused = {part: set(part.bind) for part in parts if part.bind}

    @cached_property
    def _parts(self) -> dict[str, Part]:
        """By full name, for every node that any variant makes."""
        everything = (*self._chosen, *self._passed_over)
        return {_qualified(part, node.name): part for part, node in everything}

    def read(self, functions: list[Found]) -> None:
        variants: dict[str, list[Found]] = {}
        for part, name, function in functions:
            marks = marks_of(function)
            if "config" in marks:
                name = variant_name(name, marks["config"])
                variants.setdefault(_qualified(part, name), []).append((part, name, function))
            else:
                self._read(part, name, function, marks)
        for rivals in variants.values():
            choices = [marks_of(function)["config"] for _, _, function in rivals]
            tests = [[choice.condition for choice in own] for own in choices]
            keys = frozenset(key for own in tests for test in own if test for key in test.keys)
            holds = [all(test.holds(self._config) for test in own if test) for own in tests]
            taken = any(held and all(own) for held, own in zip(holds, tests, strict=True))
            for found, held, own in zip(rivals, holds, tests, strict=True):
                if held and (all(own) or not taken):
                    self._read(*found, marks_of(found[2]), keys)
                else:
                    self._pass_over(*found, keys)

    def placed(self) -> dict[str, Node]:
        """The chosen nodes under their full names, reading full names."""
        nodes: dict[str, Node] = {}
        for part, node in self._chosen:
            if part.namespace is not None or part.bind:
                node = self._place(part, node)
            if node.name in self._keys:
                node = replace(node, config_keys=self._keys[node.name])
            if (other := nodes.setdefault(node.name, node)) is not node:
                both = " and by ".join(sorted(defined_at(one.origin) for one in (other, node)))
                self.problems.append(f"node {node.name!r} is defined twice: by {both}")
        for part, node in self._passed_over:
            self.read_by_unselected.update(p.source for p in self._place(part, node).params)
        self.unselected = {name: keys for name, keys in self._keys.items() if name not in nodes}
        everything = (*self._chosen, *self._passed_over)
        for part, names in self._unused.items():
            read = {p.source for own, node in everything if own is part for p in node.params}
            self.problems += [
                f"bind: no parameter reads {name!r}{did_you_mean(name, read)}" for name in names
            ]
        return nodes

    def params_beside(self, function: Callable[..., Any], beside: str) -> tuple[Param, ...]:
        node = self._place(self._parts[beside], self._reader.node("", function))
        if node.function is not function:
            raise ValueError(f"{defined_at(function)} can't read a name that is bound to a value()")
        return node.params

    def _read(
        self,
        part: Part,
        name: str,
        function: Any,
        marks: Mapping[str, Any],
        keys: frozenset[str] = frozenset(),
    ) -> None:
        try:
            node = self._reader.node(name, function)
            if not marks:
                self._chosen.append((part, node))
                return
            nodes = expand(node, self._reader, self._config)
        except ValueError as error:
            self.problems.append(str(error))
            return
        self._chosen += [(part, node) for node in nodes]
        keys = keys.union(*(test.keys for test in step_conditions(marks)))
        for node in nodes if keys else ():
            self._note(part, node.name, keys)

    def _pass_over(self, part: Part, name: str, function: Any, keys: frozenset[str]) -> None:
        names = [name]
        with suppress(ValueError):  # its faults matter only to a config that chooses it
            nodes = expand(self._reader.node(name, function), self._reader, self._config)
            self._passed_over += [(part, node) for node in nodes]
            names = [node.name for node in nodes]
        for name in names:
            self._note(part, name, keys)

    def _note(self, part: Part, name: str, keys: frozenset[str]) -> None:
        name = _qualified(part, name)
        self._keys[name] = keys.union(self._keys.get(name, ()))

    def _place(self, part: Part, node: Node) -> Node:
        params, constants = [], {}
        for param in node.params:
            binding, own = part.bind.get(param.source), _qualified(part, param.source)
            if binding is None:
                params.append(replace(param, source=own) if own in self._parts else param)
                continue
            self._unused[part].discard(param.source)
            if isinstance(binding, SourceBinding):
                param = replace(param, source=binding.source, required=True)
            else:
                constants[param.name] = binding
            params.append(param)
        name = _qualified(part, node.name)
        node = replace(node, name=name, params=tuple(params), namespace=part.namespace)
        return bind(node, constants) if constants else node
