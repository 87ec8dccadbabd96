"""Calling changes and undos under `Apply`: at most once, in budget, and journalled first."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from types import AsyncGeneratorType, GeneratorType

from hostloom.fleet import TaskCancelledError
from hostloom.graph.node import Node
from hostloom.job.changes.interruptions import is_interruption
from hostloom.job.errors import EarlierRunError, JournalError, UndoError
from hostloom.job.frames import error_text
from hostloom.job.journal.recorder import Recorder
from hostloom.job.journal.values import NotRecordedError
from hostloom.job.planning.roles import UNDO, change_of, value_name
from hostloom.job.result import ChangeState
from hostloom.job.running.host_run import HostRun, current_host_run, require_done
from hostloom.job.running.scripts import Script, aplay, play

_BUDGET_SPENT = "the failure budget is spent"

LOST = object()  # stands for the value of a finished change that the journal can't give back


class Applier:
    """One job's changes. `stop(reason)` drains the job."""

    def __init__(self, budget: int, recorder: Recorder, stop: Callable[[str], None]) -> None:
        self.recorder = recorder
        self.touched: set[str | None] = recorder.touched()  # hosts on which a change has begun
        self.spent: set[str] = set()
        self._budget = budget
        self._stop = stop
        self._halted: str | None = None  # once set, no change starts
        # A call that is in the journal and not yet made. Whoever pops it makes or withdraws it.
        self._announced: dict[HostRun, tuple[str, str]] = {}
        self._lock = threading.Lock()

    def close(self, finished: bool) -> None:
        """Close the journal. A thread that has outlived its host must not leave it `unknown`."""
        for visit in list(self._announced):
            self._withdraw(visit)
        self.recorder.close(finished)

    def spend(self, host: str | None) -> None:
        """Count a host's failure or finding, if it came in or after a change."""
        if host is None or host not in self.touched:
            return
        with self._lock:
            self.spent.add(host)
            over = len(self.spent) > self._budget
        if over:
            self.halt(_BUDGET_SPENT)

    def halt(self, reason: str) -> None:
        self._halted = self._halted or reason
        self._stop(reason)

    def restore(self, visit: HostRun, node: Node) -> bool:
        """Put a change that an earlier run finished in place, as if it had just been called.

        False if the journal can't give its value back.
        """
        change = change_of(node)
        if change and change.undo and not self.recorder.is_built_on(visit.name, node.name):
            visit.undos += ((node.name, self._earlier_undo(visit, node, change.undo)),)
        try:
            visit.outcomes += ((node.name, self.recorder.value(visit, node), None),)
        except NotRecordedError:
            visit.values[node.name] = LOST
            return False
        return True

    def guard(self, node: Node) -> Callable[..., object]:
        """The change's function with the rules around it, inside any wrapper or hook."""

        def script(args: tuple[object, ...], kwargs: dict[str, object]) -> Script:
            call = functools.partial(node.function, *args, **kwargs)
            return self._once(current_host_run(), node, call)

        def guarded(*args: object, **kwargs: object) -> object:
            return play(script(args, kwargs))

        async def aguarded(*args: object, **kwargs: object) -> object:
            return await aplay(script(args, kwargs))

        return functools.wraps(node.function)(aguarded if node.is_async else guarded)

    def roll_back(self, visit: HostRun) -> Script:
        """After a node's failure: spend the budget, then undo this stage's changes, last first."""
        failure = visit.error
        assert failure is not None
        if isinstance(failure, EarlierRunError):  # the journal's shortcoming, not the host's
            return None
        self.spend(visit.name)
        if "unknown" in dict(visit.states).values():
            return None
        while visit.undos:
            name, undo = visit.undos[-1]
            try:
                if undo is None:
                    raise EarlierRunError("the journal doesn't hold its arguments")
                yield from self._announce(visit, name, "undo_began")
                yield from self._call(visit, name, undo, "undo_failed", "unknown")
            except Exception as error:
                visit.error = UndoError(
                    f"{error_text(failure)}; then the undo of {name!r} failed: {error_text(error)}"
                )
                visit.error.__cause__ = error
                return None
            visit.undos = visit.undos[:-1]
            visit.set_state(name, "rolled_back")
            yield from self._conclude(visit, name, "undone", error=failure)
        return None

    def _once(self, visit: HostRun, node: Node, call: Callable[[], object]) -> Script:
        for name, value, error in visit.outcomes:  # restored, or called again by a wrapper
            if name == node.name:
                if error is not None:
                    raise error
                return value
        visit.outcomes += ((node.name, None, RuntimeError(f"{node.name!r} is already running")),)
        try:
            value = yield from self._change(visit, node, call)
        except BaseException as error:
            visit.outcomes = (*visit.outcomes[:-1], (node.name, None, error))
            raise
        visit.outcomes = (*visit.outcomes[:-1], (node.name, value, None))
        return value

    def _change(self, visit: HostRun, node: Node, call: Callable[[], object]) -> Script:
        name, change, recorder = node.name, change_of(node), self.recorder
        assert change is not None
        undo, stored = None, recorder.standing_undo(visit.name, name)
        if change.undo and stored is not None:  # a redo, on a host that the first try has altered
            undo = self._earlier_undo(visit, node, change.undo)
        elif change.undo:
            arguments = _undo_arguments(visit, node)
            undo = functools.partial(change.undo, **arguments)
            stored = recorder.store_undo(visit, node, arguments)
        yield from self._announce(visit, name, "began", undo=stored)
        if change.undo:
            visit.undos += ((name, undo),)
        value = yield from self._call(visit, name, call, "failed", "failed")
        visit.set_state(name, "changed")
        yield from self._conclude(visit, name, "changed", value=recorder.store(visit, node, value))
        return value

    def _earlier_undo(
        self, visit: HostRun, node: Node, undo: Callable[..., object]
    ) -> Callable[[], object] | None:
        """Read afresh, an undo's nodes would show the host after the change, not before it."""
        if (earlier := self.recorder.undo_arguments(visit, node)) is None:
            return None
        return functools.partial(undo, **_undo_arguments(visit, node) | earlier)

    def _announce(self, visit: HostRun, name: str, event: str, **data: object) -> Script:
        """Record that a call is about to be made, and return only if it may be."""
        before = dict(visit.states).get(name) or self.recorder.state(visit.name, name)
        self._permit(visit, event)
        self._announced[visit] = name, event
        try:
            if written := self.recorder.write(visit, name, event, **data):
                yield written
            # Set before the last checkpoint: whoever records the host after it sees the state.
            visit.set_state(name, "unknown")
            self._permit(visit, event)
            if self._announced.pop(visit, None) is None:
                raise TaskCancelledError("the job has ended", started=True)
        except BaseException as error:
            visit.set_state(name, before)
            self._withdraw(visit)
            if isinstance(error, JournalError):
                self.halt("the journal can't be written")
            raise
        self.touched.add(visit.name)
        return None

    def _withdraw(self, visit: HostRun) -> None:
        if announced := self._announced.pop(visit, None):
            self.recorder.write(visit, announced[0], "withdrawn", of=announced[1])

    def _permit(self, visit: HostRun, event: str) -> None:
        visit.task.checkpoint()
        if self._halted and event == "began":
            if visit.undos and self._halted == _BUDGET_SPENT:  # or it would be left half changed
                raise RuntimeError(f"the host's next change was not started: {self._halted}")
            raise TaskCancelledError(f"the change was not started: {self._halted}", started=True)

    def _call(
        self, visit: HostRun, name: str, call: Callable[[], object], event: str, state: ChangeState
    ) -> Script:
        """Make the call with the gate open. If it raises, record `event` and leave `state`."""
        visit.open, visit.calls = True, ()  # what a failed node left unawaited is not this call's
        try:
            value = yield call
            require_done(visit, value)
            if isinstance(value, GeneratorType | AsyncGeneratorType):
                raise TypeError("it returned a generator, whose work nothing would ever do")
            return value
        except Exception as error:
            visit.open = False
            self.spend(visit.name)
            if is_interruption(error):
                event, state = "interrupted", "unknown"
            visit.set_state(name, state)
            yield from self._conclude(visit, name, event, error=error)
            raise
        except BaseException as error:  # a cancellation or a deadline, which must not be delayed
            self.recorder.write(visit, name, "interrupted", error=error)
            raise
        finally:
            visit.open = False

    def _conclude(self, visit: HostRun, name: str, event: str, **data: object) -> Script:
        """Record how a call ended. If that fails, the host goes on to its checks; no other may."""
        try:
            if written := self.recorder.write(visit, name, event, **data):
                yield written
        except JournalError:
            self.halt("the journal can't be written")
        return None


def _undo_arguments(visit: HostRun, node: Node) -> dict[str, object]:
    return {
        param.name.removeprefix(UNDO): visit.values[value_name(param)]
        for param in node.params
        if param.name.startswith(UNDO) and value_name(param) in visit.values
    }
