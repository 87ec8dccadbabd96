"""A graph as boxes and arrows, and its text in Mermaid, DOT and SVG."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from hostloom.graph.draw.boxes import Arrow, Box, Kind, visible

__all__ = ["Arrow", "Box", "Drawing", "Kind", "visible"]

_MERMAID_SHAPES = {"input": "([%s])", "node": "(%s)", "verdict": "{{%s}}", "change": "[[%s]]"}
_DOT_SHAPES = {"input": "ellipse", "node": "box", "verdict": "hexagon", "change": "component"}
# Mermaid reads labels as Markdown with HTML, where an underscore is plain only inside a word.
_MERMAID_MARKUP = r"[^\w .,\[\]]|(?<![^\W_])_|_(?![^\W_])"


@dataclass(frozen=True)
class Drawing:
    """A picture of a graph. Outputs have a heavy outline, and overridden nodes a dashed one."""

    boxes: tuple[Box, ...]
    arrows: tuple[Arrow, ...]

    def to_mermaid(self) -> str:
        """A Mermaid flowchart."""
        ids = self._ids()
        lines = ["flowchart LR"]
        for number, (band, boxes) in enumerate(self._bands().items()):
            drawn = [f"{ids[box.name]}{_mermaid_shape(box)}:::{box.look}" for box in boxes]
            if band:
                drawn = [f'subgraph s{number}["{band}"]', *(f"  {line}" for line in drawn), "end"]
            lines += drawn
        for arrow in self.arrows:
            link = f"== {arrow.label} ==>" if arrow.label else "-->"
            lines.append(f"{ids[arrow.source]} {link} {ids[arrow.target]}")
        lines += self._mermaid_styles(ids)
        return "\n  ".join(lines) + "\n"

    def to_dot(self) -> str:
        """Source for Graphviz."""
        ids = self._ids()
        lines = ["digraph {", "rankdir=LR", 'node [fontname="Helvetica"]']
        for number, (band, boxes) in enumerate(self._bands().items()):
            drawn = [f"{ids[box.name]} [{_dot_attributes(box)}]" for box in boxes]
            if band:
                inside = (f"  {line}" for line in (f'label="{band}"', *drawn))
                drawn = [f"subgraph cluster_{number} {{", *inside, "}"]
            lines += drawn
        for arrow in self.arrows:
            style = f' [label="{arrow.label}", penwidth=2.5]' if arrow.label else ""
            lines.append(f"{ids[arrow.source]} -> {ids[arrow.target]}{style}")
        return "\n  ".join(lines) + "\n}\n"

    def to_svg(self) -> str:
        """A finished picture, laid out without Graphviz."""
        from hostloom.graph.draw.svg import render

        return render(self.boxes, self.arrows)

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def _ids(self) -> dict[str, str]:
        # A name appears only in a label, so `end` or `graph` is never taken for a keyword.
        return {box.name: f"n{number}" for number, box in enumerate(self.boxes)}

    def _bands(self) -> dict[str, list[Box]]:
        bands: dict[str, list[Box]] = {}
        for box in self.boxes:
            bands.setdefault(box.band, []).append(box)
        return bands

    def _mermaid_styles(self, ids: dict[str, str]) -> Iterator[str]:
        for look, (fill, stroke) in {box.look: box.colours for box in self.boxes}.items():
            yield f"classDef {look} fill:{fill},stroke:{stroke},color:#1f2328"
        for box in self.boxes:
            if box.output:
                yield f"style {ids[box.name]} stroke-width:3px"
            if box.overridden:
                yield f"style {ids[box.name]} stroke-dasharray:4 3"


def _mermaid_shape(box: Box) -> str:
    lines = (re.sub(_MERMAID_MARKUP, lambda found: f"#{ord(found[0])};", x) for x in box.lines)
    return _MERMAID_SHAPES[box.kind] % f'"{"<br>".join(lines)}"'


def _dot_attributes(box: Box) -> str:
    # Graphviz expands both backslash sequences and entities in a quoted label.
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    label = "\\n".join(line.translate(escapes) for line in box.lines)
    fill, stroke = box.colours
    style = "filled,dashed" if box.overridden else "filled"
    return (
        f'label="{label}", shape={_DOT_SHAPES[box.kind]}, style="{style}", '
        f'fillcolor="{fill}", color="{stroke}", penwidth={2.5 if box.output else 1}'
    )
