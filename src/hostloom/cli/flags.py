"""The flags that several commands share, and the records that carry them to the code."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import click

Command = Callable[..., Any]
FILE = click.Path(path_type=Path)
WORKERS = 50


class HostFlags(NamedTuple):
    inventory: Path | None
    config: Path | None
    lab: int | None
    where: tuple[str, ...]
    group: tuple[str, ...]
    limit: tuple[str, ...]


class JobFlags(NamedTuple):
    file: Path
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    overrides: tuple[str, ...]
    settings: tuple[str, ...]


class CommandFlags(NamedTuple):
    words: tuple[str, ...]
    sudo: bool
    cli: bool
    stdin: bool


class RunFlags(NamedTuple):
    workers: int | None
    timeout: float | None
    host_timeout: float | None
    ask_password: bool
    processes: int | None
    dask: str | None
    format: str
    reports: tuple[Path, ...]


class ChangeFlags(NamedTuple):
    dry_run: bool
    apply: bool
    batches: str | None
    max_failures: str | None
    one_per: str | None
    journal: Path | None
    resume: bool
    redo: tuple[str, ...]


def _bundle(name: str, record: Any, *flags: Callable[[Command], Command]) -> Command:
    """A decorator that adds `flags`, and hands them to the command as one `record`."""

    def add(command: Command) -> Command:
        @functools.wraps(command)
        def bundled(**given: Any) -> Any:
            fields = record(*(given.pop(field) for field in record._fields))
            return command(**given, **{name: fields})

        flagged: Command = bundled
        for flag in reversed(flags):
            flagged = flag(flagged)
        return flagged

    return add


def _many(*names: str, metavar: str, help: str, type: Any = str) -> Callable[[Command], Command]:
    return click.option(*names, multiple=True, metavar=metavar, help=help, type=type)


def _one(*names: str, metavar: str, help: str, type: Any = str) -> Callable[[Command], Command]:
    """click would keep the last of two silently, and run on half of the hosts that were meant."""

    def only(context: click.Context, flag: click.Parameter, values: tuple[Any, ...]) -> Any:
        if len(values) > 1:
            raise click.BadParameter("give it once")
        if values and isinstance(values[0], float) and math.isnan(values[0]):
            raise click.BadParameter("it must be a number")
        return values[0] if values else None

    return click.option(*names, multiple=True, callback=only, metavar=metavar, help=help, type=type)


_COUNT = click.IntRange(min=1)
_SECONDS = click.FloatRange(min=0, min_open=True)

host_flags = _bundle(
    "hosts",
    HostFlags,
    _one("-i", "--inventory", type=FILE, metavar="PATH", help="A folder of YAML, or a hosts file."),
    _one("-c", "--config", type=FILE, metavar="FILE", help="A config.yaml that names the hosts."),
    _one("--lab", type=_COUNT, metavar="N", help="N simulated hosts on this machine."),
    _many("--where", metavar="KEY=VALUE", help="Only hosts with this value."),
    _many("--group", metavar="NAME", help="Only hosts in this group."),
    _many("--limit", metavar="GLOB", help="Only hosts with such a name."),
)

job_flags = _bundle(
    "job",
    JobFlags,
    click.argument("file", type=FILE),
    click.argument("outputs", nargs=-1, metavar="[OUTPUT]..."),
    _many("--input", "inputs", metavar="NAME=VALUE", help="An input, converted by annotation."),
    _many("--override", "overrides", metavar="NAME=VALUE", help="Force a node's or input's value."),
    _many("--set", "settings", metavar="KEY=VALUE", help="A @config key, the same on every host."),
)

command_flags = _bundle(
    "command",
    CommandFlags,
    click.argument("words", nargs=-1, required=True, metavar="COMMAND"),
    click.option("--sudo", is_flag=True, help="Run it as root."),
    click.option("--cli", is_flag=True, help="Type it at a network device's prompt."),
    click.option("--stdin", is_flag=True, help="Send standard input to it, on every host."),
)

run_flags = _bundle(
    "running",
    RunFlags,
    _one("--workers", type=_COUNT, metavar="N", help=f"Hosts in flight.  [default: {WORKERS}]"),
    _one("--timeout", type=_SECONDS, metavar="SECONDS", help="A deadline for the whole job."),
    _one("--host-timeout", type=_SECONDS, metavar="SECONDS", help="A deadline for each host."),
    click.option("--ask-password", is_flag=True, help="Ask for the hosts' password."),
    _one("--processes", type=_COUNT, metavar="N", help="Spread the hosts over N local processes."),
    _one("--dask", metavar="ADDRESS", help="Spread the hosts over this Dask cluster."),
    click.option(
        "--format",
        type=click.Choice(["table", "json", "jsonl", "csv"]),
        default="table",
        help="What goes to standard output.",
    ),
    _many(
        "--report", "reports", type=FILE, metavar="FILE", help="Also write .html, .xml or .json."
    ),
)

change_flags = _bundle(
    "changes",
    ChangeFlags,
    click.option("--dry-run", is_flag=True, help="Show what each change would be given."),
    click.option("--apply", is_flag=True, help="Make the changes, and keep a journal."),
    _one("--batches", metavar="SIZES", help="Hosts a wave; the last repeats.  [default: 1,100%]"),
    _one("--max-failures", metavar="N", help="Stop past this count or percentage.  [default: 0]"),
    _one("--one-per", metavar="KEY", help="No two hosts of a wave share this key's value."),
    _one("--journal", type=FILE, metavar="FILE", help="The journal.  [default: in .hostloom/]"),
    click.option("--resume", is_flag=True, help="Go on from --journal, or the newest."),
    _many("--redo", metavar="HOSTS", help="With --resume, try their unfinished changes again."),
)
