"""Ways of writing a change or a verdict that would get round a job's rules."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

from hostloom.graph.build.graph import Graph
from hostloom.graph.node import Node
from hostloom.job.planning.needs import Needs
from hostloom.job.planning.problems import Problems
from hostloom.job.planning.roles import change_of, gathers, is_verdict, other_host_in, resource_of
from hostloom.usercode import is_users_file, is_users_module


def check_misuse(needs: Needs, problems: Problems) -> None:
    kinds: dict[str, tuple[bool, bool | None]] = {}
    for variant, nodes in needs.nodes.items():
        read = {param.source for node in nodes for param in node.params if not gathers(param)}
        for node in nodes:
            change = change_of(node)
            kind = is_verdict(node), change.once if change else None
            if kinds.setdefault(node.name, kind) != kind:
                text = f"the variants of {node.name!r} must all have @changes or @verdict, or none"
                problems.about_node(node, text)
            for param in node.params:
                if (on := other_host_in(param.type)) and resource_of(param) is None:
                    text = f"{node.name}.{param.name}: {on} goes with a connection or a Host"
                    problems.about_node(node, text)
                elif on and param.source in variant.graph.nodes:
                    text = f"{node.name}.{param.name} has {on}, but is named like a node: rename it"
                    problems.about_node(node, text)
            is_lost = node.name not in read and any(map(resource_of, node.params))
            if is_verdict(node) or change or (is_lost and not node.gives_items):
                _check_is_called(node, problems)
        if any(map(change_of, variant.graph.nodes.values())):
            _check_calls(variant.graph, nodes, problems)


def _check_is_called(node: Node, problems: Problems) -> None:
    change = change_of(node)
    for function in filter(None, (_undecorated(node), change and change.undo)):
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            text = f"{node.name!r}, or its undo, has a `yield`, so its body would never run"
            problems.about_node(node, text)


def _undecorated(node: Node) -> object:
    return (
        inspect.unwrap(node.origin, stop=inspect.isgeneratorfunction)
        if change_of(node)
        else node.origin
    )


def _check_calls(graph: Graph, nodes: Sequence[Node], problems: Problems) -> None:
    """Refuse a function that does a change's or an undo's work, and would run in a dry run too.

    It has no mark, so unlike a change it can't refuse the call itself.
    """
    changes = filter(None, map(change_of, graph.nodes.values()))
    undos = {getattr(change.undo, "func", change.undo) for change in changes}
    ends = set(graph.ends())
    strays = {n.origin: n for n in nodes if n.name in ends and not (is_verdict(n) or change_of(n))}
    for node in {node.origin: node for node in nodes}.values():
        name, change = node.name, change_of(node)
        if node.origin in undos:
            problems.about_node(node, f"{name!r} is an undo, so it can't be a node as well")
        for called in _named_by(node.origin, change and change.undo):
            if called in undos and not change:
                problems.about_node(
                    node,
                    f"{name!r} calls {called.__name__!r} itself, past the dry run and the journal: "
                    "move what they share to a _helper",
                )
            elif change and called in strays and called not in undos:
                problems.about_node(
                    strays[called],
                    f"{strays[called].name!r} is called by the change {name!r}, but is a node too, "
                    f"which would run even in a dry run: rename it _{called.__name__}",
                )


def _named_by(*functions: object) -> set[FunctionType]:
    """The functions that these name, and that those of them that are the user's name in turn."""
    found: set[FunctionType] = set()
    waiting: list[Any] = [getattr(function, "func", function) for function in functions]
    while waiting:
        function = inspect.unwrap(waiting.pop())
        if isinstance(function, FunctionType) and is_users_file(function.__code__.co_filename):
            new = {one for one in _values_named(function) if isinstance(one, FunctionType)} - found
            found |= new
            waiting += new
    return found


def _values_named(function: FunctionType) -> list[object]:
    codes = [function.__code__]
    for code in codes:
        codes += (inner for inner in code.co_consts if isinstance(inner, CodeType))
    names = {name for code in codes for name in code.co_names}
    values = list(map(function.__globals__.get, names))
    values += [vars(one).get(name) for one in values if is_users_module(one) for name in names]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is still empty
            values.append(cell.cell_contents)
    return values
