"""Steps that go through the cache.

Between two of them a value is a `Held`, so a hit is loaded only for an output, a hook, or a node
that has to run. The logic is a script, a generator that yields the calls it needs: `_play` makes
them, and `_aplay` awaits them.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from hostloom.graph.build.recipe import Recipe
from hostloom.graph.caching.session import UNLOADED, Held, Session, sessions
from hostloom.graph.caching.subject import Subject, subject_of
from hostloom.graph.hooks import Hook, Run
from hostloom.graph.run.request import Request
from hostloom.graph.run.steps import RUN, Call, Step, observed

Need = tuple[Callable[[], Any], bool]  # a call, and whether it is to be awaited
Script = Generator[Need, Any, object]


def cached_steps(steps: Sequence[Step], request: Request, threaded: bool) -> list[Step]:
    """A request's bare steps, with the cache and the hooks around them. They share a session."""
    recipe, outputs = request.recipe, set(request.outputs)
    open_session = sessions(recipe, request.graph.nodes.values())
    # Any step may have to compute an earlier one's lost result, so if one awaits, all do.
    awaits = any(step.is_async for step in steps)
    play = _player(awaits, threaded)

    def cached(step: Step) -> Step:
        subject = subject_of(step, recipe, alone=not awaits)
        hooks = recipe.hooks if observed(step, recipe.hooks) is not step else ()
        is_output = step.node.name in outputs

        def call(run: Run, *args: object) -> Any:
            session = run.cache = run.cache or open_session()
            return play(_script(session, subject, hooks, is_output, run, args))

        return replace(step, call=call, reads=(RUN, *step.reads), is_async=awaits)

    return list(map(cached, steps))


def lone_step(step: Step, recipe: Recipe) -> Step:
    """The same for one step among uncached ones, as in a job. It takes and gives bare values."""
    subject, play = subject_of(step, recipe), _player(step.is_async, threaded=True)
    open_session = sessions(recipe, [step.node])
    watched = observed(step, recipe.hooks)
    hooks = () if watched is step else recipe.hooks

    def call(run: Run | None, *args: object) -> Any:
        return play(_script(open_session(), subject, hooks, True, run, args))

    return replace(watched, call=call if hooks else partial(call, None))


def _script(
    session: Session,
    subject: Subject,
    hooks: Sequence[Hook],
    is_output: bool,
    run: Run | None,
    given: Sequence[object],
) -> Script:
    step = subject.step
    args = list(map(session.hold, step.reads, given))
    look = session.look(subject, args)
    found = session.find(look, args) if look.key else None
    if isinstance(found, Held) and not is_output and not hooks:
        if found not in args:
            found.redo = subject, args, look
        return found
    if isinstance(found, Held) and session.load(found):
        held = found
        if hooks:
            hit = replace(step, call=lambda *_: held.value, is_async=False)
            yield _need(observed(hit, hooks, "hit"), args, run)
    else:
        yield from _restore(session, args)
        if hooks:
            status = "uncacheable" if look.reason or isinstance(found, str) else "miss"
            value = yield _need(observed(step, hooks, status), args, run)
        else:
            value = yield _need(step, args)
        held = session.keep(subject, args, look, value)
    return session.publish(step.node.name, held) if is_output else held


def _restore(session: Session, args: Sequence[Held]) -> Script:
    """Give each its value. A hit that has since gone from the store, or is damaged, is computed."""
    waiting = list(args)
    while waiting:
        held = waiting[-1]
        redo = held.redo  # read first: another thread may fill it
        if session.load(held):
            waiting.pop()
            continue
        subject, needs, then = redo
        if missing := [need for need in needs if need.value is UNLOADED]:
            waiting += missing
            continue
        look = session.look_again(subject, needs, then)
        value = yield _need(subject.step, needs)
        session.fill(held, value, session.keep(subject, needs, look, value).summary)
    return None


def _need(step: Step, args: Sequence[Held], *first: object) -> Need:
    return partial(step.call, *first, *[arg.value for arg in args]), step.is_async


def _player(awaits: bool, threaded: bool) -> Callable[[Script], Any]:
    """If it is `threaded`, an async step keeps hashing and the store off the event loop."""
    if not awaits:
        return _play
    from hostloom.graph.run.scheduler import in_thread

    return partial(_aplay, in_thread(_advance) if threaded else _advance_inline)


def _play(script: Script) -> object:
    need, result = _advance(script, None)
    while need is not None:
        need, result = _advance(script, need[0]())
    return result


async def _aplay(advance: Call, script: Script) -> object:
    need, result = await advance(script, None)
    while need is not None:
        call, is_async = need
        need, result = await advance(script, await call() if is_async else call())
    return result


def _advance(script: Script, answer: object) -> tuple[Need | None, object]:
    """The script's next need, or else its result."""
    try:
        return script.send(answer), None
    except StopIteration as end:
        return None, end.value


async def _advance_inline(script: Script, answer: object) -> tuple[Need | None, object]:
    return _advance(script, answer)
