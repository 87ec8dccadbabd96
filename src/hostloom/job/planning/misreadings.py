"""Finds what pydantic converts without complaint, but nobody means: `true` as 1, or a lost key."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Set
from datetime import date, time, timedelta
from enum import Enum
from numbers import Number
from pathlib import PurePath
from typing import Any

from hostloom.suggest import one_typo_apart

SCALARS = (str, int, float, bool)
_THOUSANDS = re.compile(r"\d\.000\s*$")
_NUMERAL = re.compile(r"\s*[-+]?\d+(\.\d*)?\s*")


def misreading(given: object, got: object) -> str | None:
    """Why `got` is not what `given` meant, if it isn't."""
    if type(given) in SCALARS:
        return None if given is got else _misread_scalar(given, got)
    pairs: list[tuple[object, object]]
    if isinstance(got, Iterator) and got is not given:  # the first host to read it would use it up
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
        fields = getattr(type(got), "__pydantic_fields__", {})
        paths = [(path, name) for name, field in fields.items() for path in _paths(name, field)]
        if reason := _lost_key(given, paths):
            return reason
        names = {path[0]: name if len(path) == 1 else "" for path, name in paths}
        pairs = [
            (item, getattr(got, names.get(key, str(key)), None)) for key, item in given.items()
        ]
    elif isinstance(given, list | tuple) and isinstance(got, Set):
        kinds = {type(item): item for item in got}.values()
        pairs = [(item, kind) for item in given for kind in kinds] if len(kinds) == 1 else []
    elif isinstance(given, list | tuple) and isinstance(got, Collection):
        pairs = list(zip(given, got, strict=False))
    else:
        return None
    for part, read in pairs:
        if part is not read and (reason := misreading(part, read)):
            return reason
    return None


def _paths(name: str, field: Any) -> Iterator[tuple[Any, ...]]:
    """Where in a mapping a pydantic field is looked for: under its aliases, and under its name."""
    alias = field.validation_alias or name
    choices = (*getattr(alias, "choices", [alias]), name)
    return (tuple(getattr(choice, "path", [choice])) for choice in choices)


def _lost_key(given: Mapping[Any, object], paths: list[tuple[tuple[Any, ...], str]]) -> str | None:
    """A pydantic model drops the keys that it doesn't know, and all but one for each field."""
    found: dict[str, object] = {}  # the key that gives each field
    for path, name in paths:
        if len(path) == 1 and path[0] in given and found.setdefault(name, path[0]) != path[0]:
            return f"{found[name]!r} and {path[0]!r} are the same field: give one"
    unset = [str(path[0]) for path, name in paths if name not in found and len(path) == 1]
    for key in given.keys() - {path[0] for path, _ in paths}:
        for meant in unset:
            if one_typo_apart(str(key), meant):
                return f"unknown field {key!r} (did you mean {meant!r}?)"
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
