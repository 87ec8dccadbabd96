"""What the cache would do with each node of a request."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from hostloom.graph.caching.session import RunValue, sessions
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
        look = session.look(subject, args)
        if look.reason:
            answers[name] = CacheStatus("uncacheable", look.reason)
        elif pending := [read for read in counted if read not in known]:
            answers[name] = CacheStatus("unknown", f"it depends on what {pending[0]!r} returns")
        elif isinstance(found := session.find(look, args), RunValue):
            known[name] = found
            answers[name] = CacheStatus("hit", "its result is stored")
        elif found is None:
            answers[name] = CacheStatus("miss", "nothing is stored for this code and these values")
        else:
            answers[name] = CacheStatus("uncacheable", found)
        if subject.behavior == "disable":
            known[name] = RunValue(None)
            known[name].disabled = True
    return answers
