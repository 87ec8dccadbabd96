"""`@does`: a node whose function is only a signature, and whose work another function does."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from hostloom.graph.marks import F, mark
from hostloom.graph.node import Node, defined_at
from hostloom.suggest import did_you_mean


def does(replacing_function: Callable[..., Any], **argument_mapping: str) -> Callable[[F], F]:
    """Run `replacing_function` in place of the decorated function's empty body.

    It gets the arguments by name. Each keyword here is one of its parameters, with the name of the
    decorated function's parameter that fills it.
    """
    if not callable(replacing_function):
        raise TypeError(f"@does takes a function, not a {type(replacing_function).__name__}")
    return lambda function: mark(function, "does", (replacing_function, argument_mapping))


def delegated(node: Node) -> Node:
    """The node, calling the function that its `@does` names, if it has one."""
    if "does" not in node.marks:
        return node
    import dis

    (replacement, mapping), where = node.marks["does"], defined_at(node.origin)
    steps = dis.get_instructions(inspect.unwrap(node.origin))
    if any(step.opname.startswith(("LOAD_FAST", "LOAD_DEREF", "CALL")) for step in steps):
        raise ValueError(f"{where}: @does would never run its body, so leave that empty")
    names = [param.name for param in node.params]
    for name in sorted(set(mapping.values()).difference(names)):
        raise ValueError(f"{where} has no parameter {name!r} for @does{did_you_mean(name, names)}")
    sources = {**{name: name for name in names if name not in mapping.values()}, **mapping}
    try:
        inspect.signature(replacement).bind(**sources)
    except TypeError as error:
        raise ValueError(f"{where}: @does can't call {defined_at(replacement)}: {error}") from None
    inner = inspect.unwrap(node.origin)
    positional = inner.__code__.co_varnames[: inner.__code__.co_argcount]
    defaults = dict(zip(reversed(positional), reversed(inner.__defaults__ or ()), strict=False))
    call = partial(_call, replacement, sources, **defaults, **(inner.__kwdefaults__ or {}))
    return replace(node, function=call, is_async=inspect.iscoroutinefunction(replacement))


def _call(function: Callable[..., Any], sources: Mapping[str, str], /, **arguments: object) -> Any:
    return function(**{name: arguments[source] for name, source in sources.items()})
