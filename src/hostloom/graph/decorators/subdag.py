"""`@subdag`: other functions as a part of the graph that belongs to one node."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping
from types import ModuleType
from typing import Any, NamedTuple

from hostloom.graph.decorators.bindings import SourceBinding, ValueBinding, value
from hostloom.graph.marks import F, mark


class Subdag(NamedTuple):
    """What `@subdag` records."""

    modules: tuple[ModuleType, ...]
    functions: tuple[Callable[..., Any], ...]
    inputs: Mapping[str, SourceBinding | ValueBinding]
    config: Mapping[str, object]
    namespace: str | None
    final_node_name: str | None
    external_inputs: Collection[str]


def subdag(
    *load_from: ModuleType | Callable[..., Any],
    inputs: Mapping[str, SourceBinding | ValueBinding] | None = None,
    config: Mapping[str, object] | None = None,
    namespace: str | None = None,
    final_node_name: str | None = None,
    external_inputs: Collection[str] = (),
) -> Callable[[F], F]:
    """Add these modules' and functions' nodes as `<name>.<node>`, for the function to read.

    `inputs` binds names that they read, and `config` adds to the config for them alone. The
    function's parameters read those nodes first, unless they are among `external_inputs`.
    """
    modules = tuple(one for one in load_from if isinstance(one, ModuleType))
    functions = tuple(one for one in load_from if inspect.isfunction(one))
    if not load_from or len(modules) + len(functions) < len(load_from):
        raise TypeError("@subdag takes one or more modules or functions")
    inputs, config = dict(inputs or {}), dict(config or {})
    for name, bound in inputs.items():
        if not isinstance(bound, SourceBinding | ValueBinding):
            raise TypeError(f"@subdag: bind the input {name!r} with source(...) or value(...)")
    for key, given in config.items():
        if key in inputs or isinstance(given, SourceBinding):
            raise ValueError(f"@subdag: the config key {key!r} must be a constant, and no input")
        config[key] = value(given).value
    names = [external_inputs] if isinstance(external_inputs, str) else external_inputs or ()
    made = Subdag(modules, functions, inputs, config, namespace, final_node_name, tuple(names))
    return lambda function: mark(function, "subdag", made)
