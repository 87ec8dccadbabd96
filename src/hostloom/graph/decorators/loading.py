"""`@load_from`, `@save_to`, `@dataloader` and `@datasaver`: nodes that read and write data."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Never

from hostloom.graph.decorators.bindings import SourceBinding, bind, value
from hostloom.graph.decorators.formats import (
    Format,
    format_for,
    format_names,
    formats_named,
    save_whole,
)
from hostloom.graph.decorators.targets import Target, targeted, wholes_and_fields
from hostloom.graph.marks import F, adding, mark
from hostloom.graph.node import Node, Param, defined_at
from hostloom.graph.types.edges import type_matches
from hostloom.graph.types.forms import members, tuple_items, type_name
from hostloom.graph.types.markers import given_type
from hostloom.suggest import did_you_mean

_PATH_KEYWORDS = ("file", "filepath_or_buffer", "source")  # Hamilton's, for pandas and polars


class Transfer(NamedTuple):
    """What `@load_from` and `@save_to` record."""

    written: str  # the decorator, for messages
    formats: list[Format]
    options: Mapping[str, object]
    subject: Any  # the parameter to load into, or the nodes to save
    output_name: str | None = None


class _Loaders:
    """`@load_from.csv(path=...)` fills a parameter from a file, in the type of its annotation.

    Each keyword is a constant or a `source(...)`, and goes to the format's reader. `inject_` names
    the parameter, if there are several. The formats are csv, parquet, json, pickle, and file.
    """

    def __getattr__(self, name: str) -> Callable[..., Callable[[F], F]]:
        formats = _formats("load_from", name, "load")

        def decorator(
            *misplaced: Never, inject_: str | None = None, **options: object
        ) -> Callable[[F], F]:
            _refuse_positional(f"@load_from.{name}", misplaced)
            return adding("load_from", Transfer(f"@load_from.{name}", formats, options, inject_))

        return decorator


class _Savers:
    """`@save_to.csv(path=...)` adds the node `save.<name>`, which writes the function's result.

    It runs when it is asked for, and gives a dict that describes the file. `output_name_` renames
    it, and `target_` names another of the function's nodes to save.
    """

    def __getattr__(self, name: str) -> Callable[..., Callable[[F], F]]:
        formats = _formats("save_to", name, "save")

        def decorator(
            *misplaced: Never,
            output_name_: str | None = None,
            target_: Target = None,
            **options: object,
        ) -> Callable[[F], F]:
            _refuse_positional(f"@save_to.{name}", misplaced)
            transfer = Transfer(f"@save_to.{name}", formats, options, target_, output_name_)
            return adding("save_to", transfer)

        return decorator


load_from, save_to = _Loaders(), _Savers()


def dataloader() -> Callable[[F], F]:
    """For a function that returns `(data, metadata)`: its node is the data.

    The node `<name>.loader` has the pair.
    """
    return lambda function: mark(function, "dataloader", True)


def datasaver() -> Callable[[F], F]:
    """For a function that writes something and returns a dict about it. No cache skips it."""
    return lambda function: mark(mark(function, "datasaver", True), "always_runs", True)


def loaders(node: Node) -> tuple[list[Node], Node]:
    """The nodes of the function's `@load_from`s, and its own node reading them."""
    made, params = [], {param.name: param for param in node.params}
    for transfer in node.marks.get("load_from", ()):
        name = transfer.subject or (next(iter(params)) if len(params) == 1 else "")
        if name not in params:
            problem = f"finds no parameter {name!r}{did_you_mean(name, params)}"
            needs = "needs inject_= to say which parameter it fills"
            raise _refusal(node, transfer, problem if name else needs)
        declared = params[name].type
        chosen, loader = _node(node, transfer, "load", declared, ())
        is_keyed_by_file = chosen.is_built_in and chosen.name != "pickle"
        marks: dict[str, Any] = {"loader": "path"} if is_keyed_by_file else {"always_runs": True}
        marks |= {key: node.marks[key] for key in ("absent_on", "retry") if key in node.marks}
        made.append(replace(loader, name=f"{node.name}.select_data.{name}", marks=marks))
        node = bind(node, {name: SourceBinding(made[-1].name)})
    return made, node


def savers(nodes: list[Node], marks: Mapping[str, Any]) -> list[Node]:
    """The nodes of a function's `@save_to`s, given its other nodes."""
    made = []
    for transfer in marks.get("save_to", ()):
        names = targeted(transfer.subject, nodes, [n.name for n in wholes_and_fields(nodes)[0]])
        for node in (node for node in nodes if node.name in names):
            saved = Param("value", node.name, given_type(node.type), True)
            chosen, saver = _node(node, transfer, "save", saved.type, (saved,))
            name = transfer.output_name or f"save.{node.name}"
            own = {"always_runs": True} | ({"writes_path": True} if chosen.is_built_in else {})
            made.append(replace(saver, name=name, type=dict[str, Any], marks=own))
    return made


def data_and_metadata(node: Node) -> list[Node]:
    """The node, or for a `@dataloader` the pair's node and then the data's."""
    where, returned = defined_at(node.origin), given_type(node.type)
    if "datasaver" in node.marks and not type_matches(returned, Mapping):
        raise ValueError(f"{where}: a @datasaver returns a dict, not {type_name(node.type)}")
    if "dataloader" not in node.marks:
        return [node]
    items = tuple_items(members(returned)[0]) or ()
    if len(items) != 2 or not type_matches(items[1], Mapping):
        raise ValueError(
            f"{where}: a @dataloader returns tuple[T, dict], not {type_name(returned)}"
        )
    pair = replace(node, name=f"{node.name}.loader", role="raw")
    params = (Param("pair", pair.name, returned, True),)
    return [pair, Node(node.name, items[0], params, _data, node.origin, doc=node.doc, role="relay")]


def _refuse_positional(written: str, misplaced: tuple[object, ...]) -> None:
    if misplaced:
        raise TypeError(f"{written} takes keywords, as in {written}(path=...)")


def _formats(decorator: str, name: str, action: str) -> list[Format]:
    if not (formats := formats_named(name, action)):
        known = format_names(action)
        raise AttributeError(
            f"{decorator} has no format {name!r}{did_you_mean(name, known)}: it has "
            f"{', '.join(known)}, and register_format adds others"
        )
    return formats


def _node(
    owner: Node, transfer: Transfer, action: str, declared: Any, first: tuple[Param, ...]
) -> tuple[Format, Node]:
    """The format for this type, and a node that calls it with `first` and the options."""
    options = dict(transfer.options)
    try:
        chosen = format_for(transfer.formats, declared)
        if chosen.is_built_in and "path" not in options:
            options = {"path" if key in _PATH_KEYWORDS else key: v for key, v in options.items()}
        function = getattr(chosen, action)
        inspect.signature(function).bind(*first, **options)
    except (TypeError, ValueError) as error:
        raise _refusal(owner, transfer, str(error)) from None
    params, constants = list(first), {}
    for key, given in options.items():
        if isinstance(given, SourceBinding):
            is_path = chosen.is_built_in and key == "path"
            params.append(Param(key, given.source, str | Path if is_path else Any, True))
        else:
            constants[key] = value(given).value
    if first and chosen.is_built_in:
        function = partial(save_whole, function)
    call = partial(_save, function, **constants) if first else partial(function, **constants)
    return chosen, Node("", declared, tuple(params), call, owner.origin, role="step")


def _refusal(node: Node, transfer: Transfer, problem: str) -> ValueError:
    return ValueError(f"{defined_at(node.origin)}: {transfer.written} {problem}")


def _save(save: Callable[..., Any], /, value: Any, **options: Any) -> dict[str, Any]:
    """Gives the saver's own dict if it returns one, or else a description of what it wrote."""
    if isinstance(answer := save(value, **options), dict):
        return answer
    metadata: dict[str, Any] = {}
    if isinstance(path := options.get("path"), str | Path):
        size = os.path.getsize(path) if os.path.isfile(path) else None
        metadata["file_metadata"] = {"path": str(path), "size": size}
    if hasattr(value, "shape") and hasattr(value, "columns"):
        rows, columns = value.shape
        shape = {"rows": rows, "columns": columns, "column_names": list(value.columns)}
        metadata["dataframe_metadata"] = shape
    return metadata


def _data(pair: tuple[object, object]) -> object:
    return pair[0]
