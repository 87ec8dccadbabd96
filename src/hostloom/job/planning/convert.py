"""Converts data from an inventory or a command line to the type that a node asks for."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Set
from contextlib import suppress
from datetime import date, time, timedelta
from enum import Enum
from functools import reduce
from numbers import Number
from operator import or_
from pathlib import PurePath
from types import GenericAlias, UnionType
from typing import TYPE_CHECKING, Any, Union, get_args, get_origin

from hostloom.graph import value_matches
from hostloom.graph.types.annotations import Unresolved
from hostloom.graph.types.forms import type_name
from hostloom.suggest import did_you_mean, one_typo_apart

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

UNRESOLVED = (
    "its annotation {} names what doesn't exist at run time: import it outside TYPE_CHECKING"
)

_SCALARS = (str, int, float, bool)
_THOUSANDS = re.compile(r"\d\.000\s*$")
_NUMERAL = re.compile(r"\s*[-+]?\d+(\.\d*)?\s*")


def convert_text(declared: object, text: str) -> object:
    """`text` as a `declared`; lists and mappings are written as JSON.

    Raises a ValueError that names the cause and never the value.
    """
    return Converter(declared)(text)


def is_immutable(value: object) -> bool:
    """Whether hosts may share it. A frozen dataclass that holds a list is not."""
    try:
        hash(value)
    except TypeError:
        return False
    return True


class Converter:
    """Converts values to one type. pydantic is loaded only for a value that needs converting."""

    def __init__(self, declared: object) -> None:
        self.declared = declared
        self._validate: Callable[[Any], Any] | None = None

    def __call__(self, value: object) -> object:
        if type(value) is self.declared and self.declared in _SCALARS:
            return value
        try:
            return self._convert(value)
        except ValueError as as_text:
            # A CSV's cell or an argument can spell a list, a mapping or a number only as text.
            if not isinstance(value, str) or (parsed := _as_json(value)) is value:
                raise
            if isinstance(parsed, list | dict):
                return self._convert(parsed)
            if not isinstance(parsed, float):
                with suppress(ValueError):
                    return self._convert(parsed)
            raise as_text from None

    def _convert(self, value: object) -> object:
        if self._validate is None:
            self._validate = _validator(self.declared)
        try:
            converted = self._validate(value)
        except ValueError as error:
            from pydantic import ValidationError

            if not isinstance(error, ValidationError):
                raise
            reasons = dict.fromkeys(self._explain(detail) for detail in error.errors())
            raise ValueError("; ".join(reasons)) from None
        if reason := _misreading(value, converted):
            raise ValueError(reason)
        return converted

    def _explain(self, detail: ErrorDetails) -> str:
        path = [str(part) for part in detail["loc"][1:]]
        given, kind = detail["input"], detail["type"]
        if kind in ("unexpected_keyword_argument", "extra_forbidden"):
            hint = did_you_mean(path[-1], _field_names(self.declared))
            return f"unknown field {'.'.join(path)!r}{hint}"
        if kind == "missing":
            return f"field {'.'.join(path)!r} is missing"
        if kind == "string_type" and isinstance(given, Number):
            got = "true or false" if isinstance(given, bool) else "a number"
            reason = f"expected text, got {got}: quote it"
        else:
            reason = detail["msg"][:1].lower() + detail["msg"][1:]
            # A validator's own message, or a parser's, may quote what it was given.
            if kind in ("value_error", "assertion_error", "union_tag_invalid", "uuid_parsing"):
                quoted = [str(leaf) for leaf in _leaves(given)]
                if kind == "uuid_parsing" or any(text and text in reason for text in quoted):
                    reason = "the value is not valid"
            if not path:
                got = type_name(type(given))
                reason = f"expected {type_name(self.declared)}, got {got} ({reason})"
        return f"at {'.'.join(path)}: {reason}" if path else reason


def _validator(declared: Any) -> Callable[[Any], Any]:
    from pydantic import ConfigDict, PydanticUserError, TypeAdapter

    if isinstance(declared, Unresolved):
        raise ValueError(UNRESOLVED.format(declared))

    def as_given(value: object) -> object:
        if not value_matches(declared, value, deep=True):
            raise ValueError(f"expected {type_name(declared)}, got {type_name(type(value))}")
        return value

    checked: Any = GenericAlias(tuple, _as_lists(declared))
    # pydantic takes no config for a bare dataclass, but passes a tuple's on to the one inside.
    config = ConfigDict(extra="forbid", arbitrary_types_allowed=True)
    try:
        adapter = TypeAdapter(checked, config=config)
    except PydanticUserError:  # a type it can't build, as typing.TypedDict before Python 3.12
        return as_given
    return lambda value: adapter.validate_python((value,))[0]


def _as_lists(declared: Any) -> Any:
    """pydantic would check an Iterable's items only as they are read, and a Collection's never."""
    origin, args = get_origin(declared) or declared, get_args(declared)
    if origin is Union or origin is UnionType:
        return reduce(or_, map(_as_lists, args))
    return (
        GenericAlias(list, args or Any) if origin is Iterable or origin is Collection else declared
    )


def _as_json(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _misreading(given: object, got: object) -> str | None:
    """Catch what pydantic allows but nobody means: `true` as 1, or 10 as the address 0.0.0.10."""
    if type(given) in _SCALARS:
        return None if given is got else _misread_scalar(given, got)
    pairs: list[tuple[object, object]]
    if type(got).__name__ == "ValidatorIterator":  # the first host to read it would use it up
        return "an Iterable inside another type can't be checked: annotate it as a list"
    if isinstance(given, Mapping) and isinstance(got, Mapping):
        if len(got) < len(given):
            return "two of its keys mean the same"
        # A TypedDict keeps the keys, but not their order; any other mapping keeps the order.
        keys = given if given.keys() <= got.keys() else got
        pairs = [
            *zip(given, keys, strict=False),
            *zip(given.values(), map(got.get, keys), strict=False),
        ]
    elif isinstance(given, Mapping):
        # A pydantic model drops the keys that it doesn't know, a misspelled field among them.
        fields = getattr(type(got), "model_fields", {})
        for key in given.keys() - fields.keys():
            for unset in fields.keys() - getattr(got, "model_fields_set", ()):
                if one_typo_apart(str(key), unset):
                    return f"unknown field {key!r} (did you mean {unset!r}?)"
        pairs = [(item, getattr(got, str(key), None)) for key, item in given.items()]
    elif isinstance(given, list | tuple) and isinstance(got, Set):
        kinds = {type(item): item for item in got}.values()
        pairs = [(item, kind) for item in given for kind in kinds] if len(kinds) == 1 else []
    elif isinstance(given, list | tuple) and isinstance(got, Collection):
        pairs = list(zip(given, got, strict=False))
    else:
        return None
    for part, read in pairs:
        if part is not read and (reason := _misreading(part, read)):
            return reason
    return None


def _misread_scalar(given: object, got: object) -> str | None:
    if isinstance(given, bool) and isinstance(got, Number | timedelta):
        misread = None if isinstance(got, Enum) else "true or false"
    elif type(got).__module__ == "ipaddress" or isinstance(got, date | time):
        misread = None if isinstance(given, str) and not _NUMERAL.fullmatch(given) else "a number"
    elif isinstance(got, int) and isinstance(given, str):
        misread = (
            "a number with a point, which may mark thousands" if _THOUSANDS.search(given) else None
        )
    else:
        misread = "empty text" if given == "" and isinstance(got, PurePath) else None
    return misread and f"expected {type(got).__name__}, got {misread}"


def _leaves(value: object) -> list[object]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in _leaves(item)]
    return [value]


def _field_names(declared: object) -> set[str]:
    """The fields of every dataclass in an annotation, to suggest one for a misspelling."""
    names: set[str] = set()
    waiting, seen = [declared], []
    while waiting:
        kind = waiting.pop()
        if kind not in seen:
            seen.append(kind)
            waiting += get_args(kind)
            if isinstance(kind, type) and dataclasses.is_dataclass(kind):
                names.update(field.name for field in dataclasses.fields(kind))
                waiting += [field.type for field in dataclasses.fields(kind)]
    return names
