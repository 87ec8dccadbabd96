"""`@mutate`: a step that adds itself to the `@pipe_output` of other functions."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from hostloom.graph.decorators.pipes import PipeStep, append_step, step
from hostloom.graph.marks import F, exclude
from hostloom.graph.node import defined_at


def apply_to(fn_: Callable[..., Any], /, **kwargs: object) -> PipeStep:
    """One of `@mutate`'s targets, with its own arguments. It has the methods of a `step`."""
    if not inspect.isfunction(fn_):
        raise TypeError(f"apply_to() takes a node's function, not a {type(fn_).__name__}")
    return step(fn_, **kwargs)


def mutate(*targets: Callable[..., Any] | PipeStep, **kwargs: object) -> Callable[[F], F]:
    """Pass the result of each target through the decorated function, which is no node itself.

    `kwargs` are its other arguments, for each target that `apply_to` gives none.
    """
    steps = [one if isinstance(one, PipeStep) else apply_to(one) for one in targets]
    if not steps:
        raise TypeError("@mutate needs the functions whose results it changes")

    def record(function: F) -> F:
        for one in steps:
            if one.function.__module__ != function.__module__:
                raise ValueError(
                    f"@mutate: {defined_at(one.function)} is in another module, and importing "
                    "this one would change it for every graph: use @pipe_output there"
                )
        shared = step(function, **kwargs).kwargs
        for one in steps:
            append_step(one.function, replace(one, function=function, kwargs=one.kwargs or shared))
        return exclude(function)

    return record
