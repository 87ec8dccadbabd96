"""Telling which values are credentials, and taking them out of text."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

MASK = "********"

_SECRET_NAME = re.compile(
    r"(pass(words?|wd|phrase)|secrets?|token|(api|auth|priv|secret)[_-]?key|snmp.{0,9}community)$",
    re.I,
)
_SWITCHES = frozenset(("yes", "no", "on", "off", "true", "false", "none"))
_FEW = 64  # up to this many, searching for each in turn beats one pass in Python
_PREFIX = 4


@lru_cache(maxsize=4096)
def is_secret_name(key: object) -> bool:
    """Whether a key is named as a credential is: `password`, `enable_secret`, `api_token`."""
    return isinstance(key, str) and _SECRET_NAME.search(key) is not None


def secrets_under(values: Mapping[str, object], depth: int) -> Iterator[str]:
    """The text under credentials' names in `values`, and in mappings `depth` levels below it."""
    for key, value in values.items():
        if is_secret_name(key):
            yield from _texts(value, depth)
        elif depth and isinstance(value, dict | list):
            for part in value if isinstance(value, list) else [value]:
                if isinstance(part, dict):
                    yield from secrets_under(part, depth - 1)


def _texts(value: object, depth: int) -> Iterator[str]:
    if isinstance(value, str):
        if value.lower() not in _SWITCHES:  # as in `ask_password: no`
            yield value
    elif reveal := getattr(value, "get_secret_value", None):
        yield from _texts(reveal(), 0)
    elif depth and isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part, depth - 1)


class Masker:
    """Called on a text, gives it with each secret replaced by asterisks.

    A secret is also found as `repr` and JSON escape it. The time taken grows with the text and
    not with the number of secrets. Threads may add and mask at once.
    """

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._lock = threading.Lock()
        self._known: set[str] = set()
        self._searched: list[str] = []  # each looked for on its own
        self._lengths: dict[str, tuple[int, ...]] = {}  # of the others, by their first letters
        for secret in secrets:
            self.add(secret)

    def add(self, secret: str) -> None:
        with self._lock:
            for form in _forms(secret) - self._known:
                self._known.add(form)
                if len(self._searched) < _FEW or len(form) < _PREFIX:
                    self._searched.append(form)
                elif len(form) not in (lengths := self._lengths.get(form[:_PREFIX], ())):
                    self._lengths[form[:_PREFIX]] = (*lengths, len(form))

    def __call__(self, text: str) -> str:
        # All places are found before any is replaced, or a secret that overlaps another would
        # leave its end showing.
        parts: list[str] = []
        done = 0
        for start, end in sorted(self._places(text)):
            if start >= done:
                parts += (text[done:start], MASK)
            done = max(done, end)
        return "".join((*parts, text[done:])) if parts else text

    def _places(self, text: str) -> Iterator[tuple[int, int]]:
        for secret in self._searched:
            at = text.find(secret)
            while at >= 0:
                yield at, at + len(secret)
                at = text.find(secret, at + 1)
        if lengths := self._lengths:
            for at in range(len(text) - _PREFIX + 1):
                for length in lengths.get(text[at : at + _PREFIX], ()):
                    if text[at : at + length] in self._known:
                        yield at, at + length

    def __reduce__(self) -> tuple[type[Masker], tuple[list[str]]]:
        with self._lock:
            return type(self), (list(self._known),)

    def __repr__(self) -> str:
        return "<Masker>"


def _forms(secret: str) -> set[str]:
    if secret.isalnum() and secret.isascii():
        return {secret}
    import json

    forms = {
        secret,
        repr(secret)[1:-1],
        repr(secret + '"')[1:-2],  # as inside a longer text that has both kinds of quote
        repr(secret.encode(errors="replace"))[2:-1],
        json.dumps(secret)[1:-1],
        json.dumps(secret, ensure_ascii=False)[1:-1],
    }
    return forms if secret.strip() else set()
