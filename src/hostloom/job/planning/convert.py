"""Converts data from an inventory or a command line to the type that a node asks for."""

from __future__ import annotations

import dataclasses
import json
import traceback
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import reduce
from numbers import Number
from operator import or_
from types import GenericAlias, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Union, get_args, get_origin

from hostloom.graph import value_matches
from hostloom.graph.types.annotations import Unresolved
from hostloom.graph.types.forms import type_name
from hostloom.job.planning.misreadings import SCALARS, misreading
from hostloom.suggest import did_you_mean
from hostloom.usercode import is_users_file

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

UNRESOLVED = (
    "its annotation {} names what doesn't exist at run time: import it outside TYPE_CHECKING"
)

_MAY_QUOTE = ("value_error", "assertion_error", "union_tag_invalid", "uuid_parsing")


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
        if type(value) is self.declared and self.declared in SCALARS:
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
        if reason := misreading(value, converted):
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
            if kind in _MAY_QUOTE or "url" not in detail:  # only pydantic's own kinds have one
                quoted = [str(leaf) for leaf in _leaves(given)]
                if kind == "uuid_parsing" or any(text and text in reason for text in quoted):
                    reason = "the value is not valid"
            if not path:
                got = type_name(type(given))
                reason = f"expected {type_name(self.declared)}, got {got} ({reason})"
        return f"at {'.'.join(path)}: {reason}" if path else reason


def _validator(declared: Any) -> Callable[[Any], Any]:
    from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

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

    def validate(value: object) -> object:
        try:
            return adapter.validate_python((value,), by_name=True)[0]
        except ValidationError:
            raise
        except Exception as error:  # its text, as a KeyError's, may be the value
            frames = traceback.extract_tb(error.__traceback__)
            places = [f" at {f.filename}:{f.lineno}" for f in frames if is_users_file(f.filename)]
            where = "".join(places[-1:])
            raise ValueError(f"checking it raised {type(error).__name__}{where}") from None

    return validate


def _as_lists(declared: Any) -> Any:
    """pydantic would check an Iterable's items only as they are read, and a Collection's never."""
    origin, args = get_origin(declared) or declared, get_args(declared)
    if origin is Annotated:  # as a Parallelizable is
        return Annotated[_as_lists(args[0]), *args[1:]]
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
