"""One function as several nodes, or as one whose parameters are bound."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from hostloom.graph.decorators.bindings import Binding, GroupBinding, bind, source, value
from hostloom.graph.marks import F, adding
from hostloom.graph.node import Node, defined_at

Bindings = Mapping[str, Binding]


class Row(NamedTuple):
    name: str
    bindings: Bindings
    doc: str | None


def parameterize(**rows: Bindings | tuple[Bindings, str]) -> Callable[[F], F]:
    """Make a node for each keyword, from its bindings by parameter name, or from (bindings, doc).

    In the function's docstring, `{output_name}` and `{parameter}` are filled in for each node.
    """
    if not rows:
        raise ValueError("@parameterize needs at least one node to make")
    made = []
    for name, row in rows.items():
        bindings, doc = row if type(row) is tuple else (row, None)
        made.append(Row(name, _checked(f"@parameterize({name}=...)", bindings), doc))
    return adding("parameterize", tuple(made))


def parameterize_sources(**rows: Mapping[str, str]) -> Callable[[F], F]:
    """`@parameterize`, where each binding is the name of a node or an input."""
    return parameterize(
        **{name: {param: source(read) for param, read in row.items()} for name, row in rows.items()}
    )


def parameterize_values(
    parameter: str, assigned_output: Mapping[tuple[str, str], object]
) -> Callable[[F], F]:
    """`@parameterize` over constants for one parameter, each under its node's (name, doc)."""
    if not all(isinstance(key, tuple) and len(key) == 2 for key in assigned_output):
        raise TypeError("@parameterize_values: each key must be a (name, doc) pair")
    return parameterize(
        **{name: ({parameter: value(given)}, doc) for (name, doc), given in assigned_output.items()}
    )


def inject(**bindings: Binding) -> Callable[[F], F]:
    """Bind some parameters. With `@parameterize`, they are bound in each row that doesn't."""
    return adding("inject", _checked("@inject", bindings))


def rows_of(node: Node) -> list[Node]:
    """The nodes that a function's `@parameterize` and `@inject` make of it."""
    injected = {k: v for bindings in node.marks.get("inject", ()) for k, v in bindings.items()}
    rows = [row for rows in node.marks.get("parameterize", ()) for row in rows]
    if not rows and not injected:
        return [node]
    if rows and "output_name" in (param.name for param in node.params):
        raise ValueError(
            f"{defined_at(node.origin)}: @parameterize reserves the name 'output_name'"
        )
    nodes = []
    for name, own, doc in rows or [Row(node.name, {}, None)]:
        bindings = {**injected, **own}
        doc = _filled(node.doc, name, bindings) if doc is None else doc
        nodes.append(replace(bind(node, bindings), name=name, doc=doc))
    return nodes


def _checked(where: str, bindings: object) -> Bindings:
    if not isinstance(bindings, Mapping):
        raise TypeError(f"{where} takes a dict of bindings, not a {type(bindings).__name__}")
    for param, binding in bindings.items():
        if not isinstance(binding, Binding):
            raise TypeError(f"{where}: bind {param!r} with source(...), value(...) or group(...)")
    return dict(bindings)


def _filled(doc: str | None, name: str, bindings: Bindings) -> str | None:
    if doc is None or "{" not in doc:
        return doc
    fields = {
        param: bound[0] for param, bound in bindings.items() if not isinstance(bound, GroupBinding)
    }
    fields["output_name"] = name
    # Not str.format: a docstring may well hold a dict or a regular expression.
    return re.sub(r"\{(\w+)\}", lambda found: str(fields.get(found[1], found[1])), doc)
