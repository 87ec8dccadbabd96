"""`@retry`: calling a failing node again, with backoff."""

from __future__ import annotations

from collections.abc import Callable
from typing import overload

from hostloom.graph.backoff import Errors, Retry
from hostloom.graph.marks import F, mark


@overload
def retry(function: F, /) -> F: ...
@overload
def retry(*, attempts: int = 3, on: Errors = Exception, wait: float = 0.1) -> Callable[[F], F]: ...
def retry(
    function: F | None = None, /, *, attempts: int = 3, on: Errors = Exception, wait: float = 0.1
) -> F | Callable[[F], F]:
    """Call the node up to `attempts` times in all, while it raises one of `on`.

    The first pause is `wait` seconds, and each is twice the last, up to a minute.
    """
    if function is not None and not callable(function):
        raise TypeError("@retry takes keywords only, as in @retry(attempts=3)")
    if type(attempts) is not int or attempts < 1:
        raise ValueError(f"@retry: attempts must be a whole number of at least 1, not {attempts!r}")
    if not isinstance(wait, int | float) or not 0 <= wait < float("inf"):
        raise ValueError(f"@retry: wait must be a number of seconds, not {wait!r}")
    errors = tuple(on) if isinstance(on, tuple | list) else (on,)
    if not errors or not all(isinstance(e, type) and issubclass(e, Exception) for e in errors):
        raise TypeError("@retry: on must be a subclass of Exception, or a tuple of them")

    def record(function: F) -> F:
        return mark(function, "retry", Retry(attempts, errors, wait))

    return record if function is None else record(function)
