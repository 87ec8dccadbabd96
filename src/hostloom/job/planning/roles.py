"""What a graph's nodes and parameters mean to a job, which the graph itself doesn't know."""

from __future__ import annotations

import inspect
import re
from dataclasses import replace
from functools import partial
from itertools import chain
from types import NoneType, UnionType
from typing import Annotated, Any, NoReturn, Union, cast, get_args, get_origin

from hostloom.connections import Cli, Ssh
from hostloom.graph import value_matches
from hostloom.graph.build.graph import Graph
from hostloom.graph.node import Node, Param, defined_at
from hostloom.graph.types.annotations import Unresolved
from hostloom.graph.types.forms import Marker
from hostloom.inventory import Host
from hostloom.job.change import Change
from hostloom.job.declarations import ByHost, Connection, On, Verdict
from hostloom.job.planning.convert import UNRESOLVED
from hostloom.job.states.protocols import Applied
from hostloom.suggest import did_you_mean

HOST = ""  # the resource that is the host itself; any other is a connection plugin's name
# These start the names of parameters that a node depends on, but that its function doesn't take.
UNDO = "undo."  # on behalf of a change's undo
WHEN = "when."  # the node that says whether a change has work
AFTER = "after."  # a change that comes before the reading of a fact

_RESOURCES = ((Host, HOST), (Ssh, "ssh"), (Cli, "cli"))
_OURS = re.compile(r"\b(ByHost|Cli|Connection|Host|On|Ssh)\b")


def adapt(node: Node, unadapted: Graph | None = None) -> Node:
    """The node as the graph should see it, so that the graph's own checks and order cover a job.

    A `ByHost[T]` parameter reads a `T`, a verdict gives a `bool`, and an `@ensure` an `Applied`.
    A change also depends on its `when` and on what its undo reads, which takes the graph as it was
    first made.
    """
    for param in node.params:
        if isinstance(param.type, Unresolved) and _OURS.search(str(param.type)):
            _refuse(node, f"{node.name}.{param.name}: {UNRESOLVED.format(param.type)}")
    if unadapted is not None and (change := change_of(node)):
        node = _with_when(_with_undo(node, change, unadapted), change.when, unadapted)
    if any(_is_by_host(param.type) for param in node.params):
        node = replace(node, params=tuple(map(_as_gathered, node.params)))
    if is_ensure(node):
        for param in filter(resource_of, node.params):
            text = (
                f"{node.name}.{param.name}: an @ensure node takes no connection, as it only says "
            )
            _refuse(node, text + "what should be so: take a fact, or read in another node")
        node = replace(node, type=Applied)
    if is_verdict(node):
        node = replace(node, type=bool, marks={**node.marks, "returns": node.type})
    return node


def _with_undo(node: Node, change: Change, graph: Graph) -> Node:
    if change.undo is None:
        return node
    # Where @parameterize binds a parameter of the change, it binds the undo's of that name.
    constants = node.function.keywords if isinstance(node.function, partial) else {}
    sources = {param.name: param.source for param in node.params}
    params = graph.params_of(change.undo, node.name)
    undo = [
        replace(param, name=UNDO + param.name, source=sources.get(param.name, param.source))
        for param in params
        if param.name not in constants
    ]
    if bound := {param.name: constants[param.name] for param in params if param.name in constants}:
        change = replace(change, undo=partial(change.undo, **bound))
    return replace(node, params=(*node.params, *undo), marks={**node.marks, "changes": change})


def _with_when(node: Node, when: str | None, graph: Graph) -> Node:
    if when is None:
        return node
    # The name means what it would as a parameter: in a namespace, or under @parameterize.
    own = [param.source for param in node.params if param.name == when]
    names = (*own, f"{node.namespace}.{when}", when)
    source = next((name for name in names if name in graph or name in graph.unselected), None)
    if source is None:
        hint = did_you_mean(when, graph.names())
        _refuse(node, f"{node.name}: when={when!r} is no node or input{hint}")
    if not value_matches(node.type, None):
        _refuse(node, f"{node.name} gives None when {when!r} is false: annotate it `... | None`")
    declared = graph.inputs[source].type if source in graph.inputs else Any
    return replace(node, params=(*node.params, Param(WHEN + when, source, declared, True)))


def _refuse(node: Node, text: str) -> NoReturn:
    raise ValueError(f"{text}; see {defined_at(node.origin)}")


def is_verdict(node: Node) -> bool:
    return "verdict" in node.marks


def verdict_of(node: Node) -> Verdict | None:
    return cast("Verdict | None", node.marks.get("verdict"))


def is_wave_check(node: Node) -> bool:
    """Whether it is a verdict that a rollout asks again after each wave."""
    return (verdict := verdict_of(node)) is not None and verdict.after_each_wave


def is_ensure(node: Node) -> bool:
    return "ensure" in node.marks


def is_temporary(node: Node) -> bool:
    return (change := change_of(node)) is not None and change.temporary


def change_of(node: Node) -> Change | None:
    return cast("Change | None", node.marks.get("changes"))


def is_plain(node: Node) -> bool:
    """Whether it is no verdict or change, and gathers nothing, so that a driver could run it."""
    return not (is_verdict(node) or change_of(node) or any(map(gathers, node.params)))


def awaits(node: Node) -> bool:
    """Whether the node, or its undo, needs an event loop."""
    change = change_of(node)
    return node.is_async or (change is not None and inspect.iscoroutinefunction(change.undo))


def is_argument(param: Param) -> bool:
    """Whether the node's function takes it."""
    return not param.name.startswith((UNDO, WHEN, AFTER))


def gathers(param: Param) -> bool:
    return any(item is Marker.ByHost for item in getattr(param.type, "__metadata__", ()))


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
    kind, extras = bare_type(declared)
    plugins = (extra.plugin for extra in extras if isinstance(extra, Connection))
    return next(chain(plugins, (name for known, name in _RESOURCES if kind is known)), None)


def other_host_in(declared: object) -> On | None:
    return next((extra for extra in bare_type(declared)[1] if isinstance(extra, On)), None)


def bare_type(declared: object) -> tuple[object, tuple[object, ...]]:
    """An annotation's type and metadata, without `| None`: an optional `Ssh` is still given."""
    if get_origin(declared) is Annotated:
        inner, *extras = get_args(declared)
        kind, more = bare_type(inner)
        return kind, (*more, *extras)
    if get_origin(declared) in (Union, UnionType):
        inner, *others = (each for each in get_args(declared) if each is not NoneType)
        if not others:
            return bare_type(inner)
    return declared, ()


def _is_by_host(declared: object) -> bool:
    return declared is ByHost or get_origin(declared) is ByHost


def _as_gathered(param: Param) -> Param:
    if not _is_by_host(param.type):
        return param
    (item,) = get_args(param.type) or (Any,)
    return replace(param, type=Annotated[item, Marker.ByHost], required=True)
