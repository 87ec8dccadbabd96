"""What a graph's nodes and parameters mean to a job, which the graph itself doesn't know."""

from __future__ import annotations

import inspect
import re
from dataclasses import replace
from functools import partial
from types import NoneType, UnionType
from typing import Annotated, Any, Union, cast, get_args, get_origin

from hostloom.connections import Cli, Ssh
from hostloom.graph.build.graph import Graph
from hostloom.graph.node import Node, Param, defined_at
from hostloom.graph.types.annotations import Unresolved
from hostloom.inventory import Host
from hostloom.job.change import Change
from hostloom.job.declarations import ByHost, Connection
from hostloom.job.planning.convert import UNRESOLVED

HOST = ""  # the resource that is the host itself; any other is a connection plugin's name
UNDO = "undo."  # starts the name of a parameter that a change has on behalf of its undo

_RESOURCES = ((Host, HOST), (Ssh, "ssh"), (Cli, "cli"))
_GATHERED = object()
_OURS = re.compile(r"\b(ByHost|Cli|Connection|Host|Ssh)\b")


def adapt(node: Node, unadapted: Graph | None = None) -> Node:
    """The node as the graph should see it, so that the graph's own checks and order cover a job.

    A `ByHost[T]` parameter reads a `T`, a verdict gives a `bool`, and a change also depends on
    what its undo reads, which takes the graph as it was first made.
    """
    for param in node.params:
        if isinstance(param.type, Unresolved) and _OURS.search(str(param.type)):
            where = defined_at(node.origin)
            raise ValueError(
                f"{node.name}.{param.name}: {UNRESOLVED.format(param.type)}; see {where}"
            )
    undo: list[Param] = []
    if unadapted is not None and (change := change_of(node)) and change.undo:
        # Where @parameterize binds a parameter of the change, it binds the undo's of that name.
        constants = node.function.keywords if isinstance(node.function, partial) else {}
        sources = {param.name: param.source for param in node.params}
        params = unadapted.params_of(change.undo, node.name)
        undo = [
            replace(param, name=UNDO + param.name, source=sources.get(param.name, param.source))
            for param in params
            if param.name not in constants
        ]
        if bound := {p.name: constants[p.name] for p in params if p.name in constants}:
            change = replace(change, undo=partial(change.undo, **bound))
            node = replace(node, marks={**node.marks, "changes": change})
    if undo or any(_is_by_host(param.type) for param in node.params):
        node = replace(node, params=tuple(map(_as_gathered, (*node.params, *undo))))
    if is_verdict(node):
        node = replace(node, type=bool, marks={**node.marks, "verdict": node.type})
    return node


def is_verdict(node: Node) -> bool:
    return "verdict" in node.marks


def change_of(node: Node) -> Change | None:
    return cast("Change | None", node.marks.get("changes"))


def is_plain(node: Node) -> bool:
    """Whether it is no verdict or change, and gathers nothing, so that a driver could run it."""
    return not (is_verdict(node) or change_of(node) or any(map(gathers, node.params)))


def awaits(node: Node) -> bool:
    """Whether the node, or its undo, needs an event loop."""
    change = change_of(node)
    return node.is_async or (change is not None and inspect.iscoroutinefunction(change.undo))


def gathers(param: Param) -> bool:
    return any(item is _GATHERED for item in getattr(param.type, "__metadata__", ()))


def gathered_name(source: str) -> str:
    """The name of a node's `ByHost` among a run's values."""
    return f"ByHost[{source}]"


def value_name(param: Param) -> str:
    """The name of the value that a parameter gets."""
    return gathered_name(param.source) if gathers(param) else param.source


def resource_of(param: Param) -> str | None:
    """`HOST` or a plugin's name, if the annotation asks for one. A node of its name wins."""
    return None if gathers(param) else resource_in(param.type)


def resource_in(declared: object) -> str | None:
    if get_origin(declared) in (Union, UnionType):  # `Ssh | None = None` must not be left at None
        declared, *others = (each for each in get_args(declared) if each is not NoneType)
        if others:
            return None
    if get_origin(declared) is Annotated:
        declared, *extras = get_args(declared)
        for extra in extras:
            if isinstance(extra, Connection):
                return extra.plugin
    return next((name for kind, name in _RESOURCES if declared is kind), None)


def _is_by_host(declared: object) -> bool:
    return declared is ByHost or get_origin(declared) is ByHost


def _as_gathered(param: Param) -> Param:
    if not _is_by_host(param.type):
        return param
    (item,) = get_args(param.type) or (Any,)
    return replace(param, type=Annotated[item, _GATHERED], required=True)
