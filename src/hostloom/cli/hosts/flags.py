"""The flags that name hosts and select among them."""

from pathlib import Path
from typing import NamedTuple

import click

from hostloom.cli.flags import COUNT, FILE, bundle, many, one

SOURCES = "-i PATH, -H NAMES, -c FILE or --lab N"


class HostFlags(NamedTuple):
    inventory: Path | None
    names: str | None
    config: Path | None
    lab: int | None
    where: tuple[str, ...]
    group: tuple[str, ...]
    limit: tuple[str, ...]
    vault_ids: tuple[str, ...]
    ask_vault_pass: bool


host_flags = bundle(
    "hosts",
    HostFlags,
    one(
        "-i", "--inventory", type=FILE, metavar="PATH", help="A hosts file or folder, or Ansible's."
    ),
    one("-H", "--hosts", "names", metavar="NAMES", help="Such as web1,admin@web2:2222,db[01:03]."),
    one("-c", "--config", type=FILE, metavar="FILE", help="A config.yaml that names the hosts."),
    one("--lab", type=COUNT, metavar="N", help="N simulated hosts on this machine."),
    many("--where", metavar="KEY=VALUE", help="Only hosts with this value."),
    many("--group", metavar="NAME", help="Only hosts in this group."),
    many("--limit", metavar="GLOB", help="Only hosts named so; also !GLOB and @FILE."),
    many(
        "--vault-id",
        "--vault-password-file",
        "vault_ids",
        metavar="FILE",
        help="Opens an Ansible vault.",
    ),
    click.option("--ask-vault-pass", is_flag=True, help="Ask for an Ansible vault's password."),
)
