"""Lets a decorator rework a node's result, whether the node is sync, async or `Parallelizable`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

from hostloom.graph.items import each_through
from hostloom.graph.node import Node
from hostloom.graph.types.markers import ABSENT, item_type

Rework = Callable[[Any], Any]


def reworked(node: Node, rework: Rework) -> Node:
    """The node with its result, or each of its items, put through `rework` unless it is absent."""
    rework = partial(_if_present, rework)
    if item_type(node.type) is not None:
        rework = partial(each_through, rework)
    return replace(
        node, function=partial(_acall if node.is_async else _call, node.function, rework)
    )


def _if_present(rework: Rework, result: object) -> Any:
    return result if result is ABSENT else rework(result)


def _call(function: Callable[..., Any], rework: Rework, /, **arguments: object) -> Any:
    return rework(function(**arguments))


async def _acall(
    function: Callable[..., Awaitable[Any]], rework: Rework, /, **arguments: object
) -> Any:
    return rework(await function(**arguments))
