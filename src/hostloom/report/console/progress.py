"""A running job: live by host and node on a terminal, and a line now and then anywhere else."""

from __future__ import annotations

import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import Any, Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from hostloom.fleet import HostCompleted, HostProgress, HostStarted
from hostloom.graph.draw.drawing import visible
from hostloom.job import WaveEnded, WaveStarted
from hostloom.report.console.screen import STYLES, Piece, Screen, tallied
from hostloom.report.overview import totals_of
from hostloom.report.record import status_of
from hostloom.report.text import count, duration, name_hosts

_PLAIN_INTERVAL, _LONGEST_SILENCE = 5.0, 60.0  # seconds
_TICK = 0.5
_MOST_NODES, _MOST_HOSTS, _MOST_AWAITED = 4, 6, 3


class JobProgress:
    """A context manager that follows a job's events. It shows names and counts, never a value.

    Under the live view, standard error goes through `console` if that is where it writes, so
    give one with `markup=False`. Other text can be put above the view with `write`.
    """

    def __init__(
        self, total: int, console: Console, *, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._total, self._console, self._clock = total, console, clock
        self._began = self._last_line = clock()
        # Guards `_ended`. Each host has its own keys in the two dicts, which are read by copying:
        # a lock for every node would line the workers up behind it.
        self._lock = threading.Lock()
        # Each running host's node, and since when. Oldest first, so the slow ones lead.
        self._running: dict[str, tuple[str, float]] = {}
        self._percents: dict[str, float] = {}  # of the hosts that have begun and not ended
        self._ended: Counter[str] = Counter()
        self._wave = ""
        self._live: Live | None = None
        self._partial = ""  # what was written since the last line end
        self._silence = _PLAIN_INTERVAL  # until the next line, if nothing happens
        self._finished = threading.Event()

    def __enter__(self) -> Self:
        if self._total and self._console.is_interactive:
            # Results go to standard output, so it must not be diverted to this console.
            self._live = Live(
                console=self._console,
                get_renderable=self._view,
                refresh_per_second=8,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=self._console.file is sys.stderr,
            )
            self._live.start(refresh=True)
        elif self._total:
            threading.Thread(target=self._watch, name="hostloom-progress", daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._finished.set()
        self.flush()
        if self._live:
            self._live.stop()
        elif self._ended:
            self._print(*self._counts())

    def update(self, event: object) -> None:
        """Take in one event of a job; those of no interest are ignored."""
        if isinstance(event, HostProgress):
            self._move(event.host.name, event.partial.result, event.partial.percent)
        elif isinstance(event, HostStarted):
            self._move(event.host.name, "starting", 0)
        elif isinstance(event, HostCompleted):
            outcome: Any = event.result[0]
            with self._lock:
                self._running.pop(event.host.name, None)
                self._percents.pop(event.host.name, None)
                self._ended[status_of(outcome.failure, bool(outcome.findings))] += 1
        elif isinstance(event, WaveStarted):
            self._wave = f"wave {event.number}, "
            self._print(f"wave {event.number}: starting on {name_hosts(event.hosts)}")
        elif isinstance(event, WaveEnded):
            self._wave, failed = "", event.wave.failed
            blame = f"{count(len(failed), 'failure')}: {name_hosts(failed)}"
            self._print(
                f"wave {event.wave.number}: ", (blame, "bad") if failed else ("done", "good")
            )
        self._silence = _PLAIN_INTERVAL
        if not self._live:
            self._print_if_due()

    def write(self, text: str) -> None:
        """Print each line that `text` completes, above the live view."""
        lines, end, self._partial = (self._partial + text).rpartition("\n")
        if end:
            self._console.print(Text.from_ansi(lines), soft_wrap=True)

    def flush(self) -> None:
        if self._partial:
            self.write("\n")

    def _watch(self) -> None:
        """A hung host sends no event."""
        while not self._finished.wait(_TICK):
            with suppress(OSError):
                self._print_if_due()

    def _print_if_due(self) -> None:
        now = self._clock()
        if now - self._last_line < self._silence:
            return
        self._last_line, self._silence = now, min(2 * self._silence, _LONGEST_SILENCE)
        waited = [
            f"{host} in {node} ({duration(now - since)})"
            for host, (node, since) in islice(self._running.copy().items(), _MOST_AWAITED)
            if now - since >= _PLAIN_INTERVAL / 2
        ]
        awaited = ["; waiting for ", ", ".join(waited)] if waited else []
        self._print(*self._counts(), *self._nodes("; running "), *awaited)

    def _move(self, host: str, node: object, percent: float | None) -> None:
        """`node` is None when the host waits for the others, between stages."""
        self._running.pop(host, None)
        if node is not None:
            self._running[host] = (str(node), self._clock())
        if percent is not None:
            self._percents[host] = percent

    def _print(self, *pieces: Piece) -> None:
        screen = Screen(self._console)
        screen.line(*pieces)
        screen.print()

    def _counts(self) -> list[Piece]:
        with self._lock:
            ended, waiting = self._ended.copy(), len(self._percents) - len(self._running)
        pieces: list[Piece] = [f"{self._wave}{ended.total():,}/{self._total:,} hosts done"]
        if ended:
            pieces += [": ", *tallied(totals_of(ended))]
        if waiting > 0:
            pieces.append(f"; {waiting:,} between stages")
        return [*pieces, (f" ({duration(self._clock() - self._began)})", "quiet")]

    def _nodes(self, lead: str) -> list[Piece]:
        nodes = Counter([node for node, _ in self._running.copy().values()])
        listed = ", ".join(f"{node} on {n:,}" for node, n in nodes.most_common(_MOST_NODES))
        return [lead, listed, ", ..." * (len(nodes) > _MOST_NODES)] if nodes else []

    def _view(self) -> RenderableType:
        with self._lock:
            done = self._ended.total() + sum(self._percents.copy().values()) / 100
        slowest = list(islice(self._running.copy().items(), _MOST_HOSTS))
        head = Table.grid(padding=(0, 2))
        head.add_column(min_width=20)
        bar = ProgressBar(self._total, done, width=20, complete_style="cyan")
        head.add_row(bar, _text(self._counts()))
        hosts = Table.grid(padding=(0, 0, 0, 2), pad_edge=True)
        for host, (node, since) in slowest:
            waited = duration(self._clock() - since)
            hosts.add_row(_text([(host, "name")]), _text([node]), _text([(waited, "quiet")]))
        # rich erases by the last height it knows, so if that varied, a line printed by another
        # thread could leave part of the view behind.
        blanks = [Text()] * (min(self._total, _MOST_HOSTS) - len(slowest))
        return Group(head, _text(self._nodes("running ")), hosts, *blanks)


Progress = JobProgress  # its public name, as `report.Progress`


def _text(pieces: list[Piece]) -> Text:
    pairs = ((piece, "") if isinstance(piece, str) else piece for piece in pieces)
    styled = ((visible(text), STYLES[tone]) for text, tone in pairs)
    return Text.assemble(*styled, no_wrap=True, overflow="ellipsis")
