"""Outside data, from an inventory or a command line, as the type that a node asks for."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Mapping
from datetime import date, time
from enum import Enum
from numbers import Number
from typing import TYPE_CHECKING, Any, get_args

from hostloom.graph import value_matches
from hostloom.graph.types.forms import type_name
from hostloom.suggest import did_you_mean

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

_SCALARS = (str, int, float, bool)


def convert_text(declared: object, text: str) -> object:
    """`text` as a `declared`; lists and mappings are written as JSON.

    Raises a ValueError that names the cause and never the value.
    """
    return Converter(declared)(text)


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
        except ValueError:
            if not isinstance(value, str) or (parsed := _as_json(value)) is value:
                raise
        # A CSV cell or a command-line argument can spell a list or a mapping only as text.
        return self._convert(parsed)

    def _convert(self, value: object) -> object:
        from pydantic import ValidationError

        if self._validate is None:
            self._validate = _validator(self.declared)
        try:
            converted = self._validate(value)
        except ValidationError as error:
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

    def as_given(value: object) -> object:
        if not value_matches(declared, value, deep=True):
            raise ValueError(f"expected {type_name(declared)}, got {type_name(type(value))}")
        return value

    # pydantic takes no config for a bare dataclass, but passes a tuple's on to the one inside.
    config = ConfigDict(extra="forbid", arbitrary_types_allowed=True)
    try:
        adapter = TypeAdapter(tuple[declared], config=config)
    except PydanticUserError:  # a type it can't build, as typing.TypedDict before Python 3.12
        return as_given
    return lambda value: adapter.validate_python((value,))[0]


def _as_json(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _misreading(given: object, got: object) -> str | None:
    """Catch what pydantic allows but nobody means: `true` as 1, or 10 as the address 0.0.0.10."""
    if isinstance(given, Mapping):
        fields = got if isinstance(got, Mapping) else {k: getattr(got, str(k), None) for k in given}
        pairs = [(item, fields.get(key)) for key, item in given.items()]
    elif isinstance(given, list | tuple) and isinstance(got, list | tuple):
        pairs = list(zip(given, got, strict=False))
    elif isinstance(given, bool) and isinstance(got, Number) and not isinstance(got, bool):
        return "expected a number, got true or false"
    elif isinstance(given, Number) and not isinstance(got, Enum):
        is_text = isinstance(got, date | time) or type(got).__module__ == "ipaddress"
        return f"expected {type(got).__name__}, got a number" if is_text else None
    else:
        return None
    return next(filter(None, (_misreading(*pair) for pair in pairs)), None)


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
