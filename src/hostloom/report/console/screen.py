"""Lines for a terminal. They go out as segments, so rich never reads markup in them."""

from collections.abc import Collection, Mapping
from itertools import islice

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from hostloom.graph.draw.drawing import visible
from hostloom.report.overview import TONES
from hostloom.report.pieces import CUT, PIECE, whole_lines
from hostloom.report.text import diff_lines, inert, is_diff, name_hosts, tally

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
_LONGEST_LINE, _LONGEST_COLOURED = 2000, 20_000


def tallied(totals: Mapping[str, int], tones: Mapping[str, str] = TONES) -> list[Piece]:
    """Such as "7 ok, 2 failed", each part in its tone."""
    pieces: list[Piece] = []
    for status, phrase in tally(totals).items():
        pieces += (", ", (phrase, tones[status] if totals[status] else "quiet"))
    return pieces[1:]


class Screen:
    """Collects a report's lines and prints them together, with control characters spelled out."""

    def __init__(self, console: Console) -> None:
        self.console = console
        self.was_cut = False  # something was left out, so the report must say how to get it
        self._segments: list[Segment] = []
        self._has_printed = False
        self._waiting = 0  # characters of whole blocks

    def line(self, *pieces: Piece) -> None:
        for piece in pieces:
            text, tone = (piece, "") if isinstance(piece, str) else piece
            self._add(visible(text), tone)
        self._segments.append(Segment.line())

    def gap(self) -> None:
        if self._segments or self._has_printed:
            self.line()

    def heading(self, title: str) -> None:
        self.gap()
        self.line((title, "strong"))

    def block(self, text: str, indent: int, *, most: int, name: str = "", tone: str = "") -> None:
        """Up to `most` lines of text, indented so that none can pass for the report's own."""
        for line, part in islice(diff_lines(name, inert(text)), most):
            shown = self.fit(line.expandtabs(), _LONGEST_LINE)
            self.line(" " * indent if line else "", (shown, part or tone))
        left = text.count("\n") + (not text.endswith("\n")) - most
        if left > 0 and text.endswith(CUT):  # nobody has counted the rest
            self.was_cut = True
            self.line(" " * indent, ("... many more lines", "quiet"))
        else:
            self.more(left, "line", indent)

    def whole_block(self, text: str, indent: int) -> None:
        """All of a text, indented. It is printed as it goes, and coloured only if it is short."""
        if len(text) < _LONGEST_COLOURED and is_diff("", text):
            for line, part in diff_lines("", inert(text)):
                self.line(" " * indent if line else "", (line.expandtabs(), part))
            return
        margin = "\n" + " " * indent
        for piece in whole_lines(text):
            lines = inert(piece).removesuffix("\n").expandtabs()
            indented = margin + lines.replace("\n", margin) + "\n"
            for _ in range(2):  # empty lines get no indent; each pass takes every other of a run
                indented = indented.replace(margin + "\n", "\n\n")
            self._add(indented[1:], "")
            self._waiting += len(piece)
            if self._waiting >= PIECE:
                self.print()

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
        self._segments, self._waiting, self._has_printed = [], 0, True

    def _add(self, text: str, tone: str) -> None:
        encoding = self.console.encoding
        text = text.encode(encoding, "backslashreplace").decode(encoding)
        self._segments.append(Segment(text, Style.parse(STYLES[tone])))
