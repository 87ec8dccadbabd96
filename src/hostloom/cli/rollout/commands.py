"""The flags and help of `hostloom journal`."""

from pathlib import Path

import click

from hostloom.cli.flags import FILE, table_or_json
from hostloom.cli.statuses import exits


@click.command()
@click.argument("file", type=FILE)
@table_or_json
@exits
def journal(file: Path, format: str) -> int:
    """Show what changed, what didn't and what is unknown.

    FILE is a journal, or a job's .py file for its newest.
    """
    from hostloom.cli.rollout.journals import show_journal

    return show_journal(file, format)
