"""Digests of the data that may not differ when a job resumes.

Unlike a cache key, one must hold across versions of Python and of hostloom, must exist for every
value, and must not move when a change alters a file that a value names.
"""

import dataclasses
import hashlib
import json
import re
from collections.abc import Mapping, Set
from enum import Enum


def data_digest(salt: str, values: Mapping[str, object]) -> str:
    """A digest of named values, in any order."""
    parts = sorted([str(name), canonical(value)] for name, value in values.items())
    return hashlib.sha256(json.dumps([salt, parts]).encode()).hexdigest()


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
    elif dataclasses.is_dataclass(value):
        items = [canonical(getattr(value, field.name)) for field in dataclasses.fields(value)]
    elif hasattr(type(value), "model_fields"):
        items = [canonical(vars(value))]
    elif reveal := getattr(value, "get_secret_value", None):
        items = [canonical(reveal())]
    elif isinstance(value, str):
        return ascii(str(value))
    else:
        items = [re.sub(r" at 0x[0-9a-fA-F]+", "", ascii(value))]
    return f"{kind}({', '.join(items)})"
