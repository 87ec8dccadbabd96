"""Runs a host's read-only nodes so that those which wait for `Ssh` wait together."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from hostloom.graph.node import Param
from hostloom.graph.run.ordered import OrderedRun
from hostloom.graph.run.procedures import Outcome, Procedure, Wait
from hostloom.graph.run.schedule import Schedule
from hostloom.graph.run.steps import Step
from hostloom.job.running.background import Background
from hostloom.job.running.host_run import HostRun


class Overlap(NamedTuple):
    """Steps for the graph's `OrderedRun`, made once for all the hosts that run them."""

    schedule: Schedule
    overlapping: Container[str]
    opens: Mapping[str, Mapping[str, Param]]  # by node, then by the name that its step reads


def gains_from_overlap(steps: Sequence[Step], overlapping: Container[str]) -> bool:
    """Whether one of the `overlapping` steps doesn't depend on the one before it."""
    after_last: set[str] = set()
    for step in steps:
        name, follows = step.node.name, not after_last.isdisjoint(step.reads)
        if name in overlapping:
            if after_last and not follows:
                return True
            after_last = {name}
        elif follows:
            after_last.add(name)
    return False


class _FindingError(Exception):
    """Stops the nodes after a verdict that didn't pass, as a failure would."""


class OverlapRun:
    """One host's run of an `Overlap`. Progress is reported from the host's own thread or loop."""

    def __init__(self, overlap: Overlap, run: HostRun, until_finding: bool) -> None:
        self._overlap, self._run, self._until_finding = overlap, run, until_finding
        self._steps = overlap.schedule.steps
        for opens in overlap.opens.values():
            run.values.update(dict.fromkeys(opens))  # `_start` puts each connection in its place
        self._order = OrderedRun(
            overlap.schedule,
            run.values,
            run.plan.overlap,
            lambda step: step.node.name in overlap.overlapping,
        )
        # A clock stops when its node ends, though the host's own thread may be busy for longer.
        times, steps = run.times, self._steps
        self._background = Background(
            run, run.loop is not None, lambda place: times.end(steps[place].node.name)
        )
        self._connections: dict[str, object] = {}

    def run(self) -> Procedure[None]:
        """Raises the first failure in the steps' order."""
        order, background, run = self._order, self._background, self._run
        try:
            while not order.is_over:
                if background.has_news or not order.can_start:
                    self._point_at_first()
                    self._record(*(yield from background.next_end()))
                    continue
                # All that can go elsewhere start before the host's own thread is taken up.
                own = []
                while started := order.next():
                    if call := (yield from self._start(*started)):
                        own.append((started[0], call))
                        if order.overlapping[started[0]]:
                            break
                for place, call in own:
                    yield from self._run_here(place, call)
        except BaseException as error:
            self._point_at_first()
            run.times.stop()
            yield from background.abandon(error)
            raise
        finally:
            self._keep_only_up_to(order.failed_at)
        if order.failed_at < len(self._steps):
            run.node = name = self._name(order.failed_at)
            try:
                order.conclude()
            except _FindingError:
                run.values[name] = False

    def _start(self, place: int, args: list[object]) -> Procedure[partial[object] | None]:
        """Connect, and start the step in the background. Gives its call if it is to run here."""
        step, order, run = self._steps[place], self._order, self._run
        run.announce(step.node.name)
        run.times.start(step.node.name)
        try:
            for key, param in self._overlap.opens[step.node.name].items():
                if key not in self._connections:
                    self._connections[key] = yield from run.connection(param)
        except (Exception, SystemExit) as error:
            self._record(place, (None, error))
            return None
        call = partial(step.call, *map(self._connections.get, step.reads, args))
        may_move = order.overlapping[place] and (len(order.running) > 1 or order.can_start)
        moved = may_move and self._background.start(place, call, step.is_async, not step.is_async)
        return None if moved else call

    def _run_here(self, place: int, call: partial[object]) -> Procedure[None]:
        outcome: Outcome = None, None
        self._run.times.start(self._name(place))
        self._point_at_first()
        try:
            if place < self._order.failed_at:
                is_direct = self._steps[place].is_async or self._run.loop is None
                outcome = (yield Wait(call, call) if is_direct else call), None
        except (Exception, SystemExit) as error:
            outcome = None, error
        self._record(place, outcome)

    def _record(self, place: int, outcome: Outcome) -> None:
        (value, error), order, name = outcome, self._order, self._name(place)
        self._run.times.end(name)
        if self._until_finding and any(name == verdict for verdict, _ in self._run.findings):
            error = _FindingError()
        if error is None:
            order.finish(place, value)
        else:
            order.fail(place, error)
            self._background.stop_after(order.failed_at)

    def _point_at_first(self) -> None:
        """A deadline that passes meanwhile is laid at the first node that hasn't finished."""
        if self._order.running:
            self._run.node = self._name(min(*self._order.running, self._order.failed_at))

    def _keep_only_up_to(self, last: int) -> None:
        """Leave the findings and times as running the steps in turn would have."""
        run, places = self._run, {step.node.name: at for at, step in enumerate(self._steps)}
        if run.findings:
            kept = (one for one in run.findings if places.get(one[0], -1) <= last)
            run.findings = tuple(sorted(kept, key=lambda one: places.get(one[0], -1)))
        for step in self._steps[last + 1 :]:
            run.times.forget(step.node.name)

    def _name(self, place: int) -> str:
        return self._steps[place].node.name
