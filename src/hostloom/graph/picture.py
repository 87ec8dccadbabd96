"""A graph, or one request of it, as a drawing."""

from __future__ import annotations

from typing import Any

from hostloom.graph.drawing import Arrow, Box, Drawing
from hostloom.graph.graph import Graph
from hostloom.graph.request import Given, Outputs, as_mapping, as_outputs
from hostloom.graph.types.forms import type_name
from hostloom.graph.wiring import refuse
from hostloom.suggest import hints


def draw(graph: Graph, final_vars: Outputs | None, inputs: Given, overrides: Given) -> Drawing:
    outputs, problems = graph.resolve(() if final_vars is None else as_outputs(final_vars))
    forced = as_mapping("overrides", overrides)
    for what, given in (("inputs", as_mapping("inputs", inputs)), ("overrides", forced)):
        unknown = hints((name for name in given if name not in graph), graph.names())
        problems += [f"unknown {what}: {name!r}{hint}" for name, hint in unknown]
    refuse(problems)
    wanted = graph.names() if final_vars is None else outputs
    nodes = graph.order(wanted, forced)
    arrows = {Arrow(param.source, node.name): None for node in nodes for param in node.params}
    computed, marked = [node.name for node in nodes], set(outputs)
    given_names = sorted({*wanted, *(arrow.source for arrow in arrows)}.difference(computed))

    def box(name: str) -> Box:
        kind: Any = "input"
        if (node := graph.nodes.get(name)) is not None:
            kind = (
                "change"
                if "changes" in node.marks
                else "verdict"
                if "verdict" in node.marks
                else "node"
            )
        detail = type_name(graph.type_of(name))
        return Box(name, kind, detail, output=name in marked, overridden=name in forced)

    return Drawing(tuple(map(box, (*given_names, *computed))), tuple(arrows))
