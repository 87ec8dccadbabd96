"""Package versions, ordered as dpkg and rpm order them."""

from __future__ import annotations

import re
from itertools import zip_longest
from typing import Any


class Version(str):
    """A package's version. It is text that compares with other text as its manager would."""

    __slots__ = ()

    def _against(self, other: str) -> int:
        raise NotImplementedError("a version comes from Packages, which knows its manager")

    def is_one_of(self, wanted: str) -> bool:
        """Whether it is `wanted`, which may leave out the epoch and the release."""
        bare = self.partition(":")[2] or str(self)
        forms = {str(self), bare}
        return wanted in forms | {form.rpartition("-")[0] for form in forms}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str) and self._against(other) == 0

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __lt__(self, other: str) -> bool:
        return self._against(other) < 0

    def __le__(self, other: str) -> bool:
        return self._against(other) <= 0

    def __gt__(self, other: str) -> bool:
        return self._against(other) > 0

    def __ge__(self, other: str) -> bool:
        return self._against(other) >= 0

    __hash__ = str.__hash__


class DebVersion(Version):
    __slots__ = ()

    def _against(self, other: str) -> int:
        (epoch, *mine), (other_epoch, *theirs) = _parts(self), _parts(other)
        if epoch != other_epoch:
            return _sign(epoch, other_epoch)
        for one, two in zip(mine, theirs, strict=True):
            for pair in zip_longest(_deb_runs(one), _deb_runs(two), fillvalue=([0], 0)):
                if order := _sign(*pair):
                    return order
        return 0


class RpmVersion(Version):
    __slots__ = ()

    def _against(self, other: str) -> int:
        sides = _parts(self), _parts(other)
        # As in a dependency, a version without a release is any release of it.
        count = 3 if all(release for _, _, release in sides) else 2
        return _sign(*([e, _rpm_runs(v), _rpm_runs(r)][:count] for e, v, r in sides))


def _parts(version: str) -> tuple[int, str, str]:
    """The epoch, the version itself and the release."""
    if not isinstance(version, str):
        raise TypeError(f"a version compares with text, not {type(version).__name__}")
    found = re.fullmatch(r"(?:(\d+):)?(.*?)(?:-([^-]*))?", version, re.S)
    assert found is not None
    return int(found[1] or 0), found[2], found[3] or ""


def _deb_runs(part: str) -> list[tuple[list[int], int]]:
    """A tilde sorts before the end of the text, then come letters, then everything else."""
    return [
        ([-1 if c == "~" else ord(c) + 256 * (not c.isalpha()) for c in text] + [0], int(n or 0))
        for text, n in re.findall(r"(\D*)(\d*)", part)
    ]


def _rpm_runs(part: str) -> list[tuple[int, Any]]:
    """A tilde sorts before the end of the text, then come a caret, letters and numbers."""
    runs = re.findall(r"[~^]|[0-9]+|[A-Za-z]+", part)
    ranks = {"~": -1, "^": 1}
    return [(3, int(r)) if r.isdigit() else (ranks.get(r, 2), r) for r in runs] + [(0, "")]


def _sign(one: Any, two: Any) -> int:
    return int(one > two) - int(one < two)
