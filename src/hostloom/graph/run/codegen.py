"""A plan as straight-line Python: local variables and positional calls.

The source holds only numbered names. What they stand for is in the function's namespace.
"""

from __future__ import annotations

import linecache
import weakref
from collections.abc import Callable, Mapping
from itertools import count
from typing import Any

from hostloom.graph.run.loop import Values
from hostloom.graph.run.plan import Plan
from hostloom.graph.run.steps import RUN, Step, note_failure
from hostloom.graph.types.values import ValueCheck

_FEW_OUTPUTS = 16  # for more, filling a copy of a ready dict beats growing a new one


def generate_body(plan: Plan) -> Callable[[Values], Values]:
    """A function that does what `plan.loop` does."""
    writer = _Writer(plan)
    writer.lines.append("def run(values):")
    for name in writer.given:
        writer.lines.append(f"    {writer.claim(name)} = values[{writer.constant(name)}]")
    return writer.finish()


def generate_run(plan: Plan) -> Callable[..., Values]:
    """What `plan.loop(plan.admit(inputs, overrides))` does, as a function of those two.

    Plain dicts of the right names and types pass a quick test. Anything else is left to `admit`.
    """
    writer, request = _Writer(plan), plan.request
    sides: list[tuple[str, tuple[str, ...], Mapping[str, ValueCheck]]] = [
        ("inputs", request.inputs, request.input_checks),
        ("overrides", request.overrides, request.override_checks),
    ]
    tests, read, overridden = [], set(writer.given), set(request.overrides)
    for name in writer.given:
        if name in request.constants:
            writer.places[name] = writer.constant(request.constants[name], "k")
        else:
            writer.claim(name)
    for side, names, checks in sides:
        if not names:
            tests.append(f"({side} is None or {side} == {{}})")
            continue
        tests.append(f"type({side}) is dict and len({side}) == {len(names)}")
        for name in names:
            key = writer.constant(name)
            value = f"{side}[{key}]"
            if name in read and (side == "overrides" or name not in overridden):
                value = f"({writer.places[name]} := {value})"
            rule = checks[name].rule if name in checks else None
            if rule is None:
                tests.append(f"{value} is not run")  # only its presence is in question
            elif rule.ask is None:
                tests.append(f"isinstance({value}, {writer.constant(rule.classes, 't')})")
            else:
                tests.append(f"{writer.constant(rule.fits, 'fits')}({value})")
    variables = [name for name in writer.given if name not in request.constants]

    def admit(inputs: Any, overrides: Any) -> list[object]:
        values = plan.admit(inputs, overrides)
        return [values[name] for name in variables]

    writer.namespace["admit"] = admit
    targets = ", ".join(writer.places[name] for name in variables)
    writer.lines += [
        "def run(inputs, overrides):",
        "    try:",
        "        admitted = (",
        *(f"            {'and ' * bool(place)}{test}" for place, test in enumerate(tests)),
        "        )",
        "    except (KeyError, TypeError, ValueError):",
        "        admitted = False",
        "    if not admitted:",
        f"        [{targets}] = admit(inputs, overrides)",
    ]
    return writer.finish()


class _Writer:
    """Collects the lines of one generated function, and the values that its names stand for."""

    def __init__(self, plan: Plan) -> None:
        self.lines: list[str] = []
        self.namespace: dict[str, Any] = {}
        self.places: dict[str, str] = {}  # where each living value is, by name
        computed = {step.node.name for step in plan.steps}
        self._read = dict.fromkeys([name for step in plan.steps for name in step.reads])
        wanted = self._read | dict.fromkeys(plan.request.outputs)
        self.given = [name for name in wanted if name not in computed]
        self._plan = plan
        self._numbers = count()
        self._free: list[str] = []

    def constant(self, value: object, prefix: str = "name") -> str:
        name = f"{prefix}{len(self.namespace)}"
        self.namespace[name] = value
        return name

    def claim(self, name: str) -> str:
        """A local variable for the value, reusing one whose value is no longer needed."""
        if name == RUN:
            self.places[name] = "this_run"
        else:
            self.places[name] = self._free.pop() if self._free else f"v{next(self._numbers)}"
        return self.places[name]

    def finish(self) -> Callable[..., Values]:
        plan, lines, places = self._plan, self.lines, self.places
        at_line: dict[int, Step] = {}
        outputs = plan.request.outputs
        many = len(outputs) > _FEW_OUTPUTS
        if many:
            lines.append(f"    results = {self.constant(dict.fromkeys(outputs), 'blank')}.copy()")
        lines.append("    try:")
        for step, dying in zip(plan.steps, plan.dies, strict=True):
            name = step.node.name
            arguments = ", ".join([places[read] for read in step.reads])
            dead = [place for read in dying if (place := places.pop(read))[0] == "v"]
            self._free += dead
            if many and name not in self._read:
                target = f"results[{self.constant(name)}]"
            else:
                target, dead = self.claim(name), dead[:-1]  # to store over a dead value frees it
            drop = f"; del {', '.join(dead)}" if dead else ""
            lines.append(f"        {target} = {self.constant(step.call, 'f')}({arguments}){drop}")
            at_line[len(lines)] = step
        kept = [(self.constant(name), places[name]) for name in outputs if name in places]
        if many:
            lines += [f"        results[{key}] = {place}" for key, place in kept]
        results = "results" if many else f"{{{', '.join(map(': '.join, kept))}}}"
        lines += [
            f"        return {results}",
            "    except Exception as error:",
            "        blame(error)",
            "        raise",
        ]

        def blame(error: Any) -> None:
            if (step := at_line.get(error.__traceback__.tb_lineno)) is not None:
                note_failure(error, step.node.name)

        self.namespace["blame"] = blame
        filename = f"<hostloom plan {id(self.namespace):#x}>"
        exec(compile("\n".join(lines), filename, "exec"), self.namespace)
        function: Callable[..., Values] = self.namespace["run"]
        # What a traceback or a debugger shows has each node's name beside its call.
        for number, step in at_line.items():
            lines[number - 1] += f"  # {step.node.name!r}"
        linecache.cache[filename] = (0, None, [f"{line}\n" for line in lines], filename)
        weakref.finalize(function, linecache.cache.pop, filename, None)
        return function
