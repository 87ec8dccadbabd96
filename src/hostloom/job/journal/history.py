"""What a journal's entries add up to: the state of each change on each host."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from hostloom.job.journal.commit import Entry
from hostloom.job.journal.file import JournalFile
from hostloom.job.result import ChangeState, Status

_STATE_AFTER: dict[str, ChangeState] = {
    "began": "unknown",
    "changed": "changed",
    "failed": "failed",
    "interrupted": "unknown",
    "undo_began": "unknown",
    "undone": "rolled_back",
    "undo_failed": "unknown",
}


@dataclass(frozen=True, slots=True)
class Record:
    """One change on one host."""

    code: str  # the digest of the change's source
    state: ChangeState = "skipped"
    value: Any = None  # what it returned, as stored
    undo: Any = None  # its undo's arguments, as stored; None when it has no undo
    error: str | None = None


class History:
    """A journal's contents. The host None stands for the job itself and its shared changes."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self.job: dict[str, Any] = {}
        self.finished = False  # the last run was neither stopped nor killed
        self.digests: dict[str | None, Any] = {}  # a host has one, and the job one an input
        self.records: dict[str | None, dict[str, Record]] = {}
        before: dict[tuple[str | None, str], tuple[str, Record]] = {}  # by the last event
        for event, change, host, data in entries:
            if event == "created":
                self.job = data
            elif event == "selected":
                self.digests[host] = data["digest"]
                self.records[host] = {name: Record(code) for name, code in data["changes"].items()}
            elif change is None:  # "resumed" or "ended"
                self.finished = data.get("finished", False)
                before.clear()
            else:
                records = self.records[host]
                last, earlier = before.pop((host, change), ("", records[change]))
                if event == "withdrawn":  # announced, but stopped before it was called
                    if data["of"] == last:  # or else the announcement never reached the disk
                        records[change] = earlier
                    continue
                before[host, change] = event, records[change]
                start = Record(records[change].code) if event == "began" else records[change]
                records[change] = replace(start, state=_STATE_AFTER[event], **data)

    def unsettled(self, host: str | None) -> tuple[Status, str] | None:
        """The status that a host keeps from earlier runs, and the change that gave it."""
        records = self.records.get(host, {})
        changes = {record.state: change for change, record in records.items()}
        if "unknown" in changes:
            return "unknown", changes["unknown"]
        if "rolled_back" in changes:
            cut_short = any(r.state == "changed" and r.undo is not None for r in records.values())
            return "unknown" if cut_short else "rolled_back", changes["rolled_back"]
        return ("failed", changes["failed"]) if "failed" in changes else None


@dataclass(frozen=True)
class JournalReport:
    """What a journal says. The host is None for a `once=True` change."""

    started: datetime
    finished: bool  # its last run was neither stopped nor killed
    changes: dict[str, dict[str | None, ChangeState]]
    errors: dict[tuple[str, str | None], str]


def read_journal(path: str | os.PathLike[str]) -> JournalReport:
    """The state of every change on every host. Raises `JournalError` if it can't be trusted."""
    with closing(JournalFile(Path(path))) as file:
        history = History(file.entries)
    started = datetime.fromisoformat(history.job["started"])
    report = JournalReport(started, history.finished, {}, {})
    for host, records in history.records.items():
        for change, record in records.items():
            report.changes.setdefault(change, {})[host] = record.state
            if record.error is not None:
                report.errors[change, host] = record.error
    return report
