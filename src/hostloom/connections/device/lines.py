"""Splitting a configuration into what is typed at one prompt: a line, or a whole banner."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from hostloom.connections.device.dialects import Dialect

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_QUOTED = re.compile(r'"[^"]*"')
_BANNER = re.compile(r"\s*banner [\w-]+(?: +(\^C|\S)(.*))?")


class ConfigEntry(NamedTuple):
    number: int  # of its first line, from 1
    lines: list[str]


def check_typable(line: object) -> None:
    if not isinstance(line, str):
        raise TypeError(f"a device takes text, not {type(line).__name__}")
    if _CONTROL.search(line):
        raise ValueError(
            "a line for a device can't hold a line break, a tab or another control character: "
            "the device would act on it as a key"
        )


def typable_entries(lines: str | Iterable[str], dialect: Dialect) -> list[ConfigEntry]:
    """The entries of a text or of several, or an error if one can't be typed."""
    split: list[str] = []
    for text in [lines] if isinstance(lines, str) else lines:
        split += (
            re.split(r"\r?\n", text.removeprefix("\ufeff")) if isinstance(text, str) else [text]
        )
    for line in split:
        check_typable(line)
    found = list(entries(split, dialect.banners))
    for number, (line, *_) in () if dialect.question_mark else found:
        if "?" in _QUOTED.sub("", line) and not line.lstrip().startswith(("#", "!")):
            raise ValueError(
                f"line {number} of the configuration has a ?, which the device would take for a "
                "request for help; put the value in double quotes, or say how to type one as "
                "`question_mark` in the connection's `dialect`"
            )
    return found


def entries(lines: Sequence[str], banners: bool = True) -> Iterator[ConfigEntry]:
    """Blank lines are left out, except in a banner. Without `banners`, one is a line like any."""
    numbered = enumerate(lines, 1)
    for number, line in numbered:
        entry = [line]
        if banners and (banner := _BANNER.fullmatch(line.rstrip())):
            end = banner[1] or "EOF"  # Arista's has no delimiter
            closed = end in (banner[2] or "")
            while not closed:
                if (following := next(numbered, None)) is None:
                    raise ValueError(f"the banner on line {number} is never closed with {end}")
                entry.append(following[1])
                closed = end in entry[-1] if banner[1] else entry[-1].strip() == end
        if line.strip():
            yield ConfigEntry(number, entry)
