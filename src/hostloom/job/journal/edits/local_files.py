"""Noting the local files that a change's nodes read, so that a resume can tell if one was edited.

Python's audit events show each file that is opened, however the node or its library does it.
"""

from __future__ import annotations

import hashlib
import os
import sys
import traceback
from collections.abc import Container
from functools import cache
from pathlib import Path
from typing import Any

from hostloom.connections.permit import current_permit
from hostloom.job.journal.journal import Journal
from hostloom.job.running.host_run import NodeRun, current_node
from hostloom.usercode import is_users_file

_UPLOAD = "hostloom.upload"  # from `Ssh.put`, which opens its files on another thread
_PATH_AT = {"open": 0, "os.remove": 0, "os.rename": 1, _UPLOAD: 0}  # the path's place in each
_NO_DATA = (".py", ".pyc", ".journal", "-journal")  # code has digests of its own
_SYSTEM = ("/dev/", "/proc/", "/run/", "/sys/")
_OWN_READERS = ("hostloom.connections.", "hostloom.graph.", "hostloom.inventory.")
_TRANSFERS = "hostloom.connections.ssh."

_watchers: dict[object, LocalFiles] = {}  # by the `JobResources` of each running job


class LocalFiles:
    """Records each file that one of `nodes` reads. One that the job itself writes doesn't count.

    A path inside `folder`, the job's own, is relative to it, so the project may move.
    """

    def __init__(self, journal: Journal, nodes: Container[str], folder: Path, job: object) -> None:
        self._journal, self._nodes, self._folder, self._job = journal, nodes, folder, job
        self._own = journal.path and os.path.abspath(journal.path)
        self._seen: set[tuple[str, bool]] = set()
        _listen()
        _watchers[job] = self

    def close(self) -> None:
        _watchers.pop(self._job, None)

    def note_upload(self, node: str, path: str) -> None:
        if (path, False) not in self._seen:
            for file in (path, *map(str, Path(path).rglob("*"))):
                self.note(node, file, is_written=False)

    def note(self, node: str, path: str, is_written: bool) -> None:
        if (path, is_written) in self._seen or not (is_written or node in self._nodes):
            return
        self._seen.add((path, is_written))  # first, since taking its digest opens it again
        if (
            path.endswith(_NO_DATA)
            or path.startswith(_SYSTEM)
            or path == self._own
            or _is_for_hostloom()
        ):
            return
        file, journal = Path(path), self._journal
        name = str(file.relative_to(self._folder)) if file.is_relative_to(self._folder) else path
        if is_written:
            was_read = journal.history.files.get(name) is not None
            if was_read and (commit := journal.write(None, "file", path=name, digest=None)):
                commit.wait()  # or after a kill, the job's own edit would pass for a person's
            return
        is_new = name not in journal.history.files and (path, True) not in self._seen
        if (
            is_new
            and is_users_file(path)
            and (digest := digest_of(file, journal.history.job["salt"]))
        ):
            journal.write(None, "file", path=name, digest=digest)


def digest_of(file: Path, salt: str) -> str:
    """Empty for what is no regular file that can be read."""
    try:
        if not file.is_file():
            return ""
        with file.open("rb") as opened:
            return hashlib.file_digest(opened, lambda: hashlib.sha256(salt.encode())).hexdigest()
    except OSError:
        return ""


def _is_for_hostloom() -> bool:
    """Whether the file is opened to log in or for the cache, and so is none of the job's data."""
    for frame, _ in traceback.walk_stack(None):
        module = frame.f_globals.get("__name__") or ""
        if module.startswith("hostloom.") and module != __name__:
            return module.startswith(_OWN_READERS) and not module.startswith(_TRANSFERS)
        if is_users_file(frame.f_code.co_filename):
            break
    return False


@cache
def _listen() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _PATH_AT or not _watchers:
        return
    running, path = current_permit.get(), arguments[_PATH_AT[event]]
    if not isinstance(running, NodeRun) or isinstance(path, int):
        return
    if watcher := _watchers.get(running.run.shared):
        node, path = current_node() or "", os.path.abspath(os.fsdecode(path))
        if event == _UPLOAD:
            watcher.note_upload(node, path)
        else:
            is_written = event != "open" or bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
            watcher.note(node, path, is_written)
