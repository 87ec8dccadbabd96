"""Taking a host that a run has admitted to its result: at once, awaited, in steps, or elsewhere."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextvars import Context, copy_context
from time import monotonic
from typing import TYPE_CHECKING, Any

from hostloom.fleet.errors import TaskCancelledError, TaskStoppedError
from hostloom.fleet.events import (
    Event,
    HostCompleted,
    HostProgress,
    HostStarted,
    SubtaskStarted,
)
from hostloom.fleet.results import MultiResult, Result
from hostloom.fleet.run import overdue
from hostloom.fleet.run.failures import failed_result, stopped_results
from hostloom.fleet.task import CURRENT, UNFINISHED, Task

if TYPE_CHECKING:
    from hostloom.fleet.run.context import RunContext
    from hostloom.fleet.run.running_host import RunningHost


def perform(task: Task, state: RunningHost) -> None:
    token = CURRENT.set(task)
    try:
        if state.stop or state.refusal or (state.deadline and monotonic() >= state.deadline):
            _refuse(state)
        value = task._call()
    except BaseException as error:
        value = _failure(task, state, error)
    finally:
        CURRENT.reset(token)
    _finish(task, state, value)


async def aperform(task: Task, state: RunningHost) -> None:
    state.coroutine = coroutine = asyncio.current_task()
    assert coroutine is not None
    cancellations = coroutine.cancelling()
    token = CURRENT.set(task)
    try:
        if state.stop or state.refusal or (state.deadline and monotonic() >= state.deadline):
            _refuse(state)
        value = await task._acall()
    except GeneratorExit:
        raise
    except BaseException as error:
        value = _failure(task, state, error)
    CURRENT.reset(token)
    state.coroutine = None
    if state.interrupts:
        state.take_back_interrupts(coroutine)
    if coroutine.cancelling() > cancellations:
        # Cancelled from outside: for the caller's sake, by the runner, or by the task itself.
        if state.run._abandoned or state.run._caller_is_cancelled():
            state.run.abandon()
            raise asyncio.CancelledError
        coroutine.uncancel()
        state.told = state.stop is not None
    _finish(task, state, value)


def perform_in_steps(task: Task, state: RunningHost) -> Iterator[None]:
    yield
    # A context of its own, so that between steps the caller doesn't see the task as current.
    context = copy_context()
    context.run(CURRENT.set, task)
    try:
        _refuse(state)
        value = context.run(task.task, task, **task.params)
        if type(value) in UNFINISHED:
            value = yield from _within(context, task._steps(value))
    except GeneratorExit:
        raise
    except BaseException as error:
        value = _failure(task, state, error)
    _finish(task, state, value)


def _within(context: Context, steps: Generator[None, None, Any]) -> Generator[None, None, Any]:
    try:
        while True:
            yield context.run(next, steps)
    except StopIteration as end:
        return end.value
    finally:
        context.run(steps.close)


def relay(run: RunContext, event: Event) -> None:
    if isinstance(event, HostStarted):
        run.host_started(event.host)
    elif isinstance(event, HostCompleted):
        run.host_finished(event.host, event.result)
    elif (task := run._running.get(event.host.name)) and (state := task._state):
        if isinstance(event, HostProgress):
            state.announce(run._notifier.progress, task, event.partial)
            return
        subtask = event.task
        if subtask.nornir is None:  # it came detached, from another process
            subtask.nornir, subtask.processors = task.nornir, task.processors
        subtask.host = event.host
        if isinstance(event, SubtaskStarted):
            state.announce(run._notifier.subtask_started, subtask)
        else:
            state.announce(run._notifier.subtask_completed, subtask, event.result)


def cut_short(task: Task, state: RunningHost, error: TaskStoppedError) -> MultiResult:
    """The results of a host that is still at work: what has finished, and `error` for the rest."""
    unfinished: defaultdict[Task | None, list[Any]] = defaultdict(list)  # by parent

    def so_far(each: Task) -> MultiResult:
        results = stopped_results(each.name, each.host, error)
        results += (*each.results, *reversed(unfinished[each]))
        return results

    for subtask in reversed([*(state.subtasks or ())]):
        results = so_far(subtask)
        unfinished[subtask.parent_task].append(results[0] if len(results) == 1 else results)
        state.announce(state.run._notifier.subtask_completed, subtask, results)
    return so_far(task)


def _refuse(state: RunningHost) -> None:
    """Raise if the host must not begin after all."""
    if state.refusal is not None:
        raise state.refusal
    state.check()


def _failure(task: Task, state: RunningHost, error: BaseException) -> Result:
    if isinstance(error, KeyboardInterrupt):
        state.run.escape(error)
        error = TaskCancelledError("the run was interrupted")
    elif not state.told and not isinstance(
        error, Exception | TaskStoppedError | asyncio.CancelledError
    ):
        state.run.escape(error)  # such as SystemExit, which is meant for the program
    return failed_result(task, error)


def _finish(task: Task, state: RunningHost, value: Any) -> None:
    # In one turn, so that a deadline can't record the host with its own result as a subtask's.
    with state.turn:
        task._conclude(value)
        if state.overdue:
            overdue.hosts.discard(task.host)
        if state.told or (state.deadline is not None and monotonic() >= state.deadline):
            if state.recorded:
                return
            task._overrule(
                state.reason() if state.told else state.run._timeout_error(state.deadline)
            )
        state.run._record(task, task.results)
