"""Lines for a terminal. They go out as segments, so rich never reads markup in them."""

from collections.abc import Collection, Mapping

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from hostloom.graph.draw.drawing import visible
from hostloom.report.overview import TONES
from hostloom.report.text import diff_lines, inert, name_hosts, tally

Piece = str | tuple[str, str]  # text, perhaps with its tone

STYLES = {
    "": "none",
    "good": "green",
    "warn": "yellow",
    "bad": "red",
    "unsure": "bold magenta",
    "quiet": "dim",
    "strong": "bold",
    "name": "cyan",
    "added": "green",
    "removed": "red",
    "hunk": "cyan",
}
_LONGEST_LINE = 2000


def tallied(totals: Mapping[str, int]) -> list[Piece]:
    """Such as "7 ok, 2 failed", each part in its tone."""
    pieces: list[Piece] = []
    for status, phrase in tally(totals).items():
        pieces += (", ", (phrase, TONES[status]))
    return pieces[1:]


class Screen:
    """Collects a report and prints it at once. Control characters in it are spelled out."""

    def __init__(self, console: Console) -> None:
        self.console = console
        self.was_cut = False  # something was left out, so the report must say how to get it
        self._segments: list[Segment] = []

    def line(self, *pieces: Piece) -> None:
        encoding = self.console.encoding
        for piece in pieces:
            text, tone = (piece, "") if isinstance(piece, str) else piece
            text = visible(text).encode(encoding, "backslashreplace").decode(encoding)
            self._segments.append(Segment(text, Style.parse(STYLES[tone])))
        self._segments.append(Segment.line())

    def gap(self) -> None:
        if self._segments:
            self.line()

    def heading(self, title: str) -> None:
        self.gap()
        self.line((title, "strong"))

    def block(
        self, text: str, indent: int, *, most: int | None, name: str = "", tone: str = ""
    ) -> None:
        """Up to `most` lines of text, indented so that none can pass for the report's own."""
        lines = list(diff_lines(name, inert(text)))
        for line, part in lines[:most]:
            shown = line if most is None else self.fit(line, _LONGEST_LINE)
            self.line(" " * indent if line else "", (shown.expandtabs(), part or tone))
        if most is not None:
            self.more(len(lines) - most, "line", indent)

    def labelled(
        self, label: list[Piece], text: str, indent: int, most: int, name: str = ""
    ) -> None:
        """A value beside its label, or under it when it has several lines."""
        if "\n" in text:
            self.line(" " * indent, *label)
            self.block(text, indent + 2, most=most, name=name)
        else:
            self.line(" " * indent, *label, "  ", self.fit(text or '""', _LONGEST_LINE))

    def more(self, number: int, noun: str, indent: int = 2) -> None:
        """Say that `number` things were left out, if any were."""
        if number > 0:
            self.was_cut = True
            self.line(" " * indent, (f"... {number:,} more {noun}{'s' * (number > 1)}", "quiet"))

    def hosts(self, names: Collection[str], limit: int = 6) -> str:
        self.was_cut |= len(names) > limit
        return name_hosts(names, limit)

    def fit(self, text: str, width: int) -> str:
        """`text` on one line of at most `width` cells."""
        shown = visible(text[: 4 * width])
        if len(text) <= 4 * width and cell_len(shown) <= width:
            return shown
        self.was_cut = True
        return set_cell_size(shown, width - 3) + "..."

    def say_if_cut(self, remedy: str) -> None:
        if self.was_cut:
            self.line((f"Shortened to fit. {remedy}", "quiet"))

    def print(self) -> None:
        self.console.print(Segments(self._segments), soft_wrap=True, end="")
