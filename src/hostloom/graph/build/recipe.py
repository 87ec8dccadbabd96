"""Everything a builder was told. A driver is rebuilt, copied and pickled as its recipe."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from hostloom.graph.types.values import ValueCheck

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from hostloom.graph.decorators.bindings import SourceBinding, ValueBinding
    from hostloom.graph.hooks import Hook
    from hostloom.graph.node import NodeView
    from hostloom.graph.store import Store

IN_FLIGHT = 64  # branches on an event loop, or batches of them on an executor

Wrapper = Callable[["NodeView", Callable[[], Any], Mapping[str, Any]], Any]


@dataclass(frozen=True, eq=False)
class Part:
    """What one call of `with_modules` or `with_functions` gave."""

    modules: tuple[ModuleType, ...]
    functions: tuple[Callable[..., Any], ...]
    namespace: str | None
    bind: Mapping[str, SourceBinding | ValueBinding]

    def __reduce__(self) -> tuple[Any, ...]:
        for module in self.modules:
            name = module.__name__
            by_hand = getattr(module, "__spec__", None) is None and name != "__main__"
            if by_hand or sys.modules.get(name) is not module:
                raise TypeError(
                    f"can't pickle the module {name!r}: no import finds it by that name"
                )
        names = [module.__name__ for module in self.modules]
        return _imported, (names, self.functions, self.namespace, self.bind)

    def __deepcopy__(self, memo: object) -> Part:
        return self


def _imported(names: list[str], *rest: Any) -> Part:
    return Part(tuple(map(import_module, names)), *rest)


class Recipe(NamedTuple):
    parts: tuple[Part, ...] = ()
    config: Mapping[str, object] = {}
    declared_inputs: frozenset[str] | None = None
    strict_overrides: bool = False
    check_inputs: bool = True
    check_overrides: bool = True
    check_outputs: bool = False
    deep: bool = False
    widen: bool = False
    value_checks: tuple[Callable[[Any, Any], object], ...] = ()
    hooks: tuple[Hook, ...] = ()
    wrappers: tuple[Wrapper, ...] = ()
    result_builder: Callable[[dict[str, Any]], Any] | None = None
    cache: Store | None = None
    module_overrides: bool = False
    threads: int | None = None
    executor: Executor | None = None
    in_flight: int = IN_FLIGHT

    def __repr__(self) -> str:
        return f"<Recipe of {len(self.parts)} parts>"  # the config may hold a password

    def checker(self, declared: object, *, numpy: bool = False) -> ValueCheck:
        """With `numpy`, its scalars fit the built-in class of their kind."""
        return ValueCheck(declared, self.deep, self.widen, self.value_checks, numpy)

    def check_value(self, declared: object, value: object) -> bool:
        """Whether `value` may be given as an input annotated `declared`."""
        return not self.check_inputs or self.checker(declared).admits(value)
