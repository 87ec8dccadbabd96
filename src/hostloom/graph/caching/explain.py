"""What the cache would do with each node of a request."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from hostloom.graph.caching.changes import RunValue
from hostloom.graph.caching.session import sessions
from hostloom.graph.caching.subject import subject_of
from hostloom.graph.run.request import Request
from hostloom.graph.run.steps import bare_step


class CacheStatus(NamedTuple):
    """`unknown` is a node whose key needs a result that isn't stored. `reason` shows no value."""

    status: Literal["hit", "miss", "uncacheable", "unknown"]
    reason: str


def explain(request: Request, values: Mapping[str, object]) -> dict[str, CacheStatus]:
    """`values` are those that a run starts with. No node runs, and nothing is stored."""
    recipe, absent = request.recipe, request.absent
    subjects = [subject_of(bare_step(node, recipe, absent), recipe) for node in request.nodes]
    session = sessions(recipe, request.graph.nodes.values())()
    known = {name: RunValue(value) for name, value in values.items()}
    answers = {}
    for subject in subjects:
        name = subject.step.node.name
        pairs = list(zip(subject.step.names, subject.step.reads, strict=True))
        counted = [read for param, read in pairs if param not in subject.ignored]
        args = [known.get(read) or RunValue(None) for _, read in pairs]
        look, found = session.find(subject, args)
        pending = [read for read in counted if read not in known]
        # A reader's path is checked by its value, which may be among those pending.
        if look.reason and not (pending and look.reason.endswith(("local file)", "no seed)"))):
            answers[name] = CacheStatus("uncacheable", look.reason)
        elif pending:
            answers[name] = CacheStatus("unknown", f"it depends on what {pending[0]!r} returns")
        elif isinstance(found, RunValue):
            known[name] = found
            why = found.entry.reason if found.entry else ""
            answers[name] = CacheStatus("hit", "its result is stored")
            if why:
                answers[name] = CacheStatus("uncacheable", f"{why}, so it runs if it is needed")
        elif not found:
            answers[name] = CacheStatus("miss", "nothing is stored for this code and these values")
        else:
            answers[name] = CacheStatus("uncacheable", found)
        if subject.step.node.gives_items:  # its readers get its items
            known.pop(name, None)
        if subject.behavior == "disable":
            known[name] = RunValue(None)
            known[name].disabled = True
    return answers
