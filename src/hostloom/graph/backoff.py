"""Calling a failing node again, with growing pauses between the attempts."""

from __future__ import annotations

import time
from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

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
