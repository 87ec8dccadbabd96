"""Digests of the data that may not differ when a job resumes.

Unlike a cache key, one must hold across versions of Python and of hostloom, must exist for every
value, and must not move when a change alters a file that a value names.
"""

import dataclasses
import hashlib
import json
import re
from collections.abc import Mapping, Set
from datetime import datetime, time
from enum import Enum


class Digester:
    """Gives a digest of named values, in any order. What a group's hosts share is read once."""

    def __init__(self, salt: str) -> None:
        self._salt = salt
        self._known: dict[int, tuple[object, str]] = {}  # holding the value keeps its id unique

    def __call__(self, values: Mapping[str, object]) -> str:
        parts = sorted([str(name), self._text(value)] for name, value in values.items())
        return hashlib.sha256(json.dumps([self._salt, parts]).encode()).hexdigest()

    def _text(self, value: object) -> str:
        if not isinstance(value, dict | list):
            return canonical(value)
        if id(value) not in self._known:
            self._known[id(value)] = value, hashlib.sha256(canonical(value).encode()).hexdigest()
        return self._known[id(value)][1]


def canonical(value: object) -> str:
    """Text that is equal, in any process, for equal values of one type."""
    kind = type(value).__name__
    if value is None or type(value) in (str, int, float, bool):
        return ascii(value)
    if isinstance(value, Enum):
        return f"{kind}.{value.name}"
    if isinstance(value, Mapping):
        items = sorted(f"{canonical(key)}: {canonical(item)}" for key, item in value.items())
    elif isinstance(value, Set):
        items = sorted(map(canonical, value))
    elif isinstance(value, list | tuple):
        items = list(map(canonical, value))
    elif isinstance(value, type):
        items = [value.__qualname__]
    elif dataclasses.is_dataclass(value):
        items = [canonical(getattr(value, field.name)) for field in dataclasses.fields(value)]
    elif hasattr(type(value), "model_fields"):
        items = [canonical(vars(value))]
    elif reveal := getattr(value, "get_secret_value", None):
        items = [canonical(reveal())]
    elif isinstance(value, str):
        return ascii(str(value))
    elif isinstance(value, datetime | time):  # its repr names the class of its time zone
        items = [value.isoformat()]
    elif type(value).__repr__ is object.__repr__:
        # A client or a lock in it is no data, and would differ in each process.
        fields = getattr(value, "__dict__", {})
        items = [f"{k}: {v!a}" for k, v in fields.items() if type(v) in (str, int, float, bool)]
    else:
        items = [re.sub(r" at 0x[0-9a-fA-F]+", "", ascii(value))]
    return f"{kind}({', '.join(items)})"
