"""`@config`: variants of a node, of which the configuration chooses one."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple, overload

from hostloom.graph.marks import F, adding


class Condition(NamedTuple):
    """Each key's value is among its choices, or with `wanted` False, none is. Unset is None."""

    choices: Mapping[str, tuple[object, ...]]
    wanted: bool

    @property
    def keys(self) -> frozenset[str]:
        return frozenset(self.choices)

    def values(self, key: str) -> tuple[object, ...]:
        """What the key's value is compared with."""
        return self.choices.get(key, ())

    def holds(self, config: Mapping[str, object]) -> bool:
        return all((config.get(key) in some) is self.wanted for key, some in self.choices.items())


def one_of(wanted: bool, choices: Mapping[str, Collection[object]]) -> Condition:
    if not choices:
        raise ValueError("a condition needs at least one key, as in when(platform='junos')")
    for key, some in choices.items():
        if isinstance(some, str | bytes) or not isinstance(some, Collection):
            raise TypeError(f"the choices for {key!r} must be a list, not a {type(some).__name__}")
    return Condition({key: tuple(some) for key, some in choices.items()}, wanted)


def equal_to(wanted: bool, values: Mapping[str, object]) -> Condition:
    return one_of(wanted, {key: (value,) for key, value in values.items()})


class Choice(NamedTuple):
    """What `@config` records. The default variant has no condition."""

    condition: Condition | None
    name: str | None


class config:
    """Decorators that make a function one variant of a node.

    The node's name is the function's up to its last `__`, or else `name`. Stacked conditions must
    all hold. A node that no variant gives is an input to whatever reads it.
    """

    @staticmethod
    def when(name: str | None = None, **values: object) -> Callable[[F], F]:
        """Chosen when every key has its value."""
        return adding("config", Choice(equal_to(True, values), name))

    @staticmethod
    def when_not(name: str | None = None, **values: object) -> Callable[[F], F]:
        """Chosen when no key has its value."""
        return adding("config", Choice(equal_to(False, values), name))

    @staticmethod
    def when_in(name: str | None = None, **choices: Collection[object]) -> Callable[[F], F]:
        """Chosen when every key has one of its values."""
        return adding("config", Choice(one_of(True, choices), name))

    @staticmethod
    def when_not_in(name: str | None = None, **choices: Collection[object]) -> Callable[[F], F]:
        """Chosen when no key has one of its values."""
        return adding("config", Choice(one_of(False, choices), name))

    @overload
    @staticmethod
    def default(name: F, /) -> F: ...
    @overload
    @staticmethod
    def default(name: str | None = None) -> Callable[[F], F]: ...
    @staticmethod
    def default(name: Any = None) -> Any:
        """Chosen when no other variant is."""
        if callable(name):
            return adding("config", Choice(None, None))(name)
        return adding("config", Choice(None, name))


def variant_name(name: str, choices: tuple[Choice, ...]) -> str:
    """The name of the node that the function `name` is a variant of."""
    given = [choice.name for choice in choices if choice.name]
    return given[-1] if given else name.rpartition("__")[0] or name
