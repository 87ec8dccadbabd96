"""Running a RunContext to its end on any runner."""

import asyncio
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from hostloom.fleet.errors import RunnerCapabilityError
from hostloom.fleet.options import RunOptions
from hostloom.fleet.run.context import RunContext
from hostloom.fleet.task import Task
from hostloom.inventory import Host

# For each entry point, the methods of which a runner needs one.
_METHODS = {
    "run": ("execute", "run"),
    "submit": ("execute",),
    "stream": ("execute",),
    "arun": ("aexecute", "arun"),
    "asubmit": ("aexecute",),
    "astream": ("aexecute",),
}


def running_loop() -> asyncio.AbstractEventLoop | None:
    """The event loop that this thread is running, if any."""
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def runs_on_caller(runner: object) -> bool:
    """Whether the runner has no thread of its own, so that its stream is `drive_lazily`'s."""
    return hasattr(runner, "execute_in_steps")


def supports(runner: object, entry_point: str) -> bool:
    if entry_point == "submit" and runs_on_caller(runner):
        return False
    return any(hasattr(runner, method) for method in _METHODS[entry_point])


def require(runner: object, entry_point: str) -> None:
    """Raise `RunnerCapabilityError` unless the runner supports that entry point."""
    if supports(runner, entry_point):
        return
    others = ", ".join(f"{name}()" for name in _METHODS if supports(runner, name))
    needed = "AsyncioRunner" if entry_point.startswith("a") else "ThreadedRunner"
    raise RunnerCapabilityError(
        f"{type(runner).__name__} doesn't support {entry_point}(): "
        f"{f'use {others}, or ' if others else ''}select a runner that does, such as {needed}"
    )


def options_of(runner: object, given: RunOptions | None = None) -> RunOptions:
    """The runner's deadlines, overridden field by field by `given`."""
    defaults: RunOptions = getattr(runner, "run_options", None) or RunOptions()
    return defaults.overridden_by(given)


def drive(runner: Any, task: Task, hosts: Sequence[Host], run: RunContext) -> None:
    """Block until every host is recorded. Raises what escaped, with the results as `.result`."""
    with _to_the_end(run):
        if _prefers(runner, "run", "execute", run):
            run.adopt(runner.run(task, list(hosts)))
        else:
            runner.execute(task, hosts, run)


async def adrive(runner: Any, task: Task, hosts: Sequence[Host], run: RunContext) -> None:
    """`drive`, awaited. If the caller is cancelled, nothing more is recorded."""
    with _to_the_end(run):
        run.watch_caller()
        if _prefers(runner, "arun", "aexecute", run):
            run.adopt(await runner.arun(task, list(hosts)))
        else:
            await runner.aexecute(task, hosts, run)


def drive_lazily(
    runner: Any, task: Task, hosts: Sequence[Host], run: RunContext
) -> Generator[None, None, None]:
    """`drive` on the caller's thread, pausing wherever there may be new events to read."""
    with _to_the_end(run):
        yield from runner.execute_in_steps(task, hosts, run)


@contextmanager
def context_for(runner: object, task: Task, hosts: Sequence[Host]) -> Iterator[RunContext]:
    """The context for a direct call of a runner's `run` or `arun`, driven inside the block."""
    if isinstance(task.context, RunContext):  # a runner that wraps this one is passing hosts on
        run = task.context.delegate(task, hosts, options_of(runner))
    else:
        run = RunContext(task.copy(), hosts, options_of(runner))
    with _to_the_end(run):
        yield run


def _prefers(runner: object, plain: str, streaming: str, run: RunContext) -> bool:
    """Whether to call `plain`: the runner has no other, or a subclass has overridden only that."""
    if not hasattr(runner, streaming):
        return True
    if run.emit is None:
        for each in type(runner).__mro__:
            if streaming in vars(each) or plain in vars(each):
                return streaming not in vars(each)
    return False


@contextmanager
def _to_the_end(run: RunContext) -> Iterator[None]:
    try:
        yield
    except (asyncio.CancelledError, GeneratorExit):
        run.abandon()
        raise
    except BaseException as error:
        run.escape(error)
        run.give_up()
    else:
        if not run.finished:
            run.give_up("the runner returned")
            run.wait()  # another thread may still be in the hooks of hosts that it recorded
    run.raise_escaped()
