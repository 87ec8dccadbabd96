"""`hostloom run` without hosts: the graph on a driver, with a driver's cache and concurrency."""

import asyncio
import threading
from concurrent.futures import Future, wait
from datetime import UTC, datetime
from time import monotonic
from typing import Any

from hostloom.cli.printing import divert_prints
from hostloom.cli.running.flags import RunFlags
from hostloom.cli.running.following import new_loop
from hostloom.cli.statuses import FAILED, INTERRUPTED, OK
from hostloom.fleet import TaskCancelledError, TaskTimeoutError
from hostloom.graph import Builder, Hook, NodeEnd, NodeStart
from hostloom.job import Failure, Job
from hostloom.job.frames import error_text, user_traceback, users_locals
from hostloom.job.job import JobRequest, Outputs
from hostloom.job.planning.picture import draw
from hostloom.job.result import Status
from hostloom.report.record import RecordedFailure, RunRecord, ValueRecorder, record_failure
from hostloom.secrets import Masker, given_secrets, secrets_in


class _NodeTracker(Hook):
    """Knows which nodes have begun and not succeeded, and starts none after the deadline."""

    def __init__(self) -> None:
        self.running: dict[str, None] = {}
        self.failed: dict[int, str] = {}  # by the id of the error
        self.timeout: TaskTimeoutError | None = None

    def before_node(self, event: NodeStart) -> None:
        if self.timeout:
            raise self.timeout
        self.running[event.node.name] = None

    def after_node(self, event: NodeEnd) -> None:
        if event.ok:
            self.running.pop(event.node.name, None)
        else:
            self.failed[id(event.error)] = event.node.name

    def time_out(self) -> TaskTimeoutError:
        self.timeout = TaskTimeoutError("the run passed its timeout")
        return self.timeout

    def node_of(self, error: BaseException) -> str:
        return self.failed.get(id(error)) or next(iter(self.running.copy()), "the graph")


def run_plain(
    job: Job, builder: Builder[Any], outputs: Outputs, request: JobRequest, flags: RunFlags
) -> tuple[RunRecord, int]:
    """Gives the run's record and the exit status."""
    plan = job.plan(outputs, **request)
    names = outputs or sorted(plan.outputs)
    given = {"inputs": request.get("inputs"), "overrides": request.get("overrides")}
    mask = Masker(given_secrets({**given, "config": dict(builder.recipe.config)}))
    tracker, values, failure, status = _NodeTracker(), {}, None, OK
    builder = builder.with_hooks(tracker)
    started, began = datetime.now(UTC), monotonic()
    divert_prints(mask)
    try:
        execute = _execute_async if job.is_async else _execute
        values = execute(builder, names, given, flags.timeout, tracker)
    except KeyboardInterrupt:
        stop = TaskCancelledError("the run was interrupted")
        failure, status = _recorded("cancelled", stop, tracker, mask), INTERRUPTED
    except BaseException as error:
        how: Status = "timed_out" if error is tracker.timeout else "failed"
        failure, status = _recorded(how, error, tracker, mask), FAILED
    mask.update(secrets_in(values))
    recorder = ValueRecorder(mask, flags.reveal)
    return RunRecord(
        started,
        monotonic() - began,
        lambda: draw(plan),
        mask,
        {name: recorder.value("outputs", name, None, value) for name, value in values.items()},
        recorder.masked,
        shared_failure=failure,
    ), status


def _recorded(
    how: Status, error: BaseException, tracker: _NodeTracker, mask: Masker
) -> RecordedFailure:
    mask.update(secrets_in(users_locals(error)))
    failure = Failure(how, tracker.node_of(error), error, error_text(error), user_traceback(error))
    return record_failure(failure, mask)


def _execute(
    builder: Builder[Any], names: Any, given: Any, timeout: float | None, tracker: _NodeTracker
) -> dict[str, object]:
    driver = builder.build()
    if timeout is None:
        return driver.raw_execute(names, **given)
    outcome: Future[dict[str, object]] = Future()

    def execute() -> None:
        try:
            outcome.set_result(driver.raw_execute(names, **given))
        except BaseException as error:
            outcome.set_exception(error)

    # Not an executor's thread, which the program would wait for if a node is stuck.
    threading.Thread(target=execute, name="hostloom-graph", daemon=True).start()
    if not wait([outcome], min(timeout, threading.TIMEOUT_MAX)).done:
        raise tracker.time_out()
    return outcome.result()


def _execute_async(
    builder: Builder[Any], names: Any, given: Any, timeout: float | None, tracker: _NodeTracker
) -> dict[str, object]:
    async def execute() -> dict[str, object]:
        try:
            async with asyncio.timeout(timeout) as deadline:
                return await builder.build_async().raw_execute(names, **given)
        except TimeoutError:
            if deadline.expired():
                raise tracker.time_out() from None
            raise

    with asyncio.Runner(loop_factory=new_loop) as runner:
        return runner.run(execute())
