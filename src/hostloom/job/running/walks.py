"""Ops as straight-line Python, which every host of a route then runs.

The source holds only numbered names. What they stand for is in the function's namespace.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, Literal

from hostloom.fleet import PartialResult
from hostloom.job.running.host_run import HostRun
from hostloom.job.running.steps import Op

# How a walk tells of each node: not at all, to the task, or as a generator does.
Telling = Literal["silent", "reported", "yielded"]
Walk = Callable[[HostRun], Any]

_TELL = {"silent": None, "reported": "task.report_progress({})", "yielded": "yield {}"}


def make_walk(ops: Sequence[Op], telling: Telling) -> Walk:
    """A function that does the ops for a visit; a coroutine function if they are async."""
    writer = _Writer(ops, telling)
    lines = [
        f"{'async ' * ops[0].is_async}def walk(visit):",
        "    task, values = visit.task, visit.values",
        "    checkpoint = task.checkpoint",
        *(f"    {line}" for op in ops for line in writer.lines(op)),
    ]
    # A copy of the code, because CPython specialises it for the namespace that it last ran in.
    walk: Walk = FunctionType(_compiled("\n".join(lines)).replace(), writer.namespace)
    return walk


@lru_cache(maxsize=64)
def _compiled(source: str) -> CodeType:
    """Routes of one shape, and the runs of one job, differ only in their namespaces."""
    made: dict[str, Any] = {}
    exec(compile(source, "<hostloom walk>", "exec"), made)
    code: CodeType = made["walk"].__code__
    return code


class _Writer:
    def __init__(self, ops: Sequence[Op], telling: Telling) -> None:
        self.namespace: dict[str, Any] = {"PartialResult": PartialResult}
        self._tell = _TELL[telling]
        # A value that is born and dies here is a local, unless the visit must be able to see it.
        born = {op.target for op in ops if op.admit is None and op.finish is None}
        dead = {name for op in ops for name in op.dies}
        private = sorted((born & dead).difference(*(op.inspects for op in ops)))
        self._locals = {name: f"v{number}" for number, name in enumerate(private)}

    def lines(self, op: Op) -> Iterator[str]:
        indent = ""
        if op.admit is not None:
            yield f"if {self._constant(op.admit)}(visit):"
            indent = "    "
        node = self._constant(op.node)
        yield f"{indent}visit.node = {node}"
        if self._tell and op.percent is not None:  # telling is a checkpoint too
            progress = f"PartialResult(task.host, {node}, percent={op.percent})"
            yield indent + self._tell.format(progress)
        else:
            yield f"{indent}checkpoint()"
        call = f"{self._constant(op.call)}({', '.join(map(self._value, op.reads))})"
        yield f"{indent}{self._value(op.target)} = {'await ' * op.is_async}{call}"
        if op.finish is not None:
            yield f"{indent}{self._constant(op.finish)}(visit)"
        for name in op.dies:
            local = self._locals.get(name)
            yield f"del {local}" if local else f"values.pop({self._constant(name)}, None)"

    def _value(self, name: str) -> str:
        return self._locals.get(name) or f"values[{self._constant(name)}]"

    def _constant(self, value: object) -> str:
        name = f"k{len(self.namespace)}"
        self.namespace[name] = value
        return name
