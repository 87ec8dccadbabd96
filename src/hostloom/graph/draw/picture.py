"""A graph, or one request of it, as a drawing."""

from __future__ import annotations

from hostloom.graph.build.blocks import collects
from hostloom.graph.build.graph import Graph
from hostloom.graph.build.wiring import refuse
from hostloom.graph.draw.drawing import Arrow, Box, Drawing, Kind
from hostloom.graph.node import Node
from hostloom.graph.run.request import Given, Outputs, as_mapping, as_outputs
from hostloom.graph.types.forms import type_name


def draw(graph: Graph, final_vars: Outputs | None, inputs: Given, overrides: Given) -> Drawing:
    outputs, problems = graph.resolve(() if final_vars is None else as_outputs(final_vars))
    forced = as_mapping("overrides", overrides)
    problems += graph.unknown_names("inputs", as_mapping("inputs", inputs))
    refuse(problems + graph.unknown_names("overrides", forced))
    wanted = graph.names() if final_vars is None else outputs
    nodes = graph.order(wanted, forced)
    arrows = {
        Arrow(
            param.source, node.name, collects=param.source in graph.blocks and collects(param)
        ): None
        for node in nodes
        for param in node.params
    }
    computed, marked = [node.name for node in nodes], set(outputs)
    given_names = sorted({*wanted, *(arrow.source for arrow in arrows)}.difference(computed))

    def box(name: str) -> Box:
        kind = _kind(graph.nodes.get(name))
        detail = type_name(graph.type_of(name))
        return Box(
            name,
            kind,
            detail,
            output=name in marked,
            overridden=name in forced,
            each=each_of(graph, name),
        )

    return Drawing(tuple(map(box, (*given_names, *computed))), tuple(arrows))


def each_of(graph: Graph, name: str) -> str:
    """The innermost source whose items the node runs for, or nothing."""
    return next((one for one in reversed(graph.blocks.get(name, ())) if one != name), "")


def _kind(node: Node | None) -> Kind:
    if node is None:
        return "input"
    if "changes" in node.marks:
        return "change"
    return "verdict" if "verdict" in node.marks else "node"
