"""Makes a request's plan, and checks it against every host's data before any is touched."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hostloom.graph.build.graph import Graph
from hostloom.graph.types.annotations import Unresolved
from hostloom.graph.types.forms import type_name
from hostloom.inventory import Host
from hostloom.job.planning.blocks import check_blocks
from hostloom.job.planning.convert import UNRESOLVED
from hostloom.job.planning.inputs import InputReader
from hostloom.job.planning.misuse import check_misuse
from hostloom.job.planning.needs import find_needs
from hostloom.job.planning.plan import JobPlan
from hostloom.job.planning.problems import Problems
from hostloom.job.planning.roles import awaits, change_of
from hostloom.job.planning.stages import find_stages
from hostloom.job.planning.variants import Variant, Variants
from hostloom.suggest import did_you_mean


def make_plan(
    variants: Variants,
    hosts: Sequence[Host],
    outputs: Sequence[Any] | None,
    inputs: Mapping[str, object] | None,
    overrides: Mapping[str, object] | None,
    problems: Problems,
    by_name: bool = False,
) -> JobPlan | None:
    """Gives None if the graph doesn't build. The plan must not run if there are `problems`.

    `by_name` runs the changes in the graph's order, as the job of a format 1 journal did.
    """
    if not all(given is None or isinstance(given, Mapping) for given in (inputs, overrides)):
        raise TypeError("inputs and overrides must be mappings of names to values")
    inputs, overrides = dict(inputs or {}), dict(overrides or {})
    variants = variants.given([*inputs, *overrides])
    try:
        sorted_hosts, config_keys = variants.sort(hosts, problems)
    except ValueError as error:
        problems.add(*str(error).splitlines())
        return None
    graphs = [variant.graph for variant in sorted_hosts]
    for name, items in overrides.items():
        if isinstance(items, Iterator) and any(name in graph.blocks for graph in graphs):
            overrides[name] = list(items)  # or the first host would use them up
    names = _ends(graphs) if outputs is None else _resolve(sorted_hosts, outputs, problems)
    if not names and not problems:
        problems.add("there is nothing to run: no outputs, or no public function to make one")
    _check_given(variants, graphs, inputs, overrides, problems)
    needs = find_needs(variants.recipe, sorted_hosts, names, overrides, by_name, problems)
    check_misuse(needs, problems)
    read = {*variants.keys, *(name for graph in graphs for name in graph.inputs)}
    reader = InputReader(inputs, {**variants.recipe.config, **overrides}, read, problems)
    for variant, nodes in needs.nodes.items():
        check_blocks(variant.graph, nodes, overrides, problems)
        reader.read(variant, nodes, {*names, *needs.gathered}, variants.keys)
    supplied = reader.found.converted | reader.found.resources
    stages = find_stages(needs, supplied, config_keys, overrides, problems, by_name)
    return JobPlan(variants, hosts, names, inputs, overrides, needs, stages, reader.found)


def check_runner(plan: JobPlan, runner: object, on_loop: bool, problems: Problems) -> None:
    """`on_loop` says whether the runner's hosts run on an event loop."""
    for node in (node for nodes in plan.needs.nodes.values() for node in nodes):
        if awaits(node) and not on_loop:
            problems.about_node(
                node,
                f"{node.name!r} is async, which needs a fleet on AsyncioRunner, "
                f"not {type(runner).__name__}",
            )


def _ends(graphs: Sequence[Graph]) -> list[str]:
    """The default outputs: nodes that no variant reads, and changes that some variant doesn't."""
    ends = {name for graph in graphs for name in graph.ends()}
    for graph in graphs:
        ends -= graph.read_by_unselected | (graph.nodes.keys() - set(graph.ends()))
    ends.update(name for graph in graphs for name in graph.ends() if change_of(graph.nodes[name]))
    unselected = {name for graph in graphs for name in graph.unselected}
    read = {name for graph in graphs for name in (*graph.inputs, *graph.read_by_unselected)}
    return sorted(ends or unselected - read)


def _resolve(variants: Sequence[Variant], outputs: Sequence[Any], problems: Problems) -> list[str]:
    """An output that only some variants have is known; the hosts without it are refused later."""
    if isinstance(outputs, str):
        raise TypeError("outputs must be a sequence of names, not a single str")
    names: dict[str, None] = {}
    for output in outputs:
        tries = [variant.graph.resolve([output]) for variant in variants]
        if found := next((found for found, lines in tries if not lines), None):
            names[found[0]] = None
        elif variants[0].hosts and any(output in variant.graph.unselected for variant in variants):
            names[output] = None
        else:
            problems.add(*tries[0][1])
    return list(names)


def _check_given(
    variants: Variants,
    graphs: Sequence[Graph],
    inputs: Mapping[str, object],
    overrides: Mapping[str, object],
    problems: Problems,
) -> None:
    input_types = {name: view.type for graph in graphs for name, view in graph.inputs.items()}
    node_types = {name: node.type for graph in graphs for name, node in graph.nodes.items()}
    for kind, given, types in (
        ("inputs", inputs, input_types),
        ("overrides", overrides, input_types | node_types),
    ):
        for name, value in given.items():
            if name in node_types and name not in types:
                problems.add(f"{name!r} is a node, not an input: give it as an override")
            elif name not in types:
                problems.add(f"unknown {kind}: {name!r}{did_you_mean(name, types)}")
            elif isinstance(types[name], Unresolved):
                problems.add(f"{name}: {UNRESOLVED.format(types[name])}")
            elif not variants.recipe.check_value(types[name], value):
                expected, got = type_name(types[name]), type(value).__name__
                problems.add(f"{name}: expected {expected}, got {got}")
