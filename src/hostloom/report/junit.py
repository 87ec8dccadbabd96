"""A result as JUnit XML: a suite for the hosts' runs, and one for each verdict."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from html import escape
from typing import TYPE_CHECKING, NamedTuple, TextIO

from hostloom.report.digest import Digest
from hostloom.report.text import inert

if TYPE_CHECKING:
    from hostloom.job.result import Failure, JobResult


class _Case(NamedTuple):
    name: str
    element: str = ""  # "failure", "error", "skipped", or "" when it passed
    kind: str = ""
    message: str = ""
    body: str = ""
    seconds: float = 0


def write_junit(result: JobResult, file: TextIO) -> None:
    """A finding is a `<failure>`, and a host or job that didn't finish an `<error>`."""
    digest = Digest(result)
    suites = {"hostloom.job": [_job_case(digest)], "hostloom.hosts": list(_host_cases(digest))}
    after_changes = _after_changes(result)
    for verdict in result.verdicts:
        suites[verdict] = list(_verdict_cases(digest, verdict, verdict in after_changes))
    counts = {name: Counter([case.element for case in cases]) for name, cases in suites.items()}
    started = result.started.strftime("%Y-%m-%dT%H:%M:%S")
    xml = lru_cache(maxsize=4096)(_xml)

    file.write('<?xml version="1.0" encoding="UTF-8"?>\n')
    overall = _counts(sum(counts.values(), Counter()))
    file.write(f'<testsuites name="hostloom" {overall} time="{result.seconds:.3f}">\n')
    for name, cases in suites.items():
        if not cases:
            continue
        suite = _xml(name)
        file.write(f'<testsuite name="{suite}" {_counts(counts[name])} timestamp="{started}">\n')
        for host, element, kind, message, body, seconds in cases:
            time = f' time="{seconds:.3f}"' if seconds else ""
            head = f'  <testcase classname="{suite}" name="{_xml(host)}"{time}'
            if element:
                typed = f' type="{kind}"' if kind else ""
                inside = f'<{element}{typed} message="{xml(message)}">{xml(body)}</{element}>'
                file.write(f"{head}>{inside}</testcase>\n")
            else:
                file.write(f"{head}/>\n")
        file.write("</testsuite>\n")
    file.write("</testsuites>\n")


def _counts(elements: Counter[str]) -> str:
    return (
        f'tests="{elements.total()}" failures="{elements["failure"]}" '
        f'errors="{elements["error"]}" skipped="{elements["skipped"]}"'
    )


def _xml(text: str) -> str:
    # A parser turns a bare line feed in an attribute into a space.
    escaped = escape(inert(text)).replace("\n", "&#10;")
    return escaped if escaped.isascii() else escaped.encode("ascii", "xmlcharrefreplace").decode()


def _error(digest: Digest, name: str, failure: Failure, seconds: float = 0) -> _Case:
    message = f"in {failure.node}: {failure.message}" if failure.node else failure.message
    body = digest.mask(failure.traceback or failure.message)
    return _Case(name, "error", failure.status, digest.mask(message), body, seconds)


def _job_case(digest: Digest) -> _Case:
    if failure := digest.result.shared_failure:
        return _error(digest, "ran to its end", failure)
    if stopped := digest.result.stopped:
        return _Case("ran to its end", "error", "stopped", digest.mask(stopped))
    return _Case("ran to its end")


def _host_cases(digest: Digest) -> Iterator[_Case]:
    for host in digest.result.hosts:
        failure, seconds = digest.result.failures.get(host), digest.running_time(host)
        yield _error(digest, host, failure, seconds) if failure else _Case(host, seconds=seconds)


def _verdict_cases(digest: Digest, verdict: str, after_change: bool) -> Iterator[_Case]:
    result = digest.result
    found = {finding.host: finding for finding in result.findings if finding.node == verdict}
    # One that was overridden is no node of the job, and has one answer for all hosts.
    once = verdict in result.shared or verdict in digest.shared or None in found
    hosts: tuple[str | None, ...] = (None,) if once else result.hosts
    for host in hosts:
        name = "shared" if host is None else host
        if host in found:
            reason = digest.reason(found[host])
            yield _Case(name, "failure", "finding", reason, reason)
        elif _passed(result, verdict, host, after_change):
            yield _Case(name)
        else:
            yield _Case(name, "skipped", message="the verdict is not known to have run")


def _passed(result: JobResult, verdict: str, host: str | None, after_change: bool) -> bool:
    """Whether a verdict with no finding surely ran. One that wasn't requested left no value."""
    if verdict in result.outputs:
        return host is None or host in result.outputs[verdict]
    if host is None:
        finished = not (result.stopped or result.shared_failure or result.failures)
    else:
        finished = host not in result.failures
    if not (finished and after_change):
        return finished
    states = (states.get(host, states.get(None)) for states in result.changes.values())
    return not result.withheld and "skipped" not in states


def _after_changes(result: JobResult) -> set[str]:
    """The nodes that depend on a change."""
    waiting = [*result.changes, *result.withheld]
    readers: dict[str, list[str]] = {}
    for arrow in result.drawing().arrows if waiting else ():
        readers.setdefault(arrow.source, []).append(arrow.target)
    after: set[str] = set()
    while waiting:
        found = readers.pop(waiting.pop(), [])
        after.update(found)
        waiting += found
    return after
