"""The files that a value names, and what they hold now."""

import os
import stat
import time
from collections.abc import Collection, Iterable
from functools import lru_cache
from hashlib import file_digest

import xxhash

from hostloom.graph.caching.stores import entries
from hostloom.graph.caching.stores.disk import SUFFIX
from hostloom.graph.store import Store

MOST_FILES_IN_A_FOLDER = 10_000
_LONGEST_PATH = 4096
FEW_TEXTS = 32
_KERNEL = ("/proc/", "/sys/")
_SMALL_FILE = 65_536


class UncacheableError(Exception):
    """Something can't be fingerprinted with certainty. The text says what, and holds no value."""


def paths_among(texts: Collection[str]) -> list[str]:
    """The texts to watch as paths: all of a few, and of many those that name something now."""
    if len(texts) > FEW_TEXTS:
        # One listing rules out nearly every text, where a stat for each would take seconds.
        try:
            here = {"", ".", "..", "~", *map(str.lower, os.listdir())}
        except OSError as error:
            raise UncacheableError("texts that may name files in an unreadable folder") from error
        texts = [
            text
            for text in set(texts)
            if (text.partition(os.sep)[0].lower() in here or os.name == "nt")
            and os.path.exists(os.path.expanduser(text))
        ]
    # A text such as "/" or "." is punctuation far more often than a folder.
    return sorted(
        text
        for text in set(texts)
        if len(text) < _LONGEST_PATH and text.strip("./~") and "\n" not in text
    )


def local_paths(given: object) -> list[str] | None:
    """What a reader reads if it is given this. None for a URL, a pattern or anything else."""
    items = given if isinstance(given, list | tuple) else [given]
    paths = [os.fsdecode(item) for item in items if isinstance(item, str | os.PathLike)]
    is_plain = all(os.path.exists(os.path.expanduser(p)) and not {*"*?["} & {*p} for p in paths)
    return paths if is_plain and len(paths) == len(items) else None


def files_digest(
    paths: Iterable[str], store: Store | None = None, *, only_files: bool = False
) -> bytes:
    """A digest of what `paths` name now. It is empty if they name nothing.

    `store` remembers a large file's digest by its stamps, so that no later process reads it again.
    """
    found = []
    for given in paths:
        try:
            path = os.path.expanduser(given) if given.startswith("~") else given
            status = os.stat(path)
        except (OSError, ValueError):
            continue
        try:
            if not only_files or (stat.S_ISREG(status.st_mode) and os.access(path, os.R_OK)):
                found.append((given, _content(path, status, store)))
        except OSError as error:
            raise UncacheableError(f"a path that can't be read ({error.strerror})") from error
    return xxhash.xxh3_128_digest(ascii(found).encode()) if found else b""


def _content(path: str, status: os.stat_result, store: Store | None = None) -> object:
    if stat.S_ISDIR(status.st_mode):
        return _listing(path)
    if not stat.S_ISREG(status.st_mode):
        raise UncacheableError("a path to a device, pipe or socket")
    # Such a file changes without a new stamp, and reading it may never end.
    if not getattr(status, "st_blocks", 1) and os.path.realpath(path).startswith(_KERNEL):
        raise UncacheableError("a path under /proc or /sys")
    # A file changed within a tick of the file system's clock may change again with equal stamps.
    tick_ns = 10**8 if status.st_ctime_ns % 10**9 else 2 * 10**9
    if time.time_ns() - status.st_ctime_ns < tick_ns:
        return _read(path)
    if store is None or status.st_size < 1 << 20:
        return _read_once(path, _stamp(status))
    key = xxhash.xxh3_128_hexdigest(ascii((os.path.abspath(path), _stamp(status))).encode())
    if len(digest := entries.get(store, key)) != 16:
        entries.put(store, key, digest := _read_once(path, _stamp(status)))
    return digest


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file_digest(file, xxhash.xxh3_128).digest()


@lru_cache(maxsize=4 * MOST_FILES_IN_A_FOLDER)
def _read_once(path: str, stamp: tuple[int, ...]) -> bytes:
    return _read(path)


def _listing(top: str) -> list[tuple[str, object]]:
    """Each file under a folder. A large one counts by its stamps: reading all could take hours."""
    found: list[tuple[str, os.stat_result | None]] = []
    folders = [top]
    while folders:
        with os.scandir(folders.pop()) as listed:
            for entry in listed:
                if entry.name.endswith((SUFFIX, "__pycache__")):
                    continue
                if entry.is_dir():
                    folders.append(entry.path)
                found.append((entry.path, entry.stat() if entry.is_file() else None))
                if len(found) > MOST_FILES_IN_A_FOLDER:
                    raise UncacheableError(
                        f"a path to a folder of more than {MOST_FILES_IN_A_FOLDER:,} files"
                    )
    return [(path, status and _in_folder(path, status)) for path, status in sorted(found)]


def _in_folder(path: str, status: os.stat_result) -> object:
    return _content(path, status) if status.st_size <= _SMALL_FILE else _stamp(status)
