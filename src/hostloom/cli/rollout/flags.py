"""The flags of a dry run, a rollout, a resume and an undo."""

from pathlib import Path
from typing import NamedTuple

import click

from hostloom.cli.flags import FILE, bundle, many, one


class UndoFlags(NamedTuple):
    dry_run: bool
    apply: bool
    batches: str | None
    max_failures: str | None
    one_per: str | None
    journal: Path | None
    redo: tuple[str, ...]
    accept_edits: bool


class ChangeFlags(NamedTuple):
    dry_run: bool
    check: bool
    apply: bool
    batches: str | None
    max_failures: str | None
    one_per: str | None
    journal: Path | None
    resume: bool
    redo: tuple[str, ...]
    accept_edits: bool
    fresh: bool


_WAVES = (
    one(
        "--batches", metavar="SIZES", help="Hosts a wave; the last repeats.  [default: 1,2,4..25%]"
    ),
    one("--max-failures", metavar="N", help="Stop past this count or percentage.  [default: 0]"),
    one("--one-per", metavar="KEY", help="No two hosts of a wave share this key's value."),
)

change_flags = bundle(
    "changes",
    ChangeFlags,
    click.option("--dry-run", is_flag=True, help="Show what would change."),
    click.option("--check", is_flag=True, help="With --dry-run, exit 1 if anything would."),
    click.option("--apply", is_flag=True, help="Make the changes, and keep a journal."),
    *_WAVES,
    one("--journal", type=FILE, metavar="FILE", help="The journal.  [default: in .hostloom/]"),
    click.option("--resume", is_flag=True, help="Go on from --journal, or the newest."),
    many("--redo", metavar="HOSTS", help="With --resume, try these failed hosts again."),
    click.option("--accept-edits", is_flag=True, help="Resume though the job was edited."),
    click.option("--fresh", is_flag=True, help="Ignore what the job's other journals say."),
)

undo_flags = bundle(
    "changes",
    UndoFlags,
    click.option("--dry-run", is_flag=True, help="Show what would be undone."),
    click.option("--apply", is_flag=True, help="Undo it, and record that in the journal."),
    *_WAVES,
    one("--journal", type=FILE, metavar="FILE", help="[default: the newest that changed a host]"),
    many("--redo", metavar="HOSTS", help="Undo these too, though a change there is unknown."),
    click.option("--accept-edits", is_flag=True, help="Go on though a host's address differs."),
)
