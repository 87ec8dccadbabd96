"""Inventory plugins and transform functions: their protocols and their registers."""

from typing import Any, Protocol

from hostloom.inventory.host import Host
from hostloom.inventory.inventory import Inventory
from hostloom.inventory.plugins.register import PluginRegister


class InventoryPlugin(Protocol):
    """A source of hosts, constructed with the configuration's `inventory.options`."""

    def load(self) -> Inventory: ...


class TransformFunction(Protocol):
    """Edits each host in place once the inventory has loaded."""

    def __call__(self, host: Host, **kwargs: Any) -> None: ...


InventoryPluginRegister: PluginRegister[type[InventoryPlugin]] = PluginRegister(
    "hostloom.plugins.inventory",
    "nornir.plugins.inventory",
    builtin={"SimpleInventory": "hostloom.inventory.sources.loading:SimpleInventory"},
    peer="nornir.core.plugins.inventory:InventoryPluginRegister",
)
TransformFunctionRegister: PluginRegister[TransformFunction] = PluginRegister(
    "hostloom.plugins.transform_function",
    "nornir.plugins.transform_function",
    peer="nornir.core.plugins.inventory:TransformFunctionRegister",
)
