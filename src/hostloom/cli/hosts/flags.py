"""The flags that name hosts and select among them."""

from pathlib import Path
from typing import NamedTuple

from hostloom.cli.flags import COUNT, FILE, bundle, many, one

SOURCES = "-i PATH, -c FILE or --lab N"


class HostFlags(NamedTuple):
    inventory: Path | None
    config: Path | None
    lab: int | None
    where: tuple[str, ...]
    group: tuple[str, ...]
    limit: tuple[str, ...]


host_flags = bundle(
    "hosts",
    HostFlags,
    one("-i", "--inventory", type=FILE, metavar="PATH", help="A folder of YAML, or a hosts file."),
    one("-c", "--config", type=FILE, metavar="FILE", help="A config.yaml that names the hosts."),
    one("--lab", type=COUNT, metavar="N", help="N simulated hosts on this machine."),
    many("--where", metavar="KEY=VALUE", help="Only hosts with this value."),
    many("--group", metavar="NAME", help="Only hosts in this group."),
    many("--limit", metavar="GLOB", help="Only hosts with such a name."),
)
