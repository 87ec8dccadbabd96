"""Running a job in front of the user: progress while it goes, then its result and reports."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, redirect_stdout, suppress
from pathlib import Path

from rich.console import Console

from hostloom import report
from hostloom.cli.flags import RunFlags
from hostloom.cli.interrupts import Interrupts
from hostloom.cli.statuses import FAILED, INTERRUPTED, OK, Refusal, say
from hostloom.fleet import Fleet, HostCompleted
from hostloom.job import JobResult
from hostloom.job.frames import user_traceback
from hostloom.job.run import JobRun

ShowTable = Callable[[JobResult, Console], None]


def check_reports(paths: Sequence[Path]) -> None:
    """Refuse now what would otherwise fail after the job has run."""
    for path in paths:
        if path.suffix.lower() not in (".html", ".xml", ".json"):
            raise Refusal(f"--report {path}: the name must end in .html, .xml (JUnit) or .json")
        if not path.parent.is_dir():
            raise Refusal(f"--report {path}: there is no folder {path.parent}")
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise Refusal(f"--report {path}: it can't be written")


def spread(fleet: Fleet | None, flags: RunFlags, stack: ExitStack) -> None:
    """Put the fleet on a cluster, if the flags ask for one."""
    if fleet is not None and (flags.processes or flags.dask):
        from hostloom.cli.cluster import on_cluster

        fleet.runner = stack.enter_context(on_cluster(fleet.runner, flags.processes, flags.dask))


def follow(run: JobRun, hosts: int, flags: RunFlags) -> tuple[JobResult, int]:
    """Run to the end, however it comes. Gives the result and the exit status."""
    results, writing = sys.stdout, threading.Lock()
    lines_would_tear = flags.format == "jsonl" and results.isatty()
    console = Console(
        stderr=True,
        markup=False,  # what nodes print passes through it
        emoji=False,
        highlight=False,
        force_interactive=False if lines_would_tear else None,
    )
    progress = report.Progress(hosts, console)

    def emit(event: object) -> None:
        try:
            progress.update(event)
            if flags.format == "jsonl" and type(event) is HostCompleted:
                line = report.json_line(event.result)
                with writing:
                    print(line, file=results, flush=True)
        except OSError:  # a closed pipe or terminal is no reason to fail a host
            pass

    interrupts, status = Interrupts(run), None
    try:
        with ExitStack() as stack:
            if hosts:
                stack.enter_context(interrupts)
            stack.enter_context(suppress(OSError))
            stack.enter_context(progress)
            stack.enter_context(redirect_stdout(sys.stderr))  # what nodes print is no result
            try:
                run.complete(emit, _new_loop)
            except Exception as error:
                status = FAILED
                _tell_unless_reported(error, run.result)
    except KeyboardInterrupt:
        status = INTERRUPTED
    if run.result is None:
        raise KeyboardInterrupt
    if interrupts.count:
        status = INTERRUPTED
    return run.result, status or (OK if run.result.ok else FAILED)


def publish(result: JobResult, flags: RunFlags, title: str, show_table: ShowTable) -> bool:
    """Write the reports, then standard output. False if some of it couldn't be written."""
    written = True
    for path in flags.reports:
        try:
            _write_report(result, path, title)
        except OSError as error:
            say(f"--report {path}: {error.strerror}")
            written = False
    try:
        if flags.format == "table":
            show_table(result, Console())
        elif flags.format == "jsonl":
            print(report.json_summary_line(result))
        elif flags.format == "json":
            report.write_json(result, sys.stdout)
        else:
            report.write_csv(result, sys.stdout)
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exiting tries again
        if not isinstance(error, BrokenPipeError):
            say(f"the results can't be written: {error.strerror}")
            written = False
    return written


def _write_report(result: JobResult, path: Path, title: str) -> None:
    with path.open("w", encoding="utf-8") as file:
        if path.suffix.lower() == ".html":
            report.write_html(result, file, title=title)
        elif path.suffix.lower() == ".xml":
            report.write_junit(result, file)
        else:
            report.write_json(result, file)


def _tell_unless_reported(error: Exception, result: JobResult | None) -> None:
    if result is None:
        raise error
    if result.shared_failure is None or result.shared_failure.error is not error:
        say(result.mask(user_traceback(error)))


def _new_loop() -> asyncio.AbstractEventLoop:
    try:
        import uvloop
    except ImportError:  # it doesn't install everywhere
        return asyncio.new_event_loop()
    return uvloop.new_event_loop()
