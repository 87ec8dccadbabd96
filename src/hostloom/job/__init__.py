"""A graph on a fleet: scopes, the pre-flight, stages, rollouts and the journal."""

from hostloom.job.changes.options import Apply, DryRun
from hostloom.job.declarations import ByHost, Connection, verdict
from hostloom.job.errors import (
    EarlierRunError,
    JobRefusedError,
    JournalError,
    UndoError,
    VerdictError,
)
from hostloom.job.events import HostOutcome, WaveEnded, WaveStarted
from hostloom.job.job import Job
from hostloom.job.journal.history import JournalReport, read_journal
from hostloom.job.result import Failure, Finding, JobResult, Span, Wave

# isort: split
# Last, as importing the package `job.changes` binds the same name.
from hostloom.job.change import changes

__all__ = [
    "Apply",
    "ByHost",
    "Connection",
    "DryRun",
    "EarlierRunError",
    "Failure",
    "Finding",
    "HostOutcome",
    "Job",
    "JobRefusedError",
    "JobResult",
    "JournalError",
    "JournalReport",
    "Span",
    "UndoError",
    "VerdictError",
    "Wave",
    "WaveEnded",
    "WaveStarted",
    "changes",
    "read_journal",
    "verdict",
]
