"""`@retry`: calling a failing node again, with backoff."""

from __future__ import annotations

import time
from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple, overload

from hostloom.graph.marks import F, mark
from hostloom.graph.notes import add_note

Errors = type[Exception] | tuple[type[Exception], ...]

_LONGEST_WAIT = 60.0  # seconds; doubling stops here


class Retry(NamedTuple):
    """What `@retry` records."""

    attempts: int
    on: Errors
    wait: float
    sleep: Callable[[float], object] = time.sleep  # a job puts in one that a cancel can end

    def around(self, call: Callable[..., Any], is_async: bool) -> Callable[..., Any]:
        def repeated(*args: object) -> Any:
            for attempt in count(1):
                try:
                    return call(*args)
                except self.on as error:
                    if self._gives_up(attempt, error):
                        raise
                self.sleep(self._pause(attempt))

        async def arepeated(*args: object) -> Any:
            import asyncio

            task: Any = asyncio.current_task()
            for attempt in count(1):
                cancels = task.cancelling()
                try:
                    return await call(*args)
                except self.on as error:
                    # An error raised while cleaning up must not undo the cancellation. Before
                    # 3.13, a TaskGroup that fails may leave its own cancel in the count.
                    cancelled = task.cancelling() > cancels + isinstance(error, ExceptionGroup)
                    if cancelled or self._gives_up(attempt, error):
                        raise
                await asyncio.sleep(self._pause(attempt))

        return arepeated if is_async else repeated

    def _gives_up(self, attempt: int, error: Exception) -> bool:
        if attempt == self.attempts > 1:
            add_note(error, f"gave up after {attempt} attempts")
        return attempt == self.attempts

    def _pause(self, attempt: int) -> float:
        return min(self.wait * 2.0 ** min(attempt - 1, 64), max(self.wait, _LONGEST_WAIT))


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
