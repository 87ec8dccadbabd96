"""Each command's flags and help."""

import os
import sys
from pathlib import Path

import click

from hostloom import __version__
from hostloom.cli.flags import (
    FILE,
    ChangeFlags,
    CommandFlags,
    HostFlags,
    JobFlags,
    RunFlags,
    change_flags,
    command_flags,
    host_flags,
    job_flags,
    run_flags,
)
from hostloom.cli.statuses import exits

_table_or_json = click.option("--format", type=click.Choice(["table", "json"]), default="table")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="hostloom")
def main() -> None:
    """Run typed Python functions as a graph, once or across a fleet of hosts.

    Exit status: 0 ok, 1 a failure or a failed verdict, 2 refused before anything ran,
    130 interrupted.
    """
    if sys.stdin is None:  # closed: a socket would get its descriptor, and libuv aborts on that
        sys.stdin = open(os.devnull)  # noqa: SIM115


@main.command()
@job_flags
@host_flags
@run_flags
@change_flags
@click.option("--cache", type=FILE, metavar="DIR", help="Reuse nodes' results from this folder.")
@exits
def run(
    job: JobFlags, hosts: HostFlags, running: RunFlags, changes: ChangeFlags, cache: Path | None
) -> int:
    """Run a job, or without hosts a plain graph.

    Outputs default to the nodes that nothing reads. The first Ctrl-C lets running hosts finish,
    and the second cancels them.
    """
    from hostloom.cli.job.actions import run_job

    return run_job(job, hosts, running, changes, cache)


@main.command()
@job_flags
@host_flags
@exits
def validate(job: JobFlags, hosts: HostFlags) -> int:
    """Check a job against every host's data, and connect to none."""
    from hostloom.cli.job.actions import validate_job

    return validate_job(job, hosts)


class _Exec(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            hint = 'If it is the command\'s own, quote the command: hostloom exec "uname -r"'
            raise click.UsageError(f"{error.format_message()}\n{hint}", ctx) from None


@main.command("exec", cls=_Exec)
@command_flags
@host_flags
@run_flags
@exits
def exec_(command: CommandFlags, hosts: HostFlags, running: RunFlags) -> int:
    """Run one command on every host, and group equal answers.

    Quote a command that has flags of its own: hostloom exec "df -h".
    """
    from hostloom.cli.exec.one_command import run_command

    return run_command(command, hosts, running)


@main.command()
@click.argument("name", required=False)
@host_flags
@_table_or_json
@exits
def hosts(name: str | None, hosts: HostFlags, format: str) -> int:
    """List the selected hosts, or one host's values and their sources."""
    from hostloom.cli.hosts.listing import list_hosts

    return list_hosts(name, hosts, format)


@main.command()
@job_flags
@host_flags
@click.option("--format", type=click.Choice(["mermaid", "dot", "svg"]), default="mermaid")
@exits
def graph(job: JobFlags, hosts: HostFlags, format: str) -> int:
    """Draw a job's graph, with its scopes and stages."""
    from hostloom.cli.job.actions import draw_job

    return draw_job(job, hosts, format)


@main.command()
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


@main.command()
@click.argument("file", type=FILE)
@_table_or_json
@exits
def journal(file: Path, format: str) -> int:
    """Show what changed, what didn't and what is unknown.

    FILE is a journal, or a job's .py file for its newest.
    """
    from hostloom.cli.rollout.journals import show_journal

    return show_journal(file, format)
