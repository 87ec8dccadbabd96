"""Runners by the names that a configuration gives them."""

from typing import Any

from hostloom.fleet.config import RunnerConfig, check_options
from hostloom.inventory import PluginRegister

RunnersPluginRegister: PluginRegister[Any] = PluginRegister(
    "hostloom.plugins.runners",
    "nornir.plugins.runners",
    builtin={
        "serial": "hostloom.fleet.runners.serial:SerialRunner",
        "threaded": "hostloom.fleet.runners.threaded:ThreadedRunner",
        "asyncio": "hostloom.fleet.runners.on_asyncio:AsyncioRunner",
        "dask": "hostloom.fleet.dask:DaskRunner",
    },
    peer="nornir.core.plugins.runners:RunnersPluginRegister",
)


def make_runner(config: RunnerConfig) -> Any:
    """Raises ValueError if the runner refuses its options."""
    plugin = RunnersPluginRegister.get_plugin(config.plugin)
    check_options(plugin, config.options, "runner.options")
    try:
        return plugin(**config.options)
    except (TypeError, ValueError) as error:
        raise ValueError(f"runner.options: {error}") from error
