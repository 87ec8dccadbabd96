"""Which nodes a request needs: its outputs', what those gather, and the verdicts on its changes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hostloom.graph.node import Node
from hostloom.job.roles import change_of, gathers, is_verdict
from hostloom.job.variants import Variant


@dataclass
class Needs:
    nodes: dict[Variant, list[Node]]  # in the order they run
    gathered: set[str]  # what a ByHost parameter reads, which every host must then give
    behind: dict[str, frozenset[str]]  # a change, or a node that depends on some -> those changes


def find_needs(
    variants: Sequence[Variant], outputs: Sequence[str], overrides: Mapping[str, object]
) -> Needs:
    needs = _closure(variants, set(outputs), overrides)
    wanted = {node.name for nodes in needs.nodes.values() for node in nodes if change_of(node)}
    if not wanted:
        return needs
    behind = _changes_behind(variants, overrides)
    verdicts = {
        name
        for variant in variants
        for name, node in variant.graph.nodes.items()
        if is_verdict(node) and behind.get(name, frozenset()) <= wanted
    }
    needs = _closure(variants, {*outputs, *verdicts}, overrides)
    needs.behind = behind
    needs.nodes = {variant: _guards_first(nodes, behind) for variant, nodes in needs.nodes.items()}
    return needs


def _closure(
    variants: Sequence[Variant], targets: set[str], overrides: Mapping[str, object]
) -> Needs:
    gathered: set[str] = set()
    while True:
        wanted = targets | gathered
        nodes = {
            variant: variant.graph.order(sorted(wanted & variant.graph.nodes.keys()), overrides)
            for variant in variants
        }
        params = (param for some in nodes.values() for node in some for param in node.params)
        gathered = {param.source for param in params if gathers(param)}
        if gathered <= wanted or len(variants) == 1:
            return Needs(nodes, gathered, {})


def _changes_behind(
    variants: Sequence[Variant], overrides: Mapping[str, object]
) -> dict[str, frozenset[str]]:
    """By name, over all variants: a gather carries one variant's change into the others."""
    orders = [variant.graph.order(list(variant.graph.nodes), overrides) for variant in variants]
    behind: dict[str, frozenset[str]] = {}
    none: frozenset[str] = frozenset()
    while True:
        before = dict(behind)
        for node in (node for order in orders for node in order):
            found = behind.get(node.name, none).union(
                [node.name] if change_of(node) else [],
                *(behind.get(param.source, none) for param in node.params),
            )
            if found:
                behind[node.name] = found
        if behind == before:
            return behind


def _guards_first(nodes: list[Node], behind: Mapping[str, frozenset[str]]) -> list[Node]:
    """Hold back changes, and what reads them, until the last verdict that depends on none."""
    guards = [at for at, node in enumerate(nodes) if is_verdict(node) and node.name not in behind]
    end = guards[-1] if guards else 0
    return sorted(nodes[: end + 1], key=lambda node: node.name in behind) + nodes[end + 1 :]
