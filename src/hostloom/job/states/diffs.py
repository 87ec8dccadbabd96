"""Keeps secrets out of a diff, even those that the job no longer knows."""

from __future__ import annotations

import re
from collections.abc import Callable

from hostloom.secrets import MASK, secrets_under

_SETTING = re.compile(r"""(?<![\w-])([\w-]+)["']?\s*[=:]>?\s*(\S.*)""")


def masked(diff: str, mask: Callable[[str], str]) -> str:
    """Mask the job's secrets, settings named like one, and whatever stood in a secret's place.

    When a password is rotated the job has only the new one. The old one is what follows the same
    start of a line on the removed side.
    """
    lines = [_without_setting(line) for line in mask(diff.rstrip("\n")).split("\n")]
    starts = {
        "".join(line[1:].partition(MASK)[0].split())
        for line in lines
        if line.startswith("+") and MASK in line
    }
    return "\n".join(_hidden(line, starts) if starts else line for line in lines)


def _without_setting(line: str) -> str:
    found = _SETTING.search(line) if line.startswith(("+", "-", " ")) else None
    if found and any(secrets_under({found[1].lstrip("-"): found[2].strip("\"';, \r")})):
        return line[: found.start(2)] + MASK
    return line


def _hidden(line: str, starts: set[str]) -> str:
    if not line.startswith("-") or line.startswith("--- "):
        return line
    seen, longest = "", max(map(len, starts))
    for at, letter in enumerate(line[1:], 1):
        if not letter.isspace():
            if seen in starts:
                return line[:at] + MASK
            if len(seen := seen + letter) > longest:
                break
    return line
