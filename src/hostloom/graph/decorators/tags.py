"""`@tag`: labels for hooks, wrappers and tools to read from a node's view."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

from hostloom.graph.decorators.targets import Target, targeted, wholes_and_fields
from hostloom.graph.marks import F, adding
from hostloom.graph.node import Node


def tag(*, target_: Target = None, **tags: str | list[str]) -> Callable[[F], F]:
    """Label the function's extracted fields, or else its own nodes, or what `target_` names."""
    for key, label in tags.items():
        labels = label if isinstance(label, list) else [label]
        if not labels or not all(isinstance(one, str) for one in labels):
            raise TypeError(f"@tag: {key!r} must be a str or a list of them")
    return adding("tag", (target_, tags))


def tag_outputs(**outputs: Mapping[str, str | list[str]]) -> Callable[[F], F]:
    """Label several of the function's nodes, each keyword being a node's name."""
    if not all(isinstance(tags, Mapping) for tags in outputs.values()):
        raise TypeError("@tag_outputs takes a dict of tags for each node's name")
    decorators: list[Any] = [tag(target_=name, **tags) for name, tags in outputs.items()]
    return lambda function: reduce(lambda tagged, one: one(tagged), decorators, function)


def tagged(nodes: list[Node], marks: Mapping[str, Any]) -> list[Node]:
    for target, tags in marks.get("tag", ()):
        wholes, fields = wholes_and_fields(nodes)
        names = targeted(target, nodes, {node.name for node in fields or wholes})
        nodes = [replace(n, tags={**n.tags, **tags}) if n.name in names else n for n in nodes]
    return nodes
