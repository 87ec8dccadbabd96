"""Turns a request into a plan, with the cache and the hooks around its steps."""

from __future__ import annotations

from collections.abc import Callable

from hostloom.graph.build.wiring import refuse
from hostloom.graph.run.plan import Plan
from hostloom.graph.run.request import Request
from hostloom.graph.run.steps import Step, bare_step, observed


def make_plan(request: Request, offload: Callable[[Step], Step] | None = None) -> Plan:
    """`offload` may move a plain step to a thread. Its hooks still fire where the run is."""
    refuse(request.problems)
    recipe = request.recipe
    steps = [bare_step(node, recipe, request.absent) for node in request.nodes]
    if offload is not None:
        steps = [offload(step) for step in steps]
    if recipe.cache is not None:
        from hostloom.graph.caching.steps import cached_steps

        steps = cached_steps(steps, request, threaded=offload is not None)
    elif recipe.hooks:
        steps = [observed(step, recipe.hooks) for step in steps]
    return Plan(request, steps)
