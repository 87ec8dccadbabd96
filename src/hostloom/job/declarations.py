"""What a job's module says of its nodes: `@verdict`, `ByHost` and `Connection`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, TypeVar, overload

from hostloom.graph.marks import mark
from hostloom.job.result import Failure

T = TypeVar("T", covariant=True)
F = TypeVar("F", bound=Callable[..., Any])


@overload
def verdict(function: F, /) -> F: ...
@overload
def verdict() -> Callable[[F], F]: ...
def verdict(function: F | None = None, /) -> F | Callable[[F], F]:
    """Mark a check. It returns True to pass, and False or a reason to report a finding."""
    return verdict if function is None else mark(function, "verdict", True)


@dataclass(frozen=True, slots=True)
class Connection:
    """`Annotated[T, Connection("napalm")]` asks for the host's connection of that plugin."""

    plugin: str


class ByHost(Mapping[str, T]):
    """A per-host node's values by host name, read-only and in inventory order.

    `failures` says why each other selected host is missing. A test makes one from a dict.
    """

    __slots__ = ("_failures", "_values")

    def __init__(
        self, values: Mapping[str, T], failures: Mapping[str, Failure] | None = None
    ) -> None:
        self._values = dict(values)
        self._failures = dict(failures or {})

    @property
    def failures(self) -> Mapping[str, Failure]:
        return MappingProxyType(self._failures)

    def __getitem__(self, host: str) -> T:
        return self._values[host]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __cache_key__(self) -> object:
        return self._values, self._failures  # a failure holds an error, so then the node runs

    def __repr__(self) -> str:
        return f"<ByHost: {len(self._values)} values, {len(self._failures)} failures>"
