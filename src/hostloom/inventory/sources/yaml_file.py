"""Hosts, groups and defaults from YAML files laid out as Nornir's."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from sys import intern
from typing import Any

from hostloom.inventory.host import Group, Host
from hostloom.inventory.settings import FIELDS, ConnectionOptions, Defaults, EntryLines
from hostloom.inventory.sources.entries import (
    BAD_PORT,
    KEYS,
    OTHER_NAMES,
    InventoryDraft,
    field_like,
    mark_secrets,
    port_of,
    who,
)
from hostloom.inventory.sources.problems import quoted
from hostloom.inventory.sources.secret_tags import PLACEHOLDER, is_placeholder
from hostloom.inventory.sources.yaml_values import Pair, YamlNode, read_nodes

Names = list[tuple[str, int]]

_NO_HOSTS = frozenset(("hosts", "all", "data", "connection_options"))
_OPTIONS = ("jump", "client_keys", "known_hosts", "host_keys", "ssh_config", "legacy_algorithms")
# Keys that say how a host is reached. As data they would be passed over in silence.
_BELONGS = {
    "extras": "connection_options.ssh.extras",
    **{option: f"connection_options.ssh.extras.{option}" for option in _OPTIONS},
    **OTHER_NAMES,
    "ansible_become_password": "sudo_password",
}


class YamlFile:
    """Reads one file into `draft`, and what is wrong with it into the draft's problems."""

    def __init__(self, draft: InventoryDraft, path: Path) -> None:
        self._draft = draft
        self._path = path
        self._file = str(path)
        self._secrets: set[str] = set()

    def read_defaults(self) -> None:
        if root := read_nodes(
            self._path, self._draft.problems, self._secrets, self._draft.encoding
        ):
            for _, line in self._fill(self._draft.defaults, root[1], root)[:1]:
                self._problem(self._draft.defaults, line, "only hosts and groups have groups")

    def read_groups(self) -> None:
        draft = self._draft
        parents: list[tuple[Group, Names]] = []

        def add(name: str, line: int, node: YamlNode) -> None:
            group = draft.groups[name] = Group(name, defaults=draft.defaults)
            parents.append((group, self._fill(group, line, node)))

        if not self._read_entries("group", add):
            draft.unknown_group = None  # it may be in the part that couldn't be read
        for group, names in parents:
            draft.link(group, names, self._file)
        draft.refuse_cycles()

    def read_hosts(self) -> None:
        draft = self._draft

        def add(name: str, line: int, node: YamlNode) -> None:
            draft.add_hosts(name, partial(self._host, line, node), self._file, line)

        self._read_entries("host", add)

    def _host(self, line: int, node: YamlNode, name: str) -> Host:
        host = Host(name, defaults=self._draft.defaults)
        self._draft.link(host, self._fill(host, line, node), self._file)
        if name in _NO_HOSTS and (why := _misplaced(name, node)):
            self._problem(host, line, why)
        return host

    def _read_entries(self, kind: str, add: Callable[[str, int, YamlNode], None]) -> bool:
        problems = self._draft.problems

        def named(name: str, line: int, node: YamlNode) -> None:
            if not name.strip():
                problems.add(self._file, line, f"a {kind} has no name")
            add(name, line, node)

        root = read_nodes(self._path, problems, self._secrets, self._draft.encoding, named)
        if root is not None and not isinstance(root[0], dict | None):
            text = f"must be a mapping of {kind}s by name: each starts with a line like `name:`"
            problems.add(self._file, root[1], text)
            return False
        return root is not None

    def _fill(self, entry: Host | Defaults, line: int, node: YamlNode) -> Names:
        """Set what `node` says on `entry`, and return the groups it names."""
        written = entry._written = EntryLines(self._file, line, {}, {})
        groups: Names = []
        for key, (text, at, value) in self._pairs(entry, "the entry", node):
            if key in FIELDS:
                setattr(entry, key, self._field(entry, key, at, value))
                written.fields[key] = at
            elif key == "groups":
                groups = self._names(entry, value)
                written.fields[key] = at
            elif key == "data":
                for name, pair in self._pairs(entry, "data", value):
                    self._set_data(entry, written, name, pair)
            elif key == "connection_options":
                for _, (plugin, _, options) in self._pairs(entry, key, value):
                    entry.connection_options[plugin] = self._options(
                        entry, written, plugin, options
                    )
            elif key == "name" and isinstance(entry, Host) and value[2] == entry.name:
                continue  # as `Inventory.dict` writes it
            elif type(value[0]) is dict and "hostname" in value[0]:
                why = "looks like a host that is indented too far; if not, put it under data"
                self._problem(entry, at, f"{quoted(text)} {why}")
            elif key in _BELONGS:
                why = f"would be unread data: write it as {_BELONGS[key]}, or put it under data"
                self._problem(entry, at, f"{quoted(text)} {why}")
            elif not self._is_mistyped(entry, text, at):
                self._set_data(entry, written, key, (text, at, value))
        if self._secrets:
            mark_secrets(entry, self._secrets, node[0])
        return groups

    def _pairs(
        self, entry: Host | Defaults, what: str, node: YamlNode
    ) -> Iterable[tuple[Any, Pair]]:
        value, line, pairs = node
        if type(value) is dict:
            return pairs.items()  # type: ignore[no-any-return]
        if value is not None:
            self._problem(entry, line, f"{what} must be a mapping, of lines like `key: value`")
        return ()

    def _field(self, entry: Host | Defaults, key: str, line: int, node: YamlNode) -> Any:
        value, _, text = node
        if value is None:
            if text == "&":
                self._problem(entry, line, f"{key} starts with &, which makes an anchor: quote it")
            return None
        if key == "port":
            port = port_of(text) if type(text) is str else None
            if port is None:
                self._problem(entry, line, BAD_PORT)
            return port
        if type(text) is not str or type(value) is bytes:
            self._problem(entry, line, f"{key} must be text: quote it if it starts with [ or {{")
            return None
        if key != "password" and text not in self._secrets and is_placeholder(text):
            self._problem(entry, line, f"{key} {PLACEHOLDER}")
        return text

    def _names(self, entry: Host | Defaults, node: YamlNode) -> Names:
        if node[0] is None:
            return []
        names = []
        items = zip(*node[2], strict=True) if type(node[0]) is list else [(node[2], node[1])]
        for text, line in items:
            if type(text) is str and text:
                names.append((text, line))
            else:
                self._problem(entry, line, "groups must be a name or a list of names")
        return names

    def _set_data(self, entry: Host | Defaults, written: EntryLines, key: Any, pair: Pair) -> None:
        text, line, node = pair
        if key in entry.data:
            self._problem(entry, line, f"{quoted(text)} is given both inside and outside data")
        entry.data[key] = node[0]
        written.data[key] = line

    def _options(
        self, entry: Host | Defaults, written: EntryLines, plugin: str, node: YamlNode
    ) -> ConnectionOptions:
        options = ConnectionOptions()
        where = f"connection_options {quoted(plugin)}"
        for key, (text, line, value) in self._pairs(entry, where, node):
            if key in FIELDS:
                setattr(options, key, self._field(entry, key, line, value))
            elif key == "extras":
                self._pairs(entry, f"extras of {where}", value)
                options.extras = value[0]
            else:
                hint = self._draft.problems.suggest(text, (*FIELDS, "extras"))
                hint = hint or "; a plugin's own options go under extras"
                self._problem(entry, line, f"{where}: unknown key {_before_colon(text)}{hint}")
            written.fields[_option_key(plugin, text)] = line
        return options

    def _is_mistyped(self, entry: Host | Defaults, key: str, line: int) -> bool:
        head, colon, _ = key.partition(":")
        if (meant := field_like(head)) is None:
            return False
        if colon:
            self._problem(entry, line, f"put a space after the colon of {meant!r}")
        else:
            text = f"unknown key {quoted(key)} (did you mean {meant!r}?); if not, put it under data"
            self._problem(entry, line, text)
        return True

    def _problem(self, entry: Host | Defaults, line: int, text: str) -> None:
        self._draft.problems.add(self._file, line, f"{who(entry)}: {text}")


def _option_key(plugin: str, key: str) -> str:
    return intern(f"connection_options.{plugin}.{key}")


def _before_colon(key: str) -> str:
    """In `{password:x}` the whole is the key."""
    return quoted(key.partition(":")[0])


def _misplaced(name: str, node: YamlNode) -> str | None:
    """Why a top-level entry is no host, if it isn't: nobody should connect to `data`."""
    body = node[0]
    if type(body) is not dict or not body or not body.keys().isdisjoint(KEYS):
        return None
    if name in KEYS:
        return "this looks like part of the host above: indent it"
    if all(isinstance(part, dict | None) for part in body.values()):
        return "this looks like a heading: put hosts at the top level"
    return None
