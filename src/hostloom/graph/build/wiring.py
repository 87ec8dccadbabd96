"""Checking each edge at build, and finding the inputs: the names that no function gives."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from hostloom.graph.node import InputView, Node, Param, defined_at
from hostloom.graph.types.edges import narrowest, type_matches
from hostloom.graph.types.forms import type_name
from hostloom.graph.types.markers import Absent, collected_type, given_type, item_type
from hostloom.suggest import hints


def refuse(problems: list[str]) -> None:
    """Raise one ValueError with a line for each problem, sorted, if there is any."""
    if problems:
        raise ValueError("\n".join(sorted(set(problems))))


def wire(
    nodes: Mapping[str, Node], configured: Mapping[str, Node]
) -> tuple[dict[str, InputView], list[str]]:
    """The graph's inputs in name order, and a line for each edge whose types don't match.

    `configured` are the nodes that a config key replaces, which become inputs.
    """
    problems = [
        f"the config key {name!r} would replace the node that is marked @{marked}"
        for name, node in configured.items()
        for marked in node.marks.keys() & {"verdict", "changes"}
    ]
    readers: dict[str, list[tuple[Node, Param]]] = {name: [] for name in configured}
    answers: dict[tuple[int, int], bool] = {}
    for node in nodes.values():
        for param in node.params:
            producer = nodes.get(param.source)
            if producer is None:
                readers.setdefault(param.source, []).append((node, param))
            elif producer.type is not param.type and producer.type != param.type:
                pair = (id(producer.type), id(param.type))
                if pair not in answers:
                    answers[pair] = _feeds(producer.type, param.type)
                if not answers[pair]:
                    problems.append(
                        f"{node.name}.{param.name} requires {type_name(param.type)} but "
                        f"{producer.name} returns {type_name(producer.type)}"
                        + _collect_hint(producer, param, nodes.values())
                    )
    inputs = {}
    for name in sorted(readers):
        uses = readers[name]
        types = [param.type for _, param in uses] or [configured[name].type]
        declared = types[0]
        if types.count(declared) < len(types):
            declared = narrowest({id(one): one for one in types}.values())
        if declared is NotImplemented:
            each = {f"{type_name(param.type)} in {defined_at(node.origin)}" for node, param in uses}
            problems.append(f"input {name!r} has types that disagree: {', '.join(sorted(each))}")
        required = any(param.required for _, param in uses)
        consumers = tuple(sorted({node.name for node, _ in uses}))
        inputs[name] = InputView(name, declared, required, consumers)
    return inputs, problems


def _feeds(produced: object, expected: object) -> bool:
    """An edge in a block carries one item. What a reader does without a value is no matter here."""
    given = given_type(produced)
    return given is Absent or type_matches(given, collected_type(expected) or expected)


def _collect_hint(producer: Node, param: Param, nodes: Iterable[Node]) -> str:
    """For a list of what the producer gives, in a graph that fans out."""
    given: Any = given_type(producer.type)
    is_list = collected_type(param.type) is None and type_matches(list[given], param.type)
    if is_list and any(item_type(node.type) for node in nodes):
        return f": to gather the items' values, write Collect[{type_name(given)}]"
    return ""


def declaration_problems(
    declared: frozenset[str], nodes: Collection[str], inputs: Collection[str], config: Iterable[str]
) -> list[str]:
    """A line for each difference from `with_declared_inputs`, but for inputs in the config."""
    known = {*nodes, *inputs, *declared}
    undeclared = hints(set(inputs).difference(declared, config), known)
    strangers = hints(declared.difference(inputs), known)
    return [f"undeclared input {name!r}{hint}" for name, hint in undeclared] + [
        f"declared name {name!r} is not an input of the graph{hint}" for name, hint in strangers
    ]
