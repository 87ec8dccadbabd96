"""Hosts, groups and filters, and the files they are read from. This layer knows no task."""

from typing import TYPE_CHECKING

from hostloom.inventory.filters import F, Filter
from hostloom.inventory.host import Group, Host, ParentGroups
from hostloom.inventory.inventory import Groups, Hosts, Inventory
from hostloom.inventory.plugins.connections import (
    CapabilityConnectionPlugin,
    CapabilityConnectionPluginRegister,
    ConnectionPlugin,
    ConnectionPluginRegister,
    connection_capabilities,
)
from hostloom.inventory.plugins.register import PluginRegister
from hostloom.inventory.selection import select
from hostloom.inventory.settings import ConnectionOptions, Defaults, Source
from hostloom.inventory.sources.adoption import adopt
from hostloom.inventory.sources.loading import SimpleInventory, load_inventory, named_hosts
from hostloom.inventory.sources.plugin import (
    InventoryPlugin,
    InventoryPluginRegister,
    TransformFunction,
    TransformFunctionRegister,
)
from hostloom.inventory.sources.problems import InventoryError
from hostloom.inventory.unusable import UnusableValueError
from hostloom.secrets import Masker, is_secret_name

if TYPE_CHECKING:
    from hostloom.inventory.plugins.errors import (
        ConnectionAlreadyOpen,
        ConnectionCapabilityError,
        ConnectionException,
        ConnectionNotOpen,
        PluginAlreadyRegistered,
        PluginNotRegistered,
    )
else:

    def __getattr__(name: str) -> object:
        """The errors load on first use, because they load Nornir where it is installed."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from hostloom.inventory.plugins import errors

        return getattr(errors, name)


__all__ = [
    "CapabilityConnectionPlugin",
    "CapabilityConnectionPluginRegister",
    "ConnectionAlreadyOpen",
    "ConnectionCapabilityError",
    "ConnectionException",
    "ConnectionNotOpen",
    "ConnectionOptions",
    "ConnectionPlugin",
    "ConnectionPluginRegister",
    "Defaults",
    "F",
    "Filter",
    "Group",
    "Groups",
    "Host",
    "Hosts",
    "Inventory",
    "InventoryError",
    "InventoryPlugin",
    "InventoryPluginRegister",
    "Masker",
    "ParentGroups",
    "PluginAlreadyRegistered",
    "PluginNotRegistered",
    "PluginRegister",
    "SimpleInventory",
    "Source",
    "TransformFunction",
    "TransformFunctionRegister",
    "UnusableValueError",
    "adopt",
    "connection_capabilities",
    "is_secret_name",
    "load_inventory",
    "named_hosts",
    "select",
]
