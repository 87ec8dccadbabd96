"""OpenSSH's host patterns: `*`, `?`, and `!` to exclude."""

import fnmatch
import re
from collections.abc import Callable, Sequence

is_pattern = re.compile(r"[*?!]").search


def matcher(patterns: Sequence[str]) -> Callable[[str], object]:
    """A test that holds for a name that fits some pattern and no excluding one."""
    wanted = _any([pattern for pattern in patterns if not pattern.startswith("!")])
    if barred := [pattern[1:] for pattern in patterns if pattern.startswith("!")]:
        excluded = _any(barred)
        return lambda name: wanted(name) and not excluded(name)
    return wanted


def _any(patterns: Sequence[str]) -> Callable[[str], object]:
    # Brackets are literal here, as in [host]:2222.
    choices = (fnmatch.translate(pattern.replace("[", "[[]")) for pattern in patterns)
    return re.compile("|".join(choices) or "(?!)").match
