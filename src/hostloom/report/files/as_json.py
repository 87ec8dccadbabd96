"""A result as one JSON document, or as JSON Lines while the job runs."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TextIO

from hostloom.report.overview import Overview, status_of
from hostloom.report.values import Mask, plain

if TYPE_CHECKING:
    from hostloom.fleet import MultiResult
    from hostloom.job.result import Failure, Finding, JobResult

# ASCII only, so that nothing in it can act on a terminal.
_encode = json.JSONEncoder(allow_nan=False, check_circular=False).encode


def write_json(result: JobResult, file: TextIO) -> None:
    """The whole result, with a line for each host's value, failure or finding."""
    overview = Overview(result)
    mask = overview.mask
    withheld = {
        change: _named(given, mask)
        if change in result.shared
        else {host: _named(arguments, mask) for host, arguments in given.items()}
        for change, given in result.withheld.items()
    }
    outputs = overview.shared | overview.columns
    document = {
        "ok": result.ok,
        "outputs": {name: outputs[name] for name in result.outputs},
        "failures": {host: _failure(failure, mask) for host, failure in result.failures.items()},
        "findings": _findings(result.findings, mask),
        "withheld": withheld,
        "changes": {name: states.get(None, states) for name, states in result.changes.items()},
        **_ending(overview),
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
            "failure": _failure(outcome.failure, mask),
            "findings": _findings(outcome.findings, mask),
            "withheld": {change: _named(given, mask) for change, given in outcome.withheld.items()},
            "changes": outcome.changes,
        }
    )


def json_summary_line(result: JobResult) -> str:
    """The last line of JSON Lines: all that belongs to no one host. Its `host` is null."""
    overview = Overview(result)
    withheld = result.withheld.items()
    return _encode(
        {
            "host": None,
            "ok": result.ok,
            "outputs": overview.shared,
            "findings": _findings(overview.findings.get(None, ()), overview.mask),
            "withheld": {
                c: _named(given, overview.mask) for c, given in withheld if c in result.shared
            },
            "changes": {c: states[None] for c, states in result.changes.items() if None in states},
            **_ending(overview),
        }
    )


def _ending(overview: Overview) -> dict[str, Any]:
    result = overview.result
    return {
        "waves": [wave._asdict() for wave in result.waves],
        "journal": None if result.journal is None else str(result.journal),
        "stopped": plain(result.stopped, overview.mask),
        "shared_failure": _failure(result.shared_failure, overview.mask),
        "totals": {"hosts": len(result.hosts), "ok": 0, **overview.totals},
        "started": result.started.isoformat(timespec="seconds"),
        "seconds": round(result.seconds, 3),
    }


def _named(values: Mapping[str, object], mask: Mask) -> dict[str, Any]:
    return {name: plain(value, mask) for name, value in values.items()}


def _failure(failure: Failure | None, mask: Mask) -> dict[str, Any] | None:
    if failure is None:
        return None
    return {"status": failure.status, "node": failure.node, "error": plain(failure.message, mask)}


def _findings(findings: Iterable[Finding], mask: Mask) -> list[dict[str, Any]]:
    return [{"node": f.node, "host": f.host, "reason": plain(f.reason, mask)} for f in findings]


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
