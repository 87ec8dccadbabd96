"""The flags and help of `hostloom diff`."""

from pathlib import Path

import click

from hostloom.cli.flags import FILE, table_or_json
from hostloom.cli.statuses import exits


@click.command()
@click.argument("old", type=FILE, metavar="OLD.json")
@click.argument("new", type=FILE, metavar="NEW.json")
@table_or_json
@exits
def diff(old: Path, new: Path, format: str) -> int:
    """Show what changed between two runs' JSON reports.

    It exits with 1 if they differ.
    """
    from hostloom.cli.diff.comparing import compare_reports

    return compare_reports(old, new, format)
