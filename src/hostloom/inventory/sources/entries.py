"""What every file format shares: an entry's keys and port, and the inventory being built."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from hostloom.inventory.host import Group, Host
from hostloom.inventory.inventory import Groups, Hosts, Inventory
from hostloom.inventory.ranges import MAX_NAMES, TOO_MANY, count_names, expand
from hostloom.inventory.settings import FIELDS, Defaults
from hostloom.inventory.sources.problems import FileProblems, InventoryError, quoted
from hostloom.suggest import one_typo_apart

KEYS = (*FIELDS, "groups", "data", "connection_options")
BAD_PORT = "port must be a whole number from 1 to 65535"

_ORDINARY_WORDS = frozenset(("date", "dport", "fort", "part", "post", "sort", "sport"))
# Other programs' names for a field. As data, they would have a host reached in another way.
OTHER_NAMES = {
    **dict.fromkeys(("ansible_host", "ansible_ssh_host", "ssh_host"), "hostname"),
    **dict.fromkeys(("ansible_port", "ansible_ssh_port", "ssh_port"), "port"),
    **dict.fromkeys(("ansible_user", "ansible_ssh_user", "ssh_user", "ssh_username"), "username"),
    **dict.fromkeys(("ansible_password", "ansible_ssh_pass", "ssh_password"), "password"),
}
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


class VaultPasswords(NamedTuple):
    """Ways to open an Ansible vault, beside those in Ansible's own settings."""

    ids: Sequence[str] = ()  # each as Ansible's --vault-id takes it
    password: str | None = None

    def __repr__(self) -> str:
        return "<VaultPasswords>"


class InventoryDraft:
    """An inventory being read. Its defaults come first, then its groups, then its hosts."""

    def __init__(self, encoding: str | None = None, vault: VaultPasswords | None = None) -> None:
        self.encoding = encoding
        self.vault = vault or VaultPasswords()
        self._from_ranges = 0
        self.problems = FileProblems()
        self.defaults = Defaults()
        self.groups = Groups()
        self.hosts = Hosts()
        # The end of the message about an unknown group. With None, such a group is made, empty.
        self.unknown_group: str | None = ""

    def add_hosts(self, pattern: str, make: Callable[[str], Host], file: str, line: int) -> None:
        """Add `make(name)` for the name, or for each that its ranges stand for."""
        try:
            names, hostnames = self.names_in(pattern), None
            for at, name in enumerate(names):
                if name in self.hosts:
                    first = self.hosts[name].source_of()
                    raise ValueError(
                        f"{quoted(name)} is given twice (first on line {first and first.line})"
                    )
                host = self.hosts[name] = make(name)
                if name != pattern and (hostname := host._own("hostname")) is not None:
                    hostnames = hostnames or expand(hostname)
                    if len(hostnames) != len(names):
                        raise ValueError(
                            f"{quoted(pattern)} is {len(names)} hosts: give its hostname a range "
                            "of as many, or leave the hostname out"
                        )
                    host.hostname = hostnames[at]
        except InventoryError:  # too many problems to go on
            raise
        except ValueError as error:
            self.problems.add(file, line, str(error))

    def names_in(self, pattern: str) -> Sequence[str]:
        """`expand`, within one limit for the whole inventory."""
        if "[" not in pattern:
            return (pattern,)
        self._from_ranges += count_names(pattern)
        if self._from_ranges > MAX_NAMES:
            raise ValueError(TOO_MANY)
        return expand(pattern)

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


def mark_secrets(entry: Host | Defaults, secrets: Collection[str], *values: object) -> None:
    """Have `entry` count as secret each of `secrets` that is in `values`, at any depth."""
    found: dict[str, None] = {}
    waiting = list(values)
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting += value.values() if isinstance(value, dict) else value
        elif isinstance(value, str | int) and (text := str(value)) in secrets:
            found[text] = None
    entry._secrets += tuple(found)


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
