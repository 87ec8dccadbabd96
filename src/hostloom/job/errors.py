"""The errors that a job raises, or records for a host."""

from collections.abc import Iterable


class JobRefusedError(ValueError):
    """The job was refused before anything ran. `problems` has a line for each reason."""

    def __init__(self, problems: Iterable[str]) -> None:
        self.problems = list(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(self.problems)


class JournalError(ValueError):
    """A journal can't be opened, trusted or written."""


class VerdictError(Exception):
    """A verdict failed after a change, which was then undone."""


class UndoError(Exception):
    """An undo failed. Its cause is the undo's own error."""


class EarlierRunError(Exception):
    """What an earlier run left in the journal keeps this one from going on with the host."""
