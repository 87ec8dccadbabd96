"""Hosts from names alone: a file with one on each line, or the text of `-H`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from ipaddress import IPv6Address
from pathlib import Path
from typing import NamedTuple

from hostloom.inventory.host import Host
from hostloom.inventory.settings import EntryLines
from hostloom.inventory.sources.entries import BAD_PORT, InventoryDraft, port_of
from hostloom.inventory.sources.problems import quoted, read_text

_COMMENT = re.compile(r"(?:^|\s)[#;].*")
_NAME = re.compile(r"\w[\w.+-]*")
_USER = re.compile(r"\w[\w.@\\$-]*")
# An error doesn't show the text, which may be `user:password@host`.
_MALFORMED = "is not a host: write one as name, user@name, name:port, [2001:db8::1]:22 or db[01:03]"


class Address(NamedTuple):
    username: str | None
    hostname: str
    port: int | None

    def __str__(self) -> str:
        host = f"[{self.hostname}]" if ":" in self.hostname and self.port else self.hostname
        return f"{self.username}@" * bool(self.username) + host + f":{self.port}" * bool(self.port)


class NameList:
    """Reads a file with a `[user@]host[:port]` on each line."""

    def __init__(self, draft: InventoryDraft, path: Path) -> None:
        self._draft = draft
        self._path = path

    def read_hosts(self) -> None:
        text = read_text(self._path, self._draft.encoding or "utf-8", self._draft.problems)
        add_named(self._draft, str(self._path), listed(text or ""))


def listed(text: str) -> Iterator[tuple[int, str]]:
    """Each line that says something, with its number and without its comment."""
    for line, words in enumerate(text.splitlines(), 1):
        if words := _COMMENT.sub("", words).strip():
            yield line, words


def add_named(draft: InventoryDraft, file: str, entries: Iterable[tuple[int, str]]) -> None:
    """A host is named by its address, and with its user and port where two share an address."""
    lines: dict[Address, int] = {}
    for line, entry in entries:
        try:
            # In `[fe80::1]` the brackets hold no range, and `names_in` leaves them.
            for text in draft.names_in(entry):
                lines.setdefault(_address(text), line)
        except ValueError as error:
            draft.problems.add(file, line, str(error))
    uses = Counter(address.hostname for address in lines)
    for address, line in lines.items():
        name = address.hostname if uses[address.hostname] == 1 else str(address)
        host = Host(name, address.hostname, address.port, address.username, defaults=draft.defaults)
        host._written = EntryLines(file, line, {}, {})
        draft.hosts[name] = host


def _address(text: str) -> Address:
    username, at, rest = text.rpartition("@")
    if rest.startswith("[") and "]" in rest:
        hostname, _, after = rest[1:].partition("]")
        before, colon, port = after.partition(":")
    elif rest.count(":") > 1:
        hostname, before, colon, port = rest, "", "", ""
    else:
        before, (hostname, colon, port) = "", rest.partition(":")
    if before or (at and not _USER.fullmatch(username)) or not _is_address(hostname):
        raise ValueError(_MALFORMED)
    if colon and port_of(port) is None:
        raise ValueError(f"{quoted(hostname)}: {BAD_PORT}")
    return Address(username or None, hostname, port_of(port))


def _is_address(text: str) -> bool:
    if ":" not in text:
        return _NAME.fullmatch(text) is not None
    try:
        IPv6Address(text)
    except ValueError:
        return False
    return True
