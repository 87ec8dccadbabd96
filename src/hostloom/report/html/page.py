"""A result as one HTML page that needs no other file and no network."""

from __future__ import annotations

import json
from base64 import b64encode
from collections import Counter
from dataclasses import replace
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import TYPE_CHECKING, Any, TextIO

from jinja2 import Environment, StrictUndefined, Template
from markupsafe import Markup

from hostloom.report.html.timeline import timeline_of
from hostloom.report.overview import (
    MEANINGS,
    TONES,
    Overview,
    by_state,
    frames_of,
    reason_of,
    totals_of,
)
from hostloom.report.record import RunRecord, record_of
from hostloom.report.text import count, diff_lines, duration, inert, name_hosts, spoken, tally
from hostloom.report.values import as_text

if TYPE_CHECKING:
    from hostloom.graph.draw.drawing import Drawing
    from hostloom.job.result import JobResult

# The sections above the table stop here; the table and its rows' details hold everything.
_MOST_GROUPS, _MOST_WAVES = 30, 500
_LARGEST_EXACT = 2**53  # in JavaScript


def write_html(result: JobResult | RunRecord, file: TextIO, *, title: str) -> None:
    """The page. Hosts are in it as data, and its script shows a hundred rows at a time."""
    record = record_of(result)
    overview = Overview(record)
    script = _asset("report.js")
    row_of = {host: row for row, host in enumerate(record.hosts)}
    table = {"columns": _columns(overview), "tones": TONES, **_withheld(overview, row_of)}
    data = json.dumps(table, separators=(",", ":"), check_circular=False)
    page = _template().render(
        title=record.mask(title),
        record=record,
        overview=overview,
        most=_MOST_GROUPS,
        waves=overview.waves[-_MOST_WAVES:],
        rows=lambda hosts: ",".join([str(row_of[host]) for host in hosts]),
        timeline=timeline_of(overview),
        graph=Markup(_marked_graph(overview).to_svg()),
        style=Markup(_asset("report.css")),
        script=Markup(script),
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        # Without a `<`, nothing in the data can end its element or open a comment.
        data=Markup(data.replace("<", "\\u003c")),
    )
    # In ASCII, the page reads the same whatever encoding the file was opened with.
    file.write(page.encode("ascii", "xmlcharrefreplace").decode())


def _asset(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")


@cache
def _template() -> Template:
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=lambda value: inert(value) if type(value) is str else value,
    )
    helpers = (
        by_state,
        count,
        diff_lines,
        duration,
        frames_of,
        inert,
        name_hosts,
        reason_of,
        spoken,
        tally,
    )
    environment.globals.update({helper.__name__: helper for helper in helpers})
    environment.globals.update(TONES=TONES, MEANINGS=MEANINGS)
    return environment.from_string(_asset("report.html"))


def _marked_graph(overview: Overview) -> Drawing:
    record = overview.record
    statuses: dict[str | None, list[str]] = {}
    for failure in record.failures.values():
        statuses.setdefault(failure.node, []).append(failure.status)
    notes = {node: list(tally(totals_of(found)).values()) for node, found in statuses.items()}
    for node, number in Counter([finding.node for finding in record.findings]).items():
        notes.setdefault(node, []).append(count(number, "finding"))
    if record.shared_failure:
        notes[record.shared_failure.node] = [spoken(record.shared_failure.status)]
    drawing = record.drawing()
    boxes = (
        replace(box, detail=record.mask(box.detail), trouble=", ".join(notes.get(box.name, ())))
        for box in drawing.boxes
    )
    return replace(drawing, boxes=tuple(boxes))


def _columns(overview: Overview) -> list[dict[str, Any]]:
    """The table. A column's `cells` are in host order, and null where there is none."""
    record, hosts = overview.record, overview.record.hosts
    columns = [
        _column("host", "host", [inert(host) for host in hosts]),
        _column("status", "status", list(overview.record.hosts.values())),
    ]
    for name, values in record.columns.items():
        cells = [_cell(values[host]) if host in values else None for host in hosts]
        columns.append(_column(name, "verdict" if name in record.verdicts else "value", cells))
    for name, states in record.changes.items():
        if None not in states:
            columns.append(_column(name, "status", [states.get(host) for host in hosts]))
    times = [round(overview.running_time(h), 3) if h in record.spans else None for h in hosts]
    columns.append(_column("time", "time", times))
    trouble = {host: inert(overview.findings_text(host)) for host in overview.findings}
    for host, failure in overview.failures.items():
        error = inert(": ".join(filter(None, (failure.node, failure.message))))
        trouble[host] = f"{error}\n{trouble[host]}" if host in trouble else error
    if trouble.keys() - {None}:
        columns.append(_column("trouble", "value", [trouble.get(host) for host in hosts]))
    return columns


def _withheld(overview: Overview, row_of: dict[str, int]) -> dict[str, Any]:
    """For the rows' details. Each distinct argument is in `blocks` once, however many get it."""
    places: dict[tuple[str, str, str], int] = {}
    groups = [
        {
            "rows": [row_of[host] for host in hosts],
            "arguments": [places.setdefault((change, *given), len(places)) for given in arguments],
        }
        for change, found in overview.withheld.items()
        for arguments, hosts in found
    ]
    blocks = [
        (inert(f"{change}({name})"), list(diff_lines(name, inert(text))))
        for change, name, text in places
    ]
    return {"withheld": groups, "blocks": blocks}


def _column(name: str, kind: str, cells: list[Any]) -> dict[str, Any]:
    return {"name": inert(name), "kind": kind, "cells": cells}


def _cell(data: object) -> object:
    """Numbers stay numbers, to sort as such."""
    if isinstance(data, float) or (isinstance(data, int) and abs(data) < _LARGEST_EXACT):
        return data
    return inert(as_text(data))
