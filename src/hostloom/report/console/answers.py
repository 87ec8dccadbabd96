"""One command's answers on a terminal, with equal ones grouped."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from rich.console import Console

from hostloom.report.console.result import print_table
from hostloom.report.console.screen import Screen
from hostloom.report.pieces import identity
from hostloom.report.record import RunRecord
from hostloom.report.text import count


def print_grouped(answers: Mapping[str, str], console: Console) -> None:
    """Each distinct answer once and in full, the commonest first. The answers must be masked."""
    _print_groups(answers, lambda host: [answers[host]], console)


def print_answers(record: RunRecord, console: Console) -> None:
    """The outputs `stdout`, `stderr` and `exit_status` grouped, then the rest of the report."""
    outputs = record.outputs

    def answer(host: str) -> list[str]:
        status = outputs["exit_status"][host]
        ending = f"(exit status {status})" if status else ""
        return [outputs["stdout"][host], outputs["stderr"][host], ending]

    if hosts := outputs.get("exit_status"):
        _print_groups(hosts, answer, console)
        console.line()
    print_table(replace(record, outputs={}), console)


def _print_groups(
    hosts: Iterable[str], parts_of: Callable[[str], Sequence[str]], console: Console
) -> None:
    groups: dict[object, list[str]] = {}
    for host in hosts:
        groups.setdefault(tuple(map(identity, parts_of(host))), []).append(host)
    screen = Screen(console)
    for rank, alike in enumerate(sorted(groups.values(), key=len, reverse=True)):
        # Only the largest group is abridged, so a host named nowhere is known to be in it.
        names = screen.hosts(alike, len(alike) if rank else 6)
        screen.gap()
        screen.line((count(len(alike), "host"), "strong"), ": ", (names, "name"))
        parts = [part for part in parts_of(alike[0]) if part]
        for part in parts:
            screen.whole_block(part, 2)
        if not parts:
            screen.line("  ", ("(no output)", "quiet"))
    screen.print()
