"""The flags and help of `hostloom lab`."""

from pathlib import Path

import click

from hostloom.cli.flags import FILE
from hostloom.cli.statuses import exits


@click.command()
@click.argument("count", type=click.IntRange(min=1), metavar="N")
@click.option("--dir", "folder", type=FILE, default="lab", help="Where the inventory goes.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: any free one.")
@click.option(
    "--fault",
    "faults",
    multiple=True,
    metavar="HOST=KIND",
    help="slow, hung, refusing or dropping.",
)
@exits
def lab(count: int, folder: Path, port: int, faults: tuple[str, ...]) -> int:
    """Serve N simulated hosts, and write their inventory."""
    from hostloom.cli.lab.serving import serve_lab

    return serve_lab(count, folder, port, faults)
