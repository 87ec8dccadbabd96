"""Reads a repeated flag that takes NAME=VALUE."""

from collections.abc import Sequence

from hostloom.cli.statuses import Refusal
from hostloom.secrets import MASK


def pairs(flag: str, texts: Sequence[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals or not name:
            raise Refusal(f"{flag} takes NAME=VALUE")  # the text may be a password
        if name in found:
            raise Refusal(f"{flag} {name} is given twice")
        if value == MASK:  # pasted from a command that resumes
            raise Refusal(f"{flag} {name}: type its value again, in place of {MASK}")
        found[name] = value
    return found
