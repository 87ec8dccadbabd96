"""Results as a store holds them.

An entry holds all that a run needs to key the node's readers. A small result is pickled inside it.
A large one stands under a key of its own, and is fetched only if something needs it.
"""

import pickle
from contextlib import suppress
from typing import NamedTuple

from hostloom.graph.store import Store

_FORMAT = 3
_LARGE = 16_384


class Summary(NamedTuple):
    """What a key needs to know of a value."""

    digest: bytes
    paths: tuple[str, ...]  # the texts and paths in it that do or may name files
    effect: str  # what the functions and classes in it reach
    flags: tuple[str, ...]  # as `Traits` has them


class CacheEntry(NamedTuple):
    """With a `reason` it has no result. Its `summary`, if any, is then that of the next call's."""

    key: str
    reason: str
    summary: Summary | None = None
    condition: bytes = b""  # the files that the result names, and the hash seed of its sets
    is_linked: bool = False  # its pickle refers to objects in the node's arguments or module
    pickled: bytes = b""  # empty if it stands apart


def find(store: Store, key: str) -> CacheEntry | None:
    data = get(store, key)
    try:
        version, own_key, reason, summary, *rest = pickle.loads(data)
        entry = CacheEntry(own_key, reason, summary and Summary(*summary), *rest)
    except Exception:  # unpickling what is torn or foreign can raise anything
        return None
    if version != _FORMAT or own_key != key:
        return None
    is_apart = not entry.pickled and not entry.reason
    return (
        None if is_apart and hasattr(store, "touch") and not store.touch(_apart(entry)) else entry
    )


def pickle_of(store: Store, entry: CacheEntry) -> bytes:
    """Empty if it is gone."""
    return entry.pickled or get(store, _apart(entry))


def set_apart(store: Store, entry: CacheEntry) -> CacheEntry:
    """Store a large result. Nothing finds it until the entry that this gives is saved."""
    if len(entry.pickled) <= _LARGE:
        return entry
    put(store, _apart(entry), entry.pickled)
    return entry._replace(pickled=b"")


def save(store: Store, entry: CacheEntry) -> None:
    key, reason, summary, *rest = entry
    put(store, key, pickle.dumps((_FORMAT, key, reason, summary and tuple(summary), *rest), 5))


def _apart(entry: CacheEntry) -> str:
    # With the digest, two writers whose results differ can't pair one's entry with the other's.
    return f"{entry.key}-{entry.summary and entry.summary.digest[:16].hex()}"


def get(store: Store, key: str) -> bytes:
    try:
        data = store.get(key)
    except (OSError, KeyError):
        return b""
    return data if isinstance(data, bytes) else b""


def put(store: Store, key: str, data: bytes) -> None:
    with suppress(OSError):
        store.set(key, data)
