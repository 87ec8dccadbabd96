"""What the cache knows of a node before any run."""

import sys
from typing import NamedTuple

from hostloom.graph.build.recipe import Recipe
from hostloom.graph.caching.policy import Policy
from hostloom.graph.calling import by_position
from hostloom.graph.marks import marks_of
from hostloom.graph.run.steps import Step, checks_type

# Bytecode and the standard library are read as this interpreter has them.
_PYTHON = sys.implementation.name, tuple(sys.version_info)


class CachedNode(NamedTuple):
    step: Step  # without hooks
    code: object  # all that decides its result, or fails it, beside the arguments
    salt: bytes  # the part of its key that never changes
    behavior: str  # as `Policy` has it
    ignored: frozenset[str]  # among the step's names
    inert: bool  # no code of the user's runs while it does, so nothing can change


def subject_of(step: Step, recipe: Recipe, *, alone: bool = False) -> CachedNode:
    """A step is `alone` if no other runs at the same time."""
    node = step.node
    policy: Policy | None = node.marks.get("cache")
    behavior, ignore, version = policy or ("", frozenset(), None)
    if node.role not in ("function", "raw") and policy is marks_of(node.origin).get("cache"):
        ignore = frozenset()  # those name the function's parameters, not a field's or a step's
    # The members of a group are named `parts[0]`.
    ignored = frozenset([name for name in step.names if name.partition("[")[0] in ignore])
    code: object = by_position(node.function, step.names)  # as called, with the defaults it took
    # A hit runs no check, so it must have passed the same ones when it was stored.
    typed: object = None
    if checks_type(node, recipe):
        typed = repr(node.type), recipe.deep, recipe.widen
        code = code, recipe.value_checks
    if node.checks:
        code = code, node.checks
    salt = ascii((_PYTHON, node.name, step.names, sorted(ignored), behavior, version, typed))
    inert = alone and not node.runs_user_code and not node.checks
    return CachedNode(step, code, salt.encode(), behavior, ignored, inert)
