"""Asking a verdict again until it passes, for `@verdict(within=, holds_for=)`."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from time import monotonic

from hostloom.connections import AuthenticationError, HostKeyError
from hostloom.graph.node import Node, Param
from hostloom.graph.run.procedures import Procedure, Wait
from hostloom.job.declarations import Verdict
from hostloom.job.frames import error_text
from hostloom.job.running.host_run import HostRun

_SLACK = 0.001  # seconds by which a timer may wake early


def wait_for_pass(
    node: Node,
    options: Verdict,
    connections: Sequence[Param],
    run: HostRun,
    call: Callable[..., object],
) -> Procedure[object]:
    """Gives True, or what the verdict last returned instead. `call` lacks its `connections`."""
    began = monotonic()  # the latest call
    deadline = began + (options.within or 0)
    passing_since: float | None = None
    reason: object = f"it did not pass for {options.holds_for:g} s on end"
    while True:
        answer = yield from _ask(node, connections, run, call)
        if answer is not True:
            passing_since, reason = None, answer
        elif passing_since is None:
            passing_since = began
        next_time = began + options.every
        if passing_since is not None:
            if began - passing_since >= options.holds_for - _SLACK:
                return True
            next_time = min(next_time, passing_since + options.holds_for)
        # Without `within` there is no deadline while it passes, and no second chance after.
        if passing_since is None or options.within is not None:
            if began >= deadline - _SLACK or (passing_since is None and monotonic() >= deadline):
                return reason
            next_time = min(next_time, deadline)
        pause = max(0.0, next_time - monotonic())
        yield Wait(partial(run.pause, pause), partial(asyncio.sleep, pause))
        run.task.checkpoint()
        began = monotonic()


def _ask(
    node: Node, connections: Sequence[Param], run: HostRun, call: Callable[..., object]
) -> Procedure[object]:
    """The verdict's answer, or why its host could not be reached."""
    try:
        call = partial(call, **(yield from run.arguments(connections)))
        return (yield Wait(call, call) if node.is_async else call)
    except (AuthenticationError, HostKeyError):  # waiting won't mend these, and may lock an account
        raise
    except (ConnectionError, TimeoutError, EOFError) as error:
        for param in connections:
            yield from run.forget_connection(param)
        return error_text(error)
