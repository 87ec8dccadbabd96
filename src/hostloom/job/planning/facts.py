"""Facts as nodes: one for each class, and another for each set of changes that readers follow."""

from __future__ import annotations

import inspect
from collections.abc import Container
from dataclasses import replace
from typing import Annotated, Any

from hostloom.graph.build.graph import Graph
from hostloom.graph.build.wiring import refuse, wire
from hostloom.graph.node import Node, Param, defined_at
from hostloom.graph.types.annotations import AnnotationScope
from hostloom.job.declarations import On
from hostloom.job.planning.roles import (
    AFTER,
    bare_type,
    change_of,
    other_host_in,
    resource_in,
)
from hostloom.job.states.protocols import Fact


def fact_names(graph: Graph) -> frozenset[str]:
    """The inputs that some node annotates with a `Fact`."""
    params = (param for node in graph.nodes.values() for param in node.params)
    return frozenset(one.source for one in params if one.source in graph.inputs and _fact_of(one))


def with_facts(graph: Graph, names: Container[str]) -> Graph:
    """The graph with a node behind each parameter that reads one of these inputs as a fact."""
    nodes = dict(graph.nodes)
    changes: dict[str, frozenset[str]] = {}  # those that each node is or depends on
    readings: dict[tuple[type, On | None, frozenset[str]], Node] = {}
    for node in graph.order(graph.nodes, ()):
        after = frozenset[str]().union(*(changes.get(one.source, ()) for one in node.params))
        changes[node.name] = after | {node.name} if change_of(node) else after
        params = list(node.params)
        for place, param in enumerate(params):
            if param.source in names and (kind := _fact_of(param)):
                key = kind, other_host_in(param.type), after
                if key not in readings:
                    reading = readings[key] = _reading(*key, taken=nodes)
                    nodes[reading.name] = reading
                params[place] = Param(param.name, readings[key].name, kind, True)
                nodes[node.name] = replace(node, params=tuple(params))
    inputs, problems = wire(nodes, {})
    refuse(problems)
    unread = {name: view for name, view in graph.inputs.items() if not view.consumers}
    made = replace(graph, nodes=nodes, inputs=dict(sorted((inputs | unread).items())))
    made.blocks = graph.blocks
    return made


def _fact_of(param: Param) -> type[Fact] | None:
    kind, _ = bare_type(param.type)
    return kind if isinstance(kind, type) and issubclass(kind, Fact) else None


def _reading(kind: type[Fact], on: On | None, after: frozenset[str], taken: Container[str]) -> Node:
    read: Any = kind.read
    written = [one.annotation for one in inspect.signature(read).parameters.values()]
    connection = (
        AnnotationScope(inspect.unwrap(read).__globals__).resolve(written[0]) if written else None
    )
    if resource_in(connection) is None:
        raise ValueError(
            f"the fact {kind.__name__} needs a class method such as `def read(cls, ssh: Ssh)`; "
            f"see {defined_at(read)}"
        )
    where = "" if on is None else f" on {on.host or on.key}"
    when = f" after {', '.join(sorted(after))}" if after else ""
    name = kind.__name__ + where + when
    while name in taken:  # by a class of the same name from another module
        name += "'"
    params = (
        Param(
            "connection",
            f"{resource_in(connection) or 'host'} connection",
            connection if on is None else Annotated[connection, on],
            True,
        ),
        *(Param(AFTER + change, change, Any, True) for change in sorted(after)),
    )

    def call(connection: object) -> object:
        return read(connection)

    async def acall(connection: object) -> object:
        return await read(connection)

    is_async = inspect.iscoroutinefunction(read)
    return Node(name, kind, params, acall if is_async else call, read, is_async, kind.__doc__)
