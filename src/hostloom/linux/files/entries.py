"""What is at a path, or should be."""

from __future__ import annotations

import hashlib
import posixpath
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

UNDO_LIMIT = 8 * 2**20  # bytes of old content kept for one tree, or for files read together

Kind = Literal["absent", "file", "folder", "link", "special file"]


@dataclass(frozen=True, slots=True)
class PathEntry:
    """A path as a host has it, or as it is wanted. In a wanted one, None means any."""

    path: str
    kind: Kind
    mode: int | None = None
    owner: str | None = None
    group: str | None = None
    digest: str | None = None  # SHA-256 of a file
    size: int | None = None
    target: str | None = None  # of a link
    content: bytes | None = field(default=None, compare=False, repr=False)
    acl: str | None = field(default=None, compare=False)  # of a file that is to go or to come back
    # Only on the host:
    uid: int | None = None
    gid: int | None = None
    hard_links: int | None = None
    # Only wanted:
    source: str | None = None  # the local file that has the content
    validate: str | None = None
    is_secret: bool | None = None

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.path)

    def holding(self, content: bytes) -> PathEntry:
        digest = hashlib.sha256(content).hexdigest()
        return replace(self, content=content, digest=digest, size=len(content))


class Difference(NamedTuple):
    """One path as it is and as it should be."""

    have: PathEntry
    want: PathEntry

    @property
    def replaces(self) -> bool:
        """Whether the thing itself must change, and not just its mode or owner."""
        have, want = self
        return (
            have.kind != want.kind
            or want.digest not in (None, have.digest)
            or want.target not in (None, have.target)
        )

    @property
    def attributes(self) -> dict[str, tuple[str, str]]:
        """Those of mode, owner and group that differ, each as it is and as it should be."""
        have, want = self
        found = {}
        if want.mode not in (None, have.mode):
            found["mode"] = (f"{have.mode or 0:04o}", f"{want.mode:04o}")
        if want.owner not in (None, have.owner, str(have.uid)):
            found["owner"] = (str(have.owner), str(want.owner))
        if want.group not in (None, have.group, str(have.gid)):
            found["group"] = (str(have.group), str(want.group))
        return found

    @property
    def has_work(self) -> bool:
        return self.replaces or bool(self.attributes)

    @property
    def loses_content(self) -> bool:
        return self.have.kind == "file" and self.replaces


def shown(path: str) -> str:
    return path if path.isprintable() else repr(path)
