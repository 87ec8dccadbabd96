"""Runs a block's branches on one host: together if all that they wait for is `Ssh`."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import partial
from itertools import groupby
from time import perf_counter
from typing import Any

from hostloom.connections.transport.loops import checkpoint
from hostloom.graph.run.fanout.block import Block, BlockRun, Row
from hostloom.graph.run.fanout.folding import Runner
from hostloom.graph.run.loop import Loop, Values
from hostloom.graph.run.procedures import Outcome, Procedure, Wait, aperform, perform
from hostloom.job.running.background import Background
from hostloom.job.running.host_run import HostRun, current_host_run
from hostloom.job.running.times import NodeTimes


class HostBlock:
    """One block, for all the hosts that run it. Up to `limit` branches run at once."""

    def __init__(self, block: Block, limit: int) -> None:
        self._block, self._limit = block, limit
        self._loops: list[Loop] = []  # a branch's steps, cut where sync and async ones meet
        keep: Collection[str] = block.exports
        for _, steps in groupby(reversed(block.steps), lambda step: step.is_async):
            self._loops.insert(0, Loop(list(steps)[::-1], keep))
            keep = self._loops[0].needs
        self._uses_thread = not all(step.is_async for step in block.steps)

    @property
    def runner(self) -> Runner:
        return (self._arun if self._block.awaits else self._run), (), self._block.awaits

    def _run(self, *args: object) -> list[Any]:
        return perform(self._branches(current_host_run(), args))

    async def _arun(self, *args: object) -> list[Any]:
        run = current_host_run()
        return await aperform(self._branches(run, args), run.offload)

    def _branches(self, run: HostRun, args: tuple[object, ...]) -> Procedure[list[Any]]:
        block = self._block
        with BlockRun(block, args) as items:
            try:
                source_awaits = block.start is not None and block.start.is_async
                items.begin((yield from self._in_source(run, items.call_source, source_awaits)))
                yield from self._each(run, items)
                return items.collected()
            except BaseException as error:
                run.blame(error, block.source.name)
                if hasattr(items.items, "aclose") and not isinstance(error, GeneratorExit):
                    yield Wait(items.items.aclose, items.items.aclose)
                raise

    def _each(self, run: HostRun, items: BlockRun) -> Procedure[None]:
        """Fill `items.rows`. The failure that is raised is that of the first item, in order."""
        background = Background(run, self._block.awaits)
        failures: dict[int, BaseException] = {}

        def record(index: int, outcome: Outcome) -> None:
            items.rows[index], error = outcome
            if error is not None:
                failures[index] = error
                background.stop_after(min(failures))

        try:
            while not failures and (taken := (yield from self._take(run, items))):
                index = len(items.rows)
                items.rows.append(None)
                values = self._block.branch_values(items.shared, index, taken.pop())
                branch = partial(self._branch, run, index, values)
                if not self._start(run, background, index, branch):
                    try:
                        items.rows[index] = yield from branch()
                    except Exception as error:
                        record(index, (None, error))
                while len(background.running) >= self._limit or background.has_news:
                    record(*(yield from background.next_end()))
            while background.running:
                record(*(yield from background.next_end()))
        except BaseException as error:
            yield from background.abandon(error)
            raise
        if failures:
            raise failures[min(failures)]

    def _start(
        self, run: HostRun, background: Background, index: int, branch: partial[Procedure[Row]]
    ) -> bool:
        if self._limit == 1:
            return False
        if self._block.awaits:
            return background.start(
                index, lambda: aperform(branch(), run.offload), True, self._uses_thread
            )
        return background.start(index, lambda: perform(branch()), False, True)

    def _take(self, run: HostRun, items: BlockRun) -> Procedure[list[object]]:
        """The next item, in a list that is empty once they have ended."""
        is_async = not isinstance(items.items, Iterator)
        take = items.atake if is_async else partial(items.take, 1)
        return self._in_source(run, take, is_async)

    def _in_source(self, run: HostRun, call: Any, is_async: bool) -> Procedure[Any]:
        began = perf_counter()
        checkpoint()
        try:
            return (yield Wait(call, call) if is_async or not self._block.awaits else call)
        finally:
            if self._block.start is not None:
                run.times.add({self._block.source.name: perf_counter() - began})

    def _branch(self, run: HostRun, index: int, values: Values) -> Procedure[Row]:
        times = NodeTimes()

        def begin(name: str) -> None:
            times.mark(None if name.startswith("<") else name)  # an inner block times its own
            checkpoint()

        try:
            for loop in self._loops:
                if loop.steps[0].is_async:
                    call = partial(loop.arun, values, begin)
                    yield Wait(call, call)
                elif self._block.awaits:
                    yield partial(loop.run, values, begin)
                else:
                    loop.run(values, begin)
        except BaseException as error:
            if times.names and (name := times.names[-1]):
                run.blame(error, name)
            if isinstance(error, Exception):
                self._block.note_item(error, index)
            raise
        finally:
            times.mark(None)
            run.times.add(times)
        return self._block.row_of(values)
