"""Turning the inventory that a Nornir plugin built, of Nornir's classes, into ours."""

from __future__ import annotations

from typing import Any

from hostloom.inventory.host import Group, Host, ParentGroups
from hostloom.inventory.inventory import Groups, Hosts, Inventory
from hostloom.inventory.settings import FIELDS, ConnectionOptions, Defaults


def adopt(inventory: Any) -> Inventory:
    """`inventory` itself if it is made of our classes, or else one that is and says the same.

    The new hosts share their `data` and their open connections with the old.
    """
    if isinstance(inventory, Inventory) and all(
        isinstance(host, Host) for host in inventory.hosts.values()
    ):
        return inventory
    made: dict[int, Any] = {}  # by id, so that what hosts shared, they still share
    unlinked: list[tuple[Host, Any]] = []

    def ours(kind: type[Host | Defaults], theirs: Any) -> Any:
        if isinstance(theirs, kind):
            return theirs
        if id(theirs) not in made:
            new: Host | Defaults
            if issubclass(kind, Host):
                new = kind(theirs.name, **_fields(theirs), defaults=ours(Defaults, theirs.defaults))
                new.connections = theirs.connections
                unlinked.append((new, theirs))
            else:
                new = Defaults(**_fields(theirs))
            new.data = theirs.data
            for name, options in theirs.connection_options.items():
                new.connection_options[name] = ConnectionOptions(
                    **_fields(options), extras=options.extras
                )
            made[id(theirs)] = new
        return made[id(theirs)]

    hosts = Hosts({name: ours(Host, host) for name, host in inventory.hosts.items()})
    groups = Groups({name: ours(Group, group) for name, group in inventory.groups.items()})
    for new, theirs in unlinked:  # grows as groups are met that the inventory doesn't list
        new.groups = ParentGroups(ours(Group, group) for group in theirs.groups)
    return Inventory(hosts, groups, ours(Defaults, inventory.defaults))


def _fields(theirs: object) -> dict[str, Any]:
    # Past Nornir's own __getattribute__, which would fill in what is inherited.
    return {field: object.__getattribute__(theirs, field) for field in FIELDS}
