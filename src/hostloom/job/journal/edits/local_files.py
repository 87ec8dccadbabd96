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
_READS = ("os.listdir", "os.scandir")
_WRITES = ("os.mkdir", "os.remove", "os.rename")
_EVENTS = frozenset(("open", _UPLOAD, *_READS, *_WRITES))
_NO_DATA = (".py", ".pyc", "__pycache__", ".journal", "-journal")  # code has digests of its own
_SYSTEM = ("/dev/", "/proc/", "/run/", "/sys/")
_OWN_READERS = ("hostloom.connections.", "hostloom.graph.caching.", "hostloom.inventory.")

_watchers: dict[object, LocalFiles] = {}  # by the `JobResources` of each running job


class LocalFiles:
    """Records each file that one of `nodes` reads, and the names in each folder that one lists.

    What the job itself writes doesn't count. A path inside `folder`, the job's own, is relative to
    it, so the project may move.
    """

    def __init__(self, journal: Journal, nodes: Container[str], folder: Path, job: object) -> None:
        assert journal.path is not None
        self._journal, self._nodes, self._folder, self._job = journal, nodes, folder, job
        own = os.path.abspath(journal.path)
        self._written = {own, os.path.dirname(own), os.getcwd()}  # reports go to the last
        self._read: set[str] = set()
        _listen()
        _watchers[job] = self

    def close(self) -> None:
        _watchers.pop(self._job, None)

    def note_read(self, node: str | None, path: str, with_contents: bool = False) -> None:
        if path in self._read or path in self._written or node not in self._nodes:
            return
        self._read.add(path)  # first, since taking its digest opens it again
        if path.endswith(_NO_DATA) or path.startswith(_SYSTEM) or not is_users_file(path):
            return
        history, name = self._journal.history, self._name(path)
        is_new = name not in history.files and not _is_for_hostloom()
        if is_new and (digest := digest_of(Path(path), history.job["salt"])):
            self._journal.write(None, "file", path=name, digest=digest)
        for inner in Path(path).iterdir() if with_contents and os.path.isdir(path) else ():
            self.note_read(node, str(inner), with_contents=not inner.is_symlink())

    def note_written(self, path: str) -> None:
        for one in {path, os.path.dirname(path)} - self._written:
            self._written.add(one)
            if self._journal.history.files.get(name := self._name(one)) is not None:
                commit = self._journal.write(None, "file", path=name, digest=None)
                if commit:  # or after a kill, the job's own edit would pass for a person's
                    commit.wait()

    def _name(self, path: str) -> str:
        file = Path(path)
        return str(file.relative_to(self._folder)) if file.is_relative_to(self._folder) else path


def digest_of(path: Path, salt: str) -> str:
    """Of a file's bytes or a folder's names. Empty for anything else, or if it can't be read."""
    digest = hashlib.sha256(salt.encode())
    try:
        if path.is_dir():
            names = sorted(name for name in os.listdir(path) if not name.endswith(_NO_DATA))
            digest.update(ascii(names).encode())
        elif path.is_file():
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        else:
            return ""
    except OSError:
        return ""
    return digest.hexdigest()


def _is_for_hostloom() -> bool:
    """Whether the file is opened to import, to log in or for the cache, and so is no job's data."""
    for frame, _ in traceback.walk_stack(None):
        module = frame.f_globals.get("__name__") or ""
        if module.startswith("importlib._bootstrap"):
            return True
        if module.startswith("hostloom.") and module != __name__:
            return module.startswith(_OWN_READERS) and ".ssh." not in module  # `put` is the job's
        if is_users_file(frame.f_code.co_filename):
            break
    return False


@cache
def _listen() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not _watchers:
        return
    running, given = current_permit.get(), arguments[1 if event == "os.rename" else 0]
    if not isinstance(running, NodeRun) or not isinstance(given, str | bytes | os.PathLike):
        return
    if watcher := _watchers.get(running.run.shared):
        path = os.path.abspath(os.fsdecode(given))
        if event in _WRITES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            watcher.note_written(path)
        else:
            watcher.note_read(current_node(), path, with_contents=event == _UPLOAD)
