"""What a graph's nodes and parameters mean to a job, which the graph itself doesn't know."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, cast, get_args, get_origin

from hostloom.connections import Cli, Ssh
from hostloom.graph.node import Node, Param
from hostloom.inventory import Host
from hostloom.job.declarations import ByHost, Change, Connection

HOST = ""  # the resource that is the host itself; any other is a connection plugin's name
UNDO = "undo."  # starts the name of a parameter that a change has on behalf of its undo

_GATHERED = object()


def adapt(node: Node, undo_params: Mapping[str, tuple[Param, ...]]) -> Node:
    """The node as the graph should see it, so that the graph's own checks and order cover a job.

    A `ByHost[T]` parameter reads a `T`, a verdict gives a `bool`, and a change also depends on
    what its undo reads.
    """
    undo = [replace(param, name=UNDO + param.name) for param in undo_params.get(node.name, ())]
    if undo or any(_is_by_host(param.type) for param in node.params):
        node = replace(node, params=tuple(map(_as_gathered, (*node.params, *undo))))
    if is_verdict(node):
        node = replace(node, type=bool, marks={**node.marks, "verdict": node.type})
    return node


def is_verdict(node: Node) -> bool:
    return "verdict" in node.marks


def change_of(node: Node) -> Change | None:
    return cast("Change | None", node.marks.get("changes"))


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
    declared = param.type
    if get_origin(declared) is Annotated:
        declared, *extras = get_args(declared)
        for extra in extras:
            if isinstance(extra, Connection):
                return extra.plugin
        if gathers(param):
            return None
    return (
        HOST
        if declared is Host
        else "ssh"
        if declared is Ssh
        else "cli"
        if declared is Cli
        else None
    )


def _is_by_host(declared: object) -> bool:
    return declared is ByHost or get_origin(declared) is ByHost


def _as_gathered(param: Param) -> Param:
    if not _is_by_host(param.type):
        return param
    (item,) = get_args(param.type) or (Any,)
    return replace(param, type=Annotated[item, _GATHERED], required=True)
