"""Values in a journal: JSON with no secret in it, given back only if it comes back exactly."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable, Iterable
from typing import Any

from hostloom.job.journal.digests import canonical

_MASKED = re.compile(r"\*{8}\[(\d+)\]")
_NATIVE = (type(None), bool, int, str)


class NotRecordedError(Exception):
    """The journal doesn't hold enough to give this value back."""


class Codec:
    """Stores and restores values for one host.

    Each of the host's `secrets` is stored as its place in that list, so an undo that needs a
    configuration with a password in it gets the password back, and never the mask. `mask` then
    hides any other secret, for good.
    """

    def __init__(self, salt: str, secrets: Iterable[str], mask: Callable[[str], str]) -> None:
        self._salt = salt
        self._secrets = sorted(set(filter(None, secrets)), key=lambda text: (-len(text), text))
        self._mask = mask

    def store(self, declared: object, value: object) -> dict[str, Any]:
        """Never raises: the change has happened, and must be recorded whatever it returned."""
        try:
            plain = value if type(value) in _NATIVE else _dump(declared, value)
            stored = {"json": _map_text(plain, self._hide), "check": self._check(value)}
            if plain is not value:
                json.dumps(stored)
        except Exception:
            return {}
        return stored

    def restore(self, declared: object, stored: dict[str, Any]) -> object:
        try:
            value = _map_text(stored["json"], self._reveal)
            if self._check(value) != stored["check"]:
                value = _adapter(declared).validate_json(json.dumps(value))
            if self._check(value) == stored["check"]:
                return value
        except Exception as error:
            raise NotRecordedError from error
        raise NotRecordedError

    def _check(self, value: object) -> str:
        return hashlib.sha256(f"{self._salt}{canonical(value)!a}".encode()).hexdigest()

    def _hide(self, text: str) -> str:
        if found := [secret for secret in self._secrets if secret in text]:
            pattern = "|".join(map(re.escape, found))
            text = re.sub(pattern, lambda one: f"********[{self._secrets.index(one[0])}]", text)
        return self._mask(text)

    def _reveal(self, text: str) -> str:
        return _MASKED.sub(lambda one: self._secrets[int(one[1])], text)


_adapters: dict[int, tuple[object, Any]] = {}  # by id, as not every annotation is hashable


def _adapter(declared: Any) -> Any:
    from pydantic import TypeAdapter

    if id(declared) not in _adapters:
        _adapters[id(declared)] = (declared, TypeAdapter(declared))
    return _adapters[id(declared)][1]


def _dump(declared: object, value: object) -> object:
    return _adapter(declared).dump_python(value, mode="json", by_alias=True, warnings=False)


def _map_text(plain: Any, change: Callable[[str], str]) -> Any:
    if isinstance(plain, dict):
        return {change(key): _map_text(item, change) for key, item in plain.items()}
    if isinstance(plain, list):
        return [_map_text(item, change) for item in plain]
    return change(plain) if isinstance(plain, str) else plain
