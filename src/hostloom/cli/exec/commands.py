"""The help of `hostloom exec`."""

import click

from hostloom.cli.exec.flags import CommandFlags, command_flags
from hostloom.cli.hosts.flags import HostFlags, host_flags
from hostloom.cli.running.flags import RunFlags, run_flags
from hostloom.cli.statuses import exits


class _Exec(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            hint = 'If it is the command\'s own, quote the command: hostloom exec "uname -r"'
            raise click.UsageError(f"{error.format_message()}\n{hint}", ctx) from None


@click.command("exec", cls=_Exec)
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
