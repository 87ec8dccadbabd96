"""A job's rules for one node, as wrappers of the graph's step."""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from typing import Any

from hostloom.connections import CommandResult
from hostloom.connections.permit import current_permit
from hostloom.graph.build.recipe import Recipe
from hostloom.graph.node import Node, Param
from hostloom.graph.run.procedures import Procedure, aperform, perform
from hostloom.graph.run.steps import Step, bare_step, observed
from hostloom.graph.types.markers import ABSENT, names_absent
from hostloom.job.declarations import ByHost
from hostloom.job.planning.roles import (
    change_of,
    gathers,
    is_argument,
    is_plain,
    is_verdict,
    resource_of,
    value_name,
    verdict_of,
)
from hostloom.job.running.cache import GuardedStore
from hostloom.job.running.host_run import HostRun, NodeRun, current_host_run
from hostloom.job.running.waiting import wait_for_pass
from hostloom.secrets import may_hold_secret, secrets_in

Finish = Callable[[NodeRun, object], object]  # gets a node's result, and gives its value


def graph_step(
    node: Node, recipe: Recipe, absent: Container[str], resources: Sequence[Param]
) -> Step:
    """The node with its checks, retries, wrappers and hooks, and the cache where a job uses it."""
    step = bare_step(_as_called(node, resources), recipe, absent)
    connects = any(map(resource_of, resources))
    is_cached = "cache" in node.marks and not (connects or is_verdict(node) or change_of(node))
    if recipe.cache is None or not is_cached:
        return observed(step, recipe.hooks)
    from hostloom.graph.caching.steps import lone_step

    return lone_step(step, recipe._replace(cache=GuardedStore(recipe.cache)))


def has_rules(node: Node) -> bool:
    """Whether it needs `with_rules`. A node that only computes is called bare."""
    return not is_plain(node) or any(map(resource_of, node.params)) or may_hold_secret(node.type)


def with_rules(step: Step) -> Step:
    """The step with a `NodeRun` of its own, and with its result judged or inspected."""
    name, call, finish = step.node.name, step.call, _finisher(step.node)

    def run_node(*args: object) -> object:
        token = current_permit.set(running := NodeRun(current_host_run(), name))
        try:
            return finish(running, call(*args))
        finally:
            current_permit.reset(token)

    async def arun_node(*args: object) -> object:
        token = current_permit.set(running := NodeRun(current_host_run(), name))
        try:
            return finish(running, await call(*args))
        finally:
            current_permit.reset(token)

    return replace(step, call=arun_node if step.is_async else run_node)


def without_absent_hosts(step: Step) -> Step:
    """The step with absent values left out of each `ByHost` whose annotation doesn't name them."""
    names = {p.name for p in step.node.params if gathers(p) and not names_absent(p.type)}
    first = len(step.reads) - len(step.names)
    places = [place for place, name in enumerate(step.names, first) if name in names]
    if not places:
        return step
    known: dict[int, tuple[object, ByHost[Any]]] = {}  # by id, as every host reads the same one

    def present(gathered: ByHost[Any]) -> ByHost[Any]:
        if id(gathered) not in known:
            values = {host: value for host, value in gathered.items() if value is not ABSENT}
            known[id(gathered)] = gathered, ByHost(values, gathered.failures)
        return known[id(gathered)][1]

    def call(*args: Any) -> Any:
        return step.call(*(present(arg) if at in places else arg for at, arg in enumerate(args)))

    return replace(step, call=call)


def reason_of(answer: object) -> str | None:
    """The reason in what a verdict returned in place of True."""
    if answer is False or isinstance(answer, str):
        return answer or None
    return f"returned {answer!r}, and only True passes"


def _as_called(node: Node, resources: Sequence[Param]) -> Node:
    """The node as it is called, which undoes what `adapt` did for the graph's checks."""
    params, function = list(filter(is_argument, node.params)), node.function
    retry = node.retry and node.retry._replace(sleep=lambda wait: current_host_run().pause(wait))
    if change_of(node):  # only the stage's procedure calls it, inside any wrapper or hook
        function, retry = _through(node, lambda run, call: run.call_change(node, call)), None
    elif (verdict := verdict_of(node)) and verdict.waits:  # it connects anew for each try
        function = _through(node, functools.partial(wait_for_pass, node, verdict, resources))
        params = [param for param in params if param not in resources]
    return replace(
        node,
        params=tuple(replace(param, source=value_name(param)) for param in params),
        function=function,
        retry=retry,
        type=node.marks.get("returns", node.type),
    )


def _through(
    node: Node, procedure: Callable[[HostRun, Callable[..., object]], Procedure[object]]
) -> Callable[..., object]:
    """A stand-in for the node's function, which hands each call to `procedure` to make."""

    def call(*args: object, **kwargs: object) -> object:
        run = current_host_run()
        return perform(procedure(run, functools.partial(node.function, *args, **kwargs)))

    async def acall(*args: object, **kwargs: object) -> object:
        run = current_host_run()
        work = procedure(run, functools.partial(node.function, *args, **kwargs))
        return await aperform(work, run.offload)

    return functools.wraps(node.function)(acall if node.is_async else call)


def _finisher(node: Node) -> Finish:
    name = node.name
    connects = any(map(resource_of, node.params))
    is_scalar = connects and node.type in (str, bytes, int, bool)
    is_secret = change_of(node) is not None or may_hold_secret(node.type)

    def judge(running: NodeRun, answer: object) -> bool:
        running.require_awaited(answer)
        if answer is not True:
            running.run.add_finding(name, reason_of(answer))
        return answer is True

    def inspect(running: NodeRun, value: object) -> object:
        running.require_awaited(value if connects else None)
        if is_scalar and type(value) is CommandResult:
            raise TypeError(
                f"{name} is annotated {node.type.__name__}, but returned the command's whole "
                "result: take its .stdout, .exit_status or .ok"
            )
        if is_secret:
            running.run.add_secrets(secrets_in(value))
        return value

    return judge if is_verdict(node) else inspect
