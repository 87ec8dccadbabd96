"""Which nodes a request needs: its outputs', what those gather, and what attends its changes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError

from hostloom.graph.build.recipe import Recipe
from hostloom.graph.node import Node
from hostloom.job.planning.blocks import join_after_changes
from hostloom.job.planning.order import Behind, as_written, in_order, order_changes, ordering_edges
from hostloom.job.planning.problems import Problems
from hostloom.job.planning.roles import change_of, gathers, is_temporary, is_verdict
from hostloom.job.planning.variants import Variant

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
    recipe: Recipe,
    variants: Sequence[Variant],
    outputs: Sequence[str],
    overrides: Mapping[str, object],
    by_name: bool,
    problems: Problems,
) -> Needs:
    """A change brings the verdicts on it, every guard and, if it is per host, every temporary."""
    targets = {variant: set(outputs) for variant in variants}
    needs = _closure(targets, overrides)
    if not any(change_of(node) for nodes in needs.nodes.values() for node in nodes):
        return needs
    for variant, nodes in needs.nodes.items():
        if any(change and not change.once for change in map(change_of, nodes)):
            targets[variant].update(n.name for n in variant.graph.nodes.values() if is_temporary(n))
    needs = _closure(targets, overrides)
    wanted = {node.name for nodes in needs.nodes.values() for node in nodes if change_of(node)}
    behind = _changes_behind(variants, overrides)
    for variant in variants:
        targets[variant].update(
            name
            for name, node in variant.graph.nodes.items()
            if is_verdict(node) and behind[variant].get(name, _NONE) <= wanted
        )
    needs = _closure(targets, overrides)
    for variant, nodes in needs.nodes.items():
        join_after_changes(variant.graph, nodes, outputs, behind[variant], problems)
        found = {node.name: node for node in nodes if change_of(node)}
        written = [found[name] for name in as_written(recipe, variant.graph) if name in found]
        try:
            changes = list(found) if by_name else order_changes(written, behind[variant])
            edges = ordering_edges(nodes, changes, behind[variant], only_verdicts=by_name)
            needs.nodes[variant] = in_order(nodes, edges)
        except CycleError:  # by temporaries that depend on changes, or by other variants' edges
            problems.add(f"the changes {', '.join(found)} each need another to run first")
    return Needs(needs.nodes, needs.gathered, behind)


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
