"""A finished job's result, to standard output and to the files that `--report` names."""

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from rich.console import Console

from hostloom import report
from hostloom.cli.running.flags import RunFlags
from hostloom.cli.statuses import FAILED, OK, Refusal, say
from hostloom.job import JobResult
from hostloom.report.record import RunRecord, record_of

R = TypeVar("R", JobResult, RunRecord)


def check_reports(paths: Sequence[Path]) -> None:
    """Refuse now what would otherwise fail after the job has run."""
    for path in paths:
        if path.suffix.lower() not in (".html", ".xml", ".json"):
            raise Refusal(f"--report {path}: the name must end in .html, .xml (JUnit) or .json")
        if not path.parent.is_dir():
            raise Refusal(f"--report {path}: there is no folder {path.parent}")
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise Refusal(f"--report {path}: it can't be written")


def publish(
    result: R, flags: RunFlags, title: str, show_table: Callable[[R, Console], None]
) -> int:
    """Write the reports, then standard output. Gives the exit status of doing so."""
    record, status = record_of(result), OK
    for path in flags.reports:
        try:
            _write_report(record, path, title)
        except OSError as error:
            say(f"--report {path}: {error.strerror}")
            status = FAILED
    try:
        if flags.format == "table":
            show_table(result, Console())
        elif flags.format == "jsonl":
            print(report.json_summary_line(record))
        elif flags.format == "json":
            report.write_json(record, sys.stdout)
        else:
            report.write_csv(record, sys.stdout)
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exiting tries again
        if not isinstance(error, BrokenPipeError):
            say(f"the results can't be written: {error.strerror}")
            status = FAILED
    return status


def _write_report(record: RunRecord, path: Path, title: str) -> None:
    with path.open("w", encoding="utf-8") as file:
        if path.suffix.lower() == ".html":
            report.write_html(record, file, title=title)
        elif path.suffix.lower() == ".xml":
            report.write_junit(record, file)
        else:
            report.write_json(record, file)
