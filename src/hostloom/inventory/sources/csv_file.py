"""Hosts from a CSV file as spreadsheets save it: a header, then a row a host."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from hostloom.inventory.host import Host
from hostloom.inventory.settings import FIELDS, EntryLines
from hostloom.inventory.sources.entries import BAD_PORT, InventoryDraft, field_like, port_of, who
from hostloom.inventory.sources.problems import quoted, read_text

HEADER_WITHIN = 50  # rows
_NAMES = ("name", "host", "hostname")  # the first of these that the header has names the hosts
_DATA = "data."
_FAILED_FORMULAS = frozenset(("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#SPILL!"))

Row = tuple[int, list[str]]


class CsvFile:
    """Reads one file into `draft`. Data stays text: only its reader knows if 15.10 is a number."""

    def __init__(self, draft: InventoryDraft, path: Path, encoding: str | None) -> None:
        self._draft = draft
        self._path = path
        self._file = str(path)
        self._encoding = encoding or "utf-8"
        self._line = 0  # where the row being read starts

    def read_hosts(self) -> None:
        text = read_text(self._path, self._encoding, self._draft.problems)
        if text is None or not text.strip():
            return
        if "\0" in text:
            line = text.count("\n", 0, text.index("\0")) + 1
            self._problem(line, "has a NUL character, as UTF-16 does: save it as CSV in UTF-8")
            return
        headers = [found for sign in ",;\t" if (found := self._header(text, sign))]
        if not headers:
            self._problem(
                1,
                f"no header in the first {HEADER_WITHIN} rows: it needs a column called name, host "
                "or hostname, with commas, semicolons or tabs between columns",
            )
            return
        start, sign, columns = min(headers, key=lambda found: (found[0], -len(found[2])))
        if self._accepts(start, columns):
            try:
                self._read_rows(self._rows(text, sign), start, columns)
            except csv.Error as error:
                self._problem(self._line, f"not valid CSV ({error}): check this row's quotes")

    def _rows(self, text: str, sign: str, strict: bool = True) -> Iterator[Row]:
        """Each row that is neither empty nor a comment, with its first line."""
        lines = io.StringIO(text, newline="")
        reader = csv.reader(lines, delimiter=sign, skipinitialspace=True, strict=strict)
        self._line = 1
        for cells in reader:
            if "".join(cells).strip() and not cells[0].startswith("# "):
                yield self._line, cells
            self._line = reader.line_num + 1

    def _header(self, text: str, sign: str) -> tuple[int, str, list[str]] | None:
        widest_above = 0
        try:
            for line, cells in islice(self._rows(text, sign, strict=False), HEADER_WITHIN):
                columns = list(map(_column, cells))
                width = sum(map(bool, columns))
                # A title is narrower than the table. Otherwise this is a row that says "host".
                if not set(columns).isdisjoint(_NAMES) and widest_above < max(width, 2):
                    return line, sign, columns
                widest_above = max(widest_above, width)
        except csv.Error:
            pass  # with this sign; another may do
        return None

    def _accepts(self, line: int, columns: list[str]) -> bool:
        before, seen = len(self._draft.problems), set()
        for column in filter(None, columns):
            key = column if column in ("name", "groups", *FIELDS) else _DATA + _data_key(column)
            if key in seen:
                self._problem(line, f"the column {quoted(column)} is given twice")
            seen.add(key)
            if column.startswith("connection_options"):
                self._problem(line, "connection options go in a groups or defaults file")
            elif column[0] == "#" and column[1:] in _NAMES:
                self._problem(line, "the header starts with #: remove the #, or the row")
            elif key != column and (meant := field_like(column)) in ("groups", *FIELDS):
                self._problem(
                    line,
                    f"unknown column {quoted(column)} (did you mean {meant!r}?); "
                    f"if not, call it {quoted(key)}",
                )
        return len(self._draft.problems) == before

    def _read_rows(self, rows: Iterator[Row], start: int, columns: list[str]) -> None:
        name_at = next(columns.index(name) for name in _NAMES if name in columns)
        hosts = self._draft.hosts
        for line, cells in rows:
            name = cells[name_at].strip() if name_at < len(cells) else ""
            if line <= start or (_column(name) in _NAMES and list(map(_column, cells)) == columns):
                continue  # a title, or the header, which joined files have more than once
            if not name:
                self._problem(line, f"the row has nothing in its column {columns[name_at]!r}")
            elif name in _FAILED_FORMULAS:
                self._problem(line, "the name is a spreadsheet's error")
            elif name.startswith("#"):
                continue
            elif name in hosts and (first := hosts[name]._written):
                self._problem(line, f"{quoted(name)} is given twice (first on line {first.line})")
            elif _is_note(name, cells):
                self._problem(line, "this is a note, a total or a row with other separators")
            else:
                hosts[name] = self._host(name, line, columns, cells, name_at)

    def _host(
        self, name: str, line: int, columns: list[str], cells: list[str], name_at: int
    ) -> Host:
        host = Host(name, defaults=self._draft.defaults)
        written = host._written = EntryLines(self._file, line, {}, {})
        for at, cell in enumerate(cells):
            column = columns[at] if at < len(columns) else ""
            if not (value := cell.strip()) or (at == name_at and column != "hostname"):
                continue
            if value in _FAILED_FORMULAS and column in ("groups", *FIELDS):
                self._problem(line, f"{who(host)}: {column} is a spreadsheet's error")
            elif column in FIELDS:
                self._set_field(host, line, column, cell)
                written.fields[column] = line
            elif column == "groups":
                self._draft.link(host, [(group, line) for group in self._groups(value)], self._file)
            elif column:
                host.data[key := _data_key(column)] = value
                written.data[key] = line
            elif at > 0 or not value.isdigit():  # a data frame numbers its rows there
                text = f"column {at + 1} has a value and no header; quote a cell with a separator"
                self._problem(line, f"{who(host)}: {text}")
        return host

    def _groups(self, cell: str) -> Iterator[str]:
        """A space separates names too, except in one that the groups file defines."""
        for part in map(str.strip, re.split(r"[,;|\n]", cell)):
            yield from [part] if part in self._draft.groups else part.split()

    def _set_field(self, host: Host, line: int, field: str, cell: str) -> None:
        value = port_of(cell) if field == "port" else cell.strip()
        if value is None:
            self._problem(line, f"{who(host)}: {BAD_PORT}")
        elif field == "password" and value != cell:
            text = "the password has a space at one end: remove it, or if it belongs, use YAML"
            self._problem(line, f"{who(host)}: {text}")
        setattr(host, field, value)

    def _problem(self, line: int, text: str) -> None:
        self._draft.problems.add(self._file, line, text)


def _column(cell: str) -> str:
    name = " ".join(cell.lstrip("\ufeff").lower().split())
    return joined if (joined := name.replace(" ", "")) in FIELDS else name


def _data_key(column: str) -> str:
    return column.removeprefix(_DATA)


def _is_note(name: str, cells: list[str]) -> bool:
    """Whether the row is a footer or a total, which must not become a host to connect to."""
    if name.lower().rstrip(":") in ("total", "totals", "grand total", "subtotal"):
        return True
    unlike_a_name = re.search(r"[\s,;]|^\W+$", name) is not None
    return unlike_a_name and sum(bool(cell.strip()) for cell in cells) == 1
