"""What a host can inherit: connection options and the defaults, and where each was written."""

from __future__ import annotations

import builtins
from collections.abc import Iterable
from typing import Any, NamedTuple

FIELDS = ("hostname", "port", "username", "password", "platform")


class Source(NamedTuple):
    """Where something was set. `file` and `line` are None for what was made in code."""

    owner: str  # "host r1", "group core" or "defaults"
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        return self.owner if self.file is None else f"{self.owner} ({self.file}:{self.line})"


class EntryLines(NamedTuple):
    """An entry's place in its file, and the lines of its fields and of its data's keys."""

    file: str
    line: int
    fields: dict[str, int]  # a connection's option is under "connection_options.ssh.port"
    data: dict[Any, int]


def fields_schema() -> dict[str, Any]:
    return {field: "int" if field == "port" else "str" for field in FIELDS}


class _Fields:
    __slots__ = FIELDS

    def __init__(
        self,
        hostname: str | None,
        port: int | None,
        username: str | None,
        password: str | None,
        platform: str | None,
    ) -> None:
        self.hostname = hostname
        self.port = port
        self.username = username
        self.password = password
        self.platform = platform

    def _own(self, field: str) -> Any:
        return getattr(self, field)

    def __repr__(self) -> str:
        shown = (
            f"{field}={'...' if field == 'password' else repr(value)}"
            for field in FIELDS
            if (value := getattr(self, field)) is not None
        )
        return f"{type(self).__name__}({', '.join(shown)})"


class ConnectionOptions(_Fields):
    """What one connection plugin uses in place of the host's fields, and its own `extras`."""

    __slots__ = ("extras",)

    def __init__(
        self,
        hostname: str | None = None,
        port: int | None = None,
        username: str | None = None,
        password: str | None = None,
        platform: str | None = None,
        extras: builtins.dict[str, Any] | None = None,
    ) -> None:
        super().__init__(hostname, port, username, password, platform)
        self.extras = extras

    @classmethod
    def schema(cls) -> builtins.dict[str, Any]:
        return {"extras": {"$key": "$value"}, **fields_schema()}

    def dict(self) -> builtins.dict[str, Any]:
        """The options as plain data, the password included."""
        return {name: getattr(self, name) for name in ("extras", *FIELDS)}


class Defaults(_Fields):
    """What a host gets when neither it nor any of its groups says otherwise."""

    __slots__ = ("_secrets", "_written", "connection_options", "data")

    _owner = "defaults"

    def __init__(
        self,
        hostname: str | None = None,
        port: int | None = None,
        username: str | None = None,
        password: str | None = None,
        platform: str | None = None,
        data: builtins.dict[str, Any] | None = None,
        connection_options: builtins.dict[str, ConnectionOptions] | None = None,
    ) -> None:
        super().__init__(hostname, port, username, password, platform)
        self.data = data or {}
        self.connection_options = connection_options or {}
        self._written: EntryLines | None = None
        self._secrets: tuple[str, ...] = ()

    def add_secrets(self, secrets: Iterable[str]) -> None:
        """Have these texts masked for every host that has these defaults."""
        self._secrets += tuple(secrets)

    @classmethod
    def schema(cls) -> builtins.dict[str, Any]:
        return {
            "data": {"$key": "$value"},
            "connection_options": {"$connection_type": ConnectionOptions.schema()},
            **fields_schema(),
        }

    def dict(self) -> builtins.dict[str, Any]:
        """The defaults as plain data, passwords included."""
        return own_settings(self)


class NoDefaults(Defaults):
    """Empty defaults, for a host made without any. An inventory replaces them with its own."""

    __slots__ = ()


def own_settings(layer: Any) -> dict[str, Any]:
    """What a host, a group or the defaults set themselves, as plain data."""
    return {
        "data": layer.data,
        "connection_options": {name: o.dict() for name, o in layer.connection_options.items()},
        **{field: layer._own(field) for field in FIELDS},
    }
