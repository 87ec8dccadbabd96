"""A host of an Ansible inventory."""

from __future__ import annotations

from typing import Any

from hostloom.inventory.host import Host
from hostloom.inventory.settings import FIELDS, ConnectionOptions
from hostloom.inventory.unusable import Unusable


class AnsibleHost(Host):
    """Its data is its variables. Reading one that has no value raises `UnusableValueError`."""

    __slots__ = ("unreachable",)

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.unreachable: Unusable | None = None  # why hostloom can't connect as Ansible would

    def value_of(self, key: str, default: Any = None) -> Any:
        """A variable called `port` or `username` is the application's, and hides the field."""
        if key in FIELDS and key in self.data:
            return self[key]
        return _usable(super().value_of(key, default))

    def get(self, item: str, default: Any = None) -> Any:
        return _usable(super().get(item, default))

    def __getitem__(self, item: str) -> Any:
        return _usable(super().__getitem__(item))

    def get_connection_parameters(self, connection: str | None = None) -> ConnectionOptions:
        if self.unreachable is not None:
            self.unreachable.refuse()
        return super().get_connection_parameters(connection)


def _usable(value: object) -> object:
    return value.refuse() if isinstance(value, Unusable) else value
