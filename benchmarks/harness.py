"""Timing two ways of doing the same work, turn and turn about, and checking they agree."""

import gc
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Row:
    """One comparison. Lower is better for `ours` and `theirs`, which share a unit."""

    work: str
    ours: float
    peer: str
    theirs: float
    at_least: float | None = None  # target: this many times better than the peer
    within: float | None = None  # target: at most this many times the floor
    unit: str = "s"

    @property
    def met(self) -> bool | None:
        if self.at_least is not None:
            return self.theirs / self.ours >= self.at_least
        if self.within is not None:
            return self.ours / self.theirs <= self.within
        return None


def compare(
    work: str,
    ours: Callable[[], Any],
    peer: str,
    theirs: Callable[[], Any],
    *,
    at_least: float | None = None,
    within: float | None = None,
    rounds: int = 5,
    clock: Callable[[], float] = time.perf_counter,
) -> Row:
    """Each side's best time for one call. Both must return equal answers."""
    sides = (ours, theirs)
    answers, calls, best = [], [], []
    for side in sides:
        began = clock()
        answers.append(side())
        best.append(clock() - began)
    if answers[0] != answers[1]:
        raise AssertionError(f"{work}: hostloom and {peer} disagree")
    del answers
    # Short calls are timed in batches of about 50 ms, so that the clock's cost is lost in them.
    for side, first in zip(sides, best, strict=True):
        warm = first if first > 0.05 else min(_per_call(side, 3, clock) for _ in range(3))
        calls.append(max(1, int(0.05 / max(warm, 1e-7))))
    for _ in range(rounds):
        for index, side in enumerate(sides):
            gc.collect()
            best[index] = min(best[index], _per_call(side, calls[index], clock))
    return Row(work, best[0], peer, best[1], at_least, within)


def _per_call(side: Callable[[], Any], calls: int, clock: Callable[[], float]) -> float:
    began = clock()
    for _ in range(calls):
        side()
    return (clock() - began) / calls
