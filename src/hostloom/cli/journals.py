"""Changes on the command line: the rollout's flags, where the journal goes, and resuming."""

import glob
import json
import shlex
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from rich.console import Console

from hostloom import report
from hostloom.cli.flags import ChangeFlags
from hostloom.cli.statuses import OK, Refusal, refusing, say
from hostloom.inventory import ConnectionOptions, Inventory
from hostloom.job import Apply, DryRun, JobResult, JournalError, read_journal

_FOLDER = Path(".hostloom")


def changes_of(flags: ChangeFlags, file: Path, on_lab: bool) -> DryRun | Apply | None:
    """A dry run with rollout flags gives the `Apply` that they describe, to be checked."""
    if flags.dry_run and flags.apply:
        raise Refusal("give --dry-run or --apply, not both")
    if not flags.apply and (flags.journal or flags.resume or flags.redo):
        raise Refusal("--journal, --resume and --redo need --apply")
    if flags.redo and not flags.resume:
        raise Refusal("--redo needs --resume")
    if flags.resume and flags.journal is None:
        raise Refusal("--resume needs the journal: give --journal FILE")
    if not flags.apply:
        if flags.batches is None and flags.max_failures is None and flags.one_per is None:
            return DryRun() if flags.dry_run else None
        if not flags.dry_run:
            raise Refusal("--batches, --max-failures and --one-per need --apply or --dry-run")
    journal = flags.journal
    if flags.apply and journal is None:
        journal = _new_journal(file, "lab-" if on_lab else "")
    batches = Apply.batches if flags.batches is None else flags.batches.replace(" ", "").split(",")
    budget = Apply.max_failures if flags.max_failures is None else flags.max_failures
    with refusing():
        return Apply(batches, budget, flags.one_per, journal, flags.resume, flags.redo)


def keep_lab_resumable(inventory: Inventory) -> None:
    """A journal holds each host's port, and `--lab` has a new one each time: hide it there."""
    defaults = inventory.defaults
    for plugin in ("ssh", "cli"):
        defaults.connection_options.setdefault(plugin, ConnectionOptions()).port = defaults.port
    defaults.port = None


def say_how_to_resume(result: JobResult) -> None:
    if result.journal is None or not (result.stopped or result.failures):
        return
    say(f"To resume: {_resuming_command(result.journal, result.mask)}")
    unsettled = {
        host or change: None
        for change, states in result.changes.items()
        for host, state in states.items()
        if state in ("failed", "rolled_back", "unknown")
    }
    if unsettled:
        say(
            f"That leaves {report.name_hosts(unsettled)} alone. Once you have checked one, "
            f"add {shlex.join(['--redo', next(iter(unsettled))])} to try it again."
        )


def show_journal(file: Path, format: str) -> int:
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


def _new_journal(file: Path, prefix: str) -> Path:
    """Refuses while the job's last journal is unfinished: after a crash, typing the same command
    again must not repeat the changes. A lab's hosts are new each time."""
    stem = f"{prefix}{file.stem}"
    now = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"[:-3]
    new = _FOLDER / f"{stem}.{now}Z.journal"
    last = max(_FOLDER.glob(f"{glob.escape(stem)}.[0-9]*Z.journal"), default=None)
    if last is None or prefix:
        return new
    try:
        journal = read_journal(last)
    except JournalError as error:
        raise Refusal(f"{error}\nTo start afresh all the same, add --journal {new}") from None
    states = {state for hosts in journal.changes.values() for state in hosts.values()}
    if "unknown" in states or ("changed" in states and not journal.finished):
        raise Refusal(
            f"the last --apply of {file} is unfinished, and a new one would repeat its changes.\n"
            f"To see them:  {shlex.join(['hostloom', 'journal', str(last)])}\n"
            f"To go on, add:  {shlex.join(['--journal', str(last), '--resume'])}\n"
            f"To start afresh, add:  {shlex.join(['--journal', str(new)])}"
        )
    return new


def _resuming_command(journal: Path, mask: Callable[[str], str]) -> str:
    """This command line, without the `--redo` that it has spent."""
    words, given = [], iter(sys.argv[1:])
    for word in given:
        if word in ("--journal", "--redo"):
            next(given, None)
        elif word.partition("=")[0] not in ("--journal", "--redo", "--resume", "--"):
            name, equals, value = word.partition("=")
            words.append(name + equals + mask(value))
    program = [sys.executable, "-m", "hostloom"] if sys.argv[0].endswith(".py") else ["hostloom"]
    return shlex.join([*program, *words, "--journal", str(journal), "--resume"])
