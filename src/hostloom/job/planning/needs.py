"""Which nodes a request needs: its outputs', what those gather, and the verdicts on its changes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from hostloom.graph.node import Node
from hostloom.job.planning.order import in_order, ordering_edges
from hostloom.job.planning.roles import change_of, gathers, is_verdict
from hostloom.job.planning.variants import Variant

# For each node that is a change or depends on any: those changes.
Behind = dict[str, frozenset[str]]
_NONE: frozenset[str] = frozenset()


@dataclass
class Needs:
    nodes: dict[Variant, list[Node]]  # in the order they run
    gathered: set[str]  # what a ByHost parameter reads, which every host must then give
    behind: dict[Variant, Behind] = field(default_factory=dict)  # empty if no change is needed

    def follows_change(self, name: str) -> bool:
        """Whether the node is a change, or depends on one, on some host."""
        return any(name in behind for behind in self.behind.values())


def find_needs(
    variants: Sequence[Variant], outputs: Sequence[str], overrides: Mapping[str, object]
) -> Needs:
    targets = {variant: set(outputs) for variant in variants}
    needs = _closure(targets, overrides)
    wanted = {node.name for nodes in needs.nodes.values() for node in nodes if change_of(node)}
    if not wanted:
        return needs
    behind = _changes_behind(variants, overrides)
    for variant in variants:
        targets[variant].update(
            name
            for name, node in variant.graph.nodes.items()
            if is_verdict(node) and behind[variant].get(name, _NONE) <= wanted
        )
    needs = _closure(targets, overrides)
    ordered = {
        one: in_order(nodes, ordering_edges(nodes, behind[one]))
        for one, nodes in needs.nodes.items()
    }
    return Needs(ordered, needs.gathered, behind)


def _closure(targets: Mapping[Variant, set[str]], overrides: Mapping[str, object]) -> Needs:
    gathered: set[str] = set()
    while True:
        nodes = {
            variant: variant.graph.order(own | gathered, overrides)
            for variant, own in targets.items()
        }
        params = (param for some in nodes.values() for node in some for param in node.params)
        known, gathered = gathered, {param.source for param in params if gathers(param)}
        if gathered <= known or len(targets) == 1:
            return Needs(nodes, gathered)


def _changes_behind(
    variants: Sequence[Variant], overrides: Mapping[str, object]
) -> dict[Variant, Behind]:
    """A gather carries one variant's changes into the others, so this repeats until none grows."""
    orders = {one: one.graph.order(one.graph.nodes, overrides) for one in variants}
    behind: dict[Variant, Behind] = {variant: {} for variant in variants}
    grew = True
    while grew:
        grew = False
        for variant, own in behind.items():
            for node in orders[variant]:
                found = frozenset([node.name] if change_of(node) else []).union(
                    *(
                        each.get(param.source, _NONE)
                        for param in node.params
                        for each in (behind.values() if gathers(param) else [own])
                    )
                )
                if found != own.get(node.name, _NONE):
                    own[node.name], grew = found, True
    return behind
