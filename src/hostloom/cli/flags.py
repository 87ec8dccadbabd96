"""Helpers for declaring flags, and for handing a group of them to a command as one record."""

import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from hostloom.cli.statuses import Refusal
from hostloom.secrets import MASK

Command = Callable[..., Any]
FILE = click.Path(path_type=Path)
COUNT = click.IntRange(min=1)
SECONDS = click.FloatRange(min=0, min_open=True)

table_or_json = click.option("--format", type=click.Choice(["table", "json"]), default="table")


def bundle(name: str, record: Any, *flags: Callable[[Command], Command]) -> Command:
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


def many(*names: str, metavar: str, help: str, type: Any = str) -> Callable[[Command], Command]:
    return click.option(*names, multiple=True, metavar=metavar, help=help, type=type)


def one(*names: str, metavar: str, help: str, type: Any = str) -> Callable[[Command], Command]:
    """click would keep the last of two silently, and run on half of the hosts that were meant."""

    def only(context: click.Context, flag: click.Parameter, values: tuple[Any, ...]) -> Any:
        if len(values) > 1:
            raise click.BadParameter("give it once")
        if values and isinstance(values[0], float) and math.isnan(values[0]):
            raise click.BadParameter("it must be a number")
        return values[0] if values else None

    return click.option(*names, multiple=True, callback=only, metavar=metavar, help=help, type=type)


def pairs(flag: str, texts: Sequence[str]) -> dict[str, str]:
    """The values of a repeated flag that takes NAME=VALUE."""
    found: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals or not name:
            raise Refusal(f"{flag} takes NAME=VALUE")  # the text may be a password
        if name in found:
            raise Refusal(f"{flag} {name} is given twice")
        if value == MASK:  # pasted from a command that resumes
            raise Refusal(f"{flag} {name}: type its value again, in place of {MASK}")
        found[name] = value
    return found
