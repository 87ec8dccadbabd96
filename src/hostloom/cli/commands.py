"""The `hostloom` program, which gathers the commands of each sub-package."""

import os
import sys

import click

from hostloom import __version__
from hostloom.cli.diff import commands as diff_commands
from hostloom.cli.exec import commands as exec_commands
from hostloom.cli.hosts import commands as host_commands
from hostloom.cli.job import commands as job_commands
from hostloom.cli.lab import commands as lab_commands
from hostloom.cli.rollout import commands as rollout_commands


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="hostloom")
def main() -> None:
    """Run typed Python functions as a graph, once or across a fleet of hosts.

    Exit status: 0 ok, 1 a failure or a failed verdict, 2 refused before anything ran,
    130 interrupted.
    """
    # A socket would get a closed stream's descriptor, and libuv aborts on that.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            nothing = open(os.devnull, mode)  # noqa: SIM115
            setattr(sys, name, nothing)
            setattr(sys, f"__{name}__", nothing)


for _module in (
    diff_commands,
    exec_commands,
    host_commands,
    job_commands,
    lab_commands,
    rollout_commands,
):
    for _command in vars(_module).values():
        if isinstance(_command, click.Command):
            main.add_command(_command)
