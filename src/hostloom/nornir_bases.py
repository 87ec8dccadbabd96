"""Nornir's classes as bases of ours, where it is installed, so its plugins recognise ours."""

from importlib import import_module
from typing import Any


def nornir_base(module: str, name: str, otherwise: type) -> Any:
    """Nornir's class `name` from `module`, or `otherwise` when Nornir can't be imported."""
    try:
        return getattr(import_module(module), name, otherwise)
    except ImportError:
        return otherwise
