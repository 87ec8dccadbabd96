"""Local files and trees as wanted entries. Each file is hashed once, however many hosts ask."""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Iterator
from dataclasses import replace

from hostloom.linux.files.entries import PathEntry

MOST_ENTRIES = 50_000

_digests: dict[str, tuple[tuple[int, ...], str]] = {}  # by path, with what stat gave at the time


def from_file(want: PathEntry, source: str) -> PathEntry:
    if not os.path.isfile(source):
        hint = "; for a folder, use Directory" if os.path.isdir(source) else ""
        raise FileNotFoundError(f"the source {source} is not a file{hint}")
    # Opened even when its digest is known, so that a journal learns that the node reads it.
    with open(source, "rb", buffering=0) as file:
        status = os.fstat(file.fileno())
        version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        known = _digests.get(source)
        if known is None or known[0] != version:
            known = _digests[source] = version, hashlib.file_digest(file, "sha256").hexdigest()
    return replace(want, digest=known[1], size=status.st_size, source=source)


def from_tree(top: PathEntry, source: str) -> list[PathEntry]:
    """Everything below `source`, with `top`'s owner and group, each folder before its entries."""
    if not os.path.isdir(source):
        raise NotADirectoryError(f"the source {source} is not a folder")
    entries = []
    for entry in _below(top, source):
        entries.append(entry)
        if len(entries) > MOST_ENTRIES:
            raise ValueError(f"{source} has over {MOST_ENTRIES:,} entries; send it as a package")
    return entries


def _below(top: PathEntry, source: str) -> Iterator[PathEntry]:
    with os.scandir(source) as listing:
        found = sorted(listing, key=lambda one: (one.is_dir(follow_symlinks=False), one.name))
    for one in found:
        local = one.stat(follow_symlinks=False).st_mode
        # A checkout's write bits say more about its owner's umask than about the files.
        entry = PathEntry(f"{top.path}/{one.name}", "file", local & 0o755, top.owner, top.group)
        if stat.S_ISLNK(local):
            yield PathEntry(entry.path, "link", target=os.readlink(one))
        elif stat.S_ISDIR(local):
            yield (folder := replace(entry, kind="folder"))
            yield from _below(folder, one.path)
        else:
            yield from_file(entry, one.path)
