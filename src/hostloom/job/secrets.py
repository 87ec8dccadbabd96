"""A job's secrets: its hosts' credentials, and every `SecretStr` that passes through it."""

from __future__ import annotations

import dataclasses
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from operator import methodcaller
from typing import Any, get_args

from hostloom.inventory import Host, Masker
from hostloom.inventory.host import secret_values_of


class Secrets:
    """Masks a text. It reads the hosts on first use, so a run with nothing to show never does."""

    def __init__(self, hosts: Sequence[Host]) -> None:
        self._hosts = hosts
        self._masker = Masker(())
        self._lock = threading.Lock()

    def add(self, secrets: Iterable[str]) -> None:
        for secret in secrets:
            self._masker.add(secret)

    def __call__(self, text: str) -> str:
        if self._hosts:
            with self._lock:
                self.add(secret_values_of(self._hosts))
                self._hosts = ()
        return self._masker(text)


class Credentials:
    """Gives a host's `secret_values`, having read what it inherits once for all such hosts."""

    def __init__(self) -> None:
        self._inherited: dict[tuple[object, ...], list[str]] = {}

    def __call__(self, host: Host) -> list[str]:
        if (above := (host.defaults, *host.groups)) not in self._inherited:
            heir = Host("", groups=host.groups, defaults=host.defaults)
            self._inherited[above] = heir.secret_values()
        options = host.connection_options
        own = Host("", password=host.password, data=host.data, connection_options=options)
        return own.secret_values() + self._inherited[above]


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
    """Those of a job's inputs: each `SecretStr`, and the text under a credential's name."""
    return [*secrets_in(given), *Host("", data=dict(given)).secret_values()]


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
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    if issubclass(kind, dict | tuple):  # a TypedDict or a NamedTuple
        return list(getattr(kind, "__annotations__", ()))
    return list(getattr(kind, "model_fields", ()))
