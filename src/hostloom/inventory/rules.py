"""One keyword of `F`, such as `loc__pop__in=[...]`: a path into a host, and a test at its end."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from operator import attrgetter
from typing import Any

from hostloom.inventory.host import ATTRIBUTES, MISSING, STRUCTURE, Host
from hostloom.suggest import closest

Test = Callable[[Any, Any], object]


def _among(value: Any, wanted: Any) -> bool:
    try:
        return value in wanted
    except TypeError:  # a list is in no set
        return False


def _contains(value: Any, wanted: Any) -> bool:
    return hasattr(type(value), "__contains__") and wanted in value


def _any(value: Any, wanted: Any) -> bool:
    if isinstance(value, list | tuple | set | frozenset):
        return any(each in value for each in wanted)
    return _among(value, wanted)


def _all(value: Any, wanted: Any) -> bool:
    return isinstance(value, list | tuple | set | frozenset) and all(x in value for x in wanted)


def _method(name: str) -> Test:
    return lambda value, wanted: hasattr(value, name) and getattr(value, name)(wanted)


def _ordering(compare: Test) -> Test:
    return lambda value, wanted: value is not None and compare(value, wanted)


# The only methods that a filter calls: none changes its object.
_METHODS = "startswith endswith count issubset issuperset isdisjoint subnet_of supernet_of overlaps"
_ORDERINGS = ("lt", "le", "gt", "ge")
OPERATORS: dict[str, Test] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "in": _among,
    "contains": _contains,
    "any": _any,
    "all": _all,
    **{name: _ordering(getattr(operator, name)) for name in _ORDERINGS},
    **{name: _method(name) for name in _METHODS.split()},
}
_SPELLED = {"gte": "ge", "lte": "le", "neq": "ne", "equals": "eq", "exact": "eq"}
_NEGATED = {"not_in": "in", "notin": "in", "nin": "in", "not_contains": "contains"}
_FOREIGN = frozenset(("not", "regex", "re", "match", "like", "isnull", "exists", "iexact", "range"))
_SCALARS = frozenset((str, int, float, bool, type(None)))


class Rule:
    """Tests hosts against one keyword. A mistaken keyword raises, and never shows a value."""

    def __init__(self, keyword: str, wanted: Any) -> None:
        self.keyword = keyword
        self.key, *self.path = keyword.split("__")
        self.last = self.path.pop() if self.path else None
        stem = keyword.rpartition("__")[0]
        if self.last in _SPELLED or self.last in _NEGATED:
            sign = "~" * (self.last in _NEGATED)
            fix = f"{sign}F({stem}__{(_SPELLED | _NEGATED)[self.last]}=...)"
            raise ValueError(f"F({keyword}=...): there is no operator {self.last!r}; write {fix}")
        if keyword == "groups__in":
            raise TypeError("a host's groups are a list: write F(groups__any=[...])")
        if self.last in ("in", "any", "all"):
            if isinstance(wanted, str | bytes) or not (
                isinstance(wanted, Iterable) or hasattr(wanted, "__contains__")
            ):
                raise TypeError(
                    f"F({keyword}=...) takes a list, as in F({keyword}=['a', 'b']). "
                    f"For a key named {self.last!r}, write F({keyword}__eq=...)"
                )
            if isinstance(wanted, Iterator):  # the first host would use it up
                wanted = list(wanted)
        self.wanted = wanted

    def keep(self, hosts: Mapping[str, Host]) -> dict[str, Host]:
        wanted, last = self.wanted, self.last
        if self.keyword == "has_parent_group":
            answers = by_parents(hosts.values(), lambda host: host.has_parent_group(wanted))
        elif self.key == "groups" and last is not None and not self.path:
            answers = by_parents(hosts.values(), lambda host: self._holds(host, host.groups))
        elif last is None:
            return equal_to(hosts, self.key, wanted)
        else:
            answers = self._answers(hosts.values())
        return {
            name: host for (name, host), kept in zip(hosts.items(), answers, strict=True) if kept
        }

    def _answers(self, hosts: Iterable[Host]) -> list[object]:
        values = column(hosts, self.key, MISSING)
        for segment in self.path:
            values = [_inside(value, segment) for value in values]
        if self.last not in OPERATORS:
            return list(map(self._holds, hosts, values))
        test, wanted = OPERATORS[self.last], self.wanted
        if (
            self.last == "in"
            and type(wanted) in (list, tuple)
            and set(map(type, wanted)) <= _SCALARS
        ):
            wanted = frozenset(wanted)
        try:
            return [
                test(value, wanted) if type(value) in _SCALARS else self._holds(host, value)
                for host, value in zip(hosts, values, strict=True)
            ]
        except TypeError:
            pass
        return list(map(self._holds, hosts, values))  # raises again, naming the host

    def _holds(self, host: Host, value: Any) -> object:
        """Whether the last segment holds for `value`, which the path led to."""
        last, wanted = str(self.last), self.wanted
        if value is MISSING:
            return wanted is None and last not in OPERATORS
        if type(value) is dict or isinstance(value, Mapping):
            if last in value or last not in OPERATORS or last in _ORDERINGS:
                return value.get(last) == wanted
        elif last not in OPERATORS:
            return self._attribute(host, value, last)
        try:
            return OPERATORS[last](value, wanted)
        except TypeError:
            raise TypeError(
                f"F({self.keyword}=...) can't compare {type(value).__name__} with "
                f"{type(wanted).__name__}: host {host.name!r}, key {self.key!r}"
            ) from None

    def _attribute(self, host: Host, value: object, name: str) -> object:
        found = getattr(value, name, MISSING)
        if found is not MISSING and not callable(found):
            return found == self.wanted
        meant = _operator_like(name)
        if meant is None and found is MISSING and name not in _FOREIGN:
            return False  # a key that other hosts' mappings may have
        fix = f"did you mean {meant!r}?" if meant else "pass filter() a function for other tests"
        raise ValueError(
            f"F({self.keyword}=...): {name!r} is no operator, and {self.key!r} of host "
            f"{host.name!r} is a {type(value).__name__}, which has no keys; {fix}"
        )


@lru_cache(maxsize=256)
def _operator_like(name: str) -> str | None:
    return closest(name, ("contains", "startswith", "endswith"))


def _inside(value: Any, segment: str) -> Any:
    if type(value) is dict or isinstance(value, Mapping):
        return value.get(segment, MISSING)
    found = getattr(value, segment, MISSING)
    return MISSING if callable(found) else found


def equal_to(hosts: Mapping[str, Host], key: str, wanted: object) -> dict[str, Host]:
    if key == "groups" and isinstance(wanted, str):
        raise TypeError("a host's groups are a list: write F(groups__contains=...)")
    values = column(hosts.values(), key, None)
    return {
        name: host
        for (name, host), value in zip(hosts.items(), values, strict=True)
        if value == wanted
    }


def column(hosts: Iterable[Host], key: str, default: Any) -> list[Any]:
    """`host.get(key, default)` for each. What is inherited is found once for each set of groups."""
    if key == "name":
        return [host.name for host in hosts]
    if key == "groups" or key in STRUCTURE:
        return [host.get(key) for host in hosts]
    if key in ATTRIBUTES:
        unset, values = None, list(map(attrgetter(f"_{key}"), hosts))
    else:
        unset, values = MISSING, [host.data.get(key, MISSING) for host in hosts]
    found: dict[tuple[object, ...], Any] = {}
    for at, host in enumerate(hosts):
        if values[at] is unset:
            parents = (host.defaults, *host.groups)
            try:
                values[at] = found[parents]
            except KeyError:
                values[at] = found[parents] = host.get(key, default)
    return values


def by_parents(hosts: Iterable[Host], ask: Callable[[Host], object]) -> list[object]:
    """`ask(host)` for each, where the answer depends only on the host's groups."""
    found: dict[tuple[object, ...], object] = {}
    return [
        found[groups]
        if (groups := tuple(host.groups)) in found
        else found.setdefault(groups, ask(host))
        for host in hosts
    ]
