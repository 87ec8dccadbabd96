"""Finding the secrets in values, by name and by type."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from operator import methodcaller
from typing import Any, get_args

_SECRET_NAME = re.compile(
    r"""( ^pass | pass(words?|wd|phrase) | secrets? | token | psk | snmp.{0,9}community
        | (access|api|auth|authentication|md5|priv|private|radius|secret|shared|tacacs) [_-]? key
        | (admin|auth|become|db|enable|priv|root|ssh|sudo|user) [_-]? (pass|pwd) )$""",
    re.IGNORECASE | re.VERBOSE,
)
_QUALIFIED = frozenset(("key", "community"))  # by the key above, as in `tacacs: {key: ...}`
SMALLEST_SECRET = 1000  # a smaller number under such a name is a setting
_NUMBERS = range(SMALLEST_SECRET, 10**100)
_SWITCHES = frozenset(("yes", "no", "on", "off", "true", "false", "none"))
_CONTAINERS = (dict, list, tuple)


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
