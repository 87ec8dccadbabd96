"""Results built by hand, for the shapes and sizes that a real job would take long to reach."""

import io
from datetime import UTC, datetime
from pathlib import Path

from rich.console import Console

from hostloom import TaskCancelledError, report
from hostloom.graph.draw.drawing import Arrow, Box, Drawing
from hostloom.job.result import Failure, Finding, JobResult, Span, Wave

SECRET = "s3<r&t\"'\\\x1bé-pass"
HOSTILE = (
    "</script><img src=x onerror=document.title='owned'><!-- [bold red]x[/] [/oops] ]]> "
    "\x1b[2J\x1b]0;owned\x07\x9b\r\x00\x7f\u202e\u2066\u2028\ud800\uffff :smile: {{ 7 * 7 }}"
)
DIFF = "--- now\n+++ wanted\n@@ -1,2 +1,2 @@\n-server old\n+server new\n driftfile x\n"
DRAWING = Drawing(
    (
        Box("ssh", "input", "Ssh", per_host=True),
        Box("kernel", "node", "str", per_host=True, stage=1),
        Box("usual", "node", "str"),
        Box("current", "verdict", per_host=True, stage=2, output=True),
        Box("push", "change", per_host=True, stage=2),
        Box("healthy", "verdict", per_host=True, stage=2),
    ),
    (
        Arrow("ssh", "kernel"),
        Arrow("kernel", "usual", gathers=True),
        Arrow("kernel", "current"),
        Arrow("usual", "current"),
        Arrow("usual", "push"),
        Arrow("push", "healthy"),
    ),
)


def mask(text):
    return text.replace(SECRET, "********")


def failure(message, status="failed", node="kernel"):
    frames = f'Traceback (most recent call last):\n  File "audit.py", line 7, in {node}\n    go()\n'
    return Failure(status, node, RuntimeError(), message, f"{frames}{message}\n")


def result_of(hosts=(), *, per_host=None, once=None, **fields):
    """`per_host` and `once` are the outputs of each scope; other keywords are the result's own."""
    per_host, once = per_host or {}, once or {}
    defaults = {
        "outputs": per_host | once,
        "per_host": frozenset(per_host),
        "verdicts": (),
        "hosts": tuple(hosts),
        "addresses": {},
        "failures": {},
        "findings": [],
        "withheld": {},
        "changes": {},
        "waves": [],
        "journal": None,
        "stopped": None,
        "shared_failure": None,
        "started": datetime(2027, 1, 2, 3, 4, 5, tzinfo=UTC),
        "seconds": 2.5,
        "spans": {host: [Span(1, 0.0, 1.0)] for host in hosts},
        "shared": frozenset(once),
        "drawing": lambda: DRAWING,
        "mask": mask,
    }
    return JobResult(**defaults | fields)


def audit_of(count):
    """One host in ten failed, each with its own name and address in the error; one in 50 lags."""
    hosts = [f"web-{number}" for number in range(count)]
    failures = {
        host: failure(f"OSError: {host} at ('10.{n >> 16}.{n >> 8 & 255}.{n & 255}', 22) refused")
        for n, host in enumerate(hosts)
        if n % 10 == 9
    }
    up = {host: n for n, host in enumerate(hosts) if host not in failures}
    kernels = {host: "5.10" if n % 50 == 3 else "6.1" for host, n in up.items()}
    return result_of(
        hosts,
        per_host={
            "kernel": kernels,
            "uptime": {host: n * 7919 % 100_003 for host, n in up.items()},
            "disk": {host: {"free": n % 97, "mounts": ["/", "/var"]} for host, n in up.items()},
            "current": {host: kernel == "6.1" for host, kernel in kernels.items()},
        },
        once={"usual": "6.1"},
        verdicts=("current",),
        failures=failures,
        findings=[Finding("current", h, "runs 5.10") for h, k in kernels.items() if k != "6.1"],
        spans={
            host: [Span(1, n / count, n / count + (1.5 if n == count // 3 else 0.1))]
            for n, host in enumerate(hosts)
        },
    )


def saying(text):
    """A result with `text` wherever a host or a user's code can put some."""
    return result_of(
        ("a", "b", "c"),
        per_host={"kernel": {"a": text, "b": {text: [text.encode(errors="replace")]}}},
        once={"usual": text, "lines": f"one\n{text}"},
        verdicts=("current",),
        failures={"c": failure(f"OSError: {text}")},
        findings=[Finding("current", "a", text), Finding("current", None, text)],
        withheld={"push": {"a": {"diff": f"+{text}\n-x", "note": text}}},
        is_dry=True,
        would_change=("a",),
        left_alone={"b": text},
        irreversible={"push": {"a": text}},
        stopped=text,
        shared_failure=failure(f"KeyError: {text}", node="usual"),
    )


def console_of(*, terminal=False, width=100, file=None):
    colours = "standard" if terminal else None
    return Console(
        file=file or io.StringIO(),
        force_terminal=terminal,
        color_system=colours,
        width=width,
        _environ={},
    )


def written(form, result, **options):
    """The text of a report: "table", "json", "csv", "junit" or "html"."""
    if form == "table":
        console = console_of(**options)
        report.print_table(result, console)
        return console.file.getvalue()
    file = options.pop("file", None) or io.StringIO()
    if form == "html":
        options.setdefault("title", "audit.py")
    getattr(report, f"write_{form}")(result, file, **options)
    return file.getvalue()


def dry_run_of(count):
    """Every tenth host would get a diff."""
    hosts = [f"web-{number}" for number in range(count)]
    given = {h: {"diff": "" if n % 10 else DIFF, "port": 123} for n, h in enumerate(hosts)}
    return result_of(hosts, withheld={"push": given}, is_dry=True, would_change=tuple(hosts))


def rollout():
    """Stopped in its third wave, with a host in every state."""
    states = {
        "a": "resumed",
        "b": "changed",
        "c": "rolled_back",
        "d": "unknown",
        "e": "failed",
        "f": "skipped",
    }
    return result_of(
        tuple(states),
        changes={"push": states},
        waves=[Wave(1, ("a",), ()), Wave(2, ("b",), ()), Wave(3, ("c", "d", "e"), ("c", "d", "e"))],
        failures={
            "c": failure("VerdictError: no peer", "rolled_back", "healthy"),
            "d": failure("ConnectionLostError: it hung up", "unknown", "push"),
            "e": failure("CommandError: exit status 1", "failed", "push"),
            "f": Failure(
                "not_started", None, TaskCancelledError("drained"), "TaskCancelledError: drained"
            ),
        },
        verdicts=("healthy",),
        journal=Path("ntp.journal"),
        stopped="the failure budget is spent",
    )


def plan():
    """A dry run on 20 hosts: 9 would change, in two ways, and 2 are held back."""
    hosts = [f"web-{number}" for number in range(20)]
    diffs = dict.fromkeys(hosts[:2], "+rare\n") | dict.fromkeys(hosts[2:9], DIFF)
    return result_of(
        hosts,
        mode="dry_run",
        is_dry=True,
        order=("push", "restart"),
        would_change=tuple(diffs),
        withheld={"push": {h: {"diff": diff, "port": 123, "name": h} for h, diff in diffs.items()}},
        diffs={"push": diffs},
        changes={name: dict.fromkeys(hosts[9:18], "unchanged") for name in ("push", "restart")},
        irreversible={"push": dict.fromkeys(hosts[2:9], "ntp 4.2.6 can't be had back")},
        verdicts=("current", "healthy"),
        findings=[Finding("current", "web-18", "runs 5.10")],
        failures={"web-19": failure("OSError: refused")},
        left_alone={"web-18": "the guard 'current' did not pass"},
    )


def one_of_twenty(**fields):
    """A rollout that had work on one host."""
    hosts = [f"web-{number}" for number in range(20)]
    states = dict.fromkeys(hosts, "unchanged")
    changes = {"drain": states | {"web-7": "lifted"}, "push": states | {"web-7": "changed"}}
    defaults = {
        "mode": "apply",
        "order": ("drain", "push"),
        "temporaries": frozenset({"drain"}),
        "changes": changes,
        "diffs": {"push": {"web-7": DIFF}},
        "waves": [Wave(1, ("web-7",), ())],
    }
    return result_of(hosts, **defaults | fields)
