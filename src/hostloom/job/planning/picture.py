"""Draws a job's plan, with each node's scope and stage."""

from hostloom.graph.build.blocks import collects
from hostloom.graph.draw.drawing import Arrow, Box, Drawing
from hostloom.graph.draw.picture import each_of
from hostloom.graph.types.forms import type_name
from hostloom.job.planning.plan import JobPlan
from hostloom.job.planning.roles import change_of, gathers, is_verdict


def draw(plan: JobPlan) -> Drawing:
    stages = plan.stages
    boxes: dict[str, Box] = {}
    arrows: dict[Arrow, None] = {}
    for graph, node in (
        (one.graph, node) for one, nodes in plan.needs.nodes.items() for node in nodes
    ):
        boxes[node.name] = Box(
            node.name,
            "change" if change_of(node) else "verdict" if is_verdict(node) else "node",
            type_name(node.type),
            per_host=node.name in stages.per_host,
            stage=stages.stage[node.name] + 1,
            output=node.name in plan.outputs,
            each=each_of(graph, node.name),
        )
        for param in node.params:
            arrows[Arrow(param.source, node.name, gathers(param), collects=collects(param))] = None
            if param.source not in stages.nodes:
                boxes[param.source] = Box(
                    param.source,
                    "input",
                    type_name(param.type),
                    per_host=param.source in stages.per_host,
                    output=param.source in plan.outputs,
                    overridden=param.source in plan.overrides,
                )
    return Drawing(tuple(boxes.values()), tuple(arrows))
