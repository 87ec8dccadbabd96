"""What every file format shares: an entry's keys and port, and the inventory being built."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from hostloom.inventory.host import Group, Host
from hostloom.inventory.inventory import Groups, Hosts, Inventory
from hostloom.inventory.settings import FIELDS, Defaults
from hostloom.inventory.sources.problems import FileProblems, quoted
from hostloom.suggest import one_typo_apart

KEYS = (*FIELDS, "groups", "data", "connection_options")
BAD_PORT = "port must be a whole number from 1 to 65535"

_ORDINARY_WORDS = frozenset(("date", "dport", "fort", "part", "post", "sort", "sport"))
_PORT = re.compile(r"\s*\+?([0-9]{1,5})(?:[.,]0{1,2})?\s*")  # a spreadsheet may write 22.0


def port_of(text: str) -> int | None:
    found = _PORT.fullmatch(text)
    return port if found and 0 < (port := int(found[1])) < 65536 else None


@lru_cache(maxsize=1024)
def field_like(key: str) -> str | None:
    """The entry key that `key` differs from only by case, punctuation or one slip of the hand."""
    bare = re.sub(r"[\s_-]", "", key.lower())
    if bare in _ORDINARY_WORDS:
        return None
    return next((known for known in KEYS if one_typo_apart(bare, known.replace("_", ""))), None)


class InventoryDraft:
    """An inventory being read. Its defaults come first, then its groups, then its hosts."""

    def __init__(self) -> None:
        self.problems = FileProblems()
        self.defaults = Defaults()
        self.groups = Groups()
        self.hosts = Hosts()
        # The end of the message about an unknown group. With None, such a group is made, empty.
        self.unknown_group: str | None = ""

    def link(self, member: Host, names: Sequence[tuple[str, int]], file: str) -> None:
        """Put `member` in the groups named, each of which comes with its line."""
        for name, line in names:
            if name not in self.groups and self.unknown_group is None:
                self.groups[name] = Group(name, defaults=self.defaults)
            if name in self.groups:
                member.groups.append(self.groups[name])
                continue
            hint = self.problems.suggest(name, self.groups) or self.unknown_group
            if "," in name:
                hint = "; write several groups as [first, second]"
            self.problems.add(file, line, f"{who(member)}: unknown group {quoted(name)}{hint}")

    def refuse_cycles(self) -> None:
        for cycle in _cycles(self.groups):
            if (written := cycle[0]._written) is not None:
                names = " -> ".join(quoted(group.name) for group in (*cycle, cycle[0]))
                line = written.fields.get("groups", written.line)
                self.problems.add(written.file, line, f"groups in a cycle: {names}")

    def finish(self) -> Inventory:
        self.problems.raise_any()
        return Inventory(self.hosts, self.groups, self.defaults)


def who(entry: Host | Defaults) -> str:
    if isinstance(entry, Defaults):
        return "defaults"
    return f"{'group' if isinstance(entry, Group) else 'host'} {quoted(entry.name)}"


def _cycles(groups: Groups) -> Iterator[list[Group]]:
    """Cycles that share no group. There is at least one if the groups have any."""
    done: set[Group] = set()
    for root in groups.values():
        path = {root: iter(root.groups)}  # each group being visited, and its parents to go
        while path:
            parent = next(path[next(reversed(path))], None)
            if parent is None:
                done.add(path.popitem()[0])
            elif parent in path:
                cycle = [path.popitem()[0]]
                while cycle[-1] is not parent:
                    cycle.append(path.popitem()[0])
                done.update(cycle)
                yield cycle[::-1]
            elif parent not in done:
                path[parent] = iter(parent.groups)
