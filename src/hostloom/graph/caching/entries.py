"""Results as a store holds them.

An entry holds all that a run needs to key the node's readers. A small result is pickled inside it.
A large one stands under a key of its own, and is fetched only if something needs it.
"""

import pickle
from contextlib import suppress
from typing import NamedTuple

from hostloom.graph.store import Store

_FORMAT = 2
_LARGE = 16_384


class Summary(NamedTuple):
    """What a key needs to know of a value."""

    digest: bytes
    paths: tuple[str, ...]  # the texts and paths in it that do or may name files
    effect: str  # what the functions and classes in it reach
    mutable: bool


class CacheEntry(NamedTuple):
    key: str
    summary: Summary
    files: bytes  # the digest of what its paths named when it was stored
    pickled: bytes  # empty if it stands apart, or is an argument
    argument: int | None = None  # the place of the argument that the node returned as it was


def find(store: Store, key: str) -> CacheEntry | str | None:
    """The entry under `key`, or the reason that its result could not be stored, or None."""
    data = _get(store, key)
    if not data:
        return None
    try:
        version, own_key, refusal, summary, *rest = pickle.loads(data)
        if version != _FORMAT or own_key != key:
            return None
        if refusal:
            return str(refusal)
        entry = CacheEntry(key, Summary(*summary), *rest)
    except Exception:  # unpickling what is torn or foreign can raise anything
        return None
    is_apart = not entry.pickled and entry.argument is None
    if is_apart and hasattr(store, "touch") and not store.touch(_apart(key, entry.summary)):
        return None
    return entry


def load(store: Store, entry: CacheEntry) -> object:
    """A new copy of the result. It raises whatever unpickling does if that is gone or damaged."""
    return pickle.loads(entry.pickled or _get(store, _apart(entry.key, entry.summary)))


def save(store: Store, entry: CacheEntry) -> None:
    key, summary, files, pickled, argument = entry
    if len(pickled) > _LARGE:
        _set(store, _apart(key, summary), pickled)
        pickled = b""
    _set(store, key, pickle.dumps((_FORMAT, key, "", tuple(summary), files, pickled, argument), 5))


def refuse(store: Store, key: str, reason: str) -> None:
    """Leave the reason in place of a result, for `explain_cache`."""
    _set(store, key, pickle.dumps((_FORMAT, key, reason, ()), 5))


def forget(store: Store, key: str) -> None:
    _set(store, key, b"")


def _apart(key: str, summary: Summary) -> str:
    # With the digest, two writers whose results differ can't pair one's entry with the other's.
    return f"{key}-{summary.digest[:16].hex()}"


def _get(store: Store, key: str) -> bytes:
    try:
        data = store.get(key)
    except (OSError, KeyError):
        return b""
    return data if isinstance(data, bytes) else b""


def _set(store: Store, key: str, data: bytes) -> None:
    with suppress(OSError):
        store.set(key, data)
