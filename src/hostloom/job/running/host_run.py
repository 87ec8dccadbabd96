"""One host's way through one stage."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from time import monotonic, sleep
from types import CoroutineType
from typing import TYPE_CHECKING, Any, cast

from hostloom.connections.permit import WritePermit, current_permit, is_unbegun
from hostloom.connections.transport.loops import poll_interval
from hostloom.graph.run.steps import note_failure
from hostloom.job.frames import user_traceback, users_locals
from hostloom.job.result import ChangeState
from hostloom.job.running.credentials import Credentials
from hostloom.secrets import Masker, secrets_in

if TYPE_CHECKING:
    from hostloom.fleet import Task
    from hostloom.job.running.threads import Threads


class StageOutcome:
    """What a visit has come to so far. It pickles, so that it can come back from a worker.

    Most visits have only values, so the other fields stay on the class until they are set. They
    are replaced and never altered: a thread that outlives its deadline may still be writing while
    the job reads.
    """

    values: dict[str, Any]
    node: str | None = None  # the node that is running, or that failed
    error: BaseException | None = None  # what a node raised; not a cancellation or a deadline
    traceback: str = ""
    findings: tuple[tuple[str, str | None], ...] = ()
    withheld: tuple[tuple[str, dict[str, Any]], ...] = ()
    secrets: tuple[str, ...] = ()
    states: tuple[tuple[str, ChangeState], ...] = ()  # a later pair outdates an earlier one
    undos: tuple[tuple[str, Callable[[], object] | None], ...] = ()  # still to run; None: can't

    def copy_with(self, names: tuple[str, ...]) -> StageOutcome:
        """A copy that has only the named values."""
        trace = StageOutcome()
        vars(trace).update({key: getattr(self, key) for key in StageOutcome.__annotations__})
        trace.values = {name: self.values[name] for name in names if name in self.values}
        return trace


class HostRun(StageOutcome, WritePermit):
    """A trace in the making. It is also the host's gate, and so is known to the nodes' context."""

    read_credentials: Credentials
    job_mask: Callable[[str], str]
    open = False
    _credentials: list[str] | None = None
    left = False
    blocked = False  # a finding keeps this host unchanged
    threads: Threads | None = None
    outcomes: tuple[tuple[str, object, BaseException | None], ...] = ()  # of each change called

    def __init__(
        self, task: Task, name: str | None, common: dict[str, Any], own: dict[str, Any]
    ) -> None:
        self.task = task
        self.name = name  # None when the nodes are the shared ones
        self.values = common | own
        self._common = common

    @property
    def credentials(self) -> list[str]:
        if self._credentials is None:
            self._credentials = self.read_credentials(self.task.host)
        return self._credentials

    def fail(self, error: BaseException) -> None:
        self.note_secrets(*users_locals(error))
        self.traceback = user_traceback(error)
        note_failure(error, str(self.node))
        self.error = error

    def note_secrets(self, *more: object) -> None:
        """Find those that no annotation announced. It reads every value, so call it rarely."""
        # Not those that all hosts share: to read a gather for each would be quadratic.
        shared = set(map(id, self._common.values()))
        own = [value for value in (*self.values.copy().values(), *more) if id(value) not in shared]
        self.secrets = tuple({*self.secrets, *secrets_in(own)})

    def mask(self, text: str) -> str:
        """Hide the job's secrets, and those of this host's that the job may not know."""
        return self.job_mask(Masker([*self.credentials, *self.secrets])(text))

    def pause(self, seconds: float) -> None:
        """Sleep, but no longer than the host may run."""
        end = monotonic() + seconds
        while (left := end - monotonic()) > 0:
            sleep(min(left, poll_interval()))
            self.task.checkpoint()
        self.task.checkpoint()

    def set_state(self, change: str, state: ChangeState) -> None:
        self.states += ((change, state),)


def require_done(visit: HostRun, value: object) -> None:
    """Raise if the call that gave `value` left work that nothing will ever do."""
    calls, visit.calls = visit.calls, ()
    forgotten = set(filter(is_unbegun, (*calls, value) if type(value) is CoroutineType else calls))
    if forgotten:
        with suppress(RuntimeError):  # off the loop there are no tasks
            forgotten -= {task.get_coro() for task in asyncio.all_tasks()}
    for coroutine in forgotten:
        coroutine.close()
    if forgotten:
        raise TypeError(
            "an async call was never awaited, so it never ran: "
            "write `await` before it, in an `async def` function"
        )


def mask_here(text: str) -> str:
    """`text` as the visit that this code runs for would mask it, if there is one."""
    visit = current_permit.get()
    return visit.mask(text) if isinstance(visit, HostRun) else text


def current_host_run() -> HostRun:
    visit = current_permit.get()
    if visit is None:
        raise RuntimeError("a node wrapper must call a change in the context that it was given")
    return cast(HostRun, visit)
