"""A stage's nodes as the things a host does in turn: the graph's steps, with a job's rules."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from hostloom.connections import CommandResult
from hostloom.graph.build.graph import Graph
from hostloom.graph.build.recipe import Recipe
from hostloom.graph.node import Node
from hostloom.graph.run.steps import make_step
from hostloom.inventory import connection_capabilities
from hostloom.job.changes.applying import LOST, Applier
from hostloom.job.errors import EarlierRunError, VerdictError
from hostloom.job.planning.roles import (
    HOST,
    UNDO,
    change_of,
    gathers,
    is_verdict,
    resource_of,
    value_name,
)
from hostloom.job.running.host_run import HostRun, current_host_run, require_done
from hostloom.secrets import may_hold_secret, secrets_in


@dataclass(slots=True)
class Op:
    """`values[target] = call(*(values[name] for name in reads))`, awaited if `is_async`."""

    node: str
    target: str
    call: Callable[..., Any]
    reads: tuple[str, ...] = ()
    is_async: bool = False
    percent: float | None = None  # set on a node's first op, which reports progress
    admit: Callable[[HostRun], bool] | None = None  # False skips the op
    finish: Callable[[HostRun], None] | None = None  # sees the value in place
    inspects: tuple[str, ...] = ()  # values that `admit`, or an undo, looks for in the visit
    dies: tuple[str, ...] = ()  # values that nothing reads after this op


@dataclass
class OpMaker:
    """Makes the ops of one shape of host. `applier` is None in a dry run."""

    recipe: Recipe
    graph: Graph
    absent: Container[str]
    given: Container[str]
    after_change: Container[str]
    applier: Applier | None
    on_loop: bool
    scouting: bool  # a node that may not run twice only opens its connections

    def ops(self, nodes: Sequence[Node], done: int, total: int, keep: Container[str]) -> list[Op]:
        """`done` of the host's `total` nodes lie in earlier stages; later ones read `keep`."""
        last_reader = {
            param.source: node.name
            for node in nodes
            for param in node.params
            if param.source not in keep and param.source in self.graph.nodes
        }
        ops: list[Op] = []
        bound: dict[str, str] = {}  # resources that an op which is never skipped has put in place
        repeated: set[str] = set()
        for place, node in enumerate(nodes, done):
            if self.scouting and not self._is_repeatable(node, repeated):
                own = [*self._opens(node, bound, None), Op(node.name, "", object)]
            else:
                repeated.add(node.name)
                own = list(self._node_ops(node, bound))
            own[0].percent = 100 * place / total
            read = {param.source for param in node.params}
            if node.name in self.after_change:
                own[-1].inspects = tuple(read)
            own[-1].dies = tuple(
                name for name in sorted(read) if last_reader.get(name) == node.name
            )
            ops += own
        return ops

    def _is_repeatable(self, node: Node, repeated: set[str]) -> bool:
        """Whether a scout may run it. The host's values from earlier stages are the real visit's,
        which a node could alter or use up."""
        sources = {param.source for param in node.params if not gathers(param)}
        made = (name for name in sources if name in self.graph.nodes and name not in self.given)
        return not change_of(node) and repeated.issuperset(made)

    def _resources(self, node: Node) -> dict[str, str]:
        return {
            param.source: resource
            for param in node.params
            if param.source not in self.graph.nodes and param.source not in self.given
            if param.source not in self.absent and (resource := resource_of(param)) is not None
        }

    def _opens(
        self, node: Node, bound: dict[str, str], admit: Callable[[HostRun], bool] | None
    ) -> Iterator[Op]:
        for name, resource in self._resources(node).items():
            if bound.pop(name, None) != resource:
                yield self._open(node.name, name, resource, admit)
            if admit is None:
                bound[name] = resource

    def _node_ops(self, node: Node, bound: dict[str, str]) -> Iterator[Op]:
        resources = self._resources(node)
        if self.applier is None and change_of(node):
            yield Op(node.name, "", object, admit=self._withhold(node, resources))
            return
        admit = self._admit(node, resources) if node.name in self.after_change else None
        yield from self._opens(node, bound, admit)
        cached = (
            self.recipe.cache is not None
            and "cache" in node.marks
            and not (is_verdict(node) or change_of(node) or set(resources.values()) - {HOST})
        )
        step = make_step(self._callable(node), self.recipe, self.absent, cached=cached)
        finish = self._finish(node, connects=bool(resources))
        if self.applier is not None and admit is not None and change_of(node):
            admit = partial(_admit_change, self.applier, node, admit)
        yield Op(node.name, node.name, step.call, step.reads, step.is_async, None, admit, finish)

    def _callable(self, node: Node) -> Node:
        """The node as it is called, which undoes what `adapt` did for the graph's checks."""
        params = tuple(
            replace(param, source=value_name(param))
            for param in node.params
            if not param.name.startswith(UNDO)
        )
        if self.applier is not None and change_of(node):
            return replace(node, params=params, function=self.applier.guard(node), retry=None)
        retry = node.retry and node.retry._replace(
            sleep=lambda wait: current_host_run().pause(wait)
        )
        return replace(node, params=params, retry=retry, type=node.marks.get("verdict", node.type))

    def _open(
        self, node: str, name: str, resource: str, admit: Callable[[HostRun], bool] | None
    ) -> Op:
        is_async = (
            resource != HOST and self.on_loop and "asyncio" in connection_capabilities(resource)
        )

        def get() -> object:
            task = current_host_run().task
            if resource == HOST:
                return task.host
            opener = task.host.aget_connection if is_async else task.host.get_connection
            return opener(resource, task.nornir.config)

        async def get_host() -> object:  # spares an async node a thread
            return get()

        if resource == HOST and self.on_loop and self.graph.nodes[node].is_async:
            return Op(node, name, get_host, is_async=True, admit=admit)
        return Op(node, name, get, is_async=is_async, admit=admit)

    def _admit(self, node: Node, resources: Container[str]) -> Callable[[HostRun], bool]:
        """A change doesn't run on a host with a finding, nor does anything that needs its value."""
        names = [
            value_name(param)
            for param in node.params
            if param.source not in resources and param.source not in self.absent
        ]
        applier = self.applier if change_of(node) else None

        def admit(visit: HostRun) -> bool:
            if not all(name in visit.values for name in names):
                return False
            for name in names:
                if visit.values[name] is LOST:
                    visit.node = node.name
                    raise EarlierRunError(f"the journal doesn't hold what {name!r} returned")
            if applier is None or not visit.blocked:
                return True
            return applier.recorder.finished(visit.name, node.name)

        return admit

    def _withhold(self, node: Node, resources: Container[str]) -> Callable[[HostRun], bool]:
        names = {
            param.name: value_name(param)
            for param in node.params
            if param.source not in resources and not param.name.startswith(UNDO)
        }

        def withhold(visit: HostRun) -> bool:
            if not visit.blocked:
                values = visit.values
                arguments = {param: values[name] for param, name in names.items() if name in values}
                visit.withheld += ((node.name, arguments),)
            return False

        return withhold

    def _finish(self, node: Node, connects: bool) -> Callable[[HostRun], None] | None:
        name = node.name
        applier = self.applier if name in self.after_change else None

        def judge(visit: HostRun) -> None:
            require_done(visit, answer := visit.values[name])
            visit.values[name] = answer is True
            if answer is not True:
                reason = reason_of(answer)
                visit.findings += ((name, reason),)
                visit.blocked = True
                if applier is not None:
                    applier.spend(visit.name)
                    if visit.undos:
                        raise VerdictError(reason or f"{name} did not pass")

        def keep_secrets(visit: HostRun) -> None:
            visit.secrets += tuple(secrets_in(visit.values[name]))

        def inspect(visit: HostRun) -> None:
            require_done(visit, value := visit.values[name])
            if type(value) is CommandResult and node.type in (str, bytes, int, bool):
                raise TypeError(
                    f"{name} is annotated {node.type.__name__}, but returned the command's whole "
                    "result: take its .stdout, .exit_status or .ok"
                )
            if is_secret:
                keep_secrets(visit)

        def uncover(visit: HostRun) -> None:
            """A wrapper that swallowed the change's error must not make the host look well."""
            for change, _, error in visit.outcomes:
                if change == name and error is not None:
                    del visit.values[name]
                    raise error
            keep_secrets(visit)

        if is_verdict(node):
            return judge
        is_secret = may_hold_secret(node.type)
        return uncover if change_of(node) else inspect if connects or is_secret else None


def _admit_change(
    applier: Applier, node: Node, admit: Callable[[HostRun], bool], visit: HostRun
) -> bool:
    if not admit(visit):
        return False
    return not applier.recorder.finished(visit.name, node.name) or applier.restore(visit, node)


def reason_of(answer: object) -> str | None:
    """The reason in what a verdict returned in place of True."""
    if answer is False or isinstance(answer, str):
        return answer or None
    return f"returned {answer!r}, and only True passes"
