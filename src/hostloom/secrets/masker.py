"""Masking known secrets in text."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ahocorasick_rs import BytesAhoCorasick

MASK = "********"

_SHORT = 8  # a secret of fewer characters may be part of an ordinary word
_WORD = frozenset(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")
# What ends in a letter or digit, yet separates words: \n as repr shows it, %20, a colour code.
_ESCAPE = re.compile(rb"(\\[ntr]|\\x\w\w|\\u\w{4}|%\w\w|(\x1b|\\x1b|\\u001b)\[[0-9;]*m)\Z")
# How a template or a command writes a secret's punctuation.
_QUOTINGS = tuple(
    map(
        str.maketrans,
        (
            {"&": "&amp;", "<": "&lt;", ">": "&gt;"},  # XML
            {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&#34;", "'": "&#39;"},  # Jinja2
            {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&#x27;"},  # html.escape
            {"'": "'\"'\"'"},  # shlex.quote
            {"'": "''"},  # SQL and YAML
            {"$": "$$"},  # Compose and make
            {"%": "%%"},  # systemd and INI
        ),
    )
)
_TOJSON = str.maketrans({letter: f"\\u{ord(letter):04x}" for letter in "&<>'"})  # Jinja2's filter
_INDEX_COST = 20_000  # indexing one secret takes as long as searching this many characters for it
_SEARCH_COST = 100  # likewise, starting a search


class Masker:
    """Called on a text, gives it with each secret replaced by asterisks.

    A secret is also found as `repr`, JSON, a URL, XML, SQL or a shell escapes it, and one of
    several lines by each line. One of fewer than 8 characters is masked only as a whole word. The
    time taken grows with the text and not with the number of secrets. Threads may add and mask at
    once.
    """

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._lock = threading.RLock()
        self._unread: list[Callable[[], Iterable[str]]] = []
        self._known: set[str] = set()
        # Every known secret is in the index or in the list. Both are replaced together.
        self._search: tuple[BytesAhoCorasick | None, list[str]] = (None, [])
        self._spent = 0  # on searching for those in the list, since the index was built
        self.update(secrets)

    def add(self, secret: str) -> None:
        with self._lock:
            self._learn(_forms(secret))

    def update(self, secrets: Iterable[str]) -> None:
        for secret in secrets:
            self.add(secret)

    def update_later(self, find: Callable[[], Iterable[str]]) -> None:
        """Add what `find` gives when the first text is masked. A run may never show any."""
        self._unread.append(find)

    def forms(self) -> frozenset[str]:
        """Every text that is searched for."""
        with self._lock:
            self._read_unread()
            return frozenset(self._known)

    def __call__(self, text: str) -> str:
        return self.replace(text, lambda secret: MASK)

    def replace(self, text: str, by: Callable[[str], str]) -> str:
        """`text` with `by(secret)` for each secret. Of those that overlap, the first is given."""
        data, found = self._find(text)
        if not found:
            return text
        parts: list[str] = []
        done = 0
        for start, end in sorted(found, key=lambda place: (place[0], -place[1])):
            if _is_inside_word(data, start, end):
                continue
            if start >= done:
                parts += (_decode(data[done:start]), by(_decode(data[start:end])))
            done = max(done, end)
        return "".join((*parts, _decode(data[done:]))) if parts else text

    def occurs_in(self, text: str) -> bool:
        """Whether a secret is anywhere in `text`, even inside a word."""
        return bool(self._find(text)[1])

    def _find(self, text: str) -> tuple[bytes, list[tuple[int, int]]]:
        """The text as bytes, if it had to be encoded, and each secret's start and end in them."""
        if self._unread:
            self._read_unread()
        index, unindexed = self._search_for(text)
        present = [secret for secret in unindexed if secret in text]
        if index is None and not present:
            return b"", []
        data = _encode(text)
        found = [place for secret in present for place in _places(_encode(secret), data)]
        if index is not None:
            found += (match[1:] for match in index.find_matches_as_indexes(data, overlapping=True))
        return data, found

    def _learn(self, forms: set[str]) -> None:
        self._search[1].extend(forms - self._known)
        self._known |= forms

    def _read_unread(self) -> None:
        with self._lock:
            while self._unread:
                self.update(self._unread[-1]())
                self._unread.pop()  # only now, so that another thread waits for the lock

    def _search_for(self, text: str) -> tuple[BytesAhoCorasick | None, list[str]]:
        """The index is built anew once searching one by one has cost as much as building it."""
        if len(unindexed := self._search[1]) > 2:
            with self._lock:
                self._spent += len(unindexed) * (len(text) + _SEARCH_COST)
                if self._spent > _INDEX_COST * len(self._known):
                    from ahocorasick_rs import BytesAhoCorasick

                    self._search = (BytesAhoCorasick(map(_encode, self._known)), [])
                    self._spent = 0
        return self._search

    def __getstate__(self) -> list[str]:
        return list(self.forms())

    def __setstate__(self, forms: list[str]) -> None:
        Masker.__init__(self)
        self._learn(set(forms))

    def __repr__(self) -> str:
        return "<Masker>"


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _decode(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


def _places(secret: bytes, data: bytes) -> Iterator[tuple[int, int]]:
    at = data.find(secret)
    while at >= 0:
        yield at, at + len(secret)
        at = data.find(secret, at + 1)


def _is_inside_word(data: bytes, start: int, end: int) -> bool:
    """Whether a short secret found here runs on into a longer word."""
    if end - start >= _SHORT:
        return False
    if end < len(data) and data[end - 1] in _WORD and data[end] in _WORD:
        return True
    joined = start > 0 and data[start] in _WORD and data[start - 1] in _WORD
    return joined and not _ESCAPE.search(data, max(0, start - 24), start)


def _forms(secret: str) -> set[str]:
    if secret.isalnum() and secret.isascii():
        return {secret}
    if not secret.strip():
        return set()
    import json
    from urllib.parse import quote

    as_json, in_url = json.dumps(secret)[1:-1], quote(secret, safe="", errors="replace")
    forms = {
        secret,
        repr(secret)[1:-1],
        repr(secret + '"')[1:-2],  # as inside a longer text that has both kinds of quote
        repr(secret.encode(errors="replace"))[2:-1],
        as_json,
        as_json.translate(_TOJSON),
        json.dumps(secret, ensure_ascii=False)[1:-1],
        in_url,
        in_url.replace("%2F", "/"),
        in_url.replace("%20", "+"),
        *map(secret.translate, _QUOTINGS),
    }
    if "\n" in secret:  # a diff puts a sign before each line, and output is masked line by line
        lines = [line for line in map(str.strip, secret.split("\n")) if line]
        forms.update(
            line
            for line in lines
            if len(lines) == 1 or (len(line) >= _SHORT and not line.startswith("-----"))
        )
    return forms
