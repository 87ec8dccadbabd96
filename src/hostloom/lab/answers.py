"""Users' own answers to commands."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any


@dataclass(frozen=True)
class Reply:
    """What a command gives. With an `exit_status` of None, the host sends none."""

    stdout: str | bytes = ""
    stderr: str | bytes = ""
    exit_status: int | None = 0


Given = str | bytes | Reply
Answer = Given | Callable[[Any, str], Given | Awaitable[Given]]  # of the host and the command


class Answers:
    """Answers by command or glob, the latest first."""

    def __init__(self) -> None:
        self._answers: list[tuple[str, Answer]] = []

    def add(self, command: str, answer: Answer) -> None:
        if not (isinstance(answer, Given) or callable(answer)):
            raise TypeError("an answer is text, bytes, a Reply, or a function of (host, command)")
        self._answers = [(command, answer), *self._answers]  # the lab's thread may be reading

    def find(self, command: str) -> Answer | None:
        """The latest answer whose command is this one, or is a glob that fits it."""
        for pattern, answer in self._answers:
            if command == pattern or fnmatchcase(command, pattern):
                return answer
        return None
