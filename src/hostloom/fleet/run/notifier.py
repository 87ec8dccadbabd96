"""Passes a run's events to its processors first, then to its stream."""

from collections.abc import Callable, Iterable

from hostloom.fleet.events import (
    Emit,
    HostCompleted,
    HostProgress,
    HostStarted,
    SubtaskCompleted,
    SubtaskStarted,
)
from hostloom.fleet.processors import hooks_named
from hostloom.fleet.results import MultiResult, PartialResult
from hostloom.fleet.task import Task


class Notifier:
    """Each method calls one hook of every processor, then emits its event.

    A hook's error goes to `escape`, and the other processors and the stream are
    still told. The `*_started` methods also return it: what a hook refused must not run.
    """

    def __init__(
        self,
        processors: Iterable[object],
        emit: Emit | None,
        escape: Callable[[BaseException], None],
    ) -> None:
        self._started = hooks_named("task_instance_started", processors)
        self._completed = hooks_named("task_instance_completed", processors)
        self._subtask_started = hooks_named("subtask_instance_started", processors)
        self._subtask_completed = hooks_named("subtask_instance_completed", processors)
        self._progress = hooks_named("task_instance_progress", processors)
        self._emit = emit
        self.escape = escape
        self.wants_starts = bool(emit or self._started)
        self.wants_ends = bool(emit or self._completed)
        self.wants_subtasks = bool(emit or self._subtask_started or self._subtask_completed)
        self.wants_progress = bool(emit or self._progress)

    def call(self, hooks: Iterable[Callable[..., object]], *given: object) -> BaseException | None:
        first = None
        for hook in hooks:
            try:
                hook(*given)
            except BaseException as error:
                self.escape(error)
                first = first or error
        return first

    def host_started(self, task: Task) -> BaseException | None:
        error = self.call(self._started, task, task.host) if self._started else None
        if self._emit:
            self._emit(HostStarted(task.host))
        return error

    def host_completed(self, task: Task, results: MultiResult) -> None:
        if self._completed:
            self.call(self._completed, task, task.host, results)
        if self._emit:
            self._emit(HostCompleted(task.host, results))

    def subtask_started(self, task: Task) -> BaseException | None:
        error = self.call(self._subtask_started, task, task.host)
        if self._emit:
            self._emit(SubtaskStarted(task.host, task))
        return error

    def subtask_completed(self, task: Task, results: MultiResult) -> None:
        self.call(self._subtask_completed, task, task.host, results)
        if self._emit:
            self._emit(SubtaskCompleted(task.host, task, results))

    def progress(self, task: Task, partial: PartialResult) -> None:
        if self._progress:
            self.call(self._progress, task, task.host, partial)
        if self._emit:
            self._emit(HostProgress(task.host, partial))
