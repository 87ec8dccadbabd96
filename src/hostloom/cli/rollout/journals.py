"""A job's default journals, in `.hostloom/` beside its file, and `hostloom journal`."""

import glob
import json
import shlex
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from rich.console import Console

from hostloom import report
from hostloom.cli.statuses import OK, Refusal, refusing, say
from hostloom.job import JournalError, JournalReport, read_journal

UNSETTLED = ("failed", "rolled_back", "unknown")  # the states that a resume leaves alone

# After the job's name and the time. Keyed by whether the hosts were a lab's; None is either.
_ENDINGS = {False: "Z.journal", True: "Z.lab.journal", None: "Z*.journal"}


def new_journal(job_file: Path, on_lab: bool) -> Path:
    now = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"[:-3]
    return _folder(job_file) / f"{job_file.resolve().stem}.{now}{_ENDINGS[on_lab]}"


def newest_journal(job_file: Path, on_lab: bool | None = None) -> Path:
    for path in _newest_first(job_file, on_lab):
        return path
    raise Refusal(f"{job_file} has no journal in {_folder(job_file)}: name the journal's file")


def refuse_to_repeat(job_file: Path, hosts: Iterable[str | None]) -> None:
    """After a stop or a crash, typing the same `--apply` again must not repeat its changes.

    The newest journal that dealt with a host speaks for it. None stands for the shared changes.
    """
    afresh = f"To start afresh, add:  --journal {shlex.quote(str(new_journal(job_file, False)))}"
    waiting = set(hosts)
    for path in _newest_first(job_file, on_lab=False):
        try:
            journal = read_journal(path)
        except JournalError as error:
            raise Refusal(f"{error}\n{afresh}") from None
        if _is_complete(journal):
            waiting.difference_update(*journal.changes.values())
        elif repeated := _having(journal, waiting, ("changed", "unknown")):
            raise Refusal(
                f"an earlier --apply of {job_file} is unfinished, and a new one would repeat its "
                f"changes ({report.name_hosts(repeated.values())}).\n"
                f"To see them:  hostloom journal {shlex.quote(str(path))}\n"
                f"To go on, add:  --journal {shlex.quote(str(path))} --resume\n{afresh}"
            )
        else:
            waiting.difference_update(_having(journal, waiting, UNSETTLED))
        if not waiting:
            return


def show_journal(file: Path, format: str) -> int:
    if file.suffix == ".py":
        file = newest_journal(file)
        say(f"Journal: {file}")
    with refusing():
        journal = read_journal(file)
    if format == "table":
        ending = "ran to its end" if journal.finished else "did not run to its end"
        print(f"Started {journal.started:%Y-%m-%d %H:%M:%S %Z}, and {ending}.\n")
        report.print_changes(journal.changes, journal.errors, Console())
        return OK
    document = {
        "started": journal.started.isoformat(timespec="seconds"),
        "finished": journal.finished,
        "changes": {name: states.get(None, states) for name, states in journal.changes.items()},
        "errors": [
            {"change": change, "host": host, "error": error}
            for (change, host), error in journal.errors.items()
        ],
    }
    print(json.dumps(document, indent=2))
    return OK


def _is_complete(journal: JournalReport) -> bool:
    """A run that failed within its budget is finished, yet it left hosts to be redone."""
    states = {state for hosts in journal.changes.values() for state in hosts.values()}
    return journal.finished and states.isdisjoint(UNSETTLED)


def _having(
    journal: JournalReport, hosts: set[str | None], wanted: tuple[str, ...]
) -> dict[str | None, str]:
    """Those of `hosts` with a change in a wanted state, each with the name to call it by."""
    return {
        host: host or change
        for change, states in journal.changes.items()
        for host, state in states.items()
        if host in hosts and state in wanted
    }


def _newest_first(job_file: Path, on_lab: bool | None) -> list[Path]:
    pattern = f"{glob.escape(job_file.resolve().stem)}.{'[0-9]' * 8}T*{_ENDINGS[on_lab]}"
    return sorted(_folder(job_file).glob(pattern), reverse=True)


def _folder(job_file: Path) -> Path:
    """The same from wherever the command is typed, and spelled short where it can be."""
    folder, here = job_file.resolve().with_name(".hostloom"), Path.cwd()
    return folder.relative_to(here) if folder.is_relative_to(here) else folder
