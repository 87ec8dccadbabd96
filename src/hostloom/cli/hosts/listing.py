"""`hostloom hosts`: the selection, or one host's values and where each comes from."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from itertools import zip_longest
from typing import Any

from hostloom.cli.hosts.flags import HostFlags
from hostloom.cli.hosts.selection import require_fleet
from hostloom.cli.statuses import OK, Refusal
from hostloom.graph.draw.drawing import visible
from hostloom.inventory import Host, Masker, is_secret_name
from hostloom.inventory.host import secret_values_of
from hostloom.inventory.settings import FIELDS
from hostloom.inventory.unusable import Unusable, UnusableValueError
from hostloom.report.text import count
from hostloom.report.values import as_text, plain
from hostloom.secrets import MASK
from hostloom.suggest import did_you_mean

_COLUMNS = ("hostname", "port", "username", "platform")
_WIDEST = 60  # a longer cell doesn't widen its column


def list_hosts(name: str | None, flags: HostFlags, format: str) -> int:
    with ExitStack() as stack:
        hosts = require_fleet(flags, stack).inventory.hosts
    if name is not None and name not in hosts:
        raise Refusal(f"no selected host is named {name!r}{did_you_mean(name, hosts)}")
    rows = _summaries(hosts.values()) if name is None else list(_values(hosts[name]))
    if format == "json":
        print("[\n  " + ",\n  ".join(map(json.dumps, rows)) + "\n]")
        return OK
    _print_columns([list(rows[0]), *([_cell(cell) for cell in row.values()] for row in rows)])
    if name is None:
        print(count(len(rows), "host"))
    return OK


def _summaries(hosts: Collection[Host]) -> list[dict[str, Any]]:
    mask = Masker(secret_values_of(hosts))
    return [_summary(host, mask) for host in hosts]


def _summary(host: Host, mask: Masker) -> dict[str, Any]:
    fields = {field: plain(getattr(host, field), mask) for field in _COLUMNS}
    return {"name": host.name, **fields, "groups": [group.name for group in host.groups]}


def _values(host: Host) -> Iterator[dict[str, Any]]:
    mask = Masker(host.secret_values())

    def row(label: str, value: object, source: object) -> dict[str, Any]:
        return {"key": label, "value": plain(_hidden(label, value), mask), "from": str(source)}

    yield row("name", host.name, host.source_of())
    if groups := host.extended_groups():
        yield row("groups", [group.name for group in groups], host.source_of())
    for field in FIELDS:
        if (value := getattr(host, field)) is not None:
            yield row(field, value, host.source_of(field))
    for key, value in host.items():
        shown = repr(value) if isinstance(value, Unusable) else value
        yield row(str(key), shown, host.source_of(key))
    try:
        host.get_connection_parameters()
    except UnusableValueError as error:
        yield row("connection", str(error), host.source_of())
        return
    plugins = [name for layer in (host, *groups) for name in layer.connection_options]
    for plugin in dict.fromkeys([*plugins, *host.defaults.connection_options]):
        options = host.get_connection_parameters(plugin)
        for field in (*FIELDS, "extras"):
            value = getattr(options, field)
            if value and value != getattr(host, field, None):
                yield row(f"{plugin}.{field}", value, host.source_of(field, plugin))


def _hidden(key: object, value: object) -> object:
    """`value` without what is kept under a credential's name, whatever its length or depth."""
    if is_secret_name(str(key).rpartition(".")[2]) and not isinstance(value, bool | None):
        return MASK
    if isinstance(value, dict):
        return {name: _hidden(name, part) for name, part in value.items()}
    return [_hidden("", part) for part in value] if isinstance(value, list) else value


def _cell(data: object) -> str:
    if isinstance(data, list) and all(isinstance(item, str) for item in data):
        data = ", ".join(data) or None
    return "-" if data is None else visible(as_text(data))


def _print_columns(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(len(c) for c in column if len(c) <= _WIDEST) for column in zip_longest(*rows)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    print("\n".join(lines))
