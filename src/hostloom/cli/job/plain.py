"""`hostloom run` without hosts: the graph on a driver, with a driver's cache and concurrency.

The whole driver is the one node of a job, which lends it a deadline, masking and the reports.
"""

import re
from dataclasses import replace
from typing import Any

from hostloom.cli.running.flags import RunFlags
from hostloom.cli.running.following import follow
from hostloom.graph import Builder
from hostloom.job import Job, JobResult
from hostloom.job.job import JobRequest, Outputs
from hostloom.job.secrets import given_secrets


def is_plain(job: Job) -> bool:
    """Whether a driver can run it: only a job knows hosts, gathers, verdicts and changes."""
    if job.fleet is not None:
        return False
    drawing = job.drawing()
    gathers = any(arrow.gathers for arrow in drawing.arrows)
    return not gathers and all(box.kind in ("node", "input") for box in drawing.boxes)


def follow_plain(
    job: Job, builder: Builder[Any], outputs: Outputs, request: JobRequest, flags: RunFlags
) -> tuple[JobResult, int]:
    drawing = job.drawing(outputs, **request)
    names = outputs or sorted(box.name for box in drawing.boxes if box.output)

    def graph(given: dict[str, Any]) -> object:
        return builder.build().execute(names, **given)

    async def async_graph(given: dict[str, Any]) -> object:
        return await builder.build_async().execute(names, **given)

    given = {"inputs": request.get("inputs"), "overrides": request.get("overrides")}
    whole = Job(Builder().with_functions(async_graph if job.is_async else graph))
    run = whole.start(inputs={"given": given}, run_options=request.get("run_options"))
    run.mask.add(given_secrets(builder.recipe.config))
    result, status = follow(run, 0, flags)
    if failure := result.shared_failure:
        # The driver names the user's node in a note, and then the job names its own.
        notes = "\n".join(getattr(failure.error, "__notes__", ()))
        node, *_ = *re.findall(r"^in node '(.*)'$", notes, re.M)[-2:-1], "the graph"
        result = replace(result, shared_failure=replace(failure, node=node), stopped=None)
    outcome: dict[str, Any] = next(iter(result.outputs.values()), {})
    shared = frozenset(box.name for box in drawing.boxes)
    return replace(result, outputs=outcome, shared=shared, drawing=lambda: drawing), status
