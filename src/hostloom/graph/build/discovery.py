"""Finding the functions that are to be nodes."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from hostloom.graph.build.recipe import Part, Recipe
from hostloom.graph.marks import marks_of
from hostloom.graph.node import defined_at

Found = tuple[Part, str, Callable[..., Any]]  # a function, under its name


def functions_of(recipe: Recipe) -> list[Found]:
    """The recipe's functions that are to be nodes, each once even if it was given twice."""
    modules = {module.__name__: module for part in recipe.parts for module in part.modules}
    found: list[Found] = []
    for part in recipe.parts:
        for module in part.modules:
            found += _public_functions(part, module)
        for function in part.functions:
            now = getattr(modules.get(function.__module__), function.__qualname__, function)
            if inspect.unwrap(now) is not inspect.unwrap(function):
                raise ValueError(
                    f"{defined_at(function)}, given to with_functions, is stale after a reload: "
                    "give the new function to a new builder"
                )
            found.append((part, function.__name__, function))
    if len(recipe.parts) == 1 == len(recipe.parts[0].modules):
        return found
    once = {(one[1:], one[0].namespace, one[0] if one[0].bind else None): one for one in found}
    return list(once.values())


def _public_functions(part: Part, module: ModuleType) -> list[Found]:
    names, home = vars(module), module.__name__
    listed = set(names["__all__"]) if "__all__" in names else names
    return [
        (part, name, found)
        for name, found in names.copy().items()
        if name[0] != "_"
        and (type(found) is FunctionType or _wraps_function(found))
        and name in listed
        and (found.__module__ == home or str(found.__module__).startswith(f"{home}."))
        and found.__name__ != "<lambda>"
        and "exclude" not in marks_of(found)
    ]


def _wraps_function(found: object) -> bool:
    """Whether it wraps a function, as `functools.cache` does. Asking wakes no lazy proxy."""
    if not callable(found) or isinstance(found, type):
        return False
    return type(inspect.getattr_static(found, "__wrapped__", None)) is FunctionType
