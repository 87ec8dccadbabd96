"""Compares two saved reports, and groups the hosts that changed in the same way."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from hostloom.report.causes import by_cause
from hostloom.report.comparing.lines import line_diff
from hostloom.report.comparing.saved import SavedReport

_LONGEST_WHOLE = 72  # characters of a value that is shown as old and new, and not as a diff
_MISSING: Any = object()

ValuesByHost = Mapping[str | None, Any]


class StatusChange(NamedTuple):
    """Hosts that now fail, no longer do, or fail elsewhere. `error` is the first one's, now."""

    old: str
    new: str
    error: str | None
    hosts: list[str]


class FindingGroup(NamedTuple):
    """One verdict and reason. It has no hosts if the verdict is shared."""

    node: str
    reason: str | None
    hosts: list[str]


class ValueChange(NamedTuple):
    """`change` has `diff`, or else `old` and `new`, less whichever run had no value."""

    node: str
    change: dict[str, Any]
    hosts: list[str]


@dataclass(frozen=True)
class Comparison:
    """Groups are the largest first. Values and statuses are those of hosts in both runs."""

    hosts_added: list[str]
    hosts_removed: list[str]
    outputs_added: list[str]
    outputs_removed: list[str]
    statuses: list[StatusChange]  # with no hosts, the job's own
    new_findings: list[FindingGroup]
    mended_findings: list[FindingGroup]
    reworded_findings: list[FindingGroup]  # found in both runs, with another reason now
    unchecked_findings: list[FindingGroup]  # found before, and the verdict didn't run this time
    values: list[ValueChange]
    notes: list[str]  # what the reports can't tell

    @property
    def differs(self) -> bool:
        return any(value for name, value in vars(self).items() if name != "notes")

    def as_data(self) -> dict[str, Any]:
        data: dict[str, Any] = {"differs": self.differs}
        for name, items in vars(self).items():
            data[name] = [item if isinstance(item, str) else item._asdict() for item in items]
        data["values"] = [{"node": v.node, "hosts": v.hosts, **v.change} for v in self.values]
        return data


def compare(old: SavedReport, new: SavedReport) -> Comparison:
    """Times, waves and journals differ between any two runs, and are left out."""
    for one, other in ((old, new), (new, old)):
        if one.format == 1:
            one.infer_hosts(other)
    before, after = _values_of(old), _values_of(new)
    was, now = ({(f.node, f.host): f.reason for f in one.findings} for one in (old, new))
    over = [key for key in was if key not in now and (key[1] is None or key[1] in new.hosts)]
    verdicts = {*old.verdicts, *new.verdicts}
    return Comparison(
        hosts_added=[host for host in new.hosts if host not in old.hosts and old.names_every_host],
        hosts_removed=[
            host for host in old.hosts if host not in new.hosts and new.names_every_host
        ],
        outputs_added=[name for name in new.outputs if name not in old.outputs],
        outputs_removed=[name for name in old.outputs if name not in new.outputs],
        statuses=_statuses(old, new),
        new_findings=_findings(now, (key for key in now if key not in was)),
        mended_findings=_findings(was, (key for key in over if _has_passed(new, *key))),
        reworded_findings=_findings(
            now, (key for key in now if was.get(key, now[key]) != now[key])
        ),
        unchecked_findings=_findings(was, (key for key in over if not _has_passed(new, *key))),
        values=[
            change
            for name in before
            if name in after and name not in verdicts
            for change in _value_changes(name, before[name], after[name], old, new)
        ],
        notes=list(_notes(old, new)),
    )


def _values_of(report: SavedReport) -> dict[str, ValuesByHost]:
    """The outputs, and each change's state and its diff or arguments, by label and host."""
    values: dict[str, ValuesByHost] = {
        name: value if name in report.per_host else {None: value}
        for name, value in report.outputs.items()
    }
    for change in dict.fromkeys([*report.changes, *report.withheld]):
        states, given = report.changes.get(change, {}), report.withheld.get(change)
        own: dict[Any, Any] = {None: states} if isinstance(states, str) else dict(states)
        if given is not None:
            is_shared = not given.keys() <= report.hosts.keys()
            withheld: Any = {None: given} if is_shared else given
            own |= dict.fromkeys(withheld, "withheld")
            values[f"{change} (withheld)"] = withheld
        values[f"{change} (change)"] = own
    for change, diffs in report.diffs.items():
        by_host: Any = {None: diffs} if isinstance(diffs, str) else diffs
        if change not in report.withheld:
            values[f"{change} (diff)"] = by_host
    return values


def _value_changes(
    name: str, before: ValuesByHost, after: ValuesByHost, old: SavedReport, new: SavedReport
) -> list[ValueChange]:
    if None in before and after and None not in after:  # shared in one run only, as if overridden
        before = dict.fromkeys(after, before[None])
    elif None in after and before and None not in before:
        after = dict.fromkeys(before, after[None])
    groups: dict[str, ValueChange] = {}
    for host in dict.fromkeys([*after, *before]):
        was, now = before.get(host, _MISSING), after.get(host, _MISSING)
        if host is not None and (host not in old.hosts or host not in new.hosts):
            continue
        if (was is _MISSING and host in old.failures) or (now is _MISSING and host in new.failures):
            continue  # its status says so
        if was == now and (isinstance(was, str) or _exactly(was) == _exactly(now)):
            continue
        change = _change(was, now)
        group = groups.setdefault(_exactly(change), ValueChange(name, change, []))
        group.hosts.extend([] if host is None else [host])
    return sorted(groups.values(), key=lambda group: -len(group.hosts))


def _change(was: Any, now: Any) -> dict[str, Any]:
    if type(was) is type(now) and isinstance(was, str | list | dict):
        texts = [one if isinstance(one, str) else _exactly(one) for one in (was, now)]
        is_long = any(len(text) > _LONGEST_WHOLE or "\n" in text.rstrip("\n") for text in texts)
        if is_long or not isinstance(was, str):
            return {"diff": line_diff(was, now)}
    return {key: value for key, value in (("old", was), ("new", now)) if value is not _MISSING}


def _exactly(data: object) -> str:
    """To Python, 1 and True are equal."""
    return json.dumps(data, sort_keys=True)


def _has_passed(report: SavedReport, verdict: str, host: str | None) -> bool:
    """For a verdict that has no finding there: whether it ran."""
    if verdict in report.outputs:
        return verdict not in report.per_host or host in report.outputs[verdict]
    failure = report.shared_failure if host is None else report.failures.get(host)
    if report.format == 1:
        return failure is None and report.stopped is None
    times = report.shared_times if host is None else report.times.get(host, {})
    return verdict in times and (failure is None or failure.node != verdict)


def _findings(
    reasons: Mapping[tuple[str, str | None], str | None], keys: Iterable[tuple[str, str | None]]
) -> list[FindingGroup]:
    found = ((node, host or "", reasons[node, host] or "") for node, host in keys)
    causes = by_cause(found, {}, any_address=False)
    return [FindingGroup(c.key, c.message or None, [*filter(None, c.hosts)]) for c in causes]


def _statuses(old: SavedReport, new: SavedReport) -> list[StatusChange]:
    """A finding is no status here, as findings are compared one by one."""

    def ending(report: SavedReport, host: str) -> tuple[str, str]:
        failure = report.failures.get(host) if host else report.shared_failure
        if failure is None:
            return ("stopped", report.stopped) if report.stopped and not host else ("finished", "")
        return failure.status + (f" in {failure.node}" if failure.node else ""), failure.error

    changed = []
    for host in ("", *filter(old.hosts.__contains__, new.hosts)):
        (was, _), (now, error) = ending(old, host), ending(new, host)
        if was != now:
            changed.append(((was, now, bool(host)), host, error))
    return [
        StatusChange(*cause.key[:2], cause.message or None, [*filter(None, cause.hosts)])
        for cause in by_cause(changed, {}, any_address=True)
    ]


def _notes(old: SavedReport, new: SavedReport) -> Iterator[str]:
    for which, report in (("old", old), ("new", new)):
        if not report.names_every_host:
            yield f"The {which} report doesn't name all its hosts: others may have come or gone."
    if masked := sorted({place.node for place in (*old.masked, *new.masked)}):
        yield f"Secrets are masked in {', '.join(masked)}: a change to one of them doesn't show."
