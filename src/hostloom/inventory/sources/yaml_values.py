"""YAML as values that remember their lines and their text, built from libyaml's events.

PyYAML's own loaders won't do: they read YAML 1.1, where `no` is false, they accept a key given
twice, they lose lines and a password's leading zero, and they take over ten times as long.

A node is `(value, line, written)`. `written` is a scalar's text, a list's nodes, or a mapping's
`{key: (the key's text, the key's line, node)}`. They are plain tuples because there are millions.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

from yaml import (
    AliasEvent,
    DocumentStartEvent,
    MappingEndEvent,
    MappingStartEvent,
    MarkedYAMLError,
    ScalarEvent,
    SequenceEndEvent,
    StreamEndEvent,
)
from yaml.cyaml import CParser  # type: ignore[attr-defined]
from yaml.reader import ReaderError

from hostloom.inventory.sources.problems import FileProblems, quoted, read_bytes, read_text
from hostloom.inventory.sources.yaml_scalars import TAG, plain_value, tagged_value
from hostloom.secrets import is_secret_name

YamlNode = tuple[Any, int, Any]
Pair = tuple[str, int, YamlNode]

MAX_DEPTH = 100
MAX_REPEATED = 10_000_000  # values that a file's aliases and merges stand for
_LETTERS_PER_VALUE = 100  # a long text counts as several
_NEW: Any = object()


def read_yaml(path: str | os.PathLike[str]) -> Any:
    """A file's value, None if it is empty. Raises `InventoryError` with file and line."""
    problems = FileProblems()
    node = read_nodes(Path(path), problems)
    problems.raise_any()
    return node and node[0]


def read_nodes(
    path: Path,
    problems: FileProblems,
    encoding: str | None = None,
    each: Callable[[str, int, YamlNode], None] | None = None,
) -> YamlNode | None:
    """The file's root, or None if it couldn't be read to its end.

    With `each`, the pairs of a root mapping are handed over one by one, keyed by their text, and
    are not kept.
    """
    content = read_text(path, encoding, problems) if encoding else read_bytes(path, problems)
    if content is None:
        return None
    try:
        return _Reader(content, path, problems).document(each)
    except _Unreadable as error:
        problems.add(path, *error.args)
    except MarkedYAMLError as error:
        problems.add(path, *_explained(error, content))
    except ReaderError as error:
        raw = content.encode() if isinstance(content, str) else content
        line = raw.count(b"\n", 0, error.position) + 1
        problems.add(path, line, f"is not UTF-8 text ({error.reason}): save the file as UTF-8")
    return None


def _explained(error: Any, content: bytes | str) -> tuple[int, str]:
    """A syntax error's line and message. libyaml's own phrases never quote the file."""
    line = error.problem_mark.line + 1
    text = f"not valid YAML: {error.problem}"
    if error.context and (begun := error.context_mark.line + 1) != line:
        text += f", {error.context} from line {begun}"
    whole = content.decode(errors="replace") if isinstance(content, bytes) else content
    near = whole.split("\n", line)[max(line - 2, 0) : line]
    if "\t" in "".join(near[-1:]):
        text += "; indent with spaces, not tabs"
    elif "\N{NO-BREAK SPACE}" in "".join(near):
        text += "; this line or the one above has a no-break space"
    elif "::" in "".join(near[-1:]):
        text += "; inside [ ] or { }, quote an address that starts or ends with ::"
    elif "cannot start any token" in text or "alias" in str(error.context):
        text += "; quote a value that starts with a sign such as @, % or *"
    return line, text


class _Unreadable(Exception):
    """Reading can't go on. The arguments are the line and the reason."""


class _Reader:
    def __init__(self, content: bytes | str, path: Path, problems: FileProblems) -> None:
        self._next: Callable[[], Any] = CParser(content).get_event
        self._path = path
        self._problems = problems
        self._plain: dict[str, Any] = {}  # also makes equal texts one object
        self._anchors: dict[str, tuple[YamlNode, int, int]] = {}  # with each one's size and height
        self._sizes: dict[int, tuple[int, int]] = {}  # the same, by the id of a node kept below
        self._measured: list[YamlNode] = []
        self._repeated = 0

    def document(self, each: Callable[[str, int, YamlNode], None] | None) -> YamlNode:
        root: YamlNode = (None, 1, "")
        while type(event := self._next()) is not StreamEndEvent:
            if type(event) is not DocumentStartEvent:
                continue
            if event.version == (1, 1):
                raise _Unreadable(1, "asks for YAML 1.1, and is read as 1.2: drop the %YAML line")
            event = self._next()
            if type(event) is ScalarEvent and not event.value:
                continue
            if root[0] is not None:
                line = event.start_mark.line + 1
                raise _Unreadable(line, "a second document starts here: drop the --- above it")
            if each is not None and type(event) is MappingStartEvent:
                root = self._entries(event, each)
            else:
                root = self._node(event, 0)
        return root

    def _node(self, event: Any, depth: int) -> YamlNode:
        kind, line = type(event), event.start_mark.line + 1
        if kind is AliasEvent:
            return self._alias(event.anchor, line, depth)
        repeated_before = self._repeated
        if kind is ScalarEvent:
            node = self._scalar(event, line)
        elif depth >= MAX_DEPTH:
            raise _Unreadable(line, f"is nested deeper than the limit of {MAX_DEPTH} levels")
        else:
            if event.tag not in (None, "!", f"{TAG}map", f"{TAG}seq"):
                self._problems.add(self._path, line, "a list or mapping has an unsupported tag")
            node = (self._mapping if kind is MappingStartEvent else self._list)(line, depth + 1)
        if event.anchor is not None:
            size, height = self._measure(node)
            # A merge counts in full, even where its keys gave way to others.
            self._anchors[event.anchor] = (
                node,
                max(size, self._repeated - repeated_before),
                height,
            )
        return node

    def _scalar(self, event: Any, line: int) -> YamlNode:
        text = event.value
        if event.tag is not None:
            try:
                return tagged_value(event.tag, text), line, text
            except ValueError as error:
                self._problems.add(self._path, line, str(error))
        elif event.anchor is not None and not text and not event.style:
            return None, line, "&"  # which a password that starts with & also looks like
        elif not event.style:
            if (value := self._plain.get(text, _NEW)) is _NEW:
                value = self._plain[text] = plain_value(text)
            return value, line, value if type(value) is str else text
        return text, line, text

    def _list(self, line: int, depth: int) -> YamlNode:
        nodes = []
        while type(event := self._next()) is not SequenceEndEvent:
            nodes.append(self._node(event, depth))
        return [node[0] for node in nodes], line, nodes

    def _mapping(self, line: int, depth: int) -> YamlNode:
        pairs: dict[Any, Pair] = {}
        merged = None
        while type(event := self._next()) is not MappingEndEvent:
            key, at, text = self._key(event, depth)
            node = self._node(self._next(), depth)
            if type(node[0]) is not str and _names_credential(key):
                node = _as_text(node)
            if key == "<<" and _is_bare(event):
                merged = self._merge(node, at, merged)
            elif key in pairs:
                self._twice(text, at, pairs[key][1])
            else:
                pairs[key] = (text, at, node)
        if merged:
            pairs = merged | pairs
        return {key: pair[2][0] for key, pair in pairs.items()}, line, pairs

    def _entries(self, start: Any, each: Callable[[str, int, YamlNode], None]) -> YamlNode:
        lines: dict[str, int] = {}
        merged = None
        while type(event := self._next()) is not MappingEndEvent:
            _, at, text = self._key(event, 1)
            node = self._node(self._next(), 1)
            if text == "<<" and _is_bare(event):
                merged = self._merge(node, at, merged)
            elif text in lines:
                self._twice(text, at, lines[text])
            else:
                lines[text] = at
                each(text, at, node)
        for pair in (merged or {}).values():
            if pair[0] not in lines:
                each(*pair)
        return {}, start.start_mark.line + 1, {}

    def _key(self, event: Any, depth: int) -> YamlNode:
        node = self._node(event, depth)
        if type(node[2]) is not str:
            raise _Unreadable(
                node[1], "a key is a list or mapping: quote text that starts with [ or {"
            )
        return node

    def _twice(self, key: str, line: int, first: int) -> None:
        self._problems.add(
            self._path, line, f"{quoted(key)} is given twice (first on line {first})"
        )

    def _merge(self, node: YamlNode, line: int, earlier: object) -> dict[Any, Pair]:
        if earlier is not None:
            self._problems.add(self._path, line, "<< is given twice: write <<: [*first, *second]")
        merged: dict[Any, Pair] = {}
        for value, _, pairs in reversed(node[2] if type(node[0]) is list else [node]):
            if type(value) is dict:
                merged |= pairs
            else:
                self._problems.add(self._path, line, "<< takes a mapping, or a list of mappings")
        return merged

    def _alias(self, name: str, line: int, depth: int) -> YamlNode:
        if name not in self._anchors:
            text = "this * names no anchor that ends above it: quote a value that starts with *"
            self._problems.add(self._path, line, text)
            return None, line, ""
        node, size, height = self._anchors[name]
        self._repeated += size
        if self._repeated > MAX_REPEATED:
            raise _Unreadable(
                line, f"aliases stand for more than the limit of {MAX_REPEATED:,} values"
            )
        if depth + height > MAX_DEPTH:
            raise _Unreadable(line, f"is nested deeper than the limit of {MAX_DEPTH} levels")
        return node

    def _measure(self, node: YamlNode) -> tuple[int, int]:
        """How many values and levels it has with its aliases written out. Each is walked once."""
        written = node[2]
        if type(written) is str:
            return 1 + len(written) // _LETTERS_PER_VALUE, 0
        if id(node) not in self._sizes:
            size, height = 1, 0
            for part in written if type(written) is list else written.values():
                if type(written) is dict:
                    size += len(part[0]) // _LETTERS_PER_VALUE
                    part = part[2]
                values, levels = self._measure(part)
                size, height = size + values, max(height, levels)
            self._sizes[id(node)] = (size, height + 1)
            self._measured.append(node)
        return self._sizes[id(node)]


def _is_bare(event: Any) -> bool:
    return type(event) is ScalarEvent and not event.style


@lru_cache(maxsize=4096)
def _names_credential(key: object) -> bool:
    return key == "username" or is_secret_name(key)


def _as_text(node: YamlNode) -> YamlNode:
    """A credential, or each in a list, that reads as a number or a date is the text written."""
    value, line, written = node
    if type(value) is list:
        nodes = [part if type(part[0]) is list else _as_text(part) for part in written]
        return [part[0] for part in nodes], line, nodes
    return node if isinstance(value, bool | bytes | dict | None) else (written, line, written)
