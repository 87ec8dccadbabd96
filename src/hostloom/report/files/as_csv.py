"""A result as CSV, a row for each host, that a spreadsheet opens as data and never as formulas."""

from __future__ import annotations

import csv
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TextIO

from hostloom.report.overview import Overview, status_of
from hostloom.report.text import inert
from hostloom.report.values import as_text, plain

if TYPE_CHECKING:
    from hostloom.job.result import JobResult

_OWN_COLUMNS = ("host", "status", "findings", "failed_node", "error")
# Where a formula could begin. A spreadsheet set to split at semicolons or tabs doesn't see our
# quotes, so those and line ends start a cell too. East Asian locales take the full-width signs.
_FORMULA = re.compile(r'(?<![^;\t\n])(?=[ "]*[-=+@\uff0d\uff1d\uff0b\uff20])')
# A longer shared value, perhaps an entry for every host, would make the file quadratic.
_LONGEST_REPEATED = 200


def write_csv(result: JobResult, file: TextIO) -> None:
    """Hosts in inventory order. A job without hosts has one row, of its shared outputs."""
    overview = Overview(result)
    hosts = result.hosts or ("",)

    def each(values: Mapping[Any, object]) -> list[str]:
        return [_cell(values.get(host)) for host in hosts]

    def repeated(data: object) -> list[str]:
        cell = _cell(data)
        again = cell if len(cell) <= _LONGEST_REPEATED else "(as in the first row)"
        return [cell] + [again] * (len(hosts) - 1)

    statuses, failures = overview.statuses, result.failures
    findings = {host or "": overview.findings_text(host) for host in overview.findings}
    if not result.hosts:
        statuses = {"": status_of(result.shared_failure, bool(findings))}
        failures = {"": result.shared_failure} if result.shared_failure else {}

    columns = {"host": [_cell(host) for host in hosts], "status": list(statuses.values())}
    for name in result.outputs:
        heading = f"{name} (output)" if name in _OWN_COLUMNS else name
        per_host = name in result.per_host
        columns[heading] = (
            each(overview.columns[name]) if per_host else repeated(overview.shared[name])
        )
    for change, states in result.changes.items():
        columns[f"{change} (change)"] = repeated(states[None]) if None in states else each(states)
    for change, given in result.withheld.items():
        columns[f"{change} (withheld)"] = (
            repeated(plain(given, overview.mask))
            if change in result.shared
            else each({host: plain(arguments, overview.mask) for host, arguments in given.items()})
        )
    columns["findings"] = each(findings)
    columns["failed_node"] = each({host: failure.node for host, failure in failures.items()})
    columns["error"] = each({host: overview.mask(f.message) for host, f in failures.items()})
    if result.hosts and (trouble := _job_trouble(overview)):
        columns["job (trouble)"] = repeated(trouble)

    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    writer.writerows(zip(*columns.values(), strict=True))


def _job_trouble(overview: Overview) -> str:
    """What went wrong for no one host. Without it, a failed job's rows could all read `ok`."""
    failure, stopped = overview.result.shared_failure, overview.result.stopped
    error = f"{failure.node}: {failure.message}" if failure else ""
    lines = (overview.findings_text(None), error, stopped)
    return overview.mask("\n".join(filter(None, lines)))


def _cell(data: object) -> str:
    if data is None:
        return ""
    text = as_text(data)
    return text if isinstance(data, int | float) else _FORMULA.sub("'", inert(text))
