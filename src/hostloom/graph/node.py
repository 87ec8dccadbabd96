"""A node as the engine holds it, and the read-only views that users get."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from hostloom.graph.backoff import Retry
from hostloom.graph.marks import NOTHING

# "function" runs the user's function under its own name, and "raw" ahead of a @pipe_output.
# "relay" passes on that pipe's last value, "step" is part of a pipe, and "field" is extracted.
Role = Literal["function", "raw", "relay", "step", "field"]


@dataclass(slots=True)
class Param:
    """A node's parameter `name`, which gets the value of the node or input `source`."""

    name: str
    source: str
    type: Any
    required: bool


class Absence(NamedTuple):
    """What a node does about absent values. The first three hold names of its parameters."""

    skipped_by: tuple[str, ...]  # if one of these is absent, so is the node
    defaulted: tuple[str, ...]  # if one of these is absent, it takes its default
    filtered: tuple[str, ...]  # collected lists, which lose their absent items
    errors: tuple[type[Exception], ...]  # those of `@absent_on`


@dataclass(slots=True, eq=False)
class Node:
    """One node of a graph. Its `function` takes the `params` by name.

    A node is never altered: `dataclasses.replace` makes another.
    """

    name: str
    type: Any
    params: tuple[Param, ...]
    function: Callable[..., Any]
    origin: Callable[..., Any]
    is_async: bool = False
    doc: str | None = None
    marks: Mapping[str, Any] = field(default_factory=dict)
    tags: Mapping[str, Any] = field(default_factory=dict)
    role: Role = "function"
    retry: Retry | None = None
    checks: tuple[Callable[[str, Any], None], ...] = ()  # get the node's name and its result
    config_keys: frozenset[str] = frozenset()  # the keys that chose this variant, or its steps
    namespace: str | None = None
    absence: Absence | None = None  # None if neither it nor anything it reads can be absent
    gives_items: bool = False  # it is annotated `Parallelizable`
    # The params' names, if they are also their sources and all that a plain `function` takes.
    # Only a freshly read function has them: `replace` resets this field and the next.
    direct: tuple[str, ...] | None = field(default=None, init=False, repr=False)
    _view: NodeView | None = field(default=None, init=False, repr=False)

    @property
    def runs_user_code(self) -> bool:
        return self.role not in ("field", "relay")

    @property
    def view(self) -> NodeView:
        if self._view is None:
            self._view = NodeView(
                self.name,
                self.type,
                tuple([ParamView(p.name, p.source, p.type, p.required) for p in self.params]),
                tuple(sorted({param.source for param in self.params})),
                self.doc,
                self.origin,
                self.origin.__module__,
                self.namespace,
                MappingProxyType(self.tags),
            )
        return self._view


class ParamView(NamedTuple):
    """A parameter, the node or input it reads, its annotation, and whether it lacks a default."""

    name: str
    source: str
    type: Any
    required: bool


class NodeView(NamedTuple):
    """A node or an input. `origin` is the function it came from, and `module` that one's module."""

    name: str
    type: Any
    params: tuple[ParamView, ...] = ()
    dependencies: tuple[str, ...] = ()
    doc: str | None = None
    origin: Callable[..., Any] | None = None
    module: str | None = None
    namespace: str | None = None
    tags: Mapping[str, Any] = NOTHING

    @property
    def is_input(self) -> bool:
        return self.origin is None

    def __hash__(self) -> int:
        return hash(self.name)


class InputView(NamedTuple):
    """An input. It is `required` if any of its `consumers` has no default for it."""

    name: str
    type: Any
    required: bool
    consumers: tuple[str, ...]


def defined_at(function: Any) -> str:
    """A function's qualified name, file and line, for a message."""
    function = inspect.unwrap(function)
    name = f"{getattr(function, '__module__', '?')}.{getattr(function, '__qualname__', '?')}"
    code = getattr(function, "__code__", None)
    return f"{name} ({code.co_filename}:{code.co_firstlineno})" if code else name
