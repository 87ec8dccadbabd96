"""A fleet from a configuration."""

import os
from collections.abc import Mapping
from typing import Any

from hostloom.fleet.fleet import Fleet
from hostloom.fleet.nornir.config import Config, InventoryConfig
from hostloom.fleet.nornir.section import check_options
from hostloom.fleet.runners.register import make_runner
from hostloom.fleet.state import GlobalState
from hostloom.inventory import Inventory, InventoryPluginRegister, TransformFunctionRegister, adopt


def InitNornir(
    config_file: str | os.PathLike[str] | None = "",
    dry_run: bool = False,
    **sections: Mapping[str, Any] | None,
) -> Fleet:
    """A fleet with the inventory, runner and logging that the configuration names.

    Each setting comes from `sections`, else the file, else its `NORNIR_*` variable.
    """
    config = (
        Config.from_file(config_file, **sections) if config_file else Config.from_dict(**sections)
    )
    runner = make_runner(config.runner)  # first: an inventory may take minutes to load
    config.logging.configure()
    inventory = _load(config.inventory)
    for defaults in {host.defaults for host in inventory.hosts.values()}:
        defaults.add_secrets(config.secrets)
    return Fleet(inventory, runner, config=config, data=GlobalState(dry_run))


def _load(config: InventoryConfig) -> Inventory:
    plugin: Any = InventoryPluginRegister.get_plugin(config.plugin)
    check_options(plugin, config.options, "inventory.options", config.plugin)
    name = config.transform_function
    transform = TransformFunctionRegister.get_plugin(name) if name else None
    inventory = adopt(plugin(**config.options).load())
    if transform is not None:
        for host in inventory.hosts.values():
            transform(host, **config.transform_function_options)
    return inventory
