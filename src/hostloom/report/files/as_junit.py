"""A result as JUnit XML: a suite for the hosts' runs, and one for each verdict."""

from __future__ import annotations

from collections import Counter
from html import escape
from typing import TYPE_CHECKING, TextIO

from hostloom.report.overview import Overview, reason_of
from hostloom.report.record import RecordedFailure, RunRecord, record_of
from hostloom.report.text import inert

if TYPE_CHECKING:
    from hostloom.job.result import JobResult


def write_junit(result: JobResult | RunRecord, file: TextIO) -> None:
    """A finding is a `<failure>`, and a host or job that didn't finish an `<error>`."""
    record = record_of(result)
    overview = Overview(record)
    suites = [_job_suite(overview), _hosts_suite(overview)]
    suites += [_verdict_suite(overview, verdict) for verdict in record.verdicts]
    started = record.started.strftime("%Y-%m-%dT%H:%M:%S")
    overall = _counts(sum((suite.counts for suite in suites), Counter()))
    file.write('<?xml version="1.0" encoding="UTF-8"?>\n')
    file.write(f'<testsuites name="hostloom" {overall} time="{record.seconds:.3f}">\n')
    for suite in suites:
        if suite.cases:
            counts = _counts(suite.counts)
            file.write(f'<testsuite name="{suite.name}" {counts} timestamp="{started}">\n')
            file.writelines(suite.cases)
            file.write("</testsuite>\n")
    file.write("</testsuites>\n")


class _Suite:
    def __init__(self, name: str) -> None:
        self.name = _xml(name)
        self.cases: list[str] = []
        self.counts: Counter[str] = Counter()  # by element; those that passed are under ""

    def add(
        self,
        name: str,
        element: str = "",
        kind: str = "",
        message: str = "",
        body: str = "",
        *,
        seconds: float = 0,
    ) -> None:
        """`element` is "failure", "error" or "skipped", or "" for a case that passed."""
        self.counts[element] += 1
        time = f' time="{seconds:.3f}"' if seconds else ""
        head = f'  <testcase classname="{self.name}" name="{_xml(name)}"{time}'
        if element:
            typed = f' type="{kind}"' if kind else ""
            inside = f'{element}{typed} message="{_xml(message)}">{_xml(body)}'
            self.cases.append(f"{head}><{inside}</{element}></testcase>\n")
        else:
            self.cases.append(f"{head}/>\n")


def _counts(elements: Counter[str]) -> str:
    return (
        f'tests="{elements.total()}" failures="{elements["failure"]}" '
        f'errors="{elements["error"]}" skipped="{elements["skipped"]}"'
    )


def _xml(text: str) -> str:
    # A parser turns a bare line feed in an attribute into a space.
    escaped = escape(inert(text)).replace("\n", "&#10;")
    return escaped if escaped.isascii() else escaped.encode("ascii", "xmlcharrefreplace").decode()


def _error(failure: RecordedFailure | None) -> tuple[str, ...]:
    """What follows the name in `_Suite.add`."""
    if failure is None:
        return ()
    text = failure.message
    message = f"in {failure.node}: {text}" if failure.node else text
    return "error", failure.status, message, failure.traceback or text


def _job_suite(overview: Overview) -> _Suite:
    record, suite = overview.record, _Suite("hostloom.job")
    stopped = ("error", "stopped", record.stopped) if record.stopped else ()
    suite.add("ran to its end", *(_error(record.shared_failure) or stopped))
    return suite


def _hosts_suite(overview: Overview) -> _Suite:
    record, suite = overview.record, _Suite("hostloom.hosts")
    for host in record.hosts:
        error = _error(record.failures.get(host))
        suite.add(host, *error, seconds=overview.running_time(host))
    return suite


def _verdict_suite(overview: Overview, verdict: str) -> _Suite:
    suite, tally = _Suite(verdict), overview.verdicts[verdict]
    passed, skipped = set(tally.passed), set(tally.not_run)
    reasons = {one.host: reason_of(one) for one in overview.record.findings if one.node == verdict}
    for host in (None, *overview.record.hosts):
        name = "shared" if host is None else host
        if host in reasons:
            suite.add(name, "failure", "finding", reasons[host], reasons[host])
        elif host in passed:
            suite.add(name)
        elif host in skipped:
            suite.add(name, "skipped", message="the verdict didn't run")
    return suite
