"""A node as one callable, with every feature that is on composed around its function.

From the inside out: the function, its output checks, its retries, `@absent_on`, the wrappers, being
skipped for an absent value, the hooks, the cache. A node that needs none is its function, bare.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from hostloom.graph.build.recipe import Recipe
from hostloom.graph.calling import by_name, by_position, without_keyword_only
from hostloom.graph.decorators.output_checks import OutputCheckError
from hostloom.graph.hooks import Hook, listeners, with_events
from hostloom.graph.items import awaitable, each_through, listed
from hostloom.graph.node import Node
from hostloom.graph.notes import add_note
from hostloom.graph.run.absence import absent_on_errors, skipping, with_defaults
from hostloom.graph.types.forms import members
from hostloom.graph.types.markers import ABSENT, item_type

RUN = "<run>"  # the name of the `hooks.Run` among a run's values
THREADS = "<threads>"  # the name of what a block needs under `with_threads`

Call = Callable[..., Any]
Check = Callable[[str, Any], None]


@dataclass(slots=True)
class Step:
    """The node's value is `call(*(values[name] for name in reads))`, awaited if `is_async`."""

    node: Node
    call: Call
    reads: tuple[str, ...]
    is_async: bool
    names: tuple[str, ...]  # the parameters that `reads`, but for RUN, are for


def observed(step: Step, hooks: Sequence[Hook], cache: str | None = None) -> Step:
    """The step between its node's events, if any hook wants them. It then reads `RUN` first."""
    before, after = listeners(hooks, "before_node"), listeners(hooks, "after_node")
    if not before and not after:
        return step
    call = with_events(step.call, step.is_async, step.node, step.names, before, after, cache)
    return Step(step.node, call, (RUN, *step.reads), step.is_async, step.names)


def bare_step(node: Node, recipe: Recipe, absent: Container[str]) -> Step:
    """All of a step that lies inside its hooks. What reads an `absent` name gets its default."""
    names = reads = node.direct
    call, absence = node.function, node.absence
    if names is None or reads is None or (absent and any(name in absent for name in names)):
        params = [param for param in node.params if param.source not in absent]
        names = tuple([param.name for param in params])
        reads = tuple([param.source for param in params])
        if absence and absence.defaulted:
            call = with_defaults(call, names, absence.defaulted)
        else:
            call = by_position(call, names)
    elif call.__code__.co_kwonlyargcount:
        call = without_keyword_only(call)
    if node.gives_items and node.is_async:
        call = awaitable(call)
    typed: tuple[Check, ...] = ()
    if checks_type(node, recipe):
        typed = (_type_check(node, recipe),)
    if typed or node.checks:
        call = _checked(call, node, (*typed, *node.checks))
    if node.gives_items and (node.retry or (absence and absence.errors)):
        call = listed(call, node.is_async)  # items that were handed out can't be taken back
    if node.retry is not None:
        call = node.retry.around(call, node.is_async)
    if absence and absence.errors:
        call = absent_on_errors(call, node, absence.errors)
    if recipe.wrappers and node.runs_user_code:
        call = _wrapped(call, node, recipe, names)
        if typed:
            call = _checked(call, node, typed)
    if absence and (absence.skipped_by or absence.filtered):
        call = skipping(call, node, absence, names)
    return Step(node, call, reads, node.is_async, names)


def is_bound_to_thread(node: Node, among: Container[str] | None = None) -> bool:
    """Whether the node gives or reads one of SQLite's objects, which only their maker may use.

    With `among`, whether it reads one under those names.
    """
    if "sqlite3" not in sys.modules:
        return False
    types = [param.type for param in node.params if among is None or param.source in among]
    return any(
        getattr(one, "__module__", None) == "sqlite3" and one.__name__ in ("Connection", "Cursor")
        for declared in (types if among is not None else [node.type, *types])
        for one in ([declared] if type(declared) is type else members(declared))
    )


def checks_type(node: Node, recipe: Recipe) -> bool:
    """Whether the node's result is checked against its annotation."""
    return recipe.check_outputs or (node.role == "field" and recipe.check_inputs)


def note_failure(error: BaseException, node: str) -> None:
    """Name the node under the traceback. A block's step leaves that to the steps within it."""
    if isinstance(error, Exception) and not node.startswith("<each "):
        add_note(error, f"in node {node!r}")


def _type_check(node: Node, recipe: Recipe) -> Check:
    declared = item_type(node.type) if node.gives_items else node.type
    checker = recipe.checker(declared, numpy=node.role == "field")
    classes = checker.rule.classes

    def check(name: str, result: object) -> None:
        if not isinstance(result, classes) and not checker.admits(result):
            raise OutputCheckError(checker.complaint(name, result))

    return check


def _checked(call: Call, node: Node, checks: Sequence[Check]) -> Call:
    name, may_be_absent = node.name, node.absence is not None

    def check_one(result: object) -> Any:
        if not (may_be_absent and result is ABSENT):
            for check in checks:
                check(name, result)
        return result

    def checked(*args: object) -> Any:
        result = call(*args)
        for check in checks:
            check(name, result)
        return result

    check_all = partial(each_through, check_one) if node.gives_items else check_one

    async def achecked(*args: object) -> Any:
        return check_all(await call(*args))

    if node.is_async:
        return achecked
    return (lambda *args: check_all(call(*args))) if may_be_absent or node.gives_items else checked


def _wrapped(call: Call, node: Node, recipe: Recipe, names: tuple[str, ...]) -> Call:
    view, named = node.view, by_name(names)
    outermost, inner = recipe.wrappers[0], recipe.wrappers[:0:-1]

    def wrapped(*args: object) -> Any:
        inputs, rest = named(*args), partial(call, *args)
        for wrapper in inner:
            rest = partial(wrapper, view, rest, inputs)
        return outermost(view, rest, inputs)

    return wrapped
