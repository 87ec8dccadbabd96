"""Draws a job's plan, with each node's scope and stage."""

from hostloom.graph.draw.drawing import Arrow, Box, Drawing
from hostloom.graph.types.forms import type_name
from hostloom.job.planning.plan import JobPlan
from hostloom.job.planning.roles import change_of, gathers, is_verdict


def draw(plan: JobPlan) -> Drawing:
    stages = plan.stages
    boxes: dict[str, Box] = {}
    arrows: dict[Arrow, None] = {}
    for node in (node for nodes in plan.needs.nodes.values() for node in nodes):
        boxes[node.name] = Box(
            node.name,
            "change" if change_of(node) else "verdict" if is_verdict(node) else "node",
            type_name(node.type),
            per_host=node.name in stages.per_host,
            stage=stages.stage[node.name] + 1,
            output=node.name in plan.outputs,
        )
        for param in node.params:
            arrows[Arrow(param.source, node.name, gathers(param))] = None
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
