"""Turning an error into a failed result, and a log line, that show no credential."""

import asyncio
import copy
import logging
import traceback
from collections.abc import Iterator

from hostloom.fleet.errors import TaskStoppedError
from hostloom.fleet.results import MultiResult, Result
from hostloom.fleet.run.tracebacks import drop_own_frames, release_frames
from hostloom.fleet.task import NornirSubTaskError, Task
from hostloom.inventory import Host, Masker
from hostloom.secrets import secrets_under

logger = logging.getLogger("hostloom.fleet")
logger.addHandler(logging.NullHandler())


def failed_result(task: Task, error: BaseException) -> Result:
    """The result of a task that raised. Its value is the traceback, as text."""
    drop_own_frames(error)
    release_frames(error)
    mask = Masker(_secrets(task))
    try:
        summary = mask(str(error))
    except Exception:
        summary = type(error).__name__
    if isinstance(error, NornirSubTaskError | TaskStoppedError):
        text = summary
    else:
        text = mask("".join(traceback.format_exception(error)))
    logger.error("Host %r: task %r failed:\n%s", task.host.name, task.name, text)
    result = Result(task.host, text, failed=True, exception=error)
    result.masked_error = summary
    return result


def stopped_results(name: str, host: Host, error: BaseException) -> MultiResult:
    """The results of a host that the run records itself."""
    result = Result(host, str(error), failed=True, exception=error, severity_level=logging.ERROR)
    result.name = name
    results = MultiResult(name)
    results.append(result)
    return results


def with_stop(result: Result, stop: TaskStoppedError) -> Result:
    """`result`, failed with `stop`. What it says was changed stays."""
    if isinstance(result.exception, TaskStoppedError):
        return result
    result = copy.copy(result)  # it may be a subtask's, or one that other hosts return too
    stop.__cause__ = result.exception
    if result.result is None or isinstance(result.exception, asyncio.CancelledError):
        result.result = str(stop)
    result.failed, result.exception, result.severity_level = True, stop, logging.ERROR
    result.masked_error = None
    return result


def _secrets(task: Task) -> Iterator[str]:
    yield from task.host.secret_values()
    each: Task | None = task
    while each is not None:
        yield from secrets_under(each.params)
        each = each.parent_task
