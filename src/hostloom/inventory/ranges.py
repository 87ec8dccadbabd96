"""Ranges in hosts' names: `db[01:03]`, `leaf[1:9:2]` and `rack-[a:f]`, with both ends included."""

import re
from collections.abc import Sequence
from itertools import product
from math import prod

MAX_NAMES = 200_000
TOO_MANY = f"ranges stand for more than the limit of {MAX_NAMES:,} hosts"

_RANGE = re.compile(r"\[([0-9]*|[a-zA-Z]):([0-9]+|[a-zA-Z])(?::([0-9]+))?\]")
_MOST_DIGITS = 18


def count_names(pattern: str) -> int:
    """How many names `expand` would give. It makes none of them."""
    return prod(len(_steps(found)) for found in _RANGE.finditer(pattern))


def expand(pattern: str) -> Sequence[str]:
    """The names that `pattern` stands for. Raises ValueError for a mistaken or a huge range."""
    if "[" not in pattern:
        return (pattern,)
    if count_names(pattern) > MAX_NAMES:
        raise ValueError(TOO_MANY)
    parts: list[Sequence[str]] = []
    done = 0
    for found in _RANGE.finditer(pattern):
        width = len(found[1]) if found[1].startswith("0") else 0
        spell = chr if found[2].isalpha() else f"{{:0{width}}}".format
        parts += ([pattern[done : found.start()]], list(map(spell, _steps(found))))
        done = found.end()
    return ["".join(pieces) for pieces in product(*parts, [pattern[done:]])]


def _steps(found: re.Match[str]) -> range:
    first, last, step = found[1] or "0", found[2], found[3] or "1"
    if max(map(len, (first, last, step))) > _MOST_DIGITS:
        raise ValueError(TOO_MANY)
    if (first.isalpha(), first.isupper()) != (last.isalpha(), last.isupper()):
        raise ValueError(f"the range {found[0]} must be of numbers, or of letters in one case")
    number = ord if last.isalpha() else int
    if number(first) > number(last) or not int(step):
        raise ValueError(f"the range {found[0]} must go upwards")
    return range(number(first), number(last) + 1, int(step))
