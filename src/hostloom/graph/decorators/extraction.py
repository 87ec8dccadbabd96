"""`@extract_fields`, `@extract_columns`, `@unpack_fields`: the parts of a result as nodes."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, get_args, get_origin

from hostloom.graph.decorators.results import reworked
from hostloom.graph.marks import F, adding
from hostloom.graph.node import Node, Param, defined_at
from hostloom.graph.types.edges import type_matches
from hostloom.graph.types.forms import fields_of, is_typed_dict, members, tuple_items, type_name
from hostloom.graph.types.markers import given_type
from hostloom.suggest import did_you_mean

_INFERRED: Any = object()


class Extraction(NamedTuple):
    """What these decorators record. A TypedDict's fields may be left for the build to list."""

    what: str  # "field", "column" or "item"
    types: Mapping[str, Any]
    docs: Mapping[str, str]
    fill_with: object


def extract_fields(
    fields: Mapping[str, Any] | list[str] | str | None = None,
    *others: str,
    fill_with: object = None,
) -> Callable[[F], F]:
    """Make a node of each field of the returned dict, checked against the field's type.

    Give types by name; or only names, for a `dict[str, T]` or a TypedDict; or nothing, for all of
    a TypedDict. A missing field fails its node, unless `fill_with` stands in for it.
    """
    if callable(fields):
        raise TypeError("@extract_fields needs its parentheses: @extract_fields()")
    if not isinstance(fields, Mapping):
        listed = [fields] if isinstance(fields, str) else fields or []
        fields = dict.fromkeys([*listed, *others], _INFERRED)
    _require_names("@extract_fields", fields)
    return adding("extract", Extraction("field", dict(fields), {}, fill_with))


def extract_columns(*columns: str | tuple[str, str], fill_with: object = None) -> Callable[[F], F]:
    """Make a node of each named column, or (name, doc), of the returned DataFrame.

    A column of a polars LazyFrame is the expression `polars.col(name)`.
    """
    if not columns:
        raise ValueError("@extract_columns needs at least one column")
    names = [column[0] if isinstance(column, tuple) else column for column in columns]
    _require_names("@extract_columns", names)
    docs = dict(column for column in columns if isinstance(column, tuple))
    return adding("extract", Extraction("column", dict.fromkeys(names, _INFERRED), docs, fill_with))


def unpack_fields(*fields: str) -> Callable[[F], F]:
    """Make a node of each item of the returned tuple, under these names."""
    _require_names("@unpack_fields", fields)
    if not fields or len(set(fields)) < len(fields):
        raise ValueError("@unpack_fields needs a name of its own for each item of the tuple")
    return adding("extract", Extraction("item", dict.fromkeys(fields, _INFERRED), {}, None))


def extracted(whole: Node, marks: Mapping[str, Any]) -> list[Node]:
    """The node, followed by its fields."""
    parts = []
    for what, types, docs, fill_with in marks.get("extract", ()):
        types = _TYPES[what](whole, types)
        if fill_with is not None:
            whole = reworked(whole, partial(_fill, keys=tuple(types), fill_with=fill_with))
        params = (Param("whole", whole.name, given_type(whole.type), True),)
        for place, (name, declared) in enumerate(types.items()):
            take = (
                partial(_take_item, place=place)
                if what == "item"
                else partial(_take, key=name, what=what)
            )
            doc = docs.get(name, whole.doc)
            parts.append(Node(name, declared, params, take, whole.origin, doc=doc, role="field"))
    return [whole, *parts]


def _require_names(decorator: str, names: Any) -> None:
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"{decorator}: a name must be a str, not a {type(name).__name__}")


def _field_types(whole: Node, asked: Mapping[str, Any]) -> dict[str, Any]:
    def refuse(reason: str) -> ValueError:
        return ValueError(f"{defined_at(whole.origin)}: @extract_fields {reason}")

    returned, *others = members(given_type(whole.type)) or [None]
    kind, args = get_origin(returned) or returned, get_args(returned)
    if others or not (isinstance(kind, type) and issubclass(kind, Mapping)):
        raise refuse(f"needs a function that returns a dict, not {type_name(whole.type)}")
    if not is_typed_dict(kind):
        if not asked or (len(args) != 2 and any(given is _INFERRED for given in asked.values())):
            raise refuse("needs each field's name and type, as in {'rows': int}")
        return {name: args[1] if given is _INFERRED else given for name, given in asked.items()}
    known = {name: declared for name, (declared, _) in fields_of(kind).items()}
    for name, given in asked.items():
        if name not in known:
            raise refuse(f"names {name!r}, which {kind.__name__} lacks{did_you_mean(name, known)}")
        if given is not _INFERRED and not type_matches(given, known[name]):
            raise refuse(f"calls {name!r} {type_name(given)}, but it is {type_name(known[name])}")
    return {name: known[name] if t is _INFERRED else t for name, t in asked.items()} or known


def _column_types(whole: Node, asked: Mapping[str, Any]) -> dict[str, Any]:
    returned, *others = members(given_type(whole.type)) or [None]
    for kind in () if others else getattr(get_origin(returned) or returned, "__mro__", ()):
        library = sys.modules.get(kind.__module__.partition(".")[0])
        if kind is getattr(library, "DataFrame", None) and hasattr(library, "Series"):
            return dict.fromkeys(asked, library.Series)  # type: ignore[union-attr]
        if kind is getattr(library, "LazyFrame", None):
            return dict.fromkeys(asked, library.Expr)  # type: ignore[union-attr]
    raise ValueError(
        f"{defined_at(whole.origin)}: @extract_columns needs a function that returns a pandas or "
        f"polars DataFrame, not {type_name(whole.type)}"
    )


def _item_types(whole: Node, asked: Mapping[str, Any]) -> dict[str, Any]:
    returned, *others = members(given_type(whole.type)) or [None]
    items = tuple_items(returned)
    if get_origin(returned) is tuple and items is None:
        items = get_args(returned)[:1] * len(asked)
    elif hasattr(returned, "_fields"):
        known = fields_of(returned)
        items = tuple(known[name][0] if name in known else Any for name in returned._fields)
    if others or len(items or ()) != len(asked):
        raise ValueError(
            f"{defined_at(whole.origin)}: @unpack_fields needs a function that returns a tuple of "
            f"{len(asked)}, with its items' types, not {type_name(whole.type)}"
        )
    return dict(zip(asked, items or (), strict=True))


_TYPES = {"field": _field_types, "column": _column_types, "item": _item_types}


def _is_lazy(whole: object) -> bool:
    return type(whole).__name__ == "LazyFrame"


def _take(whole: Any, key: str, what: str) -> Any:
    keys = whole.collect_schema() if _is_lazy(whole) else whole
    if key not in keys:
        names = [name for name in getattr(keys, "columns", keys) if isinstance(name, str)]
        raise ValueError(f"the result has no {what} {key!r}{did_you_mean(key, names)}")
    return whole[key] if keys is whole else sys.modules["polars"].col(key)


def _take_item(whole: tuple[object, ...], place: int) -> object:
    if place >= len(whole):
        raise ValueError(f"the result has no item at index {place}: it has {len(whole)}")
    return whole[place]


def _fill(whole: Any, keys: tuple[str, ...], fill_with: object) -> Any:
    present = whole.collect_schema() if _is_lazy(whole) else whole
    missing = [key for key in keys if key not in present]
    if missing and hasattr(type(whole), "with_columns"):  # polars
        literal = sys.modules["polars"].lit(fill_with)
        return whole.with_columns(**dict.fromkeys(missing, literal))
    if missing:
        whole = copy.copy(whole)  # the function may have returned one of its arguments
        for key in missing:
            whole[key] = fill_with
    return whole
