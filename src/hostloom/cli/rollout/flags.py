"""The flags of a dry run, a rollout and a resume."""

from pathlib import Path
from typing import NamedTuple

import click

from hostloom.cli.flags import FILE, bundle, many, one


class ChangeFlags(NamedTuple):
    dry_run: bool
    apply: bool
    batches: str | None
    max_failures: str | None
    one_per: str | None
    journal: Path | None
    resume: bool
    redo: tuple[str, ...]


change_flags = bundle(
    "changes",
    ChangeFlags,
    click.option("--dry-run", is_flag=True, help="Show what each change would be given."),
    click.option("--apply", is_flag=True, help="Make the changes, and keep a journal."),
    one("--batches", metavar="SIZES", help="Hosts a wave; the last repeats.  [default: 1,100%]"),
    one("--max-failures", metavar="N", help="Stop past this count or percentage.  [default: 0]"),
    one("--one-per", metavar="KEY", help="No two hosts of a wave share this key's value."),
    one("--journal", type=FILE, metavar="FILE", help="The journal.  [default: in .hostloom/]"),
    click.option("--resume", is_flag=True, help="Go on from --journal, or the newest."),
    many("--redo", metavar="HOSTS", help="With --resume, try their unfinished changes again."),
)
