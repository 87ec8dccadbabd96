"""Tells an inventory's format. A file that could be of two is refused, and never guessed at."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from hostloom.inventory.sources.entries import KEYS
from hostloom.inventory.sources.name_list import listed
from hostloom.inventory.sources.problems import MAX_FILE_BYTES, InventoryError, quoted
from hostloom.inventory.sources.table import NAME_COLUMNS

Format = Literal["yaml", "csv", "excel", "list", "ansible"]

YAML = (".yaml", ".yml")
BY_SUFFIX: dict[str, Format] = {".csv": "csv", ".tsv": "csv", ".xlsx": "excel", ".xlsm": "excel"}
VARIABLE_FOLDERS = ("group_vars", "host_vars")

_OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
_GROUP_KEYS = frozenset(("hosts", "children", "vars"))
_ANSIBLE_WORD = re.compile(r"""(?:hosts|children|vars|plugin)["']?\s*:""")
_YAML_START = re.compile(r"""---|[{%"'-]|[^\s=]+(?<!:):(\s|$)|[^=:]+:(\s|$)""")
_INI_LINE = re.compile(r"\[[^\]\s]+\]$|\S+\s.*=")
_IPV6 = re.compile(r"\[[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*\]$")


def format_of(path: Path, encoding: str | None) -> Format:
    """The format of a file. If it can't be read, the one whose reader will say why."""
    suffix = path.suffix.lower()
    if suffix in BY_SUFFIX:
        return BY_SUFFIX[suffix]
    if suffix in _OTHER_WORKBOOKS:
        raise InventoryError(f"{path}: is a workbook: save it as .xlsx, or as CSV in UTF-8")
    text = _text_of(path, encoding)
    if text.startswith("$ANSIBLE_VAULT;") or suffix == ".toml" or _is_script(path, text):
        return "ansible"
    first = next(listed(text[:100_000]), None)
    if suffix in (*YAML, ".json") or first is None or _YAML_START.match(first[1]):
        kind = _yaml_format(path, text)
        if kind == "ansible" and path.suffix not in (*YAML, ".json", ""):
            raise InventoryError(f"{path}: Ansible reads YAML only from a file that ends in .yml")
        return kind
    return _text_format(path, text)


def is_ansible_folder(folder: Path) -> bool:
    """Whether a folder that has no hosts file of hostloom's holds an Ansible inventory."""
    files = sorted(path for path in folder.iterdir() if path.is_file() and path.name[0] != ".")
    found = _has_variables(folder)
    for path in files:
        if _is_script(path, text := _text_of(path, None)):
            if "--list" not in text and "_meta" not in text:
                raise InventoryError(
                    f"{path}: Ansible would run this program with --list, which it never mentions: "
                    "name the inventory's own file or folder"
                )
            found = True
        elif not found and path.suffix.lower() in ("", ".ini", ".toml", ".json", *YAML):
            with suppress(InventoryError):
                found = format_of(path, None) == "ansible"
    return found


def _text_of(path: Path, encoding: str | None) -> str:
    """Enough of the text to tell its format. A pipe, which can be read only once, gives none."""
    with suppress(OSError, LookupError):
        if path.is_file() and path.stat().st_size <= MAX_FILE_BYTES:
            return path.read_text(encoding or "utf-8", errors="replace").removeprefix("\ufeff")
    return ""


def _is_script(path: Path, text: str) -> bool:
    return text.startswith("#!") and os.access(path, os.X_OK)


def _has_variables(folder: Path) -> bool:
    return any((folder / name).is_dir() for name in VARIABLE_FOLDERS)


def _text_format(path: Path, text: str) -> Format:
    if "\0" in text:
        raise InventoryError(f"{path}: has a NUL character, as UTF-16 does: save it as UTF-8 text")
    lines = list(listed(text))
    if any(_INI_LINE.match(words) and not _IPV6.match(words) for _, words in lines):
        return "ansible"
    for line, words in islice(lines, 1):
        if re.split(r"[,;\t]", words)[0].strip().lower() in (*NAME_COLUMNS, "hosts"):
            raise InventoryError(
                f"{path}:{line}: this could be a table's header or a host: "
                "name a table's file .csv, or leave the heading out of a list"
            )
    # A list is also a valid Ansible inventory, which differs only in having such variables.
    return "ansible" if _has_variables(path.parent) else "list"


def _yaml_format(path: Path, text: str) -> Format:
    if not _ANSIBLE_WORD.search(text):
        return "yaml"
    groups: list[str] = []
    hosts: list[str] = []
    doubtful: list[str] = []
    for name, keys in _outline(text):
        if keys is None:
            if name == "plugin":
                return "ansible"
        elif keys and keys.keys() <= _GROUP_KEYS:
            lists_members = keys.get("hosts") or keys.get("children") or name == "all"
            (groups if lists_members else doubtful).append(name)
        elif not keys.keys().isdisjoint(KEYS) or keys.keys().isdisjoint(_GROUP_KEYS):
            hosts += [name] * bool(keys)
        elif keys.get("hosts") or keys.get("children"):
            raise _ambiguous(path, f"{quoted(name)} has members, and keys that no group has")
    if groups and hosts:
        raise _ambiguous(path, f"{quoted(groups[0])} is like a group, {quoted(hosts[0])} a host")
    if doubtful and not groups and not hosts:
        raise _ambiguous(path, f"{quoted(doubtful[0])} is like a group, yet maps no member")
    return "ansible" if groups else "yaml"


def _ambiguous(path: Path, why: str) -> InventoryError:
    return InventoryError(
        f"{path}: could be Ansible's YAML or hostloom's: {why}. In Ansible's, a group has only "
        "mappings called hosts, children and vars. In hostloom's, put such a key under data"
    )


def _outline(text: str) -> Iterator[tuple[str, dict[str, bool] | None]]:
    """Each top-level key, with its mapping's keys and whether each holds a mapping.

    A key that holds text has None. A syntax error ends it, and the file's reader reports that.
    """
    import yaml

    from hostloom.inventory.sources.yaml_values import MAX_DEPTH

    def pairs(event: Any) -> Iterator[tuple[str, Any]]:
        """Each key of a mapping, and its value's first event. The caller takes the rest."""
        while isinstance(event, yaml.MappingStartEvent):
            if isinstance(key := next(events), yaml.MappingEndEvent):
                return
            skip(key)
            yield getattr(key, "value", ""), next(events)
        skip(event)

    def skip(event: Any) -> bool:
        is_mapping = isinstance(event, yaml.MappingStartEvent | yaml.AliasEvent)
        depth = int(isinstance(event, yaml.CollectionStartEvent))
        while depth:
            if depth > MAX_DEPTH:
                raise yaml.YAMLError
            event = next(events)
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
        return is_mapping

    events = yaml.parse(text, yaml.CSafeLoader)
    with suppress(yaml.YAMLError):
        for root in islice(events, 2, 3):  # after the start of the stream and of the document
            for name, start in pairs(root):
                is_text = isinstance(start, yaml.ScalarEvent) and start.value not in (
                    "",
                    "~",
                    "null",
                )
                yield name, None if is_text else {key: skip(value) for key, value in pairs(start)}
