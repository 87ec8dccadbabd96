"""Typed Python functions run as a graph, once in a process or across a fleet of hosts.

Every public name of every layer is importable from here. A layer loads when one of its names is
first asked for, so a program that only runs a graph loads no third-party module.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# Lowest first: finding a name loads little that its own layer wouldn't.
_LAYERS = ("graph", "inventory", "fleet", "connections", "job", "lab", "nornir_names")

if TYPE_CHECKING:
    from hostloom.connections import *
    from hostloom.fleet import *
    from hostloom.graph import *
    from hostloom.inventory import *
    from hostloom.job import *
    from hostloom.lab import *
    from hostloom.nornir_names import *
else:

    def __getattr__(name: str) -> object:
        layers = (import_module(f"{__name__}.{layer}") for layer in _LAYERS)
        if name == "__all__":
            return sorted(public for layer in layers for public in layer.__all__)
        if not name.startswith("_"):
            for layer in layers:
                if name in layer.__all__:
                    found = globals()[name] = getattr(layer, name)
                    return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "__version__"]
