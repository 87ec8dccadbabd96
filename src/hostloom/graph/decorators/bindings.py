"""`source`, `value` and `group`: what a parameter gets, in place of the node of its own name."""

from __future__ import annotations

from collections import abc
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, get_args, get_origin

from hostloom.graph.node import Node, Param, defined_at
from hostloom.graph.types.forms import members, type_name
from hostloom.suggest import did_you_mean


class SourceBinding(NamedTuple):
    source: str


class ValueBinding(NamedTuple):
    value: Any


class GroupBinding(NamedTuple):
    items: tuple[SourceBinding | ValueBinding, ...]
    keys: tuple[str, ...] | None  # None for a list


Binding = SourceBinding | ValueBinding | GroupBinding

_ACCEPTING: dict[type, tuple[object, ...]] = {
    list: (list, abc.MutableSequence, abc.Sequence, abc.Collection, abc.Iterable),
    dict: (dict, abc.MutableMapping, abc.Mapping),
}


def source(dependency_on: str | SourceBinding) -> SourceBinding:
    """Bind a parameter to the node or input of this name."""
    if isinstance(dependency_on, SourceBinding):
        return dependency_on
    if not isinstance(dependency_on, str):
        raise TypeError(f"source() takes a node's name, not a {type(dependency_on).__name__}")
    return SourceBinding(dependency_on)


def value(literal_value: object) -> ValueBinding:
    """Bind a parameter to a constant."""
    return literal_value if isinstance(literal_value, ValueBinding) else ValueBinding(literal_value)


def group(
    *listed: SourceBinding | ValueBinding, **named: SourceBinding | ValueBinding
) -> GroupBinding:
    """Bind a `list[T]` parameter to several sources and values, or by keyword a `dict[str, T]`."""
    items = (*listed, *named.values())
    if bool(listed) == bool(named) or not all(
        isinstance(item, SourceBinding | ValueBinding) for item in items
    ):
        raise TypeError("group() takes source(...) and value(...), all by position or all by name")
    return GroupBinding(items, tuple(named) or None)


def bind(node: Node, bindings: Mapping[str, Binding]) -> Node:
    """The node with these parameters bound. A group's members become parameters `name[key]`."""
    known = {param.name for param in node.params}
    for name in sorted(bindings.keys() - known):
        hint = did_you_mean(name, known)
        raise ValueError(f"{defined_at(node.origin)} has no parameter {name!r} to bind{hint}")
    params: list[Param] = []
    constants: dict[str, object] = {}
    groups: dict[str, GroupBinding] = {}
    for param in node.params:
        binding = bindings.get(param.name)
        if binding is None:
            params.append(param)
        elif isinstance(binding, SourceBinding):
            params.append(Param(param.name, binding.source, param.type, True))
        elif isinstance(binding, ValueBinding):
            constants[param.name] = binding.value
        else:
            item_type, items = _item_type(node, param, binding), list(binding.items)
            for place, item in enumerate(items):
                if isinstance(item, SourceBinding):
                    name = f"{param.name}[{binding.keys[place] if binding.keys else place}]"
                    params.append(Param(name, item.source, item_type, True))
                    items[place] = SourceBinding(name)
            groups[param.name] = GroupBinding(tuple(items), binding.keys)
    function = partial(node.function, **constants) if constants else node.function
    if groups:
        function = partial(_call_with_groups, function, groups)
    return replace(node, params=tuple(params), function=function)


def _item_type(node: Node, param: Param, binding: GroupBinding) -> Any:
    given = list if binding.keys is None else dict
    for declared in members(param.type):
        kind, args = get_origin(declared) or declared, get_args(declared)
        if kind is Any or kind in _ACCEPTING[given]:
            return args[-1] if args else Any
    wanted = "list[T]" if given is list else "dict[str, T]"
    raise ValueError(
        f"{defined_at(node.origin)}: the parameter {param.name!r} gets a group, so it must be "
        f"a {wanted}, not {type_name(param.type)}"
    )


def _call_with_groups(
    function: Callable[..., Any], groups: Mapping[str, GroupBinding], /, **arguments: object
) -> Any:
    for name, (items, keys) in groups.items():
        values = [
            arguments.pop(item[0]) if type(item) is SourceBinding else item[0] for item in items
        ]
        arguments[name] = values if keys is None else dict(zip(keys, values, strict=True))
    return function(**arguments)
