"""How changes reach hosts: `DryRun`, `Apply`, and the waves that an `Apply` makes."""

from __future__ import annotations

import heapq
import math
import os
import re
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction


@dataclass(frozen=True)
class DryRun:
    """Run everything except the changes and what depends on them."""


@dataclass(frozen=True)
class Apply:
    """Make the changes, a wave of hosts at a time.

    `batches` are the waves' sizes, as counts or percentages of the selected hosts; the last
    repeats. The job drains once more than `max_failures` hosts have failed, or had a finding, in
    or after a change. No two hosts of a wave share their value of the key `one_per`. `journal`
    names a file that records every change; with `resume`, the job goes on from it, and tries
    again the unfinished changes of the hosts (or the `once=True` changes) named in `redo`.
    """

    batches: Sequence[int | str] = (1, "100%")
    max_failures: int | str = 0
    one_per: str | None = None
    journal: str | os.PathLike[str] | None = None
    resume: bool = False
    redo: Sequence[str] = ()

    def __post_init__(self) -> None:
        for field, example in (("batches", '(1, "100%")'), ("redo", '("r1",)')):
            given = getattr(self, field)
            if isinstance(given, str | int):
                raise TypeError(f"{field} must be a sequence, such as {example}")
            object.__setattr__(self, field, tuple(given))
        if not self.batches or any(_share(size, 100, "a batch") <= 0 for size in self.batches):
            raise ValueError("batches needs one size or more, each above zero")
        _share(self.max_failures, 100, "max_failures")
        if self.resume and self.journal is None:
            raise ValueError("resume=True needs the journal to resume from")
        if self.redo and not self.resume:
            raise ValueError("redo needs resume=True")

    def sizes(self, hosts: int) -> list[int]:
        """Each batch as a count. A percentage rounds down, but to one host at least."""
        return [max(1, math.floor(_share(size, hosts, "a batch"))) for size in self.batches]

    def budget(self, hosts: int) -> int:
        """How many hosts may fail before the job drains."""
        return math.floor(_share(self.max_failures, hosts, "max_failures"))


def _share(amount: int | str, hosts: int, what: str) -> Fraction:
    if re.fullmatch(r"\d+", str(amount)):
        return Fraction(amount)
    if (
        re.fullmatch(r"\d+(\.\d+)?%", str(amount))
        and (percent := Fraction(str(amount)[:-1])) <= 100
    ):
        return percent * hosts / 100
    raise ValueError(f"{what} must be a count or a percentage such as '10%', not {amount!r}")


class WaitingHosts:
    """The hosts that a rollout has yet to take, in order, one queue for each `one_per` value."""

    def __init__(self, names: Sequence[str], values: Mapping[str, str]) -> None:
        self._values = values
        queues: dict[object, deque[tuple[int, str]]] = {}
        for place, name in enumerate(names):
            queues.setdefault(values.get(name, place), deque()).append((place, name))
        # Ordered by their first hosts, which also makes the list a heap.
        self._queues = list(queues.values())

    def take(self, size: int, held: Mapping[str, str]) -> list[str]:
        """The next wave. Hosts whose value is in `held` are passed over for good."""
        wave: list[str] = []
        used = []
        while self._queues and len(wave) < size:
            queue = heapq.heappop(self._queues)
            name = queue.popleft()[1]
            if self._values.get(name) not in held:
                wave.append(name)
                used.append(queue)
        for queue in filter(None, used):
            heapq.heappush(self._queues, queue)
        return wave
