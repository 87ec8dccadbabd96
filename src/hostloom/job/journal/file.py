"""The journal on disk: one SQLite table of entries, each durable before its writer goes on."""

from __future__ import annotations

import json
import os
import queue
import sqlite3
import tempfile
import threading
import zlib
from collections.abc import Iterable
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from hostloom.job.errors import JournalError
from hostloom.job.journal.commit import Commit, Entry

FORMAT = 1
_APPLICATION = int.from_bytes(b"hlom")
_SCHEMA = f"""
    PRAGMA application_id = {_APPLICATION};
    PRAGMA user_version = {FORMAT};
    CREATE TABLE entries (
        id INTEGER PRIMARY KEY AUTOINCREMENT, at TEXT NOT NULL, event TEXT NOT NULL,
        change TEXT, host TEXT, data TEXT NOT NULL, checksum INTEGER NOT NULL
    );
"""


class JournalFile:
    """An open journal, which no other run can open until it is closed.

    It uses SQLite's rollback journal, not its write-ahead log, so that every committed entry is in
    the one file, and a copy made after a crash loses none.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries: list[Entry] = []  # as found on opening
        self._tail = (0, 0)  # the last entry's id and checksum
        self._waiting: queue.SimpleQueue[Commit | None] = queue.SimpleQueue()
        self._open: Commit | None = None  # queued, and still taking entries
        self._lock = threading.Lock()
        self._writer: threading.Thread | None = None
        self._closed = False
        if not path.is_file():
            raise JournalError(f"there is no journal at {path}")
        try:
            self._db = _connect(path)
            try:
                self._read()
            except BaseException:
                self._db.close()
                raise
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise JournalError(f"the journal {path} is in use by another run") from None
            raise JournalError(f"{path} is damaged, unreadable or no journal: {error}") from None

    @classmethod
    def create(cls, path: Path, entries: Iterable[Entry]) -> JournalFile:
        """A new journal. It appears whole or not at all, so an empty file is always damage."""
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent, prefix=".journal-") as folder:
                draft = Path(folder, "draft")
                draft.touch(mode=0o600)
                with closing(_connect(draft)) as db:
                    db.executescript(_SCHEMA)
                    _append(db, (0, 0), entries)
                os.link(draft, path)  # unlike a rename, this never replaces a file
            _sync_folder(path.parent)
        except (OSError, sqlite3.Error) as error:
            raise JournalError(f"can't create the journal {path}: {error}") from None
        return cls(path)

    def write_now(self, entry: Entry) -> None:
        """Write an entry on this thread. Only for use before the first `write`."""
        try:
            self._tail = _append(self._db, self._tail, [entry])
        except sqlite3.Error as error:
            raise JournalError(f"can't write the journal {self.path}: {error}") from None

    def write(self, entry: Entry) -> Commit:
        """Queue an entry, and give the commit that it will be in."""
        with self._lock:
            if self._closed:
                refused = Commit()
                refused.end(f"the journal {self.path} is closed")
                return refused
            if self._writer is None:
                self._writer = threading.Thread(
                    target=self._write_queued, name="hostloom-journal", daemon=True
                )
                self._writer.start()
            if self._open is None:
                self._open = Commit()
                self._waiting.put(self._open)
            self._open.entries.append(entry)
            return self._open

    def close(self) -> None:
        """Write what is queued, and release the file."""
        with self._lock:
            self._closed = True
            self._waiting.put(None)
        if self._writer is not None:
            self._writer.join()
        self._db.close()

    def _read(self) -> None:
        db, path = self._db, self.path
        db.execute("BEGIN EXCLUSIVE")
        if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
            raise JournalError(f"{path} is damaged, or not a hostloom journal")
        if (version := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
            raise JournalError(
                f"the journal {path} has format {version}, and this hostloom reads up to "
                f"{FORMAT}: upgrade hostloom"
            )
        if db.execute("PRAGMA integrity_check(1)").fetchone()[0] != "ok":
            raise JournalError(f"the journal {path} is damaged: it fails SQLite's own check")
        for *row, checksum in db.execute("SELECT * FROM entries ORDER BY id"):
            if checksum != _checksum(row, self._tail[1]):
                raise JournalError(f"the journal {path} is damaged at entry {row[0]}")
            self._tail = (row[0], checksum)
            self.entries.append(Entry(row[2], row[3], row[4], json.loads(row[5])))
        if db.execute("SELECT seq FROM sqlite_sequence").fetchone() != (self._tail[0],):
            raise JournalError(f"the journal {path} is damaged: its last entries are missing")
        db.rollback()

    def _write_queued(self) -> None:
        while commit := self._waiting.get():
            with self._lock:
                self._open = None
            try:
                self._tail = _append(self._db, self._tail, commit.entries)
            except Exception as error:
                commit.end(f"can't write the journal {self.path}: {error}")
            else:
                commit.end()


def _connect(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(
        f"{path.absolute().as_uri()}?mode=rw", uri=True, timeout=0, check_same_thread=False
    )
    try:
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
        db.execute("PRAGMA synchronous = EXTRA")
        db.execute("PRAGMA fullfsync = ON")
    except sqlite3.Error:
        db.close()
        raise
    return db


def _append(
    db: sqlite3.Connection, tail: tuple[int, int], entries: Iterable[Entry]
) -> tuple[int, int]:
    number, checksum = tail
    at = datetime.now(UTC).isoformat(timespec="milliseconds")
    rows = []
    for entry in entries:
        number += 1
        row = [number, at, entry.event, entry.change, entry.host, json.dumps(entry.data)]
        checksum = _checksum(row, checksum)
        rows.append((*row, checksum))
    with db:
        db.executemany("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
    return number, checksum


def _checksum(row: list[Any], previous: int) -> int:
    """Chained, so that a missing entry shows as well as an altered one. SQLite checks neither."""
    return zlib.crc32(ascii(row).encode(), previous)


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
