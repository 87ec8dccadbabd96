"""Steps that go through the cache.

Between two of them a value is a `RunValue`, so a hit is loaded only for an output, a hook, or a
node that has to run.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from hostloom.graph.build.recipe import Recipe
from hostloom.graph.caching.session import UNLOADED, CacheSession, RunValue, sessions
from hostloom.graph.caching.subject import CachedNode, subject_of
from hostloom.graph.hooks import Hook, Run
from hostloom.graph.run.procedures import Procedure, Wait, aperform, perform, resume
from hostloom.graph.run.request import Request
from hostloom.graph.run.steps import RUN, Step, observed


def cached_steps(steps: Sequence[Step], request: Request, threaded: bool) -> list[Step]:
    """A request's bare steps, with the cache and the hooks around them. They share a session."""
    recipe, outputs = request.recipe, set(request.outputs)
    open_session = sessions(recipe, request.graph.nodes.values())
    # Any step may have to compute an earlier one's lost result, so if one awaits, all do.
    awaits = any(step.is_async for step in steps)
    drive = _performer(awaits, threaded)

    def cached(step: Step) -> Step:
        subject = subject_of(step, recipe, alone=not awaits)
        hooks = recipe.hooks if observed(step, recipe.hooks) is not step else ()
        is_output = step.node.name in outputs

        def call(run: Run, *args: object) -> Any:
            session = run.cache = run.cache or open_session()
            return drive(_through_cache(session, subject, hooks, is_output, run, args))

        return replace(step, call=call, reads=(RUN, *step.reads), is_async=awaits)

    return list(map(cached, steps))


def lone_step(step: Step, recipe: Recipe) -> Step:
    """The same for one step among uncached ones, as in a job. It takes and gives bare values."""
    subject, drive = subject_of(step, recipe), _performer(step.is_async, threaded=True)
    open_session = sessions(recipe, [step.node])
    watched = observed(step, recipe.hooks)
    hooks = () if watched is step else recipe.hooks

    def call(run: Run | None, *args: object) -> Any:
        return drive(_through_cache(open_session(), subject, hooks, True, run, args))

    return replace(watched, call=call if hooks else partial(call, None))


def _through_cache(
    session: CacheSession,
    subject: CachedNode,
    hooks: Sequence[Hook],
    is_output: bool,
    run: Run | None,
    given: Sequence[object],
) -> Procedure[object]:
    step = subject.step
    args = list(map(session.hold, step.reads, given))
    look = session.look(subject, args)
    found = session.find(look, args) if look.key else None
    if isinstance(found, RunValue) and not is_output and not hooks:
        if found not in args:
            found.redo = subject, args, look
        return found
    if isinstance(found, RunValue) and session.load(found):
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


def _restore(session: CacheSession, args: Sequence[RunValue]) -> Procedure[object]:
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


def _need(step: Step, args: Sequence[RunValue], *first: object) -> object:
    call = partial(step.call, *first, *[arg.value for arg in args])
    return Wait(call, call) if step.is_async else call


def _performer(awaits: bool, threaded: bool) -> Callable[[Procedure[object]], Any]:
    """If it is `threaded`, an async step keeps hashing and the store off the event loop."""
    if not awaits:
        return perform
    from hostloom.graph.run.offload import in_thread

    return partial(aperform, resume_on=in_thread(resume) if threaded else None)
