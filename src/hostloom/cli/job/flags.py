"""The arguments and flags that say which job to take, and what it is given."""

from pathlib import Path
from typing import NamedTuple

import click

from hostloom.cli.flags import FILE, bundle, many


class JobFlags(NamedTuple):
    file: Path
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    overrides: tuple[str, ...]
    settings: tuple[str, ...]


job_flags = bundle(
    "job",
    JobFlags,
    click.argument("file", type=FILE),
    click.argument("outputs", nargs=-1, metavar="[OUTPUT]..."),
    many("--input", "inputs", metavar="NAME=VALUE", help="An input, converted by annotation."),
    many("--override", "overrides", metavar="NAME=VALUE", help="Force a node's or input's value."),
    many("--set", "settings", metavar="KEY=VALUE", help="A @config key, the same on every host."),
)
