"""A node as one callable, with every feature that is on composed around its function.

From the inside out: the function, its output checks, its retries, the wrappers, the hooks, the
cache. A node that needs none of them is its function, bare.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from hostloom.graph.build.recipe import Recipe
from hostloom.graph.calling import by_name, by_position, without_keyword_only
from hostloom.graph.decorators.output_checks import OutputCheckError
from hostloom.graph.hooks import Hook, listeners, with_events
from hostloom.graph.node import Node
from hostloom.graph.notes import add_note

RUN = "<run>"  # the name of the `hooks.Run` among a run's values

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
    call = with_events(step.call, step.is_async, step.node.view, step.names, before, after, cache)
    return Step(step.node, call, (RUN, *step.reads), step.is_async, step.names)


def bare_step(node: Node, recipe: Recipe, absent: Container[str]) -> Step:
    """All of a step that lies inside its hooks. What reads an `absent` name gets its default."""
    names = reads = node.direct
    call = node.function
    if names is None or reads is None or (absent and any(name in absent for name in names)):
        params = [param for param in node.params if param.source not in absent]
        names = tuple([param.name for param in params])
        reads = tuple([param.source for param in params])
        call = by_position(call, names)
    elif call.__code__.co_kwonlyargcount:
        call = without_keyword_only(call)
    typed: tuple[Check, ...] = ()
    if checks_type(node, recipe):
        typed = (_type_check(node, recipe),)
    if typed or node.checks:
        call = _checked(call, node, (*typed, *node.checks))
    if node.retry is not None:
        call = node.retry.around(call, node.is_async)
    if recipe.wrappers and node.runs_user_code:
        call = _wrapped(call, node, recipe, names)
        if typed:
            call = _checked(call, node, typed)
    return Step(node, call, reads, node.is_async, names)


def checks_type(node: Node, recipe: Recipe) -> bool:
    """Whether the node's result is checked against its annotation."""
    return recipe.check_outputs or (node.role == "field" and recipe.check_inputs)


def note_failure(error: BaseException, node: str) -> None:
    """Name the node under the traceback."""
    if isinstance(error, Exception):
        add_note(error, f"in node {node!r}")


def _type_check(node: Node, recipe: Recipe) -> Check:
    checker = recipe.checker(node.type)
    classes = checker.rule.classes

    def check(name: str, result: object) -> None:
        if not isinstance(result, classes) and not checker.admits(result):
            raise OutputCheckError(checker.complaint(name, result))

    return check


def _checked(call: Call, node: Node, checks: Sequence[Check]) -> Call:
    name = node.name

    def checked(*args: object) -> Any:
        result = call(*args)
        for check in checks:
            check(name, result)
        return result

    async def achecked(*args: object) -> Any:
        result = await call(*args)
        for check in checks:
            check(name, result)
        return result

    return achecked if node.is_async else checked


def _wrapped(call: Call, node: Node, recipe: Recipe, names: tuple[str, ...]) -> Call:
    view, named = node.view, by_name(names)
    outermost, inner = recipe.wrappers[0], recipe.wrappers[:0:-1]

    def wrapped(*args: object) -> Any:
        inputs, rest = named(*args), partial(call, *args)
        for wrapper in inner:
            rest = partial(wrapper, view, rest, inputs)
        return outermost(view, rest, inputs)

    return wrapped
