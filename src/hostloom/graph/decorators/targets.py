"""Which of a function's nodes a decorator's `target_` or `on_output` means."""

from __future__ import annotations

from collections.abc import Collection
from types import EllipsisType

from hostloom.graph.node import Node, defined_at
from hostloom.suggest import did_you_mean

Target = str | Collection[str] | EllipsisType | None


def targeted(target: Target, nodes: list[Node], otherwise: Collection[str]) -> Collection[str]:
    """The names that `target` gives: `...` is all of `nodes`, and None is `otherwise`."""
    known = {node.name for node in nodes}
    if target is None or isinstance(target, EllipsisType):
        return otherwise if target is None else known
    names = {target} if isinstance(target, str) else set(target)
    for name in sorted(names - known):
        raise ValueError(
            f"{defined_at(nodes[0].origin)} makes no node {name!r} for its decorator to "
            f"target{did_you_mean(name, known)}"
        )
    return names


def wholes_and_fields(nodes: list[Node]) -> tuple[list[Node], list[Node]]:
    """A function's own nodes, and those extracted from them, without what lies inside pipes."""
    wholes = [node for node in nodes if node.role in ("function", "relay")]
    return wholes, [n for n in nodes if n.role == "field" and not n.name.endswith(".raw")]
