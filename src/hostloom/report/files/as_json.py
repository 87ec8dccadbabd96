"""A result as one JSON document, or as JSON Lines while the job runs."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TextIO

from hostloom.report.overview import totals_of
from hostloom.report.record import (
    RecordedFailure,
    RunRecord,
    record_failure,
    record_finding,
    record_of,
    status_of,
)
from hostloom.report.values import Mask, plain

if TYPE_CHECKING:
    from hostloom.fleet import MultiResult
    from hostloom.job.result import JobResult

# ASCII only, so that nothing in it can act on a terminal.
_encode = json.JSONEncoder(allow_nan=False, check_circular=False).encode


def write_json(result: JobResult | RunRecord, file: TextIO) -> None:
    """The whole result, with a line for each host's value, failure or finding."""
    record = record_of(result)
    document = {
        "ok": record.ok,
        "outputs": record.outputs,
        "failures": {host: _failure(failure) for host, failure in record.failures.items()},
        "findings": [finding._asdict() for finding in record.findings],
        "withheld": {name: given.get(None, given) for name, given in record.withheld.items()},
        "changes": {name: states.get(None, states) for name, states in record.changes.items()},
        **_ending(record),
    }
    depths = {"outputs": 2, "withheld": 2, "changes": 2, "totals": 0}
    members = (
        f'"{name}": {_lines(value, depths.get(name, 1), "  ")}' for name, value in document.items()
    )
    file.write("{\n  " + ",\n  ".join(members) + "\n}\n")


def json_line(host_result: MultiResult) -> str:
    """One finished host as a line of JSON, without the line end."""
    outcome: Any = host_result[0]
    mask = outcome.mask
    return _encode(
        {
            "host": outcome.host.name,
            "status": status_of(outcome.failure, bool(outcome.findings)),
            "outputs": _named(outcome.result, mask),
            "failure": _failure(outcome.failure and record_failure(outcome.failure, mask)),
            "findings": [record_finding(one, mask)._asdict() for one in outcome.findings],
            "withheld": {change: _named(given, mask) for change, given in outcome.withheld.items()},
            "changes": outcome.changes,
        }
    )


def json_summary_line(result: JobResult | RunRecord) -> str:
    """The last line of JSON Lines: all that belongs to no one host. Its `host` is null."""
    record = record_of(result)
    return _encode(
        {
            "host": None,
            "ok": record.ok,
            "outputs": record.shared,
            "findings": [one._asdict() for one in record.findings if one.host is None],
            "withheld": {c: given[None] for c, given in record.withheld.items() if None in given},
            "changes": {c: states[None] for c, states in record.changes.items() if None in states},
            **_ending(record),
        }
    )


def _ending(record: RunRecord) -> dict[str, Any]:
    return {
        "waves": [wave._asdict() for wave in record.waves],
        "journal": record.journal,
        "stopped": record.stopped,
        "shared_failure": _failure(record.shared_failure),
        "totals": {"hosts": len(record.hosts), "ok": 0, **totals_of(record.hosts.values())},
        "started": record.started.isoformat(timespec="seconds"),
        "seconds": round(record.seconds, 3),
    }


def _named(values: Mapping[str, object], mask: Mask) -> dict[str, Any]:
    return {name: plain(value, mask) for name, value in values.items()}


def _failure(failure: RecordedFailure | None) -> dict[str, Any] | None:
    return failure and {"status": failure.status, "node": failure.node, "error": failure.error}


def _lines(data: Any, depth: int, margin: str) -> str:
    """JSON indented for `depth` levels only: it greps well, and `indent=` is far slower."""
    if not depth or not data or not isinstance(data, dict | list):
        return _encode(data)
    inner = margin + "  "
    if isinstance(data, list):
        ends, items = "[]", [_lines(item, depth - 1, inner) for item in data]
    else:
        ends = "{}"
        items = [f"{_encode(key)}: {_lines(item, depth - 1, inner)}" for key, item in data.items()]
    return f"{ends[0]}\n{inner}" + f",\n{inner}".join(items) + f"\n{margin}{ends[1]}"
