"""A drawing as SVG: columns from left to right, and a band behind each stage."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from html import escape
from itertools import groupby, pairwise
from unicodedata import east_asian_width

from hostloom.graph.draw.boxes import Arrow, Box

_MARGIN, _HEADING, _COLUMN_GAP, _ROW_GAP, _LINE = 20, 22, 44, 14, 15
_LONGEST_LINE = 44
# Lanes can number boxes times columns. Past this many, arrows take the direct way.
_MOST_LANES = 20_000
_GREY = "#7d8792"


@dataclass(eq=False)
class _Cell:
    """A place in a column: a box, or a lane in which one box's arrows pass by."""

    box: Box | None = None
    lines: list[str] = field(default_factory=list)
    before: list[_Cell] = field(default_factory=list)
    after: list[_Cell] = field(default_factory=list)
    phase: int = 0  # twice the stage when per host, odd when shared; never falls along an arrow
    column: int = 0
    x: float = 0
    y: float = 0  # the centre
    width: float = 0

    @property
    def height(self) -> float:
        return _LINE * len(self.lines) + 14 if self.box else 0


def render(boxes: Sequence[Box], arrows: Sequence[Arrow]) -> str:
    """The drawing as an `<svg>` element, which is also a whole document."""
    cells = {box.name: _Cell(box, [_cut(line) for line in box.lines]) for box in boxes}
    for arrow in arrows:
        cells[arrow.source].after.append(cells[arrow.target])
        cells[arrow.target].before.append(cells[arrow.source])
    ordered = list(TopologicalSorter({c: c.before for c in cells.values()}).static_order())
    _assign_phases(ordered)
    columns = _assign_columns(ordered)
    _add_lanes(ordered, columns)
    width = _place_across(columns)
    height = _place_down(columns)
    gathers = {(cells[a.source], cells[a.target]) for a in arrows if a.label}
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}" '
            f'viewBox="0 0 {width:.0f} {height:.0f}" role="img" aria-label="graph" '
            'font-family="ui-monospace, Menlo, Consolas, monospace" text-anchor="middle">',
            '<rect class="paper" width="100%" height="100%" fill="#ffffff"/>',
            *_bands(columns, height),
            *(part for cell in ordered for part in _arrows(cell, gathers)),
            *(_box(cell, cell.box) for cell in cells.values() if cell.box),
            "</svg>\n",
        ]
    )


def _cut(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else line[: _LONGEST_LINE - 1] + "…"


def _assign_phases(ordered: list[_Cell]) -> None:
    loose = []
    for cell in ordered:
        assert cell.box
        reached = max((source.phase for source in cell.before), default=-1)
        if cell.box.per_host and cell.box.stage is not None:
            cell.phase = max(reached, 2 * cell.box.stage)
        else:
            cell.phase = reached if cell.box.per_host else reached | 1
            if cell.after and not cell.before:
                loose.append((cell, cell.box.per_host))
    # What reads nothing and has no stage stands as near its first reader as its scope allows.
    for cell, per_host in loose:
        first = min(reader.phase for reader in cell.after)
        cell.phase = first if per_host else (first - 1) | 1


def _assign_columns(ordered: list[_Cell]) -> list[list[_Cell]]:
    count = 0
    for _, members in groupby(sorted(ordered, key=lambda c: c.phase), key=lambda c: c.phase):
        phase, first = list(members), count
        for cell in phase:
            cell.column = max([first, *(source.column + 1 for source in cell.before)])
            count = max(count, cell.column + 1)
        for cell in phase:
            if cell.after and not cell.before:
                readers = (reader.column for reader in cell.after if reader.phase == cell.phase)
                cell.column = min(readers, default=count) - 1
    columns: list[list[_Cell]] = [[] for _ in range(count)]
    for cell in ordered:
        columns[cell.column].append(cell)
    return columns


def _add_lanes(ordered: list[_Cell], columns: list[list[_Cell]]) -> None:
    """Lead long arrows between the boxes in their way. One box's arrows share their lanes."""
    reach = {cell: max(r.column for r in cell.after) for cell in ordered if cell.after}
    if sum(last - cell.column - 1 for cell, last in reach.items()) > _MOST_LANES:
        return
    for cell in ordered:
        cell.before = []
    for cell, last in reach.items():
        readers, cell.after = cell.after, []
        route = [cell, *(_Cell(column=column) for column in range(cell.column + 1, last))]
        for lane in route[1:]:
            columns[lane.column].append(lane)
        exits = ((route[reader.column - cell.column - 1], reader) for reader in readers)
        for source, target in (*pairwise(route), *exits):
            source.after.append(target)
            target.before.append(source)


def _place_across(columns: list[list[_Cell]]) -> float:
    x: float = _MARGIN
    for column in columns:
        width = max(108, *(_width(cell.lines) for cell in column))
        for cell in column:
            cell.x, cell.width = x, width
        x += width + _COLUMN_GAP
    return max(x - _COLUMN_GAP, 0) + _MARGIN


def _width(lines: list[str]) -> float:
    sizes = (sum(2 if east_asian_width(c) in "WF" else 1 for c in line) for line in lines)
    return 26 + max((size * (6.7 if row else 7.9) for row, size in enumerate(sizes)), default=0)


def _place_down(columns: list[list[_Cell]]) -> float:
    """Sweep to and fro, moving each cell level with its neighbours, which untangles arrows."""
    for sweep in range(7):
        for column in columns[::-1] if sweep % 2 else columns:
            for cell in column:
                if neighbours := cell.after if sweep % 2 else cell.before:
                    cell.y = sum(other.y for other in neighbours) / len(neighbours)
            column.sort(key=lambda cell: cell.y)
            _spread(column)
    cells = [cell for column in columns for cell in column]
    heading = _HEADING if any(cell.box and cell.box.band for cell in cells) else 0
    shift = _MARGIN + heading - min((cell.y - cell.height / 2 for cell in cells), default=0)
    for cell in cells:
        cell.y += shift
    return max((cell.y + cell.height / 2 for cell in cells), default=0) + _MARGIN


def _spread(column: list[_Cell]) -> None:
    """Part overlapping cells with the least movement: each run that touches moves as one."""
    offsets = [0.0]
    for upper, lower in pairwise(column):
        offsets.append(offsets[-1] + (upper.height + lower.height) / 2 + _ROW_GAP)
    runs: list[tuple[float, int]] = []  # the sum of the tops that its cells want, and their number
    for cell, offset in zip(column, offsets, strict=True):
        total, size = cell.y - offset, 1
        while runs and runs[-1][0] / runs[-1][1] > total / size:
            above = runs.pop()
            total, size = total + above[0], size + above[1]
        runs.append((total, size))
    tops = (total / size for total, size in runs for _ in range(size))
    for cell, offset, top in zip(column, offsets, tops, strict=True):
        cell.y = top + offset


def _bands(columns: list[list[_Cell]], height: float) -> Iterator[str]:
    boxes = [cell for column in columns for cell in column if cell.box]
    if not any(cell.box and cell.box.band for cell in boxes):
        return
    for _, members in groupby(boxes, key=lambda cell: cell.phase):
        phase = list(members)
        left, right = phase[0].x - 12, phase[-1].x + phase[-1].width + 12
        title = max(cell.box.band for cell in phase if cell.box)
        if title:
            yield (
                f'<rect class="band" x="{left:.0f}" y="6" width="{right - left:.0f}" '
                f'height="{height - 12:.0f}" rx="8" fill="#f3f5f8"/>'
            )
        yield _text(title or "shared", (left + right) / 2, 26, "note")


def _arrows(source: _Cell, gathers: set[tuple[_Cell, _Cell]]) -> Iterator[str]:
    waiting = [source]
    while waiting:
        cell = waiting.pop()
        for target in cell.after:
            x, end = cell.x + cell.width, target.x - (7 if target.box else 0)
            middle, y = f"{(x + end) / 2:.0f}", f"{target.y:.0f}"
            path = f"M{x:.0f} {cell.y:.0f}C{middle} {cell.y:.0f} {middle} {y} {end:.0f} {y}"
            if target.box:
                yield f'<path d="M{end:.0f} {y}v-4l7 4-7 4z" fill="{_GREY}"/>'
            else:
                path += f"h{target.width:.0f}"
                waiting.append(target)
            weight = 3.5 if (source, target) in gathers else 1.2
            yield f'<path d="{path}" fill="none" stroke="{_GREY}" stroke-width="{weight}"/>'


def _box(cell: _Cell, box: Box) -> str:
    top = cell.y - cell.height / 2
    fill, stroke = box.colours
    radius = {"input": 16, "change": 0}.get(box.kind, 6)
    dashes = ' stroke-dasharray="4 3"' if box.overridden else ""
    roles = ["name", *["note"] * (len(cell.lines) - 1)]
    if box.trouble:
        roles[-1] = "alarm"
    texts: Iterable[str] = (
        _text(line, cell.x + cell.width / 2, top + 19 + _LINE * row, role)
        for row, (line, role) in enumerate(zip(cell.lines, roles, strict=True))
    )
    return (
        f'<g class="box {box.look}"><title>{escape(": ".join(box.lines))}</title>'
        f'<rect x="{cell.x:.0f}" y="{top:.0f}" width="{cell.width:.0f}" height="{cell.height}" '
        f'rx="{radius}" fill="{fill}" stroke="{stroke}" '
        f'stroke-width="{2.5 if box.output else 1}"{dashes}/>{"".join(texts)}</g>'
    )


def _text(text: str, x: float, y: float, role: str) -> str:
    size, fill = {"name": (13, "#1f2328"), "note": (11, "#59636e"), "alarm": (11, "#cf222e")}[role]
    place = f'x="{x:.0f}" y="{y:.0f}"'
    return f'<text class="{role}" {place} font-size="{size}" fill="{fill}">{escape(text)}</text>'
