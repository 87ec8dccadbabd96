"""From a recipe to a graph: finding functions, choosing variants and placing names."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from types import FunctionType, ModuleType
from typing import Any

from hostloom.graph.decorators.bindings import Source, bind
from hostloom.graph.decorators.conditions import Condition, variant_name
from hostloom.graph.decorators.expand import expand
from hostloom.graph.decorators.pipes import step_conditions
from hostloom.graph.graph import Graph
from hostloom.graph.marks import NOTHING, marks_of
from hostloom.graph.node import Node, Param, defined_at
from hostloom.graph.recipe import Part, Recipe
from hostloom.graph.signature import Reader
from hostloom.graph.wiring import declaration_problems, refuse, wire
from hostloom.suggest import did_you_mean

Found = tuple[Part, str, Callable[..., Any]]  # a function, under its name


def conditions(recipe: Recipe) -> list[Condition]:
    """Every test of the config. Two configs that answer them alike give the same graph."""
    return [test for _, _, function in _functions(recipe) for test in _tests(marks_of(function))]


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
    assembly = _Assembly({**select, **recipe.config})
    assembly.read(list(_functions(recipe)))
    nodes = assembly.placed()
    refuse(assembly.problems)
    if adapt is not None:
        nodes = {name: adapt(node) for name, node in nodes.items()}
    configured = {name: nodes.pop(name) for name in recipe.config if name in nodes}
    inputs, problems = wire(nodes, configured)
    if recipe.declared_inputs is not None:
        problems += declaration_problems(recipe.declared_inputs, nodes, inputs, recipe.config)
    if recipe.wrappers:
        problems += [
            f"node {name!r} is async, and node wrappers can't wrap an async node"
            for name, node in nodes.items()
            if node.is_async
        ]
    graph = Graph(
        nodes, inputs, assembly.unselected, assembly.read_by_unselected, assembly.params_beside
    )
    refuse(problems + graph.cycles())
    return graph


def _functions(recipe: Recipe) -> Iterator[Found]:
    """Each once, even if it was given twice."""
    modules = {module.__name__: module for part in recipe.parts for module in part.modules}
    seen: set[tuple[object, ...]] = set()
    for part in recipe.parts:
        named = [pair for module in part.modules for pair in _public_functions(module)]
        for function in part.functions:
            now = getattr(modules.get(function.__module__), function.__qualname__, function)
            if inspect.unwrap(now) is not inspect.unwrap(function):
                raise ValueError(
                    f"{defined_at(function)}, given to with_functions, is stale after a reload: "
                    "give the new function to a new builder"
                )
            named.append((function.__name__, function))
        if len(recipe.parts) == 1 and len(part.modules) == 1:
            yield from ((part, name, function) for name, function in named)
            return
        for name, function in named:
            key = (name, function, part.namespace, id(part) if part.bind else None)
            if key not in seen:
                seen.add(key)
                yield part, name, function


def _public_functions(module: ModuleType) -> list[tuple[str, Callable[..., Any]]]:
    names, home = vars(module), module.__name__
    listed = set(names["__all__"]) if "__all__" in names else names
    return [
        (name, found)
        for name, found in list(names.items())
        if (type(found) is FunctionType or _wraps_function(found))
        and name[0] != "_"
        and name in listed
        and (found.__module__ == home or str(found.__module__).startswith(f"{home}."))
        and found.__name__ != "<lambda>"
        and "exclude" not in marks_of(found)
    ]


def _wraps_function(found: object) -> bool:
    """As `functools.cache` does. A lazy proxy in the module must not be woken by the question."""
    if not callable(found) or isinstance(found, type):
        return False
    return inspect.getattr_static(found, "__wrapped__", None) is not None


def _tests(marks: Mapping[str, Any]) -> list[Condition]:
    own = [choice.condition for choice in marks.get("config", ()) if choice.condition]
    return own + step_conditions(marks)


def _qualified(part: Part, name: str) -> str:
    return name if part.namespace is None else f"{part.namespace}.{name}"


class _Assembly:
    def __init__(self, config: Mapping[str, object]) -> None:
        self.problems: list[str] = []
        self.unselected: dict[str, frozenset[str]] = {}
        self.read_by_unselected: set[str] = set()
        self._config = config
        self._reader = Reader()
        self._chosen: list[tuple[Part, Node]] = []  # under their names within their namespace
        self._passed_over: list[tuple[Part, Node]] = []
        self._keys: dict[str, frozenset[str]] = {}  # by full name: what its variants test
        self._parts: dict[str, Part] = {}  # by full name: every node that any variant makes
        self._unused: dict[Part, set[str]] = {}  # names in `bind` that nothing has read yet

    def read(self, functions: list[Found]) -> None:
        variants: dict[str, list[Found]] = {}
        for part, name, function in functions:
            if choices := marks_of(function).get("config"):
                name = variant_name(name, choices)
                variants.setdefault(_qualified(part, name), []).append((part, name, function))
            else:
                self._read(part, name, function, frozenset())
        for rivals in variants.values():
            marks = [marks_of(function) for _, _, function in rivals]
            tests = [[choice.condition for choice in own["config"]] for own in marks]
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
        everything = (*self._chosen, *self._passed_over)
        self._parts = {_qualified(part, node.name): part for part, node in everything}
        self._unused = {part: set(part.bind) for part, _ in everything if part.bind}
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

    def _read(self, part: Part, name: str, function: Any, keys: frozenset[str]) -> None:
        try:
            node = self._reader.node(name, function)
            if not (marks := marks_of(function)):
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
            if isinstance(binding, Source):
                param = replace(param, source=binding.source, required=True)
            else:
                constants[param.name] = binding
            params.append(param)
        name = _qualified(part, node.name)
        node = replace(node, name=name, params=tuple(params), namespace=part.namespace)
        return bind(node, constants) if constants else node
