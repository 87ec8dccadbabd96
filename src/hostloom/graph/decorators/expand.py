"""All the nodes of one decorated function. The order here, not the decorators', is what counts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from hostloom.graph.decorators.extraction import extracted
from hostloom.graph.decorators.output_checks import checked
from hostloom.graph.decorators.parameterize import rows_of
from hostloom.graph.decorators.pipes import Plumber
from hostloom.graph.decorators.tags import tagged
from hostloom.graph.marks import marks_of
from hostloom.graph.node import Node
from hostloom.graph.signature import Reader


def expand(plain: Node, reader: Reader, config: Mapping[str, object]) -> list[Node]:
    """`plain` is the function read as if it had no decorator."""
    marks = marks_of(plain.origin)
    plain = replace(plain, marks=marks)
    plumber = Plumber(plain, reader, config)
    nodes, rows = plumber.before(rows_of(plain))
    for row in rows:
        *pipe, whole = plumber.after(row)
        whole, *fields = extracted(whole, marks)
        nodes += [*pipe, whole, *(node for field in fields for node in plumber.after(field))]
    plumber.check_targets(nodes)
    return [_with_own_marks(node, marks) for node in tagged(checked(nodes, marks), marks)]


def _with_own_marks(node: Node, marks: Mapping[str, object]) -> Node:
    """A verdict is about the value under the function's name, and a cache policy about all of its
    nodes. Any other mark is about the call, so a step has those of its own function."""
    own = {name: mark for name, mark in node.marks.items() if name != "verdict"}
    if "verdict" in marks and node.role in ("function", "relay"):
        own["verdict"] = marks["verdict"]
    if "cache" in marks:
        own.setdefault("cache", marks["cache"])
    return replace(node, marks=own, retry=own.get("retry"))
