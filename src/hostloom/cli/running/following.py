"""Running a job in front of the user: progress while it goes, and Ctrl-C."""

import asyncio
import sys
import threading
from contextlib import ExitStack, suppress

from rich.console import Console

from hostloom import report
from hostloom.cli.printing import prints_diverted
from hostloom.cli.running.flags import RunFlags
from hostloom.cli.running.interrupts import Interrupts
from hostloom.cli.statuses import FAILED, INTERRUPTED, OK, say
from hostloom.fleet import HostCompleted
from hostloom.job import JobResult
from hostloom.job.frames import user_traceback
from hostloom.job.run import JobRun


def follow(run: JobRun, hosts: int, flags: RunFlags) -> tuple[JobResult, int]:
    """Run to the end, however it comes. Gives the result and the exit status."""
    results, writing = sys.stdout, threading.Lock()
    lines_would_tear = flags.format == "jsonl" and results.isatty()
    console = Console(
        file=sys.stderr,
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
            stack.enter_context(prints_diverted(run.mask))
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
