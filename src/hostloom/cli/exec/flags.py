"""The command that `hostloom exec` runs, and its flags."""

from typing import NamedTuple

import click

from hostloom.cli.flags import bundle


class CommandFlags(NamedTuple):
    words: tuple[str, ...]
    sudo: bool
    cli: bool
    stdin: bool
    stream: bool


command_flags = bundle(
    "command",
    CommandFlags,
    click.argument("words", nargs=-1, required=True, metavar="COMMAND"),
    click.option("--sudo", is_flag=True, help="Run it as root."),
    click.option("--cli", is_flag=True, help="Type it at a network device's prompt."),
    click.option("--stdin", is_flag=True, help="Send standard input to it, on every host."),
    click.option("--stream", is_flag=True, help="Print each line as it comes, and keep none."),
)
