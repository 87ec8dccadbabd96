"""Makes a checked graph of a recipe."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from inspect import isasyncgenfunction, unwrap

from hostloom.graph.build.absence import absence_problems, mentions_absent, with_absence
from hostloom.graph.build.blocks import Blocks, is_source
from hostloom.graph.build.discovery import all_functions, unlisted_problems
from hostloom.graph.build.graph import Graph
from hostloom.graph.build.naming import Assembly
from hostloom.graph.build.recipe import Recipe
from hostloom.graph.build.wiring import declaration_problems, refuse, wire
from hostloom.graph.decorators.conditions import Condition
from hostloom.graph.decorators.pipes import step_conditions
from hostloom.graph.decorators.resolve import resolve_keys, resolved_marks
from hostloom.graph.marks import NOTHING, marks_of
from hostloom.graph.node import Node
from hostloom.graph.types.markers import admits_absent, collected_type, item_type, names_absent


def conditions(recipe: Recipe) -> list[Condition]:
    """Every test of the config. Two configs that answer them alike give the same graph."""
    tests = []
    for function, config, fixed in all_functions(recipe):
        marks = marks_of(function)
        with suppress(ValueError):  # the build says what is wrong
            marks = resolved_marks(function, config)
        own = [choice.condition for choice in marks.get("config", ()) if choice.condition]
        tests += [test for test in (*own, *step_conditions(marks)) if not test.keys <= fixed]
    return tests


def config_keys(recipe: Recipe) -> set[str]:
    """The config keys that decorators read."""
    resolved = (key for function, *_ in all_functions(recipe) for key in resolve_keys(function))
    return {*resolved, *(key for test in conditions(recipe) for key in test.keys)}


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
    assembly = Assembly(recipe, select)
    nodes = assembly.placed()
    refuse(assembly.problems)
    if adapt is not None:
        nodes = {name: adapt(node) for name, node in nodes.items()}
    configured = {name: nodes.pop(name) for name in recipe.config if name in nodes}
    inputs, problems = wire(nodes, configured)
    problems += unlisted_problems(recipe, nodes, inputs)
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


def _uses_markers(nodes: Collection[Node]) -> bool:
    """Whether the graph may have a block or an absent value. A plain class is quickly passed."""
    returned, read = {}, {}  # each distinct annotation, by its id
    for node in nodes:
        if type(node.type) is not type or node.type is object:
            returned[id(node.type)] = node.type
        if "absent_on" in node.marks:
            return True
        for param in node.params:
            if type(param.type) is not type:
                read[id(param.type)] = param.type
    results = _distinct(returned.values())
    if any(names_absent(one) or item_type(one) for one in results):
        return True
    if any(map(admits_absent, results)):
        vague = {key for key, one in returned.items() if admits_absent(one)}
        if any(id(node.type) in vague and mentions_absent(node) for node in nodes):
            return True
    return any(map(collected_type, _distinct(read.values())))


def _distinct(annotations: Collection[object]) -> Collection[object]:
    """Each `list[int]` that is written is a new object, and comparing is cheaper than reading."""
    try:
        return set(annotations)
    except TypeError:  # metadata that can't be hashed
        return annotations


def _apply_markers(graph: Graph, nodes: dict[str, Node]) -> list[str]:
    """Give the graph its blocks, and `nodes`, which are the graph's, their rules for absence."""
    blocks = Blocks(graph.order(nodes, ()))
    graph.blocks = blocks.sources
    for name in blocks.sources:
        if is_source(name, blocks.sources):
            node = nodes[name]
            function = node.function if node.role == "step" else unwrap(node.origin)
            is_async = node.is_async or isasyncgenfunction(function)
            nodes[name] = replace(node, gives_items=True, is_async=is_async)
    changed = list(with_absence(graph.order(nodes, ()), blocks.sources))
    nodes.update({node.name: node for node in changed})
    return blocks.problems + [line for node in changed for line in absence_problems(node)]
