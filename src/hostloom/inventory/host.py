"""Hosts and groups, and what each inherits.

A value comes from the host, else its groups depth first in the order listed, else the defaults.
Nothing inherited is ever stored, so a change to a group or the defaults shows at once.
"""

from __future__ import annotations

import builtins
from collections.abc import Collection, ItemsView, Iterable, Iterator, KeysView, ValuesView
from operator import attrgetter
from typing import Any

from hostloom.inventory.connecting import Connecting
from hostloom.inventory.settings import (
    FIELDS,
    ConnectionOptions,
    Defaults,
    EntryLines,
    NoDefaults,
    Source,
    own_settings,
)
from hostloom.secrets import secrets_under

MISSING: Any = object()
ATTRIBUTES = frozenset(("name", *FIELDS))
STRUCTURE = frozenset(("data", "connection_options", "connections", "defaults"))


class ParentGroups(list["Group"]):
    """The groups that a host or group lists. `in` takes a group or its name."""

    __slots__ = ()

    def __contains__(self, value: object) -> bool:
        if isinstance(value, str):
            return any(group.name == value for group in self)
        return super().__contains__(value)

    def add(self, group: Group) -> None:
        """Append `group` unless it is there."""
        if group not in self:
            self.append(group)


def _inherited(field: str) -> Any:
    slot = f"_{field}"
    own, default = attrgetter(slot), attrgetter(field)

    def read(host: Host) -> Any:
        if (value := own(host)) is not None:
            return value
        for group in host._ancestors():
            if (value := own(group)) is not None:
                return value
        return default(host.defaults)

    return property(read, lambda host, value: setattr(host, slot, value))


class Host(Connecting):
    """One machine or device. `host["key"]` reads its data, its groups' and the defaults'."""

    __slots__ = (
        *(f"_{field}" for field in FIELDS),
        "__weakref__",
        "_secrets",
        "_written",
        "connection_options",
        "data",
        "defaults",
        "groups",
    )

    hostname: str | None = _inherited("hostname")
    port: int | None = _inherited("port")
    username: str | None = _inherited("username")
    password: str | None = _inherited("password")
    platform: str | None = _inherited("platform")

    def __init__(
        self,
        name: str,
        hostname: str | None = None,
        port: int | None = None,
        username: str | None = None,
        password: str | None = None,
        platform: str | None = None,
        groups: Iterable[Group] | None = None,
        data: builtins.dict[str, Any] | None = None,
        connection_options: builtins.dict[str, ConnectionOptions] | None = None,
        defaults: Defaults | None = None,
    ) -> None:
        self.name = name
        self._hostname = hostname
        self._port = port
        self._username = username
        self._password = password
        self._platform = platform
        self.groups = ParentGroups(groups or ())
        self.data = data or {}
        self.connection_options = connection_options or {}
        self.defaults = defaults or NoDefaults()
        self.connections = {}
        self._written: EntryLines | None = None
        self._secrets: tuple[str, ...] = ()  # secret by their origin, such as `!env` or a vault

    def extended_groups(self) -> list[Group]:
        """Every group above this one, once each, in the order that values are looked for."""
        found: builtins.dict[Group, None] = {}
        waiting = self.groups[::-1]
        while waiting:
            group = waiting.pop()
            if group not in found:
                found[group] = None
                waiting += group.groups[::-1]
        return list(found)

    def _ancestors(self) -> list[Group]:
        """As `extended_groups`, but it may repeat a group. Faster for the usual two levels."""
        found = []
        for group in self.groups:
            found.append(group)
            for parent in group.groups:
                if parent.groups:
                    return self.extended_groups()
                found.append(parent)
        return found

    def _layers(self) -> tuple[Host | Defaults, ...]:
        return (self, *self._ancestors(), self.defaults)

    def _own(self, field: str) -> Any:
        return getattr(self, f"_{field}")

    def has_parent_group(self, group: str | Group) -> bool:
        """Whether `group` is among this one's groups, or theirs."""
        if isinstance(group, str):
            return any(each.name == group for each in self._ancestors())
        return group in self._ancestors()

    def _data(self, key: str, default: Any) -> Any:
        if key in self.data:
            return self.data[key]
        for group in self._ancestors():
            if key in group.data:
                return group.data[key]
        return self.defaults.data.get(key, default)

    def value_of(self, key: str, default: Any = None) -> Any:
        """The name, a field or a key of the data, own or inherited, or else `default`."""
        return getattr(self, key) if key in ATTRIBUTES else self._data(key, default)

    def get(self, item: str, default: Any = None) -> Any:
        """As `value_of`, but "groups" gives the groups, and "data", "defaults", "connections" and
        "connection_options" give those attributes unless the data has such a key."""
        if item in ATTRIBUTES or item == "groups":
            return getattr(self, item)
        return self._data(item, getattr(self, item) if item in STRUCTURE else default)

    def __getitem__(self, item: str) -> Any:
        if (value := self._data(item, MISSING)) is MISSING:
            raise KeyError(item)
        return value

    def __setitem__(self, item: str, value: Any) -> None:
        self.data[item] = value

    def __contains__(self, item: str) -> bool:
        return self._data(item, MISSING) is not MISSING

    def extended_data(self) -> builtins.dict[str, Any]:
        """A new dictionary of the data, own and inherited."""
        merged: builtins.dict[str, Any] = {}
        for layer in self._layers():
            for key, value in layer.data.items():
                if key not in merged:
                    merged[key] = value
        return merged

    def keys(self) -> KeysView[str]:
        return self.extended_data().keys()

    def values(self) -> ValuesView[Any]:
        return self.extended_data().values()

    def items(self) -> ItemsView[str, Any]:
        return self.extended_data().items()

    def __iter__(self) -> Iterator[str]:
        return iter(self.extended_data())

    def __len__(self) -> int:
        return len(self.extended_data())

    def __bool__(self) -> bool:
        return bool(self.name)

    def get_connection_parameters(self, connection: str | None = None) -> ConnectionOptions:
        """What the plugin `connection` is opened with: its options, else the host's fields.

        Each option is inherited on its own, and `extras` as a whole: it is its owner's dictionary.
        Where the extras of "ssh" have no `sudo_password`, they get the data's.
        """
        found = [
            layer.connection_options[connection]
            for layer in self._layers()
            if connection and connection in layer.connection_options
        ]
        fields = {field: _first(field, (*found, self)) for field in FIELDS}
        extras = _first("extras", found)
        if connection == "ssh" and (sudo_password := self._data("sudo_password", None)):
            extras = {"sudo_password": sudo_password, **(extras or {})}
        return ConnectionOptions(**fields, extras={} if extras is None else extras)

    @property
    def _owner(self) -> str:
        return f"{'group' if isinstance(self, Group) else 'host'} {self.name}"

    def source_of(self, key: str | None = None, connection: str | None = None) -> Source | None:
        """Who sets a field or data key for this host, and where; None if nobody does.

        With `connection`, `key` is a field or "extras" as that plugin gets it. With no key, the
        answer is the host's own entry.
        """
        if key is None or key == "name":
            return _source(self)
        for layer in self._layers() if connection else ():
            if getattr(layer.connection_options.get(str(connection)), key, None) is not None:
                return _source(layer, f"connection_options.{connection}.{key}")
        for layer in self._layers():
            if key in FIELDS and layer._own(key) is not None:
                return _source(layer, key)
            if key not in FIELDS and not connection and key in layer.data:
                return _source(layer, key, in_data=True)
        return None

    def secret_values(self) -> list[str]:
        """The text of each credential that reaches this host, overridden ones included.

        These are passwords, what data or a connection's extras keep under a credential's name, and
        what came from `!env`, `!file` or a vault.
        """
        return secret_values_of([self])

    @classmethod
    def schema(cls) -> builtins.dict[str, Any]:
        return {"name": "str", "groups": ["$group_name"], **Defaults.schema()}

    def dict(self) -> builtins.dict[str, Any]:
        """What this one sets itself, as plain data, passwords included."""
        return {"name": self.name, "groups": [g.name for g in self.groups], **own_settings(self)}

    __cache_store__ = False  # a stored host would be a stored password

    def __cache_key__(self) -> object:
        """All that a cached node can read from this host."""
        groups = [(group.dict(), group.defaults.dict()) for group in self._ancestors()]
        return self.dict(), groups, self.defaults.dict()

    def __getstate__(self) -> object:
        """A copy, here or in another process, starts with no connection."""
        attributes, slots = super().__getstate__()  # type: ignore[misc]
        return attributes, {**slots, "connections": {}}  # type: ignore[has-type]

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"{type(self).__name__}: {self.name or ''}"


class Group(Host):
    """Fields, data and connection options that its hosts and child groups inherit."""


def secret_values_of(hosts: Iterable[Host]) -> list[str]:
    """The `secret_values` of all these hosts. What they share is read once."""
    return _secrets_of(dict.fromkeys(layer for host in hosts for layer in host._layers()))


class Credentials:
    """Called on a host, gives its `secret_values`. What many hosts inherit is read only once."""

    def __init__(self) -> None:
        self._inherited: dict[tuple[object, ...], list[str]] = {}

    def __call__(self, host: Host) -> list[str]:
        if (above := (host.defaults, *host.groups)) not in self._inherited:
            self._inherited[above] = _secrets_of(host._layers()[1:])
        return _secrets_of([host]) + self._inherited[above]


def _secrets_of(layers: Collection[Host | Defaults]) -> list[str]:
    options = [each for layer in layers for each in layer.connection_options.values()]
    found = [each._own("password") for each in (*layers, *options)]
    found += secrets_under(*(layer.data for layer in layers), *(each.extras for each in options))
    found += (secret for layer in layers for secret in layer._secrets)
    return list(dict.fromkeys(str(secret) for secret in found if secret))


def _first(name: str, holders: Iterable[object]) -> Any:
    for holder in holders:
        if (value := getattr(holder, name)) is not None:
            return value
    return None


def _source(layer: Host | Defaults, key: str = "", in_data: bool = False) -> Source:
    if (written := layer._written) is not None:
        line = (written.data if in_data else written.fields).get(key) if key else written.line
        if line is not None:
            return Source(layer._owner, written.file, line)
    return Source(layer._owner)
