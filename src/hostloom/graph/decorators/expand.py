"""Makes the nodes of one decorated function. Decorators apply in this order, not as written."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from hostloom.graph.decorators.does import delegated
from hostloom.graph.decorators.extraction import extracted
from hostloom.graph.decorators.loading import data_and_metadata, loaders, savers
from hostloom.graph.decorators.output_checks import checked
from hostloom.graph.decorators.parameterize import rows_of
from hostloom.graph.decorators.pipes import PipeNodes
from hostloom.graph.decorators.tags import tagged
from hostloom.graph.node import Node
from hostloom.graph.signature import NodeReader


def expand(plain: Node, reader: NodeReader, config: Mapping[str, object]) -> list[Node]:
    """The function's nodes, given the one that it would be with no decorator, with its marks."""
    marks = plain.marks
    loading, plain = loaders(delegated(plain))
    pipes = PipeNodes(plain, reader, config)
    nodes, rows = pipes.before(rows_of(plain))
    for row in rows:
        *pair, row = data_and_metadata(row)
        *pipe, whole = pipes.after(row)
        whole, *fields = extracted(whole, marks)
        nodes += [*pair, *pipe, whole, *(node for field in fields for node in pipes.after(field))]
    pipes.check_targets(nodes)
    nodes = checked(nodes, marks)
    nodes = tagged([*loading, *nodes, *savers(nodes, marks)], marks)
    return [_with_own_marks(node, marks) for node in nodes]


def _with_own_marks(node: Node, marks: Mapping[str, object]) -> Node:
    """The node with those of its function's marks that apply to it.

    `@verdict` applies to the node that has the function's name, and `@cache` to all of its nodes.
    Any other mark applies to the call, so a pipe's step keeps those of its own function.
    """
    own = {name: mark for name, mark in node.marks.items() if name != "verdict"}
    if "verdict" in marks and node.role in ("function", "relay"):
        own["verdict"] = marks["verdict"]
    if "cache" in marks and "always_runs" not in own:
        own.setdefault("cache", marks["cache"])
    return replace(node, marks=own, retry=own.get("retry"))
