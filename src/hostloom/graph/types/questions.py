"""Checks a value against a rule without recursion, so deep and cyclic values are safe."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from hostloom.graph.types.annotations import Unresolved

MAX_OPEN = 10_000  # questions about one value at once

Key = tuple[int, int]
Question = tuple["TypeRule", Any]
Answer = bool | Unresolved | Iterator[Question]


class UnresolvedError(TypeError):
    """A value can't be checked, because its annotation didn't resolve."""


class TypeRule:
    """The test for one annotation. An instance of `classes` always fits.

    For any other value, `ask` gives the answer, or pairs of a rule and a part of the value to test
    next. All of those must fit, or with `either` one of them. With no `ask`, nothing else fits.
    """

    __slots__ = ("ask", "classes", "either")

    def __init__(
        self,
        classes: tuple[type, ...] = (),
        ask: Callable[[Any], Answer] | None = None,
        either: bool = False,
    ) -> None:
        self.classes: Any = classes[0] if len(classes) == 1 else classes
        self.ask = ask
        self.either = either

    def fits(self, value: object) -> bool:
        """Whether the value fits. Raises UnresolvedError if the annotation didn't resolve."""
        if isinstance(value, self.classes):
            return True
        if self.ask is None:
            return False
        answer = self.ask(value)
        return answer if isinstance(answer, bool) else _settle(self, value, answer)


def _settle(rule: TypeRule, value: object, first: Answer) -> bool:
    """Work through nested questions. One that is met again while open is a cycle, and fits."""
    known: dict[Key, bool] = {}  # in the order asked; an open question is True
    relied_on: set[Key] = set()
    held: list[object] = []  # so that no id in `known` is used again
    open_about: dict[int, int] = {}
    stack: list[tuple[Key, bool, Iterator[Question], int]] = []
    unresolved = None
    answer = first
    while True:
        # Here `answer` is what `rule` has just said of `value`.
        key = (id(rule), id(value))
        held.append(value)
        if isinstance(answer, Unresolved):
            unresolved, answer = answer, False
        if isinstance(answer, bool):
            verdict = known[key] = answer
        else:
            count = open_about[key[1]] = open_about.get(key[1], 0) + 1
            if count > MAX_OPEN:
                return False
            stack.append((key, rule.either, answer, len(known)))
            known[key] = True
            verdict = not rule.either
        while stack:
            key, either, questions, before = stack[-1]
            if verdict is not either:
                for rule, value in questions:
                    if isinstance(value, rule.classes):
                        verdict = True
                    elif rule.ask is None:
                        verdict = False
                    elif (asked := (id(rule), id(value))) in known:
                        verdict = known[asked]
                        relied_on.add(asked)
                    else:
                        answer = rule.ask(value)
                        break
                    if verdict is either:
                        answer = NotImplemented
                        break
                else:
                    answer = NotImplemented
                if answer is not NotImplemented:
                    break
            stack.pop()
            open_about[key[1]] -= 1
            if not verdict:
                if key in relied_on:
                    _retract(known, before)
                known[key] = False
        else:
            if not verdict and unresolved is not None:
                raise UnresolvedError(
                    f"can't check a value against {unresolved!r}, which doesn't resolve at run "
                    "time: import it outside TYPE_CHECKING, or build without the check"
                )
            return verdict


def _retract(known: dict[Key, bool], since: int) -> None:
    """Forget each yes that may rest on a question which turned out to be a no."""
    later = [known.popitem() for _ in range(len(known) - since)]
    known.update((key, False) for key, verdict in later if not verdict)
