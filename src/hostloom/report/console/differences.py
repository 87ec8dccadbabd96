"""A comparison of two runs on a terminal. New trouble comes last, where the reader's eye is."""

import json
from itertools import groupby, islice

from rich.console import Console

from hostloom.report.comparing.comparison import Comparison, FindingGroup, ValueChange
from hostloom.report.console.screen import Piece, Screen
from hostloom.report.text import count, spoken

_MOST_GROUPS, _MOST_LINES = 20, 200  # groups of each node


def print_comparison(comparison: Comparison, console: Console) -> None:
    screen = Screen(console)
    for noun, added, removed in (
        ("host", comparison.hosts_added, comparison.hosts_removed),
        ("output", comparison.outputs_added, comparison.outputs_removed),
    ):
        for names, word in ((added, "came"), (removed, "went")):
            if names:
                screen.line(f"{count(len(names), noun)} {word}: ", (screen.hosts(names), "name"))
    for node, changes in groupby(comparison.values, key=lambda change: change.node):
        screen.heading(f"Changed: {node}")
        for change in islice(changes, _MOST_GROUPS):
            _show_value(screen, change)
        screen.more(sum(len(change.hosts) for change in changes), "host")
    _show_findings(screen, "Mended findings", "good", comparison.mended_findings)
    _show_findings(screen, "Findings not checked again", "warn", comparison.unchecked_findings)
    _show_findings(screen, "Findings with another reason", "warn", comparison.reworded_findings)
    _show_findings(screen, "New findings", "warn", comparison.new_findings)
    _show_statuses(screen, comparison)
    screen.gap()
    screen.say_if_cut("--format json has everything.")
    for note in comparison.notes:
        screen.line((note, "quiet"))
    screen.line((_summary(comparison), "strong"))
    screen.print()


def _show_value(screen: Screen, value: ValueChange) -> None:
    indent, change = 4 if value.hosts else 2, value.change
    if value.hosts:
        screen.line(f"  {count(len(value.hosts), 'host')}: ", (screen.hosts(value.hosts), "name"))
    if "diff" in change:
        screen.block(change["diff"], indent, most=_MOST_LINES, name="diff")
        return
    old, new = (
        screen.fit(json.dumps(change[key], ensure_ascii=False), 200) if key in change else "(none)"
        for key in ("old", "new")
    )
    screen.line(" " * indent, (old, "removed"), " -> ", (new, "added"))


def _show_findings(screen: Screen, title: str, tone: str, groups: list[FindingGroup]) -> None:
    if groups:
        screen.heading(title)
    for _, alike in groupby(sorted(groups, key=lambda one: one.node), key=lambda one: one.node):
        for node, reason, hosts in islice(alike, _MOST_GROUPS):
            label: list[Piece] = [(node, tone), f" on {count(len(hosts), 'host')}" * bool(hosts)]
            _show_group(screen, label, reason or "returned False", hosts)
        screen.more(sum(len(one.hosts) for one in alike), "host")


def _show_statuses(screen: Screen, comparison: Comparison) -> None:
    if comparison.statuses:
        screen.heading("Ended differently")
    for old, new, error, hosts in comparison.statuses[:_MOST_GROUPS]:
        who = count(len(hosts), "host") if hosts else "the job"
        was, now = (" ".join((spoken(one.split()[0]), *one.split()[1:])) for one in (old, new))
        _show_group(screen, [f"{who}: {was} -> ", (now, "bad" if error else "good")], error, hosts)
    screen.more(sum(len(one.hosts) for one in comparison.statuses[_MOST_GROUPS:]), "host")


def _show_group(screen: Screen, label: list[Piece], text: str | None, hosts: list[str]) -> None:
    if text:
        screen.labelled(label, text, 2, _MOST_LINES)
    else:
        screen.line("  ", *label)
    if hosts:
        screen.line("    ", (screen.hosts(hosts), "name"))


def _summary(comparison: Comparison) -> str:
    if not comparison.differs:
        return "No difference."
    counted = (
        (comparison.new_findings, "new finding", ""),
        (comparison.mended_findings, "finding", " mended"),
        (comparison.unchecked_findings, "finding", " not checked again"),
        (comparison.reworded_findings, "finding", " with another reason"),
        (comparison.values, "value", " changed"),
        (comparison.statuses, "run", " ended differently"),
    )
    parts = [
        count(sum(len(group.hosts) or 1 for group in groups), noun) + rest
        for groups, noun, rest in counted
        if groups
    ]
    for noun in ("host", "output"):
        for field, word in (("added", "came"), ("removed", "went")):
            if names := getattr(comparison, f"{noun}s_{field}"):
                parts.append(f"{count(len(names), noun)} {word}")
    return ", ".join(parts) + "."
