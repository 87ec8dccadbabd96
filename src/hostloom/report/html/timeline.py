"""When each host ran, reduced to a number of lanes that a page can show."""

from __future__ import annotations

import math
from typing import NamedTuple

from hostloom.report.overview import Overview

_MOST_LANES, _MOST_SLOWEST = 100, 8


class Lane(NamedTuple):
    host: str
    status: str
    seconds: float
    bars: list[tuple[float, float]]  # each span's start and length, in percent of the whole


class Timeline(NamedTuple):
    lanes: list[Lane]  # in order of starting
    hosts_per_lane: int
    slowest: list[Lane]
    median: float
    ticks: list[tuple[float, str]]  # percent and label


def timeline_of(overview: Overview) -> Timeline | None:
    """A lane for the slowest of each run of hosts, so no slow host hides among fast ones."""
    spans = overview.record.spans
    times = {host: overview.running_time(host) for host, found in spans.items() if found}
    if not times:
        return None
    whole = max(0.001, *(spans[host][-1].end for host in times))

    def lane(host: str) -> Lane:
        bars = [
            (100 * span.start / whole, 100 * (span.end - span.start) / whole)
            for span in spans[host]
        ]
        return Lane(host, overview.statuses[host], times[host], bars)

    by_start = sorted(times, key=lambda host: spans[host][0].start)
    size = math.ceil(len(times) / _MOST_LANES)
    runs = (by_start[first : first + size] for first in range(0, len(times), size))
    by_time = sorted(times, key=times.__getitem__, reverse=True)
    return Timeline(
        lanes=[lane(max(run, key=times.__getitem__)) for run in runs],
        hosts_per_lane=size,
        slowest=[lane(host) for host in by_time[:_MOST_SLOWEST]],
        median=times[by_time[len(times) // 2]],
        ticks=_ticks(whole),
    )


def _ticks(whole: float) -> list[tuple[float, str]]:
    power = 10 ** math.floor(math.log10(whole / 7))
    step = next(power * factor for factor in (1, 2, 5, 10) if whole / (power * factor) <= 7.001)
    moments = (step * number for number in range(math.ceil(0.96 * whole / step)))
    return [(100 * moment / whole, f"{moment:g} s") for moment in moments]
