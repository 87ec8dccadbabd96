"""`@extract_fields` and `@extract_columns`: the parts of one result as nodes of their own."""

from __future__ import annotations

import copy
import sys
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, get_args, get_origin

from hostloom.graph.marks import F, adding
from hostloom.graph.node import Node, Param, defined_at
from hostloom.graph.types.edges import type_matches
from hostloom.graph.types.forms import fields_of, is_typed_dict, members, type_name
from hostloom.graph.types.markers import given_type
from hostloom.suggest import did_you_mean

_INFERRED: Any = object()


class Extraction(NamedTuple):
    """What both decorators record. A TypedDict's fields may be left for the build to list."""

    what: str  # "field" or "column"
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
    """Make a node of each named column, or (name, doc), of the returned DataFrame."""
    if not columns:
        raise ValueError("@extract_columns needs at least one column")
    names = [column[0] if isinstance(column, tuple) else column for column in columns]
    _require_names("@extract_columns", names)
    docs = dict(column for column in columns if isinstance(column, tuple))
    return adding("extract", Extraction("column", dict.fromkeys(names, _INFERRED), docs, fill_with))


def extracted(whole: Node, marks: Mapping[str, Any]) -> list[Node]:
    """The node, followed by its fields."""
    parts = []
    for what, types, docs, fill_with in marks.get("extract", ()):
        types = (_field_types if what == "field" else _column_types)(whole, types)
        if fill_with is not None:
            filler = _afilled if whole.is_async else _filled
            function = partial(filler, whole.function, tuple(types), fill_with)
            whole = replace(whole, function=function)
        params = (Param("whole", whole.name, given_type(whole.type), True),)
        for name, declared in types.items():
            take = partial(_take, key=name, what=what)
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
    raise ValueError(
        f"{defined_at(whole.origin)}: @extract_columns needs a function that returns a pandas or "
        f"polars DataFrame, not {type_name(whole.type)}"
    )


def _take(whole: Any, key: str, what: str) -> Any:
    if key not in whole:
        names = [name for name in getattr(whole, "columns", whole) if isinstance(name, str)]
        raise ValueError(f"the result has no {what} {key!r}{did_you_mean(key, names)}")
    return whole[key]


def _fill(whole: Any, keys: tuple[str, ...], fill_with: object) -> Any:
    missing = [key for key in keys if key not in whole]
    if missing and hasattr(type(whole), "with_columns"):  # polars
        literal = sys.modules["polars"].lit(fill_with)
        return whole.with_columns(**dict.fromkeys(missing, literal))
    if missing:
        whole = copy.copy(whole)  # the function may have returned one of its arguments
        for key in missing:
            whole[key] = fill_with
    return whole


def _filled(
    function: Callable[..., Any], keys: tuple[str, ...], fill_with: object, /, **arguments: object
) -> Any:
    return _fill(function(**arguments), keys, fill_with)


async def _afilled(
    function: Callable[..., Awaitable[Any]],
    keys: tuple[str, ...],
    fill_with: object,
    /,
    **arguments: object,
) -> Any:
    return _fill(await function(**arguments), keys, fill_with)
