"""Runs a block on an event loop: a task for each branch, with a bound on those in flight."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Collection, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

from hostloom.graph.run.block import BATCH_ITEMS, Block, BlockRun, Row
from hostloom.graph.run.offload import EXECUTOR, in_thread
from hostloom.graph.run.scheduler import BOUND_THREAD
from hostloom.graph.run.steps import is_bound_to_thread

Branch = Callable[[int, object], Awaitable[Row]]


class _BranchFailedError(Exception):
    """Stops the task group. The branch's own error is raised in its place, with no group."""


async def run_on_loop(
    block: Block,
    in_flight: int,
    threaded: bool,
    elsewhere: Callable[[BlockRun], Branch] | None,
    *args: object,
) -> list[Any]:
    """The step of a block on the async driver.

    If `threaded`, a plain source's items are pulled off the loop. `elsewhere` gives what runs a
    branch, if that isn't to be the loop.
    """
    with BlockRun(block, args) as run:
        async with AsyncExitStack() as stack:
            take = await _begin(run, threaded, stack)
            branch = elsewhere(run) if elsewhere else partial(run_branch, block, run.shared)
            await _run_branches(run, take, branch, in_flight)
        return run.collected()


async def run_branch(block: Block, shared: dict[str, Any], index: int, item: object) -> Row:
    """Run the steps for one item, each as soon as what it reads is ready."""
    if not block.branch_awaits:
        return block.branch(shared, index, item)
    try:
        values = await block.schedule.run(block.branch_values(shared, index, item))
    except Exception as error:
        block.note_item(error, index)
        raise
    return list(values.values())


async def _begin(
    run: BlockRun, threaded: bool, stack: AsyncExitStack
) -> Callable[[], Awaitable[list[object]]]:
    """Call the source. Gives what takes its next items."""
    start, source = run.block.start, run.block.source
    thread = BOUND_THREAD.get() if is_bound_to_thread(source) else None
    if thread is None:
        # A generator may hold a cursor, so it is called, read and closed on one thread. That can't
        # be one of the default executor's, which the branches need.
        thread = ThreadPoolExecutor(1, "hostloom-items")
        stack.callback(thread.shutdown, wait=False)

    async def on_thread(call: Callable[[], Awaitable[Any]]) -> Any:
        token = EXECUTOR.set(thread if threaded and not source.is_async else None)
        try:
            return await call()
        finally:
            EXECUTOR.reset(token)

    async def take_here() -> list[object]:
        return run.take(1)

    result = await on_thread(run.call_source) if start and start.is_async else run.call_source()
    run.begin(result)
    if hasattr(run.items, "__anext__"):
        if hasattr(run.items, "aclose"):
            stack.push_async_callback(run.items.aclose)
        return run.atake
    if not threaded or source.is_async or isinstance(result, Collection):
        return take_here
    if isinstance(run.items, Generator):
        run.closes_items = False
        stack.callback(thread.submit, run.items.close)
    return partial(on_thread, partial(in_thread(run.take), BATCH_ITEMS))


async def _run_branches(
    run: BlockRun, take: Callable[[], Awaitable[list[object]]], branch: Branch, in_flight: int
) -> None:
    errors: list[BaseException] = []
    room = asyncio.Semaphore(in_flight)

    async def one(index: int, item: object) -> None:
        try:
            if not errors:
                run.rows[index] = await branch(index, item)
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            errors.append(error)
            raise _BranchFailedError from None
        finally:
            room.release()

    try:
        async with asyncio.TaskGroup() as group:
            while not errors and (items := await take()):
                for item in items:
                    await room.acquire()
                    run.rows.append(None)
                    group.create_task(one(len(run.rows) - 1, item))
            if run.error is not None:
                errors.append(run.error)
                raise _BranchFailedError
    except* _BranchFailedError:
        pass
    if errors:
        raise errors[0]
