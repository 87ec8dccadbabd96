"""The lines that differ between two values."""

import json
from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Any

# difflib can take cubic time, so it gets only the stretches between lines that occur once in each
# text. A stretch of more pairs of lines than this is shown as replaced.
_MOST_PAIRS = 250_000


def line_diff(old: Any, new: Any) -> str:
    """Removed and added lines, each run of them under `@@` and the line that it is indented below.

    It has no line numbers and no other context, so one edit reads the same in every host's file.
    """
    before, after = _lines(old), _lines(new)
    parents = {"-": _parents(before), "+": _parents(after)}
    diff: list[str] = []
    heading = ""
    for sign, place in _edits(before, after):
        parent = parents[sign][place]
        if parent != heading and diff[-1:] != [sign + parent]:
            diff.append(f"@@ {parent}".rstrip())
        heading = parent
        diff.append(sign + (before if sign == "-" else after)[place])
    return "\n".join(diff) + "\n"


def _edits(before: list[str], after: list[str]) -> Iterator[tuple[str, int]]:
    """Each is a minus with a place in `before`, or a plus with one in `after`."""
    anchors = [(-1, -1), *_anchors(before, after), (len(before), len(after))]
    for (a, b), (a_end, b_end) in pairwise(anchors):
        a, b = a + 1, b + 1
        while a < a_end and b < b_end and before[a] == after[b]:
            a, b = a + 1, b + 1
        while a < a_end and b < b_end and before[a_end - 1] == after[b_end - 1]:
            a_end, b_end = a_end - 1, b_end - 1
        steps: Sequence[tuple[str, int, int, int, int]] = [("", 0, a_end - a, 0, b_end - b)]
        if 0 < (a_end - a) * (b_end - b) <= _MOST_PAIRS:
            steps = SequenceMatcher(None, before[a:a_end], after[b:b_end]).get_opcodes()
        for tag, start, end, new_start, new_end in steps:
            if tag != "equal":
                yield from (("-", a + place) for place in range(start, end))
                yield from (("+", b + place) for place in range(new_start, new_end))


def _anchors(before: list[str], after: list[str]) -> list[tuple[int, int]]:
    """Of the lines that occur once in each, the most that are in the same order, by place."""
    in_before, in_after = Counter(before), Counter(after)
    places = {line: b for b, line in enumerate(after) if in_after[line] == in_before[line] == 1}
    ends: list[int] = []  # for each length of run, the least place in `after` where one ends
    runs: list[Any] = []  # those runs, each as its last pair and the run before that
    for a, line in enumerate(before):
        if (b := places.get(line)) is not None:
            length = bisect(ends, b)
            run = ((a, b), runs[length - 1] if length else None)
            ends[length : length + 1], runs[length : length + 1] = [b], [run]
    pairs, last = [], runs[-1] if runs else None
    while last:
        pair, last = last
        pairs.append(pair)
    return pairs[::-1]


def _parents(lines: list[str]) -> list[str]:
    """For each line, the nearest before it that is indented less, or ""."""
    parents: list[str] = []
    above: list[tuple[int, str]] = []
    for line in lines:
        indent = len(line) - len(line.lstrip())
        if line.strip():
            while above and above[-1][0] >= indent:
                above.pop()
        parents.append(above[-1][1] if above else "")
        if line.strip():
            above.append((indent, line))
    return parents


def _lines(data: Any) -> list[str]:
    return data.split("\n") if isinstance(data, str) else list(_flattened(data, ""))


def _flattened(data: Any, path: str) -> Iterator[str]:
    """A line for each leaf. An item's place in a list is left out: one insertion moves them all."""
    label = f"{path}: " if path else ""
    if isinstance(data, dict) and data:
        for key in sorted(data):
            name = (
                key if key.replace("-", "_").isidentifier() else json.dumps(key, ensure_ascii=False)
            )
            yield from _flattened(data[key], f"{path}.{name}" if path else name)
    elif isinstance(data, list) and data:
        for item in data:
            yield f"{path}[]: {json.dumps(item, ensure_ascii=False, sort_keys=True)}"
    elif isinstance(data, str) and "\n" in data:
        yield label.rstrip()
        yield from ("  " + line for line in data.split("\n"))
    else:
        yield label + json.dumps(data, ensure_ascii=False)
