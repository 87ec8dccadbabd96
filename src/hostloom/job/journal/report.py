"""What a journal says, for people and programs that only read it."""

from __future__ import annotations

import os
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from hostloom.job.journal.database import Database
from hostloom.job.journal.format1 import history_of
from hostloom.job.journal.history import History
from hostloom.job.result import ChangeState


@dataclass(frozen=True)
class JournalReport:
    """What a journal says. The host is None for a `once=True` change."""

    started: datetime
    finished: bool  # its last run was neither stopped nor killed, and left no host midway
    changes: dict[str, dict[str | None, ChangeState]] = field(default_factory=dict)
    # By node and host: a change's error, or else the error or finding that stopped its host.
    errors: dict[tuple[str, str | None], str] = field(default_factory=dict)
    phases: dict[str, str] = field(default_factory=dict)  # by host: where it is in its life
    in_force: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by host: its temporaries


def read_history(path: Path) -> History:
    with closing(Database(path, write=False)) as database:
        return history_of(database.entries())


def read_journal(path: str | os.PathLike[str]) -> JournalReport:
    """The state of every change on every host. Raises `JournalError` if it can't be trusted."""
    history = read_history(Path(path))
    report = JournalReport(datetime.fromisoformat(history.job["started"]), history.finished)
    for name, host in history.hosts.items():
        for change in host.planned:
            record = host.change(change)
            report.changes.setdefault(change, {})[name] = record.state
            if record.error is not None:
                report.errors[change, name] = record.error
        if not any(record.error for record in host.changes.values()):  # nothing was undone for it
            failure = host.failure or {}
            for node, reason in failure.get("findings", ()):
                report.errors[node, name] = reason or "it did not pass"
            if failure.get("node") and failure.get("error"):
                report.errors[failure["node"], name] = failure["error"]
        if name is not None and not (host.is_format_1 and host.is_midway):  # it took no checks
            report.phases[name] = host.phase
            if host.in_force:
                report.in_force[name] = host.in_force
    return report
