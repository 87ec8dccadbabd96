"""A rollout on the command line: its flags as an `Apply`, and the command that resumes it."""

import shlex
import sys
from collections.abc import Callable
from pathlib import Path

from hostloom.cli.rollout.flags import ChangeFlags
from hostloom.cli.rollout.journals import UNSETTLED, new_journal, newest_journal
from hostloom.cli.statuses import Refusal, refusing, say
from hostloom.inventory import ConnectionOptions, Inventory, is_secret_name
from hostloom.job import Apply, DryRun, JobResult
from hostloom.report import name_hosts
from hostloom.secrets import MASK

_MOST_REDONE = 6  # in one printed command; the run that it starts names the next


def changes_of(flags: ChangeFlags, file: Path, on_lab: bool) -> DryRun | Apply | None:
    """A dry run with rollout flags gives the `Apply` that they describe, to be checked."""
    if flags.dry_run and flags.apply:
        raise Refusal("give --dry-run or --apply, not both")
    if not flags.apply and (flags.journal or flags.resume or flags.redo):
        raise Refusal("--journal, --resume and --redo need --apply")
    if flags.redo and not flags.resume:
        raise Refusal("--redo needs --resume")
    if not flags.apply:
        if flags.batches is None and flags.max_failures is None and flags.one_per is None:
            return DryRun() if flags.dry_run else None
        if not flags.dry_run:
            raise Refusal("--batches, --max-failures and --one-per need --apply or --dry-run")
    journal = flags.journal
    if flags.apply and journal is None:
        journal = newest_journal(file, on_lab) if flags.resume else new_journal(file, on_lab)
    batches = Apply.batches if flags.batches is None else _listed(flags.batches)
    budget = Apply.max_failures if flags.max_failures is None else flags.max_failures
    redo = [name for names in flags.redo for name in _listed(names)]
    with refusing():
        return Apply(batches, budget, flags.one_per, journal, flags.resume, redo)


def keep_lab_resumable(inventory: Inventory) -> None:
    """A journal holds each host's port, and `--lab` has a new one each time: hide it there."""
    defaults = inventory.defaults
    for plugin in ("ssh", "cli"):
        defaults.connection_options.setdefault(plugin, ConnectionOptions()).port = defaults.port
    defaults.port = None


def say_how_to_resume(result: JobResult) -> None:
    if result.journal is None or not (result.stopped or result.failures):
        return
    words, hidden = _typed_words(result.mask)
    resume = shlex.join([*words, "--journal", str(result.journal), "--resume"])
    shared = [name for name, states in result.changes.items() if states.get(None) in UNSETTLED]
    hosts = [
        host
        for host in result.failures
        if any(states.get(host) in UNSETTLED for states in result.changes.values())
    ]
    unsettled = [*shared, *hosts]
    redo = shlex.join(["--redo", ",".join([*shared, *hosts[:_MOST_REDONE]])])
    # A resume is refused until every unsettled shared change is named.
    if shared or (hosts and not _has_other_work(result, set(hosts))):
        say(f"Check {name_hosts(unsettled)} first.\nTo try again: {resume} {redo}")
    else:
        say(f"To resume: {resume}")
        if hosts:
            say(f"That leaves {name_hosts(hosts)} alone. After a check, add {redo} to try again.")
    if hidden:
        say(f"Type the value of {', '.join(hidden)} again, in place of {MASK}.")


def _has_other_work(result: JobResult, unsettled: set[str]) -> bool:
    """In a job that wasn't stopped, a host that never started waits for its `one_per` partner."""
    return result.shared_failure is not None or any(
        host not in unsettled and (result.stopped or failure.status != "not_started")
        for host, failure in result.failures.items()
    )


def _typed_words(mask: Callable[[str], str]) -> tuple[list[str], list[str]]:
    """This command line without its flags for resuming, and the names whose values are hidden."""
    words = [sys.executable, "-m", "hostloom"] if sys.argv[0].endswith(".py") else ["hostloom"]
    hidden, typed = [], iter(sys.argv[1:])
    for word in typed:
        flag, joined, argument = word.partition("=")
        if flag in ("--journal", "--redo"):
            if not joined:
                next(typed, None)
        elif flag in ("--input", "--override", "--set", "--where"):
            name, equals, value = (argument if joined else next(typed, "")).partition("=")
            # A selection such as platform=cisco_ios may hold a password by chance, and is kept.
            # Any other value goes whole, as the rest would tell which part is the password.
            if is_secret_name(name) if flag == "--where" else mask(value) != value:
                hidden.append(name)
                value = MASK
            words += (flag, name + equals + value)
        elif flag not in ("--resume", "--"):
            words.append(word)
    return words, hidden


def _listed(text: str) -> list[str]:
    return [part.strip() for part in text.split(",")]
