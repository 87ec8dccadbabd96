"""Each needed node's scope and stage.

Shared nodes of stage n run just before the hosts' nodes of stage n. Only a gather, or a verdict
that must come before a change, puts a node in a later stage than what it reads.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from hostloom.graph.node import Node
from hostloom.job.planning.needs import Needs
from hostloom.job.planning.problems import Problems
from hostloom.job.planning.roles import change_of, gathers, is_verdict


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
) -> Stages:
    """`supplied` are the inputs, and `config_keys` the `@config` keys, that some host gives."""
    per_host = set(supplied)
    for variant in needs.nodes:
        chosen = {name: node.config_keys for name, node in variant.graph.nodes.items()}
        for name, keys in (chosen | dict(variant.graph.unselected)).items():
            if keys & config_keys and name not in overrides:
                per_host.add(name)
    for nodes in needs.nodes.values():
        for node in nodes:
            if any(param.source in per_host and not gathers(param) for param in node.params):
                per_host.add(node.name)
    by_name = {node.name: node for nodes in needs.nodes.values() for node in nodes}
    stages = Stages(per_host, _number(needs, per_host, 0, 0, problems), by_name)
    guards = [
        node.name
        for variant, behind in needs.behind.items()
        for node in needs.nodes[variant]
        if is_verdict(node) and node.name not in behind
    ]
    if guards:
        hosts_from = max(stages.stage[name] for name in guards)
        shared_from = max(stages.stage[name] + (name in per_host) for name in guards)
        stages.stage = _number(needs, per_host, hosts_from, shared_from, problems)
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
                    f"verdict {node.name!r} waits for a gather, so it would judge {change!r} only "
                    "after every wave, and no canary would be checked: drop the gather, or use one "
                    "batch",
                )


def _number(
    needs: Needs, per_host: set[str], hosts_from: int, shared_from: int, problems: Problems
) -> dict[str, int]:
    """Each node's earliest stage. No change is before `hosts_from`, or `shared_from` if shared."""
    stages: dict[str, int] = {}
    for nodes in needs.nodes.values():
        own: dict[str, int] = {}
        for node in nodes:
            stage = (hosts_from if node.name in per_host else shared_from) if change_of(node) else 0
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
