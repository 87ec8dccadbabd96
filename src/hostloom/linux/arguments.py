"""Checks a state's arguments as it is made, so that a bad one is refused before any change."""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

PathLike = str | os.PathLike[str]

# What a mode comes to when its 0o is forgotten. Nobody means these.
_DECIMAL_MODES = frozenset((400, 440, 444, *range(512, 778), 1777, 2750, 2755, 2770, 2775))


def settle(state: object, **fields: object) -> None:
    """Set fields of a frozen dataclass to their checked forms."""
    for name, value in fields.items():
        object.__setattr__(state, name, value)


def text(what: str, value: object, pattern: str = r"[^\0]+", rule: str = "without NUL") -> str:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if not isinstance(value, str):
        raise TypeError(f"{what} is text, not {type(value).__name__}")
    if not re.fullmatch(pattern, value):
        raise ValueError(f"{what} is text {rule}" if value else f"{what} is empty")
    return value


def several(what: str, values: object) -> tuple[object, ...]:
    """A list's items. One text counts as a list of itself, and not of its letters."""
    if isinstance(values, set | frozenset):
        return tuple(sorted(values))
    if not isinstance(values, Sequence):
        raise TypeError(f"{what} is text or a list, not {type(values).__name__}")
    return (values,) if isinstance(values, str) else tuple(values)


def switch(what: str, value: object, *, optional: bool = False) -> None:
    if not isinstance(value, bool) and not (optional and value is None):
        raise TypeError(f"{what} is True or False, not {type(value).__name__}")


def without(what: str, **others: object) -> None:
    if given := [name for name, value in others.items() if value is not None and value != ()]:
        raise ValueError(f"{what} can't go with {' or '.join(given)}")


def host_path(value: object) -> str:
    path = text("a path on a host", value, r"/[^\0]*", "that starts with / and holds no NUL")
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if not parts or parts[-1] == "..":
        raise ValueError("a path on a host must end in a name")
    return "/" + "/".join(parts)


def local_path(value: object) -> str:
    """An absolute path. A relative one starts at the folder of the file that made the state."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_name in ("__init__", "__post_init__"):
        frame = frame.f_back
    folder = Path(frame.f_globals.get("__file__", ".")).parent
    return str((folder / Path(text("source", value)).expanduser()).absolute())


def mode(value: object) -> int | None:
    if isinstance(value, str) and re.fullmatch(r"(0o|0)?[0-7]{3,4}", value):
        return int(value, 8)
    if value is None or (
        type(value) is int and 0 <= value < 0o10000 and value not in _DECIMAL_MODES
    ):
        return value
    raise ValueError('mode is octal: write 0o644 or "644", not 644')


def account(what: str, value: object) -> str | None:
    """The name or number of a user or group."""
    if value is None or (type(value) is int and value >= 0):
        return None if value is None else str(value)
    return text(what, value, r"[^\s\0:/,+-][^\0-\x1f:/,]*", "that names one user or group")


def command(what: str, value: object) -> str | None:
    """A command for `sh`, from text or from a list of words."""
    if isinstance(value, list | tuple):
        value = shlex.join(text(f"each word of {what}", word) for word in value)
    return None if value is None else text(what, value, r"\s*[^\s\0][^\0]*", "that holds a command")
