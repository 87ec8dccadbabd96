"""Choosing hosts by `--where`, `--group` and `--limit`. A choice that matches none is refused."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from fnmatch import filter as matching
from itertools import islice

from hostloom.inventory.filters import F
from hostloom.inventory.host import ATTRIBUTES, MISSING, Host
from hostloom.inventory.inventory import Inventory
from hostloom.inventory.sources.yaml_scalars import plain_value
from hostloom.secrets import is_secret_name
from hostloom.suggest import did_you_mean

_COMPARED = 5_000  # names that a suggestion is chosen from


def select(
    inventory: Inventory,
    where: Sequence[str] = (),
    groups: Sequence[str] = (),
    limits: Sequence[str] = (),
) -> Inventory:
    """The hosts that meet every `where`, are in one of `groups`, and match one of `limits`.

    A `where` is `key=value` or `key!=value`, with dots for keys inside keys; a list matches if it
    holds the value. A limit is a name or a glob, or several with commas between. Raises
    `ValueError`, with a suggestion, if a part names what no host has, or no host is left.
    """
    if any(isinstance(given, str) for given in (where, groups, limits)):
        raise TypeError("where, groups and limits are lists of text")
    if not inventory.hosts:
        raise ValueError("the inventory has no hosts")
    chosen = [_meeting(inventory.hosts, condition) for condition in where]
    if groups:
        chosen.append({name for group in groups for name in _members(inventory, group)})
    if limits:
        chosen.append({name for limit in limits for name in _named(inventory.hosts, limit)})
    names = set(inventory.hosts).intersection(*chosen)
    if not names:
        raise ValueError(
            "no host is selected: each condition matches some hosts, and none meets all"
        )
    return inventory._narrowed({name: h for name, h in inventory.hosts.items() if name in names})


def _members(inventory: Inventory, group: str) -> Iterable[str]:
    if members := F(has_parent_group=group).keep(inventory.hosts):
        return members
    if group in inventory.groups:
        raise ValueError(f"the group {group!r} has no hosts")
    raise ValueError(f"there is no group {group!r}{_hint(group, inventory.groups)}")


def _named(hosts: Mapping[str, Host], limit: str) -> Iterator[str]:
    for glob in [limit] if limit in hosts else map(str.strip, limit.split(",")):
        if not glob:
            raise ValueError("a limit is empty: give a host's name or a glob, such as 'edge-*'")
        if not (found := [glob] if glob in hosts else matching(hosts, glob)):
            raise ValueError(f"no host is named like {glob!r}{_hint(glob, hosts)}")
        yield from found


def _meeting(hosts: Mapping[str, Host], condition: str) -> set[str]:
    key, equals, text = condition.partition("=")
    negated = key.endswith("!")
    key, text = key.removesuffix("!").strip(), text.strip()
    if not equals or not key:
        raise ValueError("a condition is written key=value or key!=value, as in role=core")
    values = {name: _value(host, key) for name, host in hosts.items()}
    if all(value is MISSING for value in values.values()):
        raise ValueError(f"no host has the key {key!r}{_hint(key, _keys(hosts.values()))}")
    typed = plain_value(text)
    found = {name for name, value in values.items() if _says(value, text, typed)}
    secret = any(map(is_secret_name, key.split(".")))
    if not found:
        seen = (str(part) for value in values.values() for part in _scalars(value))
        hint = "" if secret else _hint(text, seen)
        # After !=, a misspelled value would select the very hosts meant to be left out.
        if hint or not negated:
            wanted = "with that value" if secret else f"= {text!r}{hint}"
            raise ValueError(f"no host has {key} {wanted}")
    if negated and len(found) == len(hosts):
        raise ValueError(f"no host is selected: every host has that {key}")
    return hosts.keys() - found if negated else found


def _value(host: Host, key: str) -> object:
    value = host.value_of(key, MISSING)
    if value is MISSING and key == "groups":
        return [group.name for group in host.extended_groups()]
    if value is MISSING and "." in key:
        first, *inner = key.split(".")
        value = host.value_of(first, MISSING)
        for segment in inner:
            if not isinstance(value, Mapping):
                return MISSING
            value = value.get(segment if segment in value else plain_value(segment), MISSING)
    return value


def _scalars(value: object) -> Iterator[object]:
    for part in value if isinstance(value, list | tuple | set | frozenset) else [value]:
        if part is not MISSING and not isinstance(part, Mapping | list):
            yield part


def _says(value: object, text: str, typed: object) -> bool:
    """Whether `value`, or an item of it, equals `text`, which YAML would read as `typed`."""
    if type(value) is str:
        return value == text
    return any(
        part == typed and isinstance(part, bool) == isinstance(typed, bool)
        if isinstance(part, int | float | date | None)
        else str(part) == text
        for part in _scalars(value)
    )


def _keys(hosts: Iterable[Host]) -> Iterator[str]:
    yield from (*ATTRIBUTES, "groups")
    for host in islice(hosts, _COMPARED):
        for key, value in host.items():
            yield str(key)
            if isinstance(value, Mapping) and not is_secret_name(key):
                yield from (f"{key}.{inner}" for inner in islice(value, 50))


def _hint(name: str, known: Iterable[str]) -> str:
    return did_you_mean(name, islice(dict.fromkeys(known), _COMPARED))
