"""What a job's module says of its nodes: `@verdict`, `ByHost`, `Connection` and `On`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from math import inf
from types import MappingProxyType
from typing import Any, TypeVar, overload

from hostloom.graph.marks import mark
from hostloom.inventory import Host
from hostloom.job.result import Failure

T = TypeVar("T", covariant=True)
F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True, slots=True)
class Verdict:
    """What `@verdict` records."""

    within: float | None
    holds_for: float
    every: float
    after_each_wave: bool

    def __post_init__(self) -> None:
        for name in ("within", "holds_for", "every"):
            if (seconds := getattr(self, name)) is None and name == "within":
                continue
            if isinstance(seconds, bool) or not isinstance(seconds, int | float):
                raise TypeError(f"{name} must be a number of seconds, not {type(seconds).__name__}")
            if not 0 <= seconds < inf or (name == "every" and not seconds):
                raise ValueError(f"{name} must be a finite number of seconds above zero")
        if self.within is not None and self.holds_for > self.within:
            raise ValueError("holds_for is longer than within, so the verdict could never pass")

    @property
    def waits(self) -> bool:
        return self.within is not None or self.holds_for > 0


@overload
def verdict(function: F, /) -> F: ...
@overload
def verdict(
    *,
    within: float | None = None,
    holds_for: float = 0,
    every: float = 1,
    after_each_wave: bool = False,
) -> Callable[[F], F]: ...
def verdict(
    function: F | None = None,
    /,
    *,
    within: float | None = None,
    holds_for: float = 0,
    every: float = 1,
    after_each_wave: bool = False,
) -> F | Callable[[F], F]:
    """Mark a check. It returns True to pass, and False or a reason to report a finding.

    With `within`, it is called again `every` so many seconds, through lost connections too, until
    it has passed for `holds_for` seconds on end. After `within` seconds its last reason is the
    finding. With `after_each_wave`, a rollout asks it again on every host after each wave.
    """
    options = Verdict(within, holds_for, every, after_each_wave)

    def record(function: F) -> F:
        return mark(function, "verdict", options)

    return record if function is None else record(function)


@dataclass(frozen=True, slots=True)
class Connection:
    """`Annotated[T, Connection("napalm")]` asks for the host's connection of that plugin."""

    plugin: str


@dataclass(frozen=True, slots=True)
class On:
    """`Annotated[Ssh, On("lb01")]` asks for another host's connection, which hosts then share.

    `On(key="lb")` takes that host's name from each host's data. It need not be selected.
    """

    host: str | None = None
    key: str | None = None

    def __post_init__(self) -> None:
        given = [one for one in (self.host, self.key) if one is not None]
        if len(given) != 1 or not isinstance(given[0], str) or not given[0]:
            raise TypeError('On takes a name or a key, as in On("lb01") or On(key="lb")')

    def name_for(self, host: Host) -> str | None:
        """The other host's name. None if `host` has no one name under the key."""
        name = self.host if self.key is None else host.value_of(self.key)
        return str(name) if isinstance(name, str | int) and not isinstance(name, bool) else None

    def __repr__(self) -> str:
        return f"On({self.host!r})" if self.key is None else f"On(key={self.key!r})"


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
