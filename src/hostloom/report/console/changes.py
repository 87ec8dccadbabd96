"""Changes on a terminal: what a dry run withheld, and what a rollout or a journal says happened."""

from collections.abc import Mapping

from rich.console import Console

from hostloom.report.causes import by_cause
from hostloom.report.console.screen import Screen, tallied
from hostloom.report.overview import MEANINGS, TONES, Overview, by_state
from hostloom.report.text import count, spoken

_MOST_GROUPS, _MOST_LINES, _MOST_WAVES, _MOST_CAUSES = 50, 200, 50, 20

Changes = Mapping[str, Mapping[str | None, str]]


def print_changes(
    changes: Changes, errors: Mapping[tuple[str, str | None], str], console: Console
) -> None:
    """What changed, what didn't and what is unknown, from a journal. `errors` must be masked."""
    screen = Screen(console)
    if changes:
        _show_states(screen, changes)
    else:
        screen.line("No change was begun.")
    if errors:
        screen.heading("Errors")
    troubles = ((change, host or "", text) for (change, host), text in errors.items())
    causes = by_cause(troubles, {}, any_address=True)
    for cause in causes[:_MOST_CAUSES]:
        screen.labelled([(cause.key, "name")], cause.message, 2, _MOST_LINES)
        if any(cause.hosts):
            screen.line("    ", screen.hosts(cause.hosts))
    screen.more(len(causes) - _MOST_CAUSES, "cause")
    screen.say_if_cut("--format json has everything.")
    screen.print()


def show_withheld(screen: Screen, overview: Overview) -> None:
    for change, groups in overview.withheld.items():
        hosts = sum(len(group.hosts) for group in groups)
        shared = None in overview.record.withheld[change]
        where = "once" if shared else f"on {count(hosts, 'host')}"
        screen.heading(f"Dry run: {change} would run {where}")
        for arguments, names in groups[:_MOST_GROUPS]:
            if names:
                screen.line("  ", (screen.hosts(names), "name"))
            for name, text in arguments:
                screen.labelled([(name, "strong")], text, 4 if names else 2, _MOST_LINES, name)
        screen.more(sum(len(group.hosts) for group in groups[_MOST_GROUPS:]), "host")


def show_rollout(screen: Screen, overview: Overview) -> None:
    if waves := overview.waves[-_MOST_WAVES:]:  # the last, where a rollout stops
        screen.heading("Waves")
        screen.more(len(overview.waves) - _MOST_WAVES, "line")
        labels = max(len(wave.label) for wave in waves)
        sizes = max(len(count(len(wave.hosts), "host")) for wave in waves)
        for wave in waves:
            size = count(len(wave.hosts), "host")
            blamed = f" ({screen.hosts(wave.failed)})" if wave.failed else ""
            screen.line(f"  {wave.label:{labels}}  {size:{sizes}}  ", *tallied(wave.totals), blamed)
    _show_states(screen, overview.record.changes)


def _show_states(screen: Screen, changes: Changes) -> None:
    for change, states in changes.items():
        screen.heading(f"Change {change}")
        for state, hosts in by_state(states).items():
            number = f"{len(hosts):,} " if hosts else ""
            meaning = f" ({MEANINGS[state]})" if state in MEANINGS else ""
            # Someone has to go and look at each unknown host, so that list is never cut.
            names = screen.hosts(hosts, len(hosts) if state == "unknown" else 6)
            label = (number + spoken(state), TONES[state])
            screen.line("  ", label, (meaning, "quiet"), f": {names}" if hosts else "")
