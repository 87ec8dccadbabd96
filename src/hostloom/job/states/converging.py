"""Brings one host to the states of one `@ensure` node, and back."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from inspect import iscoroutinefunction
from typing import Any

from hostloom.graph.run.procedures import Procedure
from hostloom.job.states.calling import StateAccess, StateCaller, connection_of, defines
from hostloom.job.states.diffs import masked
from hostloom.job.states.protocols import (
    Applied,
    CannotUndoError,
    NotAppliedError,
    StateError,
    UnsupportedStateError,
)
from hostloom.job.states.record import StateRecord, StateStep

_READ_AHEAD = 8  # turns


class Convergence:
    """`plan`, then `apply`, then `commit` or `undo`.

    Given the `record` that an earlier one saved, it goes on from there. `undo` and `drift` then
    need no `plan`.
    """

    def __init__(
        self, access: StateAccess, record: Mapping[str, Any] | None = None, sudo: bool | str = False
    ) -> None:
        self._access = access
        self._record = StateRecord(access.save, record or {}, sudo)
        self._caller = StateCaller(access, self._record.sudo)
        self._states: list[Any] = []
        self._planned: list[StateStep] = []  # until `apply` begins
        self._readings: dict[int, Any] = {}  # by place; only those since the host last changed
        self._applied: set[int] = set()  # places applied by an earlier process or by this one

    def plan(self, returned: object) -> Procedure[Applied]:
        """Read the host, and say what `apply` would do to bring it to the states `returned`."""
        self._states, self._readings = _listed(returned), {}
        for state in self._states:
            try:
                yield from _ask(state, "check_host", self._access.host)
            except ValueError as error:
                raise UnsupportedStateError(str(error)) from error
        self._take_up_record()
        everything = range(len(self._states))
        yield from self._read(everything)
        self._planned = [*(yield from self._steps(everything, set(self._applied))).values()]
        return _summary([*self._record.steps, *self._planned])

    def apply(self) -> Procedure[Applied]:
        """Give each planned state its turn. Raises if one still differs afterwards."""
        turns, self._planned = list(_turns(self._states)), []
        for number, turn in enumerate(turns):
            if turn[0] not in self._readings:
                yield from self._read([at for each in turns[number:][:_READ_AHEAD] for at in each])
            steps = yield from self._steps(turn, set(self._applied))
            if steps and callable(getattr(first := self._states[turn[0]], "prepare", None)):
                yield from self._caller.call(first, "prepare")
                self._readings.clear()
                yield from self._read(turn)
                steps = yield from self._steps(turn, set(self._applied))
            if steps:
                yield from self._take(steps)
                self._readings.clear()
                yield from self._read([*steps, *(turns[number + 1 :] or [[]])[0]])
                for at in steps:
                    yield from self._require(self._states[at], self._readings[at], "was applied")
        return _summary(self._record.steps)

    @property
    def needs_commit(self) -> bool:
        return bool(self._to_commit())

    def commit(self) -> Procedure[None]:
        """Commit the applied states that can be, if each is still so."""
        if not (states := self._to_commit()):
            return
        for state, reading in zip(states, (yield from self._caller.read(states)), strict=True):
            yield from self._require(state, reading, "was to be committed")
        yield from self._record.note_commit()
        for state in states:
            yield from self._caller.call(state, "commit")

    @property
    def can_undo(self) -> bool:
        """Whether `undo` can put back anything."""
        return any(step.applies and hasattr(step.state, "undo") for step in self._record.steps)

    @property
    def irreversible(self) -> str:
        """What is done or planned that can't be put back, and why. Empty if all can be."""
        steps = (step for step in (*self._record.steps, *self._planned) if step.irreversible)
        return "\n".join(f"{step.name} can't be undone: {step.irreversible}" for step in steps)

    @property
    def annotations(self) -> list[object]:
        """Those of the connections that the applied states use."""
        states = (step.state for step in self._record.steps if step.state is not None)
        return list(dict.fromkeys(connection_of(state) for state in states))

    @property
    def targets(self) -> set[object]:
        """What the applied states are about, for the `drift` of earlier nodes."""
        return {_target(step.state) for step in self._record.steps if step.applies}

    def drift(self, overridden: Collection[object] = ()) -> Procedure[str]:
        """Which applied states are no longer as the job left them. Empty if all are.

        Of several states about one target, only the last counts.
        """
        if self._record.undone:
            return ""  # an undo has begun, and has to end
        last = {
            _target(s.state): s for s in self._record.steps if s.applies and s.state is not None
        }
        steps = [step for target, step in last.items() if target not in overridden]
        readings = yield from self._caller.read([step.state for step in steps])
        drifted = []
        for step, reading in zip(steps, readings, strict=True):
            # One that is as it was before may never have been reached, and has nothing to lose.
            if reading != step.before and (yield from _ask(step.state, "diff", reading)):
                drifted.append(f"{step.name} is no longer as the job left it")
        return "; ".join(drifted)

    def undo(self) -> Procedure[None]:
        """Put back all that can be, last first. Then raise `CannotUndoError` for any rest."""
        record, steps, self._planned = self._record, self._record.steps, []
        for at in reversed(range(len(steps) - record.undone)):
            step = steps[at]
            is_repeat = at > 0 and steps[at - 1] == step  # a resume gave it a second turn
            if step.applies and hasattr(step.state, "undo") and not is_repeat:
                yield from self._caller.call(step.state, "undo", step.before)
            yield from record.note_undone(len(steps) - at)
        for step in {(step.name, step.reaction): step for step in steps if step.reaction}.values():
            yield from self._react(step.state, step.reaction)
        for state in self._to_commit() if record.committed else ():
            yield from self._caller.call(state, "commit")
        if self.irreversible:
            raise CannotUndoError(self.irreversible)

    def _take_up_record(self) -> None:
        """Count as applied what an earlier process began, so that its followers still react."""
        if not (begun := {step.name for step in self._record.steps if step.applies}):
            return
        names = [self._name(state) for state in self._states]
        was_edited = not begun.issubset(names)
        self._applied = {at for at, name in enumerate(names) if was_edited or name in begun}

    def _read(self, places: Sequence[int]) -> Procedure[None]:
        places = [at for at in places if at not in self._readings]
        readings = yield from self._caller.read([self._states[at] for at in places])
        self._readings.update(zip(places, readings, strict=True))

    def _steps(self, places: Sequence[int], applied: set[int]) -> Procedure[dict[int, StateStep]]:
        """The work of the states at `places`, by place, given those `applied` before them."""
        steps = {}
        owed = {step.name: step.reaction for step in self._record.steps if step.reaction}
        for at in places:
            state, reading = self._states[at], self._readings[at]
            diff = yield from self._diff(state, reading)
            reaction = ""
            if follows := getattr(state, "follows", ()):
                done = [self._states[earlier] for earlier in applied if earlier < at]
                if causes := [followed for followed in follows if followed in done]:
                    reaction = yield from _ask(state, "reaction", causes, reading, default="react")
                    # One that a crash cut short may have left the state unfit to ask.
                    reaction = reaction or owed.get(self._name(state), "")
            if not diff and not reaction:
                continue
            name, irreversible = self._name(state), ""
            if diff:
                applied.add(at)
                irreversible = "it has no undo"
                if hasattr(state, "undo"):
                    irreversible = yield from _ask(state, "irreversible", reading)
            lines = [
                diff,
                reaction and f"{name}: {reaction}",
                irreversible and f"{name} can't be undone: {irreversible}",
            ]
            kept = yield from _ask(state, "for_journal", reading, default=(state, reading))
            shown = "\n".join(filter(None, lines))
            steps[at] = StateStep(name, kept[0], kept[1], shown, bool(diff), reaction, irreversible)
        return steps

    def _take(self, steps: Mapping[int, StateStep]) -> Procedure[None]:
        """Record one turn's steps, and carry them out."""
        pairs = [(self._states[at], self._readings[at]) for at in steps if steps[at].applies]
        yield from self._record.begin(list(steps.values()))
        self._applied.update(at for at in steps if steps[at].applies)
        is_untouched = True
        try:
            if len(pairs) > 1:
                yield from self._caller.call(pairs[0][0], "apply_many", pairs)
            elif pairs:
                yield from self._caller.call(pairs[0][0], "apply", pairs[0][1])
            is_untouched = not pairs
            if any(getattr(state, "amends_reading", False) for state, _ in pairs):
                yield from self._record.amend()
            for at, step in steps.items():
                if step.reaction:
                    yield from self._react(self._states[at], step.reaction)
        except NotAppliedError:
            if is_untouched:
                yield from self._record.withdraw()
            raise

    def _react(self, state: Any, reaction: str) -> Procedure[None]:
        arguments = [reaction] if callable(getattr(state, "reaction", None)) else []
        yield from self._caller.call(state, "react", *arguments)

    def _diff(self, state: Any, reading: object) -> Procedure[str]:
        diff = yield from _ask(state, "diff", reading)
        if not isinstance(diff, str):
            kind = type(state).__name__
            raise TypeError(f'{kind}.diff must return text, "" for none, not {type(diff).__name__}')
        return diff and (masked(diff, self._access.mask) or diff)

    def _require(self, state: Any, reading: object, moment: str) -> Procedure[None]:
        if diff := (yield from self._diff(state, reading)):
            message = f"{self._name(state)} {moment}, but the host still differs:\n{diff}"
            raise StateError(f"{message}\n{getattr(state, 'hint', '')}".rstrip())

    def _to_commit(self) -> list[Any]:
        steps = (step for step in self._record.steps if step.applies)
        states: list[Any] = []
        for state in (step.state for step in steps if hasattr(step.state, "commit")):
            if state not in states:  # a resume may have given it a second turn
                states.append(state)
        return states

    def _name(self, state: object) -> str:
        name = self._access.mask(str(state))
        return name if len(name) <= 200 else f"{name[:200]}..."


def _listed(returned: object) -> list[Any]:
    states = list(returned) if isinstance(returned, list | tuple) else [returned]
    for at, state in enumerate(states):
        kind = type(state).__name__
        if isinstance(state, type) or not all(hasattr(state, m) for m in ("read", "diff", "apply")):
            raise TypeError(f"an @ensure node returns a State or a list of them, not a {kind}")
        for followed in getattr(state, "follows", ()):
            if not hasattr(state, "react"):
                raise TypeError(f"{kind} follows other states, so it needs a react method")
            if followed not in states[:at]:
                raise ValueError(
                    f"a {kind} follows a {type(followed).__name__} that is not earlier in the "
                    "list, so it would never react; return both, the followed one first"
                )
    return states


def _turns(states: Sequence[Any]) -> Iterator[list[int]]:
    """Places to apply together: neighbours of one class with `apply_many`, and of unlike names."""
    turn: list[int] = []
    names: set[str] = set()
    for at, state in enumerate(states):
        joins = defines(state, "apply_many") and not getattr(state, "follows", ())
        if turn and not (joins and type(state) is type(states[at - 1]) and str(state) not in names):
            yield turn
            turn, names = [], set()
        turn.append(at)
        if joins:
            names.add(str(state))
    if turn:
        yield turn


def _ask(state: Any, name: str, *arguments: object, default: object = "") -> Procedure[Any]:
    """Call a method that needs no connection, or give `default` if the state has none."""
    if (method := getattr(state, name, None)) is None or not callable(method):
        return default
    if iscoroutinefunction(method):
        return (yield partial(method, *arguments))
    return method(*arguments)


def _target(state: object) -> object:
    """Equal for two states only if their class says that the later one overrides the other."""
    return type(state), getattr(state, "drift_key", object())


def _summary(steps: Sequence[StateStep]) -> Applied:
    return Applied(bool(steps), "\n".join(dict.fromkeys(step.shown for step in steps)))
