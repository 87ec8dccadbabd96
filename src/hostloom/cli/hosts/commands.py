"""The flags and help of `hostloom hosts`."""

import click

from hostloom.cli.flags import table_or_json
from hostloom.cli.hosts.flags import HostFlags, host_flags
from hostloom.cli.statuses import exits


@click.command()
@click.argument("name", required=False)
@host_flags
@table_or_json
@exits
def hosts(name: str | None, hosts: HostFlags, format: str) -> int:
    """List the selected hosts, or one host's values and their sources."""
    from hostloom.cli.hosts.listing import list_hosts

    return list_hosts(name, hosts, format)
