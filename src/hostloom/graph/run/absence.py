"""The wrappers of a node's call that carry out its rules for absent values."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from hostloom.graph.node import Absence, Node
from hostloom.graph.types.markers import ABSENT

Call = Callable[..., Any]


def with_defaults(function: Call, names: tuple[str, ...], defaulted: Collection[str]) -> Call:
    """`function` by position, with absent arguments among `defaulted` left to their defaults."""

    def call(*args: object) -> Any:
        given = zip(names, args, strict=True)
        return function(**{n: arg for n, arg in given if arg is not ABSENT or n not in defaulted})

    return call


def absent_on_errors(call: Call, node: Node, errors: tuple[type[Exception], ...]) -> Call:
    """`call`, giving `ABSENT` in place of raising one of `errors`."""

    def caught(*args: object) -> Any:
        try:
            return call(*args)
        except errors:
            return ABSENT

    async def acaught(*args: object) -> Any:
        try:
            return await call(*args)
        except errors:
            return ABSENT

    return acaught if node.is_async else caught


def skipping(call: Call, node: Node, absence: Absence, names: tuple[str, ...]) -> Call:
    """`call`, unless it lacks an argument that it needs. Collected lists lose absent items."""
    needed = [at for at, name in enumerate(names) if name in absence.skipped_by]
    filtered = [at for at, name in enumerate(names) if name in absence.filtered]

    def present(args: Any) -> Any:
        for at in needed:
            if args[at] is ABSENT:
                return None
        if filtered:
            args = list(args)
            for at in filtered:
                if args[at] is not ABSENT:
                    args[at] = [item for item in args[at] if item is not ABSENT]
        return args

    def checked(*args: object) -> Any:
        return ABSENT if (given := present(args)) is None else call(*given)

    async def achecked(*args: object) -> Any:
        return ABSENT if (given := present(args)) is None else await call(*given)

    return achecked if node.is_async else checked
