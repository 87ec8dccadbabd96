"""A finished job's result, to standard output and to the files that `--report` names."""

import errno
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from rich.console import Console

from hostloom import report
from hostloom.cli.printing import divert_prints
from hostloom.cli.running.consoles import console_on
from hostloom.cli.running.flags import RunFlags
from hostloom.cli.statuses import FAILED, OK, Refusal, say
from hostloom.job import JobResult
from hostloom.report.files.as_json import summary_pieces
from hostloom.report.overview import masked_note
from hostloom.report.record import RunRecord, record_of

ShowTable = Callable[[RunRecord, Console], None]


def check_reports(paths: Sequence[Path]) -> None:
    """Refuse now what would otherwise fail after the job has run."""
    for path in paths:
        if path.suffix.lower() not in (".html", ".xml", ".json"):
            raise Refusal(f"--report {path}: the name must end in .html, .xml (JUnit) or .json")
        folder = path.resolve().parent
        if not _is_stream(path) and not folder.is_dir():
            raise Refusal(f"--report {path}: there is no folder {path.parent}")
        if path.is_dir() or (path.exists() and not os.access(path, os.W_OK)):
            raise Refusal(f"--report {path}: it can't be written")
        if not _is_stream(path) and not os.access(folder, os.W_OK):
            raise Refusal(f"--report {path}: its folder can't be written")


def publish(
    result: JobResult | RunRecord, flags: RunFlags, title: str, show_table: ShowTable
) -> int:
    """Write the reports, then standard output. Gives the exit status of doing so."""
    record, status = record_of(result, reveal=flags.reveal), OK
    results, messages = divert_prints(record.mask)
    for path in flags.reports:
        try:
            _write_report(record, path, title)
        except (OSError, MemoryError) as error:
            earlier = "; the file there is an earlier one" if path.is_file() else ""
            say(f"--report {path} was not written: {_cause(error)}{earlier}")
            status = FAILED
    try:
        results.wait()
        if results.error:
            raise results.error
        if results.isatty() or flags.format == "table":  # the two may end up in one place
            messages.wait()
        _write_results(record, flags.format, results.stream, show_table)
    except BrokenPipeError:
        pass  # the reader has all that it wants
    except (OSError, MemoryError) as error:
        say(f"the results can't be written: {_cause(error)}")
        status = FAILED
    if record.masked and flags.format != "table":
        say(masked_note(record))
    return status


def _write_results(record: RunRecord, format: str, file: TextIO, show_table: ShowTable) -> None:
    if format == "table":
        show_table(record, console_on(file))
    elif format == "jsonl":
        file.writelines(summary_pieces(record))
        print(file=file)
    elif format == "json":
        report.write_json(record, file)
    else:
        report.write_csv(record, file)
    file.flush()


def _write_report(record: RunRecord, path: Path, title: str) -> None:
    with path.open("w", encoding="utf-8") if _is_stream(path) else _whole_file(path) as file:
        if path.suffix.lower() == ".html":
            report.write_html(record, file, title=title)
        elif path.suffix.lower() == ".xml":
            report.write_junit(record, file)
        else:
            report.write_json(record, file)


@contextmanager
def _whole_file(path: Path) -> Iterator[TextIO]:
    """A file that only its owner can read, and that gets its name once it is complete."""
    path = path.resolve()
    descriptor, draft = tempfile.mkstemp(prefix=".hostloom-", suffix=".part", dir=path.parent)
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        try:
            os.replace(draft, path)
        except OSError as error:
            if error.errno != errno.EBUSY:  # as is a file that is mounted into a container
                raise
            path.chmod(0o600)
            shutil.copyfile(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    return path.is_fifo() or path.is_char_device()


def _cause(error: OSError | MemoryError) -> str:
    return str(error.strerror) if isinstance(error, OSError) else "there is not enough memory"
