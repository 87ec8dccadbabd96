"""Finding the secrets in values, by name and by type, and masking them in text."""

from __future__ import annotations

import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from operator import methodcaller
from typing import Any, get_args

MASK = "********"

_SECRET_NAME = re.compile(
    r"""( pass(words?|wd|phrase) | secrets? | token | psk | snmp.{0,9}community
        | (access|api|auth|authentication|md5|priv|private|radius|secret|shared|tacacs) [_-]? key
        | (admin|auth|become|db|enable|priv|root|ssh|sudo|user) [_-]? (pass|pwd) )$""",
    re.IGNORECASE | re.VERBOSE,
)
_QUALIFIED = frozenset(("key", "community"))  # by the key above, as in `tacacs: {key: ...}`
_NUMBERS = range(1000, 10**100)  # a smaller one under such a name is a setting
_SWITCHES = frozenset(("yes", "no", "on", "off", "true", "false", "none"))
_CONTAINERS = (dict, list, tuple)
_FEW = 64  # up to this many, searching for each in turn beats one pass in Python
_PREFIX = 4


@lru_cache(maxsize=4096)
def is_secret_name(key: object) -> bool:
    """Whether a key is named as a credential is: `password`, `enable_secret`, `api_token`."""
    return isinstance(key, str) and _SECRET_NAME.search(key) is not None


def secrets_under(*mappings: dict[str, Any] | None) -> Iterator[str]:
    """The text under credentials' names, at any depth. What is shared is walked once."""
    waiting: list[tuple[object, Any, bool]] = [("", each, False) for each in mappings if each]
    seen: set[tuple[int, bool]] = set()
    while waiting:
        name, value, is_secret = waiting.pop()
        if not isinstance(value, _CONTAINERS):
            yield from _text(value)
        elif (id(value), is_secret) not in seen:
            seen.add((id(value), is_secret))
            if isinstance(value, dict):
                for key, part in value.items():
                    hides = is_secret or is_secret_name(
                        f"{name}_{key}" if key in _QUALIFIED else key
                    )
                    if hides or isinstance(part, _CONTAINERS):
                        waiting.append((key, part, hides))
            elif is_secret or set(map(type, value)) != {str}:
                parts = (part for part in value if is_secret or isinstance(part, _CONTAINERS))
                waiting += ((name, part, is_secret) for part in parts)


def _text(secret: object) -> Iterator[str]:
    if isinstance(secret, str):
        if secret.lower() not in _SWITCHES:  # as in `ask_password: no`
            yield secret
    elif type(secret) is int and secret in _NUMBERS:
        yield f"{secret}"
    elif reveal := getattr(secret, "get_secret_value", None):
        yield from _text(reveal())


def secrets_in(value: object) -> Iterator[str]:
    """The text of each `SecretStr` in a value, at any depth of collections and records."""
    if "pydantic.types" not in sys.modules:
        return
    waiting: list[Any] = [value]
    seen = set()
    while waiting:
        part = waiting.pop()
        kind: type = type(part)
        if (parts_of := _reader(kind)) is None or id(part) in seen:
            continue
        seen.add(id(part))
        if parts_of is _reveal:
            yield from _reveal(part)
        else:
            waiting += parts_of(part)


def given_secrets(given: Mapping[str, object]) -> list[str]:
    """The secrets among named values: each `SecretStr`, and the text under a credential's name."""
    return [*secrets_in(given), *filter(None, secrets_under(dict(given)))]


def may_hold_secret(declared: object) -> bool:
    """Whether a node's values are worth searching: its type names a secret, or a record."""
    if isinstance(declared, type) and (hasattr(declared, "get_secret_value") or _fields(declared)):
        return True
    return any(map(may_hold_secret, get_args(declared)))


@lru_cache(maxsize=1024)
def _reader(kind: type) -> Callable[[Any], Iterable[Any]] | None:
    """How to get at what a value of this class holds; None if it can hold no secret."""
    if hasattr(kind, "get_secret_value"):
        return _reveal
    if issubclass(kind, Mapping):
        return methodcaller("values")
    if issubclass(kind, list | tuple | set | frozenset):
        return iter
    names = _fields(kind)
    return (lambda record: [getattr(record, name, None) for name in names]) if names else None


def _reveal(holder: Any) -> list[str]:
    secret = holder.get_secret_value()
    return [secret.decode(errors="replace") if isinstance(secret, bytes) else str(secret)]


def _fields(kind: type) -> list[str]:
    import dataclasses

    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    if issubclass(kind, dict | tuple):  # a TypedDict or a NamedTuple
        return list(getattr(kind, "__annotations__", ()))
    return list(getattr(kind, "model_fields", ()))


class Masker:
    """Called on a text, gives it with each secret replaced by asterisks.

    A secret is also found as `repr` and JSON escape it. The time taken grows with the text and
    not with the number of secrets. Threads may add and mask at once.
    """

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._lock = threading.RLock()
        self._unread: list[Callable[[], Iterable[str]]] = []
        self._known: set[str] = set()
        self._searched: list[str] = []  # each looked for on its own
        self._lengths: dict[str, tuple[int, ...]] = {}  # of the others, by their first letters
        self.update(secrets)

    def update(self, secrets: Iterable[str]) -> None:
        for secret in secrets:
            self.add(secret)

    def update_later(self, find: Callable[[], Iterable[str]]) -> None:
        """Add what `find` gives when the first text is masked. A run may never show any."""
        self._unread.append(find)

    def _read_unread(self) -> None:
        with self._lock:
            while self._unread:
                self.update(self._unread[-1]())
                self._unread.pop()  # only now, so that another thread waits for the lock

    def add(self, secret: str) -> None:
        with self._lock:
            for form in _forms(secret) - self._known:
                self._known.add(form)
                if len(self._searched) < _FEW or len(form) < _PREFIX:
                    self._searched.append(form)
                elif len(form) not in (lengths := self._lengths.get(form[:_PREFIX], ())):
                    self._lengths[form[:_PREFIX]] = (*lengths, len(form))

    def __call__(self, text: str) -> str:
        if self._unread:
            self._read_unread()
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
            self._read_unread()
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
