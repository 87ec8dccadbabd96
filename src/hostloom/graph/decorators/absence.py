"""`@absent_on`: errors that mean a node has no value."""

from __future__ import annotations

from collections.abc import Callable

from hostloom.graph.marks import F, adding


def absent_on(*errors: type[Exception]) -> Callable[[F], F]:
    """Make the node `ABSENT` when it raises one of `errors`, once any retries are spent."""
    if not errors or not all(isinstance(e, type) and issubclass(e, Exception) for e in errors):
        raise TypeError("@absent_on takes subclasses of Exception, as in @absent_on(KeyError)")
    return adding("absent_on", errors)
