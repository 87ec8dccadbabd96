"""Hosts, groups and defaults held together, and narrowed by filters."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from hostloom.inventory.filters import Filter, as_filter
from hostloom.inventory.host import MISSING, Group, Host, ParentGroups
from hostloom.inventory.rules import OPERATORS, equal_to
from hostloom.inventory.settings import Defaults, NoDefaults
from hostloom.suggest import did_you_mean


class Hosts(dict[str, Host]):
    """Hosts by name, in the inventory's order."""


class Groups(dict[str, Group]):
    """Groups by name."""


class Inventory:
    """`hosts`, with the `groups` and `defaults` that they refer to.

    Hosts and groups that were made without defaults get these, and groups that they list by name
    are looked up. A `transform_function` is called on each host now, with its options.
    """

    __slots__ = ("_whole", "defaults", "groups", "hosts")

    def __init__(
        self,
        hosts: builtins.dict[str, Host],
        groups: builtins.dict[str, Group] | None = None,
        defaults: Defaults | None = None,
        transform_function: Callable[..., object] | None = None,
        transform_function_options: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(hosts, Mapping):
            raise TypeError("hosts is a mapping by name, as in {host.name: host for host in hosts}")
        self.hosts = hosts
        self._whole: Inventory | None = None
        self.groups = Groups() if groups is None else groups
        self.defaults = defaults or Defaults()
        for each in (*hosts.values(), *self.groups.values()) if defaults else ():
            if type(each.defaults) is NoDefaults:
                each.defaults = self.defaults
        for each in (*hosts.values(), *self.groups.values()):
            if str in map(type, each.groups):
                each.groups = ParentGroups(self._group(each, group) for group in each.groups)
        if transform_function is not None:
            for host in hosts.values():
                transform_function(host, **(transform_function_options or {}))

    def _group(self, member: Host, group: Group | str) -> Group:
        if isinstance(group, str) and group not in self.groups:
            hint = did_you_mean(group, self.groups)
            raise ValueError(f"{member.name!r} is in the unknown group {group!r}{hint}")
        return self.groups[group] if isinstance(group, str) else group

    def filter(
        self,
        /,
        *filters: Callable[..., object],
        filter_obj: Callable[..., object] = MISSING,
        filter_func: Callable[..., object] = MISSING,
        **kwargs: Any,
    ) -> Inventory:
        """An inventory of the same `Host` objects that match every filter given.

        A filter is an `F` or a function of a host. Keywords go to the functions if there are
        any, and otherwise each must equal the host's value of that name.
        """
        given = [each for each in (*filters, filter_obj, filter_func) if each is not MISSING]
        checked = [as_filter(each) for each in given]
        hosts: Mapping[str, Host] = self.hosts
        unused = kwargs
        for each, condition in zip(given, checked, strict=True):
            if kwargs and not isinstance(each, Filter):
                condition, unused = as_filter(partial(each, **kwargs)), {}
            hosts = condition.keep(hosts)
        for key, wanted in unused.items():
            if key == "has_parent_group" or ("__" in key and key.split("__")[-1] in OPERATORS):
                raise TypeError(f"filter({key}=...) only compares: write filter(F({key}=...))")
            hosts = equal_to(hosts, key, wanted)
        return self._narrowed(hosts)

    def _narrowed(self, hosts: Mapping[str, Host]) -> Inventory:
        narrowed = Inventory({})  # and then filled, which spares a visit to every host
        narrowed.hosts, narrowed.groups, narrowed.defaults = (
            Hosts(hosts),
            self.groups,
            self.defaults,
        )
        narrowed._whole = self.whole
        return narrowed

    @property
    def whole(self) -> Inventory:
        """The inventory that this one was filtered or selected from, or else itself."""
        return self if self._whole is None else self._whole

    def __getstate__(self) -> object:
        """A copy has only these hosts, so that the others' credentials don't travel with it."""
        attributes, slots = super().__getstate__()  # type: ignore[misc]
        return attributes, {**slots, "_whole": None}  # type: ignore[has-type]

    def children_of_group(self, group: str | Group) -> set[Host]:
        """The hosts in `group`, directly or through other groups."""
        return {host for host in self.hosts.values() if host.has_parent_group(group)}

    def __len__(self) -> int:
        return len(self.hosts)

    def __repr__(self) -> str:
        return f"<Inventory of {len(self.hosts)} hosts and {len(self.groups)} groups>"

    @classmethod
    def schema(cls) -> builtins.dict[str, Any]:
        return {
            "hosts": {"$name": Host.schema()},
            "groups": {"$group": Group.schema()},
            "defaults": Defaults.schema(),
        }

    def dict(self) -> builtins.dict[str, Any]:
        """The whole inventory as plain data, passwords included."""
        return {
            "hosts": {name: host.dict() for name, host in self.hosts.items()},
            "groups": {name: group.dict() for name, group in self.groups.items()},
            "defaults": self.defaults.dict(),
        }
