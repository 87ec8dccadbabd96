"""The ways in which a lab host misbehaves."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

KINDS = ("slow", "hung", "refusing", "dropping")


@dataclass(frozen=True)
class Fault:
    """How a host misbehaves, on the commands that the glob `on` fits.

    `slow` waits `seconds` before a command. `hung` never begins it. `dropping` carries it out and
    cuts the connection instead of answering. `refusing` turns every login away, whatever `on`.
    """

    kind: str
    on: str = "*"
    seconds: float = 1.0

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"a fault is one of {', '.join(KINDS)}, not {self.kind!r}")

    def applies_to(self, command: str) -> bool:
        return fnmatchcase(command, self.on) or fnmatchcase(command.removeprefix("sudo "), self.on)
