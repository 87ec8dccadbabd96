"""Ways of writing a change or a verdict that would get round a job's rules."""

from __future__ import annotations

import inspect
from collections.abc import Sequence

from hostloom.graph.build.graph import Graph
from hostloom.graph.marks import marks_of
from hostloom.graph.node import Node
from hostloom.job.journal.reach import reach
from hostloom.job.planning.needs import Needs
from hostloom.job.planning.problems import Problems
from hostloom.job.planning.roles import change_of, gathers, is_verdict, resource_of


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
            is_lost = node.name not in read and any(map(resource_of, node.params))
            if is_verdict(node) or change or is_lost:
                _check_is_called(node, problems)
        if any(map(change_of, variant.graph.nodes.values())):
            _check_calls(variant.graph, nodes, problems)


def _check_is_called(node: Node, problems: Problems) -> None:
    change = change_of(node)
    for function in filter(None, (node.origin, change and change.undo)):
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            text = f"{node.name!r}, or its undo, has a `yield`, so its body would never run"
            problems.about_node(node, text)


def _check_calls(graph: Graph, nodes: Sequence[Node], problems: Problems) -> None:
    """A mark guards a node, not its function: that must not be called in any other way."""
    changes = filter(None, map(change_of, graph.nodes.values()))
    undos = {getattr(change.undo, "func", change.undo) for change in changes}
    ends = (graph.nodes[name] for name in graph.ends())
    strays = {node.name for node in ends if not (is_verdict(node) or change_of(node))}
    needed = {node.origin: node for node in nodes}
    for node in needed.values():
        name, change = node.name, change_of(node)
        if node.origin in undos:
            problems.about_node(node, f"{name!r} is an undo, so it can't be a node as well")
        by_itself = reach(node.origin, methods=False)
        for called in {**by_itself, **reach(change and change.undo, methods=False)}:
            other, is_change = needed.get(called), "changes" in marks_of(called)
            if inspect.unwrap(called) is inspect.unwrap(node.origin):
                continue
            # An undo may call a change's function, and a change one that wouldn't run otherwise.
            is_refused = other and called in by_itself if change else True
            if (is_change and is_refused) or (called in undos and not change):
                problems.about_node(
                    node,
                    f"{name!r} calls {called.__name__!r} itself, past the dry run and the journal: "
                    "take a change as a parameter, or move what they share to a _helper",
                )
            elif change and other and other.name in strays and called not in undos:
                problems.about_node(
                    other,
                    f"{other.name!r} is called by the change {name!r}, but is a node too, which "
                    f"would run even in a dry run: rename it _{called.__name__}",
                )
