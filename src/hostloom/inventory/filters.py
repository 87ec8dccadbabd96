"""`F`, and the filters that `&`, `|` and `~` make of it.

A filter narrows all hosts at once, which lets it look up what they inherit once for each group.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, NoReturn

from hostloom.inventory.host import Host
from hostloom.inventory.rules import Rule
from hostloom.secrets import is_secret_name

HOW_TO_COMBINE = "combine filters as F(a=1) & F(b=2), F(a=1) | F(b=2) and ~F(a=1)"
Predicate = Callable[[Host], object]


class Filter:
    """Called on a host, says whether it matches. Combines with filters and plain functions.

    A subclass defines `__call__`, or `keep` to judge all hosts at once.
    """

    def keep(self, hosts: Mapping[str, Host]) -> Mapping[str, Host]:
        """Those of `hosts` that match, in their order."""
        raise NotImplementedError

    def __call__(self, host: Host) -> bool:
        return bool(self.keep({"": host}))

    def __and__(self, other: Predicate) -> Filter:
        return AND(self, other)

    def __rand__(self, other: Predicate) -> Filter:
        return AND(other, self)

    def __or__(self, other: Predicate) -> Filter:
        return OR(self, other)

    def __ror__(self, other: Predicate) -> Filter:
        return OR(other, self)

    def __invert__(self) -> Filter:
        return _Not(as_filter(self))

    def __bool__(self) -> NoReturn:
        raise TypeError(f"`and`, `or` and `not` would drop a condition: {HOW_TO_COMBINE}")


class F(Filter):
    """Matches the hosts for which every keyword holds.

    A keyword is a field or data key, then any keys inside it, then perhaps an operator, joined
    by `__`: `F(site="fra")`, `F(loc__rack__in=[1, 2])`, `F(groups__contains="core")`.
    """

    def __init__(self, /, **kwargs: Any) -> None:
        self.filters = kwargs
        self._rules = [Rule(keyword, wanted) for keyword, wanted in kwargs.items()]

    def keep(self, hosts: Mapping[str, Host]) -> Mapping[str, Host]:
        for rule in self._rules:
            hosts = rule.keep(hosts)
        return hosts

    def __invert__(self) -> Filter:
        if len(self.filters) > 1:
            each = [f"F({keyword}=...)" for keyword in self.filters]
            raise TypeError(
                f"~F with several keywords is ambiguous: write ~({' & '.join(each)}) for "
                f"'not all of these', or ~{' & ~'.join(each)} for 'none of these'"
            )
        return _Not(as_filter(self))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, F):
            return NotImplemented
        return type(self) is type(other) and self.filters == other.filters

    def __repr__(self) -> str:
        shown = (
            f"{keyword}={'...' if any(map(is_secret_name, keyword.split('__'))) else repr(wanted)}"
            for keyword, wanted in self.filters.items()
        )
        return f"{type(self).__name__}({', '.join(shown)})"


class NOT_F(F):
    """Matches the hosts for which none of the keywords holds."""

    def keep(self, hosts: Mapping[str, Host]) -> Mapping[str, Host]:
        for rule in self._rules:
            hosts = _without(hosts, rule.keep(hosts))
        return hosts

    def __invert__(self) -> Filter:
        return _Not(self)


class _Function(Filter):
    def __init__(self, function: Predicate) -> None:
        self.function = function

    def keep(self, hosts: Mapping[str, Host]) -> Mapping[str, Host]:
        matches = self.function
        return {name: host for name, host in hosts.items() if matches(host)}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Function) and self.function == other.function

    def __repr__(self) -> str:
        return repr(self.function)


def as_filter(given: object) -> Filter:
    if isinstance(given, Filter) and type(given).__call__ is Filter.__call__:
        return given
    if not callable(given):
        what = "None" if given is None else f"a {type(given).__name__}"
        raise TypeError(f"a filter is an F or a function of a host, not {what}; {HOW_TO_COMBINE}")
    return _Function(given)


class JoinedFilter(Filter):
    """Two filters, `op1` and `op2`. `parts` is flat, so a long chain of them doesn't recurse."""

    sign: str

    def __init__(self, op1: Predicate, op2: Predicate) -> None:
        self.parts: list[Filter] = []
        for side in map(as_filter, (op1, op2)):
            self.parts += side.parts if isinstance(side, type(self)) else [side]

    @property
    def op1(self) -> Filter:
        return reduce(type(self), self.parts[:-1])

    @property
    def op2(self) -> Filter:
        return self.parts[-1]

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, type(self))
            and all(part in other.parts for part in self.parts)
            and all(part in self.parts for part in other.parts)
        )

    def __repr__(self) -> str:
        return f"({f' {self.sign} '.join(map(repr, self.parts))})"


class AND(JoinedFilter):
    """Matches the hosts that match both filters, as `&` does."""

    sign = "&"

    def keep(self, hosts: Mapping[str, Host]) -> Mapping[str, Host]:
        for part in self.parts:
            hosts = part.keep(hosts)
        return hosts


class OR(JoinedFilter):
    """Matches the hosts that match either filter, as `|` does."""

    sign = "|"

    def keep(self, hosts: Mapping[str, Host]) -> Mapping[str, Host]:
        rest = dict(hosts)
        for part in self.parts:
            for name in list(part.keep(rest)):
                del rest[name]
        return _without(hosts, rest)


class _Not(Filter):
    def __init__(self, inner: Filter) -> None:
        self.inner = inner

    def keep(self, hosts: Mapping[str, Host]) -> Mapping[str, Host]:
        return _without(hosts, self.inner.keep(hosts))

    def __invert__(self) -> Filter:
        return self.inner

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Not) and self.inner == other.inner

    def __repr__(self) -> str:
        return f"~{self.inner!r}"


def _without(hosts: Mapping[str, Host], dropped: Mapping[str, Host]) -> Mapping[str, Host]:
    return {name: host for name, host in hosts.items() if name not in dropped}
