"""The parts of a drawing: boxes, arrows and their labels."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

Kind = Literal["input", "node", "verdict", "change"]

# Fill and outline by kind; a box in trouble has its own.
_COLOURS = {
    "input": ("#ffffff", "#8c959f"),
    "node": ("#eef4ff", "#4a72c4"),
    "verdict": ("#eafaf0", "#2b8a57"),
    "change": ("#fff4e0", "#b9770e"),
    "trouble": ("#ffebe9", "#cf222e"),
}


def visible(text: str) -> str:
    """`text` with each character that doesn't print, line ends too, spelled as Python would."""
    if text.isprintable():
        return text
    return re.sub(r"[^ -~]", lambda found: repr(found[0])[1:-1], text)


@dataclass(frozen=True)
class Box:
    """A node or an input. `detail` is usually its type, and `trouble` what went wrong in it."""

    name: str
    kind: Kind
    detail: str = ""
    per_host: bool = False
    stage: int | None = None
    output: bool = False
    overridden: bool = False
    trouble: str = ""
    each: str = ""  # the source whose items it runs for

    @property
    def lines(self) -> list[str]:
        """The label: the name, then what kind of thing it is, then its trouble."""
        notes = (
            self.kind if self.kind in ("verdict", "change") else "",
            self.detail,
            self.each and f"for each of {self.each}",
            "per host" if self.per_host and self.stage is None else "",
            "overridden" if self.overridden else "",
        )
        below = (", ".join(filter(None, notes)), self.trouble)
        return [visible(line) for line in (self.name, *filter(None, below))]

    @property
    def look(self) -> str:
        return "trouble" if self.trouble else self.kind

    @property
    def colours(self) -> tuple[str, str]:
        return _COLOURS[self.look]

    @property
    def band(self) -> str:
        """The title of the stage that the box is drawn in, or "" outside any."""
        return f"stage {self.stage}, per host" if self.per_host and self.stage is not None else ""


@dataclass(frozen=True)
class Arrow:
    """`target` reads `source`; with `gathers` from every host, with `collects` for every item."""

    source: str
    target: str
    gathers: bool = False
    collects: bool = False

    @property
    def label(self) -> str:
        return "all hosts" if self.gathers else "all items" if self.collects else ""
