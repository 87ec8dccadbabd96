"""What decorators record on a function. They never wrap it, so a test can still call it."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

NOTHING: Mapping[str, Any] = MappingProxyType({})
_ATTRIBUTE = "__hostloom__"


def marks_of(function: object) -> Mapping[str, Any]:
    """All that is recorded on `function`, by name."""
    return getattr(function, _ATTRIBUTE, NOTHING)


def mark(function: F, name: str, value: object) -> F:
    """Record `value` under `name`, and return the function."""
    if not callable(function):
        raise TypeError(f"@{name} decorates a function, not a {type(function).__name__}")
    # A new dict each time: functools.wraps shares the old one with the function it wraps.
    setattr(function, _ATTRIBUTE, {**marks_of(function), name: value})
    return function


def adding(name: str, item: object) -> Callable[[F], F]:
    """A decorator that may be repeated. The mark is a tuple, innermost decorator first."""

    def record(function: F) -> F:
        return mark(function, name, (*marks_of(function).get(name, ()), item))

    return record


def exclude(function: F) -> F:
    """Keep a public function of a module from being a node."""
    return mark(function, "exclude", True)
