"""Each needed node's scope and stage.

Shared nodes of stage n run just before the hosts' nodes of stage n. Only a gather, or something
that must come before a change, puts a node in a later stage than what it reads.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from hostloom.graph.node import Node, Param
from hostloom.job.planning.blocks import branches_of
from hostloom.job.planning.needs import Needs
from hostloom.job.planning.problems import Problems
from hostloom.job.planning.roles import (
    change_of,
    gathers,
    is_ensure,
    is_temporary,
    is_verdict,
    is_wave_check,
    other_host_in,
)
from hostloom.job.planning.variants import Variant


@dataclass
class Stages:
    per_host: set[str]  # inputs too
    stage: dict[str, int]
    nodes: dict[str, Node]  # by name: any one variant's, as all must have the same marks

    @property
    def count(self) -> int:
        return max(self.stage.values(), default=0) + 1


def find_stages(
    needs: Needs,
    supplied: set[str],
    config_keys: set[str],
    overrides: Mapping[str, object],
    problems: Problems,
    by_name: bool,
) -> Stages:
    """`supplied` are the inputs, and `config_keys` the `@config` keys, that some host gives."""
    per_host = set(supplied)
    for variant in needs.nodes:
        chosen = {name: node.config_keys for name, node in variant.graph.nodes.items()}
        for name, keys in (chosen | dict(variant.graph.unselected)).items():
            if keys & config_keys and name not in overrides:
                per_host.add(name)
    _spread_scope(needs, per_host, problems)
    floors = _floors_after_reads(needs, per_host, by_name)
    if not by_name:
        _keep_order(needs, per_host, floors, problems)
    named = {node.name: node for nodes in needs.nodes.values() for node in nodes}
    stages = Stages(per_host, _number(needs, floors, problems), named)
    _check_order(needs, stages, problems)
    _check_changes(stages, problems)
    _check_gathers(needs, per_host, overrides, problems)
    return stages


def check_canaries(needs: Needs, stages: Stages, problems: Problems) -> None:
    """Refuse a verdict that would judge a change only after every wave had made it."""
    stage, per_host = stages.stage, stages.per_host
    for variant, behind in needs.behind.items():
        verdicts = [n for n in needs.nodes[variant] if is_verdict(n) and n.name in per_host]
        judged = {node: per_host & behind.get(node.name, frozenset()) for node in verdicts}
        checked = {c for node in verdicts for c in judged[node] if stage[c] == stage[node.name]}
        for node, changes in judged.items():
            is_late = stage[node.name] not in map(stage.get, changes)
            for change in changes if is_late else changes - checked:
                problems.about_node(
                    node,
                    f"verdict {node.name!r} waits for a gather or a once=True change, so it would "
                    f"judge {change!r} only after every wave, and no canary would be checked: drop "
                    "the gather, write the once=True change first, or use one batch",
                )


def _spread_scope(needs: Needs, per_host: set[str], problems: Problems) -> None:
    """Add to `per_host` each node that reads one of them, and a whole branch if any of it does."""
    known = -1
    while known < len(per_host):
        for variant, nodes in needs.nodes.items():
            for node in nodes:
                if is_ensure(node) and not variant.hosts:
                    problems.kinds.add("needs_hosts")
                    problems.about_node(node, f"{node.name!r} has @ensure, but there are no hosts")
                sources = (one.source for one in node.params if _reads_host(one, variant))
                if is_ensure(node) or not per_host.isdisjoint(sources):
                    per_host.add(node.name)
        known = len(per_host)
        for branch in _branches(needs):
            if not per_host.isdisjoint(branch):
                per_host.update(branch)


def _branches(needs: Needs) -> list[list[str]]:
    found = (branches_of(variant.graph, nodes) for variant, nodes in needs.nodes.items())
    return [[node.name for node in branch] for branches in found for branch in branches]


def _reads_host(param: Param, variant: Variant) -> bool:
    """Whether a per-host source makes the parameter's node per host too."""
    on = None if param.source in variant.graph.nodes else other_host_in(param.type)
    return not gathers(param) and (on is None or on.key is not None)


def _floors_after_reads(needs: Needs, per_host: set[str], only_guards: bool) -> dict[str, int]:
    """Each change's earliest stage: after every guard and, on a host, after the host's reads."""
    stage = _number(needs, {}, Problems()) if needs.behind else {}
    hosts_from = shared_from = 0
    for variant, behind in needs.behind.items():
        for node in needs.nodes[variant]:
            name = node.name
            if name not in behind and is_verdict(node):
                shared_from = max(shared_from, stage[name] + (name in per_host))
            if name not in behind and (is_verdict(node) or (name in per_host and not only_guards)):
                hosts_from = max(hosts_from, stage[name])
    changes = (node.name for nodes in needs.nodes.values() for node in nodes if change_of(node))
    return {name: hosts_from if name in per_host else shared_from for name in changes}


def _keep_order(
    needs: Needs, per_host: set[str], floors: dict[str, int], problems: Problems
) -> None:
    """Raise `floors` until no change's stage puts it ahead of one that should run first."""
    orders = [[node for node in nodes if change_of(node)] for nodes in needs.nodes.values()]
    for _ in range(2 * len(floors)):
        stage, known = _number(needs, floors, Problems()), dict(floors)
        for first, then in (pair for order in orders for pair in pairwise(order)):
            earliest = stage[first.name] + (first.name in per_host and then.name not in per_host)
            if stage[then.name] < earliest:
                floors[then.name] = stage[then.name] = earliest
            elif is_temporary(first) and then.name in per_host and stage[then.name] > earliest:
                # It joins the change that it brackets, unless that change would move on again.
                joined = {first.name: stage[then.name]}
                if _number(needs, floors | joined, Problems())[then.name] == stage[then.name]:
                    floors |= joined
        if floors == known:
            return
    if floors:
        problems.add("the variants of the changes are written in orders that can't both be kept")


def _number(needs: Needs, floors: Mapping[str, int], problems: Problems) -> dict[str, int]:
    """Each node's earliest stage, but none before its floor, and a branch's all in one."""
    branches = _branches(needs)
    for _ in branches:  # each may push on the next
        stages = _earliest(needs, floors, Problems())
        lasts = ((branch, max(stages[name] for name in branch)) for branch in branches)
        floors = {**floors, **{name: last for branch, last in lasts for name in branch}}
    return _earliest(needs, floors, problems)


def _earliest(needs: Needs, floors: Mapping[str, int], problems: Problems) -> dict[str, int]:
    stages: dict[str, int] = {}
    for nodes in needs.nodes.values():
        own: dict[str, int] = {}
        for node in nodes:
            stage = floors.get(node.name, 0)
            for param in node.params:
                stage = max(stage, own.get(param.source, 0) + gathers(param))
            own[node.name] = stage
            if stages.setdefault(node.name, stage) != stage:
                problems.about_node(
                    node,
                    f"the variants of {node.name!r} must agree on scope and stage, but only some "
                    "wait for a gather",
                )
                own[node.name] = stages[node.name]  # so that its readers aren't blamed too
    return stages


def _check_order(needs: Needs, stages: Stages, problems: Problems) -> None:
    """Refuse a node that must come before a change, but depends on it."""
    for variant, behind in needs.behind.items():
        for node in needs.nodes[variant]:
            name, stage = node.name, stages.stage[node.name]
            for change in sorted(behind.get(name, set()) - {name}):
                is_beside = change in stages.per_host and stages.stage[change] == stage
                if is_wave_check(node):
                    text = f"{name!r} runs after each wave, so it can't depend on {change!r}"
                    problems.about_node(node, text)
                elif is_temporary(node) and is_beside and not is_temporary(stages.nodes[change]):
                    text = f"{name!r} is temporary and runs first, so it can't depend on {change!r}"
                    problems.about_node(node, text)


def _check_changes(stages: Stages, problems: Problems) -> None:
    for name, node in stages.nodes.items():
        change = change_of(node)
        if change and is_verdict(node):
            problems.about_node(node, f"{name!r} can't be both a change and a verdict")
        elif change and change.once and name in stages.per_host:
            problems.about_node(
                node, f"{name!r} is marked @changes(once=True), but it depends on a host"
            )
        elif change and not change.once and name not in stages.per_host:
            problems.about_node(
                node,
                f"{name!r} is marked @changes, but it depends on no host, so it would run once: "
                "give it a host's connection or data, or mark it @changes(once=True)",
            )


def _check_gathers(
    needs: Needs, per_host: set[str], overrides: Mapping[str, object], problems: Problems
) -> None:
    """Refuse a gather of a shared value, unless only a default or an override makes it shared."""
    for variant, nodes in needs.nodes.items() if needs.gathered else ():
        graph = variant.graph
        could_vary = {*overrides, *per_host}
        for node in nodes:
            for param in node.params:
                if not gathers(param):
                    defaulted = not param.required and param.source not in graph.nodes
                    if defaulted or node.config_keys or param.source in could_vary:
                        could_vary.add(node.name)
                elif not variant.hosts:
                    problems.kinds.add("needs_hosts")
                    problems.about_node(
                        node, f"{node.name!r} gathers {param.source!r}, but there are no hosts"
                    )
                elif param.source not in could_vary:
                    problems.about_node(
                        node,
                        f"{node.name!r} reads {param.source!r} as ByHost, but that is shared, not "
                        "per host: drop the ByHost",
                    )
