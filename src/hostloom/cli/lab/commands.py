"""The flags and help of `hostloom lab`."""

from pathlib import Path

import click

from hostloom.cli.flags import FILE
from hostloom.cli.statuses import exits


@click.command()
@click.argument("count", type=click.IntRange(min=0), metavar="N")
@click.option(
    "--devices", type=click.IntRange(min=0), default=0, help="Also serve so many routers."
)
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
def lab(count: int, devices: int, folder: Path, port: int, faults: tuple[str, ...]) -> int:
    """Serve N simulated hosts, and write their inventory."""
    from hostloom.cli.lab.serving import serve_lab

    return serve_lab(count, devices, folder, port, faults)
