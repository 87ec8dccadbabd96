"""Calling changes and undos under `Apply`: at most once, in budget, and journalled first."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from hostloom.fleet import TaskCancelledError
from hostloom.graph.node import Node
from hostloom.graph.run.procedures import Procedure, Wait
from hostloom.job.changes.interruptions import is_interruption
from hostloom.job.errors import EarlierRunError, JournalError, UndoError, VerdictError
from hostloom.job.frames import error_text
from hostloom.job.journal.recorder import Recorder
from hostloom.job.journal.values import NotRecordedError
from hostloom.job.planning.roles import UNDO, change_of
from hostloom.job.result import ChangeState
from hostloom.job.running.host_run import HostRun
from hostloom.job.stage_runner import StageRunner

_BUDGET_SPENT = "the failure budget is spent"
_UNWRITABLE = "the journal can't be written"


class Applier:
    """What all the hosts of a rollout share: the journal and the failure budget."""

    def __init__(self, budget: int, recorder: Recorder, runner: StageRunner) -> None:
        self.recorder = recorder
        self.touched: set[str | None] = recorder.touched()  # hosts on which a change has begun
        self.spent: set[str] = set()
        self.halted: str | None = None  # once set, no change starts
        # A call that is in the journal and not yet made. Whoever pops it makes or withdraws it.
        self.announced: dict[HostRun, tuple[str, str]] = {}
        self._budget = budget
        self._runner = runner
        self._lock = threading.Lock()

    def apply(self, run: HostRun) -> Procedure[None]:
        findings = self._runner.record.findings
        return HostChanges(run, self).apply(None in findings or run.name in findings)

    def close(self, finished: bool) -> None:
        """Close the journal. A thread that has outlived its host must not leave it `unknown`."""
        for run in list(self.announced):
            self.withdraw(run)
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
        self.halted = self.halted or reason
        self._runner.stop(reason)

    def withdraw(self, run: HostRun) -> None:
        if announced := self.announced.pop(run, None):
            self.recorder.write(run, announced[0], "withdrawn", of=announced[1])


class HostChanges:
    """One host's changes in one stage."""

    def __init__(self, run: HostRun, applier: Applier) -> None:
        self.states: dict[str, ChangeState] = {}
        # Each change that can be undone, with its undo's recorded arguments; None if they are lost.
        self.undos: list[tuple[str, dict[str, object] | None]] = []
        self._run, self._applier, self._recorder = run, applier, applier.recorder
        self._outcomes: dict[str, tuple[object, BaseException | None]] = {}
        run.changes, run.call_change = self, self._call_once

    def apply(self, is_blocked: bool) -> Procedure[None]:
        run = self._run
        try:
            yield from self._read(run.plan.before)
            for name in run.plan.changes:
                if self._recorder.finished(run.name, name):
                    self._restore(run.graph_node(name))
                elif not (is_blocked or run.findings):
                    yield from run.run_nodes([name])
                    if error := self._outcomes.get(name, (None, None))[1]:  # a wrapper caught it
                        del run.values[name]
                        raise error
                yield from self._read(run.plan.after[name])
        except EarlierRunError:  # the journal's shortcoming, not the host's
            raise
        except (Exception, SystemExit) as error:
            run.fail(error)
            self._applier.spend(run.name)
            yield from self._roll_back(error)

    def _read(self, names: tuple[str, ...]) -> Procedure[None]:
        run, known = self._run, len(self._run.findings)
        yield from run.run_nodes(names)
        for verdict, reason in run.findings[known:]:
            if verdict in run.plan.behind:
                self._applier.spend(run.name)
                if self.undos:
                    run.node = verdict
                    raise VerdictError(reason or f"{verdict} did not pass")

    def _restore(self, node: Node) -> None:
        """Put a change that an earlier run finished in place, as if it had just been called."""
        run, change = self._run, change_of(node)
        if change and change.undo and not self._recorder.is_built_on(run.name, node.name):
            self.undos.append((node.name, self._recorder.undo_arguments(run, node)))
        try:
            run.values[node.name] = self._recorder.value(run, node)
        except NotRecordedError:
            if node.name in run.plan.reads:
                run.node = node.name
                message = f"the journal doesn't hold what {node.name!r} returned"
                raise EarlierRunError(message) from None

    def _roll_back(self, failure: BaseException) -> Procedure[None]:
        """Undo this stage's changes, last first."""
        run = self._run
        while self.undos and "unknown" not in self.states.values():
            name, recorded = self.undos[-1]
            try:
                if recorded is None:
                    raise EarlierRunError("the journal doesn't hold its arguments")
                node = run.graph_node(name)
                undo = yield from self._undo_of(node, recorded)
                yield from self._announce(name, "undo_began")
                yield from self._call(name, undo, None, "undo_failed", "unknown")
            except Exception as error:
                run.error = UndoError(
                    f"{error_text(failure)}; then the undo of {name!r} failed: {error_text(error)}"
                )
                run.error.__cause__ = error
                return
            self.undos.pop()
            self.states[name] = "rolled_back"
            yield from self._conclude(name, "undone", error=failure)

    def _undo_of(self, node: Node, recorded: dict[str, object]) -> Procedure[Callable[[], object]]:
        change = change_of(node)
        assert change is not None and change.undo is not None
        return partial(change.undo, **(yield from self._undo_arguments(node)) | recorded)

    def _undo_arguments(self, node: Node) -> Procedure[dict[str, Any]]:
        found = yield from self._run.arguments(p for p in node.params if p.name.startswith(UNDO))
        return {name.removeprefix(UNDO): value for name, value in found.items()}

    def _call_once(self, node: Node, call: Callable[[], object]) -> Procedure[object]:
        """A wrapper that calls a change again gets its first outcome."""
        if node.name not in self._outcomes:
            self._outcomes[node.name] = None, RuntimeError(f"{node.name!r} is already running")
            try:
                self._outcomes[node.name] = (yield from self._change(node, call)), None
            except BaseException as raised:
                self._outcomes[node.name] = None, raised
        value, error = self._outcomes[node.name]
        if error is not None:
            raise error
        return value

    def _change(self, node: Node, call: Callable[[], object]) -> Procedure[object]:
        run, name, change, recorder = self._run, node.name, change_of(node), self._recorder
        assert change is not None
        recorded: dict[str, object] | None = {}
        stored = recorder.standing_undo(run.name, name)
        if change.undo and stored is not None:  # a redo, on a host that the first try has altered
            recorded = recorder.undo_arguments(run, node)
        elif change.undo:
            stored = recorder.store_undo(run, node, (yield from self._undo_arguments(node)))
        yield from self._announce(name, "began", undo=stored)
        if change.undo:
            self.undos.append((name, recorded))
        value = yield from self._call(name, call, node, "failed", "failed")
        self.states[name] = "changed"
        yield from self._conclude(name, "changed", value=recorder.store(run, node, value))
        return value

    def _announce(self, name: str, event: str, **data: object) -> Procedure[None]:
        """Record that a call is about to be made, and return only if it may be."""
        run, applier = self._run, self._applier
        before = self.states.get(name) or self._recorder.state(run.name, name)
        self._require_leave(event)
        applier.announced[run] = name, event
        try:
            if commit := self._recorder.write(run, name, event, **data):
                yield Wait(commit.wait, commit.await_end)
            # Set before the last checkpoint: whoever records the host after it sees the state.
            self.states[name] = "unknown"
            self._require_leave(event)
            if applier.announced.pop(run, None) is None:
                raise TaskCancelledError("the job has ended", started=True)
        except BaseException as error:
            self.states[name] = before
            applier.withdraw(run)
            if isinstance(error, JournalError):
                applier.halt(_UNWRITABLE)
            raise
        applier.touched.add(run.name)

    def _require_leave(self, event: str) -> None:
        self._run.task.checkpoint()
        if (halted := self._applier.halted) and event == "began":
            if self.undos and halted == _BUDGET_SPENT:  # or it would be left half changed
                raise RuntimeError(f"the host's next change was not started: {halted}")
            raise TaskCancelledError(f"the change was not started: {halted}", started=True)

    def _call(
        self,
        name: str,
        call: Callable[[], object],
        change: Node | None,
        event: str,
        state: ChangeState,
    ) -> Procedure[object]:
        """Make the call with leave to write. If it raises, record `event` and leave `state`."""
        try:
            return (yield from self._run.with_permit(call, change))
        except Exception as error:
            self._applier.spend(self._run.name)
            if is_interruption(error):
                event, state = "interrupted", "unknown"
            self.states[name] = state
            yield from self._conclude(name, event, error=error)
            raise
        except BaseException as error:  # a cancellation or a deadline, which must not be delayed
            self._recorder.write(self._run, name, "interrupted", error=error)
            raise

    def _conclude(self, name: str, event: str, **data: object) -> Procedure[None]:
        """Record how a call ended. If that fails, the host goes on to its checks; no other may."""
        try:
            if commit := self._recorder.write(self._run, name, event, **data):
                yield Wait(commit.wait, commit.await_end)
        except JournalError:
            self._applier.halt(_UNWRITABLE)
