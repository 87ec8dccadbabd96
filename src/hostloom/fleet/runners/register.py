"""Runners by the names that a configuration gives them."""

from contextlib import suppress
from typing import Any

from hostloom.fleet.nornir.config import RunnerConfig
from hostloom.fleet.nornir.section import check_options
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

_NUMBERS = {"num_workers": int, "per_host_timeout": float, "timeout": float}


def make_runner(config: RunnerConfig) -> Any:
    """Raises ValueError if the runner refuses its options."""
    plugin = RunnersPluginRegister.get_plugin(config.plugin)
    check_options(plugin, config.options, "runner.options", config.plugin)
    try:
        return plugin(**{name: _unquoted(name, value) for name, value in config.options.items()})
    except (TypeError, ValueError) as error:
        raise ValueError(f"runner.options: {error}") from error


def _unquoted(name: str, value: object) -> object:
    if isinstance(value, str) and name in _NUMBERS:
        with suppress(ValueError):
            return _NUMBERS[name](value)
    return value
