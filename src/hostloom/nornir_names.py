"""The rest of Nornir's public names, so that code written for it runs with its imports changed."""

import logging
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from hostloom.fleet import Fleet
from hostloom.fleet.nornir.config import (
    Config,
    CoreConfig,
    InventoryConfig,
    RunnerConfig,
    SSHConfig,
)
from hostloom.fleet.nornir.log_setup import LoggingConfig
from hostloom.fleet.nornir.section import from_variable
from hostloom.fleet.runners.register import make_runner
from hostloom.inventory.filters import AND, NOT_F, OR, Filter, JoinedFilter
from hostloom.inventory.host import Group, Host
from hostloom.inventory.settings import ConnectionOptions, Defaults
from hostloom.inventory.sources.problems import InventoryError

if TYPE_CHECKING:
    import jinja2

__all__ = [
    "AND",
    "CONNECTIONS_PLUGIN_PATH",
    "DEFAULT_SEVERITY_LEVEL",
    "DEFAULT_SSH_CONFIG",
    "F_BASE",
    "F_OP_BASE",
    "INVENTORY_PLUGIN_PATH",
    "NOT_F",
    "OR",
    "RUNNERS_PLUGIN_PATH",
    "TRANSFORM_FUNCTION_PLUGIN_PATH",
    "BaseAttributes",
    "CoreConfig",
    "FilterObj",
    "HostOrGroup",
    "InventoryConfig",
    "InventoryElement",
    "LoggingConfig",
    "Nornir",
    "NornirNoValidInventoryError",
    "Parameter",
    "RunnerConfig",
    "SSHConfig",
    "load_runner",
    "merge_two_dicts",
    "render_from_file",
    "render_from_string",
]

Nornir = Fleet
NornirNoValidInventoryError = InventoryError
F_BASE = Filter
F_OP_BASE = JoinedFilter
FilterObj = Callable[..., bool]
InventoryElement = Host
HostOrGroup = TypeVar("HostOrGroup", Host, Group)
BaseAttributes = Host | Defaults | ConnectionOptions

CONNECTIONS_PLUGIN_PATH = "nornir.plugins.connections"
INVENTORY_PLUGIN_PATH = "nornir.plugins.inventory"
RUNNERS_PLUGIN_PATH = "nornir.plugins.runners"
TRANSFORM_FUNCTION_PLUGIN_PATH = "nornir.plugins.transform_function"
DEFAULT_SEVERITY_LEVEL = logging.INFO
DEFAULT_SSH_CONFIG = os.path.expanduser(SSHConfig.config_file)

T = TypeVar("T")
JinjaFilters = Mapping[str, Callable[..., Any]] | None


@dataclass
class Parameter(Generic[T]):
    """One setting, with the environment variable and the default that stand in for it."""

    envvar: str
    typ: type[T] | None = None
    help: str = ""
    default: T | None = None

    def resolve(self, value: T | None) -> T | None:
        """`value`, else the variable's, else the default."""
        if value is None and (text := os.environ.get(self.envvar)):
            return cast(T, from_variable(self.envvar, text, self.typ or type(self.default)))
        return self.default if value is None else value


def load_runner(config: Config) -> Any:
    """The runner that the configuration names."""
    return make_runner(config.runner)


def merge_two_dicts(x: Mapping[Any, Any], y: Mapping[Any, Any]) -> dict[Any, Any]:
    """A new dictionary of both. Where they share a key, `y` wins."""
    return {**x, **y}


def render_from_file(
    path: str, template: str, jinja_filters: JinjaFilters = None, **kwargs: Any
) -> str:
    """The Jinja2 file `template` of the folder `path`, rendered. An undefined name raises."""
    return _jinja(jinja_filters, path).get_template(template).render(kwargs)


def render_from_string(template: str, jinja_filters: JinjaFilters = None, **kwargs: Any) -> str:
    """The Jinja2 text `template`, rendered. An undefined name raises."""
    return _jinja(jinja_filters).from_string(template).render(kwargs)


def _jinja(filters: JinjaFilters, *folders: str) -> "jinja2.Environment":
    import jinja2

    loader = jinja2.FileSystemLoader(folders)
    jinja = jinja2.Environment(trim_blocks=True, undefined=jinja2.StrictUndefined, loader=loader)
    jinja.filters |= filters or {}
    return jinja
