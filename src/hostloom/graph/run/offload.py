"""Moves plain functions off an event loop, keeping a chain of them on one thread."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor, Future
from contextvars import ContextVar, copy_context
from dataclasses import replace
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from hostloom.graph.run.context import callers_context
from hostloom.graph.run.loop import Loop
from hostloom.graph.run.procedures import Outcome
from hostloom.graph.run.steps import Call, Step, is_bound_to_thread

STOPPED = "<stopped>"

# Where `in_thread` sends a call, in place of the loop's default executor.
EXECUTOR: ContextVar[Executor | None] = ContextVar("EXECUTOR", default=None)


def offloaded(step: Step) -> Step:
    """The step in a thread, if it calls a plain function of the user's."""
    if step.is_async or not step.node.runs_user_code:
        return step
    call: Any = in_thread(step.call)
    call.blocking = step.call  # for `joined_chains`, unless something is put around it
    return replace(step, call=call, is_async=True)


def in_thread(call: Call) -> Call:
    """`call` in the loop's default executor. Cancelled, it stops waiting and drops the result."""

    def outcome(*args: object) -> Outcome:
        EXECUTOR.set(None)  # the call may run a loop of its own
        # Returned, not raised: a future refuses StopIteration and replaces a TimeoutError.
        try:
            return call(*args), None
        except BaseException as error:
            return None, error

    async def threaded(*args: object) -> Any:
        loop = asyncio.get_running_loop()
        future = loop.run_in_executor(EXECUTOR.get(), callers_context(), outcome, *args)
        value, error = await future
        if error is not None:
            raise error
        return value

    return threaded


class HeldThread(Executor):
    """One thread of the loop's default executor, from the first call until `shutdown`."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._calls: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._is_held = False

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self._calls.put((future, partial(fn, *args, **kwargs)))
        if not self._is_held:
            self._is_held = True
            self._loop.run_in_executor(None, self._serve)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._calls.put(None)

    def _serve(self) -> None:
        while self._serve_one():
            pass

    def _serve_one(self) -> bool:
        try:
            entry = self._calls.get(timeout=1)
        except Empty:  # a loop that was abandoned must not keep the program from ending
            self._is_held = self._loop.is_running()
            return self._is_held
        if entry is not None and entry[0].set_running_or_notify_cancel():
            entry[0].set_result(entry[1]())
        return entry is not None


def joined_chains(steps: Sequence[Step], keep: Iterable[str]) -> list[Step]:
    """The steps, with each chain of offloaded ones as one, which makes one trip to a thread.

    A step joins the one before it only if nothing waits longer for that: it is that one's only
    reader, and all else that it reads is ready by the time that the chain starts.
    """
    readers = Counter([*keep, *(name for step in steps for name in set(step.reads))])
    made = {step.node.name for step in steps}
    chains: dict[str, list[Step]] = {}  # by the name of the last step, in the order of those
    for step in steps:
        chain = []
        if _may_join(step):
            for name in step.reads:
                if readers[name] == 1 and name in chains and _may_join(chains[name][-1]):
                    if made.intersection(step.reads) <= {name, *chains[name][0].reads}:
                        chain = chains.pop(name)
                    break
        chain.append(step)
        chains[step.node.name] = chain
    return list(map(_joined, chains.values()))


def on_this_thread(steps: Sequence[Step]) -> list[Step]:
    """Offloaded steps as plain calls again, or none if any has more to it than being offloaded.

    They also read `STOPPED`, a list, and call nothing once it has an item.
    """

    def unless_stopped(call: Call, stopped: list[bool], *args: object) -> Any:
        return None if stopped else copy_context().run(call, *args)

    def plain(step: Any) -> Step:
        call = partial(unless_stopped, step.call.blocking)
        return Step(step.node, call, (STOPPED, *step.reads), False, step.names)

    return list(map(plain, steps)) if all(map(_may_join, steps)) else []


def _may_join(step: Step) -> bool:
    return hasattr(step.call, "blocking") and not is_bound_to_thread(step.node)


def _joined(chain: list[Step]) -> Step:
    """One step for the chain, under its last node. An error already names the node that failed."""
    if len(chain) == 1:
        return chain[0]
    last, made = chain[-1], {step.node.name for step in chain}
    reads = tuple(dict.fromkeys(n for step in chain for n in step.reads if n not in made))

    run = in_thread(Loop(on_this_thread(chain), [last.node.name]).run)

    async def call(*args: object) -> Any:
        stopped: list[bool] = []
        values = {STOPPED: stopped, **dict(zip(reads, args, strict=True))}
        try:
            await run(values)
        finally:
            stopped.append(True)
        return values[last.node.name]

    return Step(last.node, call, reads, True, ())
