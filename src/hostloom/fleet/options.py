"""A run's deadlines, as a user sets them."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class RunOptions:
    """Deadlines in seconds. None leaves one unset; `math.inf` lifts a runner's default."""

    per_host_timeout: float | None = None  # from the host's start
    timeout: float | None = None  # from the run's start

    def __post_init__(self) -> None:
        for name, seconds in vars(self).items():
            if seconds is None:
                continue
            if isinstance(seconds, bool) or not isinstance(seconds, int | float):
                raise TypeError(f"{name} is a number of seconds, not {seconds!r}")
            if not seconds >= 0:
                raise ValueError(f"{name} must be zero or more seconds, not {seconds}")

    @property
    def has_deadlines(self) -> bool:
        return self.per_host_timeout is not None or self.timeout is not None

    def overridden_by(self, other: RunOptions | None) -> RunOptions:
        """These options, with each field that `other` sets taken from it."""
        if other is None:
            return self
        if not isinstance(other, RunOptions):
            raise TypeError(
                f"run_options takes RunOptions(per_host_timeout=..., timeout=...), "
                f"not a {type(other).__name__}"
            )
        given = {name: seconds for name, seconds in vars(other).items() if seconds is not None}
        return RunOptions(**vars(self) | given)
