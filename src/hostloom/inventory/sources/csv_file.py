"""Hosts from a CSV file, as spreadsheets save it or people type it."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from hostloom.inventory.sources.entries import InventoryDraft
from hostloom.inventory.sources.problems import read_text
from hostloom.inventory.sources.table import NO_HEADER, HostTable, Row, find_header, is_content
from hostloom.secrets import is_secret_name


class CsvFile:
    """Finds the separator and the header, and hands the rows to a `HostTable`."""

    def __init__(self, draft: InventoryDraft, path: Path) -> None:
        self._draft = draft
        self._path = path
        self._lines: list[str] = []
        self._line = 0  # where the row being read starts

    def read_hosts(self) -> None:
        text = read_text(self._path, self._draft.encoding or "utf-8", self._draft.problems)
        if text is None or not text.strip():
            return
        if "\0" in text:
            line = text.count("\n", 0, text.index("\0")) + 1
            self._problem(line, "has a NUL character, as UTF-16 does: save it as CSV in UTF-8")
            return
        self._lines = io.StringIO(text, newline="").readlines()
        headers: dict[str, Row] = {}
        for sign in ",;\t":
            with suppress(csv.Error):  # with this sign; another may do
                if header := find_header(self._rows(sign, strict=False)):
                    headers[sign] = header
        if not headers:
            self._problem(1, f"{NO_HEADER}, with commas, semicolons or tabs between columns")
            return
        sign = min(headers, key=lambda sign: (headers[sign][0], -len(headers[sign][1])))
        try:
            rows = self._with_secrets_whole(sign, headers[sign])
            HostTable(self._draft, str(self._path), headers[sign]).read(rows)
        except csv.Error as error:
            self._problem(self._line, f"not valid CSV ({error}): check this row's quotes")

    def _rows(self, sign: str, strict: bool = True) -> Iterator[Row]:
        reader = csv.reader(self._lines, delimiter=sign, skipinitialspace=True, strict=strict)
        self._line = 1
        for cells in reader:
            if is_content(cells):
                yield self._line, cells
            self._line = reader.line_num + 1

    def _with_secrets_whole(self, sign: str, header: Row) -> Iterator[Row]:
        """The rows. A space at a password's end is its own, unless the file pads its cells."""
        start, columns = header
        secret = [at for at, column in enumerate(columns) if is_secret_name(column)]
        header_is_padded = _is_padded(self._as_typed(start, sign), [])
        for line, cells in self._rows(sign):
            if secret and line > start and " " in self._lines[line - 1]:
                typed = self._as_typed(line, sign)
                is_padded = header_is_padded or len(typed) != len(cells)
                for at in (at for at in secret if at < len(cells)):
                    if not is_padded and not _is_padded(typed, secret):
                        cells[at] = typed[at] if typed[at].lstrip(" ") == cells[at] else cells[at]
                    elif cells[at].rstrip() not in ("", cells[at]):
                        self._problem(
                            line,
                            f"the {columns[at]} ends in a space, and so may other cells: "
                            "remove it, or if it belongs, remove the others",
                        )
            yield line, cells

    def _as_typed(self, line: int, sign: str) -> list[str]:
        lines = (self._lines[at] for at in range(line - 1, len(self._lines)))
        return next(csv.reader(lines, delimiter=sign))

    def _problem(self, line: int, text: str) -> None:
        self._draft.problems.add(self._path, line, text)


def _is_padded(cells: list[str], leaving_out: list[int]) -> bool:
    return any(cell != cell.strip(" ") for at, cell in enumerate(cells) if at not in leaving_out)
