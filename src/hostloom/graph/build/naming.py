"""Reads a recipe's functions as nodes: chooses `@config` variants, and gives names in full."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from hostloom.graph.build.discovery import Found, functions_of, subdag_recipe
from hostloom.graph.build.recipe import Part, Recipe
from hostloom.graph.build.wiring import refuse
from hostloom.graph.decorators.bindings import SourceBinding, bind
from hostloom.graph.decorators.conditions import variant_name
from hostloom.graph.decorators.expand import expand
from hostloom.graph.decorators.pipes import step_conditions
from hostloom.graph.decorators.resolve import resolved_marks
from hostloom.graph.marks import marks_of
from hostloom.graph.node import Node, Param, defined_at
from hostloom.graph.signature import NodeReader
from hostloom.suggest import did_you_mean


def _qualified(part: Part, name: str) -> str:
    return name if part.namespace is None else f"{part.namespace}.{name}"


class Assembly:
    """The nodes of one build, as its functions are read and given their full names."""

    def __init__(
        self, recipe: Recipe, select: Mapping[str, object], within: tuple[object, ...] = ()
    ) -> None:
        """`within` are the functions whose `@subdag` this is, outermost first."""
        self.problems: list[str] = []
        self.unselected: dict[str, frozenset[str]] = {}
        self.read_by_unselected: set[str] = set()
        self._recipe, self._select, self._within = recipe, select, within
        self._config = {**select, **recipe.config}
        self._reader = NodeReader()
        self._chosen: list[tuple[Part, Node]] = []  # under their names within their namespace
        self._passed_over: list[tuple[Part, Node]] = []
        self._keys: dict[str, frozenset[str]] = {}  # by full name: what its variants test
        # The names in `bind` that nothing has read yet.
        self._unused = {part: set(part.bind) for part in recipe.parts if part.bind}
        self._subdags: dict[str, tuple[Assembly, str]] = {}  # by full name, with the name in there
        self._functions = functions_of(recipe)
        self._made_by: dict[int, object] = {}  # by a node's id, if that isn't its origin
        self._choose(self._functions)

    @cached_property
    def _parts(self) -> dict[str, Part]:
        """By full name, for every node that any variant makes."""
        everything = (*self._chosen, *self._passed_over)
        return {_qualified(part, node.name): part for part, node in everything}

    def _choose(self, functions: list[Found]) -> None:
        variants: dict[str, list[Found]] = {}
        for part, name, function in functions:
            marks = marks_of(function)
            if "config" in marks:
                name = variant_name(name, marks["config"])
                variants.setdefault(_qualified(part, name), []).append((part, name, function))
            elif marks:
                self._read(part, name, function)
            else:
                self._read_plain(part, name, function)
        for rivals in variants.values():
            choices = [marks_of(function)["config"] for _, _, function in rivals]
            tests = [[choice.condition for choice in own] for own in choices]
            keys = frozenset(key for own in tests for test in own if test for key in test.keys)
            holds = [all(test.holds(self._config) for test in own if test) for own in tests]
            taken = any(held and all(own) for held, own in zip(holds, tests, strict=True))
            for found, held, own in zip(rivals, holds, tests, strict=True):
                if held and (all(own) or not taken):
                    self._read(*found, keys)
                else:
                    self._pass_over(*found, keys)

    def placed(self) -> dict[str, Node]:
        """The chosen nodes under their full names, reading full names."""
        nodes: dict[str, Node] = {}
        for part, node in self._overriding() if self._recipe.module_overrides else self._chosen:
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
            where = f"{defined_at(self._within[-1])}: @subdag" if self._within else "bind"
            self.problems += [
                f"{where}: no parameter reads {name!r}{did_you_mean(name, read)}"
                for name in names
                if not (self._within and name in self._recipe.config)
            ]
        return nodes

    def params_beside(self, function: Callable[..., Any], beside: str) -> tuple[Param, ...]:
        """The function's parameters, reading what those of the node `beside` would."""
        node = self._reader.node("", function)
        if beside in self._subdags:
            inner, name = self._subdags[beside]
            node = replace(node, params=inner.params_beside(function, name))
        node = self._place(self._parts[beside], node)
        if node.function is not function:
            raise ValueError(f"{defined_at(function)} can't read a name that is bound to a value()")
        return node.params

    def _overriding(self) -> list[tuple[Part, Node]]:
        """The chosen nodes, less those whose names a later module gives too."""
        ranks, rank, previous = {}, 0, None
        for part, _, function in self._functions:
            rank += previous != (previous := (part, function.__module__))
            ranks[part, id(function)] = rank
        ranked = [
            (ranks[part, id(self._made_by.get(id(node), node.origin))], _qualified(part, node.name))
            for part, node in self._chosen
        ]
        last = {name: rank for rank, name in sorted(ranked)}
        pairs = zip(self._chosen, ranked, strict=True)
        return [chosen for chosen, (rank, name) in pairs if last[name] == rank]

    def _read_plain(self, part: Part, name: str, function: Any) -> None:
        try:
            self._chosen.append((part, self._reader.node(name, function)))
        except ValueError as error:
            self.problems.append(str(error))

    def _read(
        self, part: Part, name: str, function: Any, keys: frozenset[str] = frozenset()
    ) -> None:
        try:
            marks = resolved_marks(function, self._recipe.config)
            nodes = self._nodes_of(part, name, function, marks)
        except ValueError as error:
            self.problems += str(error).splitlines()
            return
        self._chosen += [(part, node) for node in nodes]
        keys = keys.union(*(test.keys for test in step_conditions(marks)))
        for node in nodes if keys else ():
            self._note(part, node.name, keys | node.config_keys)

    def _pass_over(self, part: Part, name: str, function: Any, keys: frozenset[str]) -> None:
        names, subdags = [name], self._subdags.copy()
        with suppress(ValueError):  # its faults matter only to a config that chooses it
            marks = resolved_marks(function, self._recipe.config)
            nodes = self._nodes_of(part, name, function, marks)
            self._passed_over += [(part, node) for node in nodes]
            names = [node.name for node in nodes]
        self._subdags = subdags
        for name in names:
            self._note(part, name, keys)

    def _nodes_of(
        self, part: Part, name: str, function: Any, marks: Mapping[str, Any]
    ) -> list[Node]:
        """A decorated function's nodes, under their names within `part`."""
        plain = replace(self._reader.node(name, function), marks=marks)
        if (subdag := marks.get("subdag")) is None:
            return expand(plain, self._reader, self._config)
        if function in self._within:
            raise ValueError(f"{defined_at(function)}: its @subdag includes the function itself")
        recipe = subdag_recipe(self._recipe, subdag, name)
        inner = Assembly(recipe, self._select, (*self._within, function))
        own = [p for p in plain.params if p.name not in subdag.external_inputs]
        final = inner._place(recipe.parts[0], replace(plain, params=tuple(own)))
        params = (*final.params, *(p for p in plain.params if p.name in subdag.external_inputs))
        final = replace(final, name=subdag.final_node_name or name, params=params, namespace=None)
        nodes = list(inner.placed().values())
        refuse(inner.problems)
        self.read_by_unselected |= inner.read_by_unselected
        for node in nodes:
            self._subdags[_qualified(part, node.name)] = inner, node.name
            self._made_by[id(node)] = function
        return [*nodes, *expand(final, self._reader, self._config)]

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
        namespace = _qualified(part, node.namespace) if node.namespace else part.namespace
        node = replace(node, name=name, params=tuple(params), namespace=namespace)
        return bind(node, constants) if constants else node
