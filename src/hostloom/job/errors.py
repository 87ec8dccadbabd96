"""The errors that a job raises, or records for a host."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

# "needs_hosts": it has no fleet, and lacks what hosts could give.
# "needs_mode": it has changes, and was given neither `DryRun` nor `Apply`.
RefusalKind = Literal["needs_hosts", "needs_mode"]


class JobRefusedError(ValueError):
    """The job was refused before anything ran. `problems` has a line for each reason."""

    def __init__(self, problems: Iterable[str], kinds: Iterable[RefusalKind] = ()) -> None:
        self.problems = list(problems)
        self.kinds = frozenset(kinds)  # for a caller that has advice of its own to give
        super().__init__(self.problems)

    def __str__(self) -> str:
        advice = "pass changes=DryRun() to see the changes, or Apply() to make them"
        return "\n".join([*self.problems, advice] if "needs_mode" in self.kinds else self.problems)


class WayOn(NamedTuple):
    """One thing to do about a refusal: its purpose, and the options of `Apply` that do it."""

    purpose: str  # follows "To", as in "start afresh"
    options: Mapping[str, object]


class RolloutRefusedError(JobRefusedError):
    """Refused for what an earlier run left in `journal`. Each of `ways_on` gets past that."""

    def __init__(
        self, problems: Iterable[str], ways_on: Iterable[WayOn] = (), journal: Path | None = None
    ) -> None:
        super().__init__(problems)
        self.ways_on = list(ways_on)
        self.journal = journal
        self.mask: Callable[[str], str] = str  # the job's, for a caller that quotes its request

    def __str__(self) -> str:
        advice = (
            f"To {purpose}, pass {', '.join(f'{key}={value!r}' for key, value in options.items())}"
            for purpose, options in self.ways_on
        )
        return "\n".join([*self.problems, *advice])


class JournalError(ValueError):
    """A journal can't be opened, trusted or written."""


class JournalInUseError(JournalError):
    """Another run has the journal open."""


class VerdictError(Exception):
    """A verdict failed after a change, which was then undone."""


class UndoError(Exception):
    """An undo failed. Its cause is the undo's own error."""


class EarlierRunError(Exception):
    """What an earlier run left in the journal keeps this one from going on with the host."""
