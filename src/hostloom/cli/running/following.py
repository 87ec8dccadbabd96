"""Runs a job while showing its progress and handling Ctrl-C."""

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
    """Run the job until it ends, fails or is interrupted. Gives the result and exit status."""
    if run.journal is not None:
        say(f"Journal: {run.journal}")
    results, writing = sys.stdout, threading.Lock()
    shares_terminal = flags.format == "jsonl" and results.isatty()
    console = Console(
        file=sys.stderr,
        markup=False,  # what nodes print passes through it
        emoji=False,
        highlight=False,
        force_interactive=False if shares_terminal else None,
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
                run.complete(emit, new_loop)
            except Exception as error:
                if run.result is None:
                    raise
                status, reported = FAILED, run.result.shared_failure
                if reported is None or reported.error is not error:
                    say(run.mask(user_traceback(error)))
    except KeyboardInterrupt:
        status = INTERRUPTED
    if run.result is None:
        raise KeyboardInterrupt
    if interrupts.count:
        status = INTERRUPTED
    return run.result, status or (OK if run.result.ok else FAILED)


def new_loop() -> asyncio.AbstractEventLoop:
    """uvloop's, where it is installed."""
    try:
        import uvloop
    except ImportError:
        return asyncio.new_event_loop()
    return uvloop.new_event_loop()
