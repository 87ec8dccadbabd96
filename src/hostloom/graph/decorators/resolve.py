"""`@resolve`: a decorator that is chosen at build, from the config."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from enum import Enum
from functools import wraps
from typing import Any

from hostloom.graph.marks import F, adding, marks_of
from hostloom.graph.node import defined_at


class ResolveAt(Enum):
    """When `@resolve` makes its decorator. There is one such moment: the build."""

    CONFIG_AVAILABLE = "config_available"


def resolve(
    *, decorate_with: Callable[..., Any], when: ResolveAt = ResolveAt.CONFIG_AVAILABLE
) -> Callable[[F], F]:
    """Decorate the function with what `decorate_with` returns. Its parameters name config keys."""
    if not callable(decorate_with) or not isinstance(when, ResolveAt):
        raise TypeError("@resolve takes a function, as in decorate_with=lambda key: inject(...)")
    return adding("resolve", decorate_with)


def resolve_keys(function: object) -> list[str]:
    """The config keys that the function's `@resolve`s read."""
    makers = marks_of(function).get("resolve", ())
    return [key for make in makers for key in inspect.signature(make).parameters]


def resolved_marks(function: Any, config: Mapping[str, object]) -> Mapping[str, Any]:
    """The function's marks, with those that its `@resolve`s give for this config."""
    marks = marks_of(function)
    if "resolve" not in marks:
        return marks
    stand_in = wraps(function)(lambda: None)  # takes the new marks, which are this build's alone
    for make in marks["resolve"]:
        params = inspect.signature(make).parameters
        for key, param in params.items():
            if key not in config and param.default is param.empty:
                raise ValueError(f"{defined_at(function)}: @resolve needs the config key {key!r}")
        decorator = make(**{key: config[key] for key in params if key in config})
        if not callable(decorator) or decorator(stand_in) is not stand_in:
            raise ValueError(f"{defined_at(function)}: @resolve must give a decorator of the graph")
    if marks_of(stand_in).get("config") != marks.get("config"):
        raise ValueError(f"{defined_at(function)}: write @config itself, not through @resolve")
    return marks_of(stand_in)
