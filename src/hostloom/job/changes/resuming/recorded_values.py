"""Which values a rollout records, and how a host that has begun gets them back."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from hostloom.graph.node import Node
from hostloom.job.journal.history import HostHistory
from hostloom.job.journal.journal import Journal
from hostloom.job.journal.values import NotRecordedError
from hostloom.job.planning.plan import JobPlan
from hostloom.job.planning.roles import (
    change_of,
    gathers,
    is_temporary,
    is_verdict,
    value_name,
)
from hostloom.job.planning.stage_plan import StagePlan

Plans = Sequence[tuple[int, StagePlan]]  # one host's, each with its stage, in order


class Resumption(NamedTuple):
    """Where a host that has begun goes on from."""

    stage: int  # the last in which it began a change
    plan: StagePlan
    values: dict[str, Any]  # of that stage and earlier ones
    done: frozenset[str]  # the nodes that don't run again
    reads_again: bool  # the record lacks values, and it is allowed to read those again
    lost: str | None  # why it can't go on


class RecordedValues:
    def __init__(self, plan: JobPlan, journal: Journal) -> None:
        self._plan, self._journal = plan, journal
        self.names_in = cache(self._names_in)
        # What the changes and their checks read, however indirectly. What only a guard reads is
        # not among them, so that a resume asks the guard about the world as it is.
        self.fixed: set[str] = set()
        for variant, nodes in [*plan.needs.nodes.items()] * 2:  # a gather may cross variants
            behind = plan.needs.behind[variant]
            for node in reversed(nodes):
                if node.name in behind or (node.name in self.fixed and not is_verdict(node)):
                    self.fixed.update(value_name(param) for param in node.params)
                    self.fixed.update(param.source for param in node.params)

    def restore(self, name: str | None) -> tuple[dict[str, Any], dict[str, str]]:
        """A host's recorded values, and why each of the others can't be had."""
        values, lost, nodes = {}, {}, self._plan.stages.nodes
        for key, stored in self._journal.history.hosts[name].values.items():
            try:
                declared = nodes[key].type if key in nodes else Any
                values[key] = self._journal.load(stored, name, declared)
            except NotRecordedError as error:
                lost[key] = str(error)
        return values, lost

    def resumption(
        self, name: str | None, plans: Plans, shared: Container[str], is_redone: bool
    ) -> Resumption:
        """`shared` are the shared values that the record has given back."""
        host = self._journal.history.hosts[name]
        begun = [any(host.change(one).has_begun for one in plan.changes) for _, plan in plans]
        at = max(place for place, has_begun in enumerate(begun) if has_begun)
        stage, plan = plans[at]
        nodes = self._nodes(plan)
        ahead, stale = _still_to_run(host, plan, nodes) if host.phase == "changing" else ([], set())
        made = [node for _, earlier in plans[: at + 1] for node in earlier.nodes]
        recorded, causes = self.restore(name)
        done = frozenset(made).difference(ahead)
        values: dict[str, Any] = {node: True for node in done if is_verdict(nodes[node])}
        values |= {node: recorded[node] for node in made if node in recorded and node not in stale}
        has_more = name is not None and host.phase != "undoing"
        later = [node for _, one in plans[at + 1 :] for node in one.nodes] if has_more else []
        to_run = [node for node in (*ahead, *later) if host.change(node).state != "changed"]
        missing = self._read_by([nodes[node] for node in to_run], stage, set(later), name is None)
        missing = {key for key in missing - {*values, *to_run} if key not in shared}
        reads_again = host.is_format_1 or name is None or (is_redone and bool(missing))
        if reads_again:
            # A shared value that needs no host, such as a client or a token, is safe to get again.
            safe = self._plan.shared if is_redone and not host.is_format_1 else frozenset()
            judged = _judged(missing - safe, [nodes[node] for node in to_run], plan.behind)
            missing = judged | missing.intersection(self._plan.changes)
            done = done.intersection(self._plan.changes)
        lost = None
        if key := min(missing, default=None):
            default = "format 1 takes no values" if host.is_format_1 else "it wasn't written down"
            lost = f"the journal doesn't hold {key!r} as it was: {causes.get(key, default)}"
        return Resumption(stage, plan, values, done, reads_again, lost)

    def _names_in(self, plan: StagePlan) -> frozenset[str]:
        """The values to record: what outlives the stage or is read after its first change."""
        nodes, stages = self._nodes(plan), self._plan.stages
        late = [nodes[name] for name in plan.nodes if name not in plan.before]
        names = {*plan.keep, *(param.source for node in late for param in node.params)}
        names = (names & stages.nodes.keys()).difference(plan.changes)
        is_shared = plan.nodes[0] not in stages.per_host
        names = names & self.fixed - stages.per_host if is_shared else names & stages.per_host
        return frozenset(names).union(node.name for node in late if is_verdict(node))

    def _read_by(
        self, readers: Iterable[Node], stage: int, later: Container[str], is_shared: bool
    ) -> set[str]:
        """The values up to `stage` that these nodes read, and that a resume won't compute anew."""
        stages, found = self._plan.stages, set()
        for node in readers:
            for param in node.params:
                if gathers(param):
                    if not (is_shared or node.name in later):
                        found.add(value_name(param))
                elif param.source in stages.nodes and stages.stage[param.source] <= stage:
                    found.add(param.source)
        return {name for name in found if name in stages.per_host or name in self.fixed}

    def _nodes(self, plan: StagePlan) -> Mapping[str, Node]:
        return self._plan.variants.graph(plan.select).nodes


def _still_to_run(
    host: HostHistory, plan: StagePlan, nodes: Mapping[str, Node]
) -> tuple[list[str], set[str]]:
    """The stage's nodes that a host goes through, and those of them whose recorded value is void.

    Checks that a later change has followed stay passed, as that change may have undone what they
    saw. A reading that only checks need is taken again, and one that a change has had is kept.
    """
    regular = [name for name in plan.changes if not is_temporary(nodes[name])]
    pending = {name for name in regular if host.change(name).state not in ("changed", "unchanged")}
    places = range(len(regular))
    last_begun = max((at for at in places if host.change(regular[at]).has_begun), default=-1)
    last_standing = max((at for at in places if host.change(regular[at]).stands), default=0)
    first = min([last_standing, *map(regular.index, pending)])
    ahead, stale = list[str](), set(pending)
    for name in plan.changes:
        if name in regular:
            is_open, is_last = regular.index(name) >= first, regular.index(name) >= last_begun
        else:
            is_last = last_begun < 0
            is_open = is_last or host.change(name).state != "changed"
        if is_open:
            ahead += (name, *plan.after[name])
            stale.update(
                node
                for node in plan.after[name]
                if is_last or is_verdict(nodes[node]) or pending & plan.behind.get(node, set())
            )
    return ahead, stale


def _judged(values: set[str], readers: Sequence[Node], behind: Container[str]) -> set[str]:
    """Those of `values` that a check among `readers` reads, other than through a change."""
    carried = {name: {name} for name in values}
    found: set[str] = set()
    for node in readers:
        if not change_of(node):
            own = set[str]().union(*(carried.get(value_name(param), ()) for param in node.params))
            carried[node.name] = own
            if is_verdict(node) and node.name in behind:
                found |= own
    return found
