"""Finding the functions that are to be nodes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Container, Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

from hostloom.graph.build.recipe import Part, Recipe
from hostloom.graph.decorators.bindings import value
from hostloom.graph.decorators.subdag import Subdag
from hostloom.graph.marks import marks_of
from hostloom.graph.node import InputView, Node, defined_at

Found = tuple[Part, str, Callable[..., Any]]  # a function, under its name


def functions_of(recipe: Recipe) -> list[Found]:
    """The recipe's functions that are to be nodes, each once even if it was given twice."""
    modules = {module.__name__: module for part in recipe.parts for module in part.modules}
    found: list[Found] = []
    for part in recipe.parts:
        for module in part.modules:
            names = vars(module)
            listed = set(names["__all__"]) if "__all__" in names else names
            found += _public_functions(part, module, listed)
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


def subdag_recipe(recipe: Recipe, subdag: Subdag, name: str) -> Recipe:
    """The recipe of the nodes that the function `name` brings in with its `@subdag`."""
    bind = {**{key: value(given) for key, given in subdag.config.items()}, **subdag.inputs}
    part = Part(subdag.modules, subdag.functions, subdag.namespace or name, bind)
    return recipe._replace(parts=(part,), config={**recipe.config, **subdag.config})


def all_functions(
    recipe: Recipe, within: tuple[object, ...] = (), fixed: frozenset[str] = frozenset()
) -> Iterator[tuple[Callable[..., Any], Mapping[str, object], frozenset[str]]]:
    """Each function, those in a `@subdag` too, with its config and the keys that subdags set."""
    for _, name, function in functions_of(recipe):
        yield function, recipe.config, fixed
        if (subdag := marks_of(function).get("subdag")) and function not in within:
            inner = subdag_recipe(recipe, subdag, name)
            yield from all_functions(inner, (*within, function), fixed.union(subdag.config))


def unlisted_problems(
    recipe: Recipe, nodes: Mapping[str, Node], inputs: Mapping[str, InputView]
) -> list[str]:
    """A line for each default that would be used because `__all__` hides the function it reads."""
    hidden = {
        name.rpartition("__")[0]
        if "config" in marks_of(function) and "__" in name
        else name: function
        for part in recipe.parts
        for module in part.modules
        if "__all__" in vars(module)
        for _, name, function in _public_functions(part, module, vars(module))
        if name not in module.__all__
    }
    meant = {*recipe.config, *(recipe.declared_inputs or ())}
    return [
        f"{reader}.{param.name} would take its default, because __all__ leaves out "
        f"{defined_at(hidden[name])}: list it there, or mark it @exclude"
        for name in (hidden.keys() & inputs.keys()) - meant
        for reader in inputs[name].consumers
        for param in nodes[reader].params
        if param.source == name and not param.required
    ]


def _public_functions(part: Part, module: ModuleType, listed: Container[str]) -> list[Found]:
    names, home = vars(module), module.__name__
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
