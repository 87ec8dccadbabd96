import csv
import io
import json

import pytest

from hostloom.job.result import Finding
from tests.report.results import (
    DIFF,
    audit_of,
    dry_run_of,
    failure,
    result_of,
    rollout,
    saying,
    written,
)


def rows_of(result):
    return list(csv.DictReader(io.StringIO(written("csv", result))))


def test_each_host_is_a_row():
    rows = rows_of(audit_of(10))
    assert rows[3] == {
        "host": "web-3",
        "status": "finding",
        "kernel": "5.10",
        "uptime": "23757",
        "disk": '{"free": 3, "mounts": ["/", "/var"]}',
        "current": "false",
        "usual": "6.1",
        "findings": "current: runs 5.10",
        "failed_node": "",
        "error": "",
    }
    assert (rows[9]["status"], rows[9]["kernel"], rows[9]["failed_node"]) == (
        "failed",
        "",
        "kernel",
    )


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    "lead", ["", " ", "\t", "\r", "\n", "\r\n", "x;", "x\t", 'x;"', "x,", "\0"]
)
@pytest.mark.parametrize("sign", "=+-@\uff1d")
def test_no_cell_is_a_formula_however_the_file_is_split(sign, lead, delimiter):
    formula = f"{lead}{sign}SUM(A1)"
    named = result_of([formula], per_host={formula: {formula: 1}})
    text = written("csv", saying(formula)) + written("csv", named)
    cells = [cell for row in csv.reader(io.StringIO(text), delimiter=delimiter) for cell in row]
    assert any("SUM" in cell for cell in cells)
    assert not [cell for cell in cells if cell.lstrip().startswith(sign)]


def test_negative_numbers_and_ordinary_text_are_untouched():
    values = {"a": -3, "b": -0.5, "c": 'a = b - c, "d"\ne@f; café'}
    rows = rows_of(result_of(values, per_host={"value": values}))
    assert [row["value"] for row in rows] == ["-3", "-0.5", values["c"]]


def test_an_output_named_like_our_column_replaces_nothing():
    (row,) = rows_of(result_of("a", per_host={"status": {"a": "up"}}))
    assert (row["status"], row["status (output)"]) == ("ok", "up")


def test_a_long_shared_value_is_written_once():
    rows = rows_of(result_of("ab", once={"plan": "x" * 500}))
    assert [row["plan"] for row in rows] == ["x" * 500, "(as in the first row)"]


def test_changes_and_withheld_arguments_are_columns():
    assert {r["host"]: r["push (change)"] for r in rows_of(rollout())} == rollout().changes["push"]
    assert json.loads(rows_of(dry_run_of(1))[0]["push (withheld)"]) == {"diff": DIFF, "port": 123}


def test_trouble_that_is_no_one_hosts_is_shown():
    result = result_of("a", findings=[Finding("quorum", None, "too few")])
    assert rows_of(result)[0]["job (trouble)"] == "quorum: too few"


def test_a_job_without_hosts_is_one_row():
    (row,) = rows_of(result_of(once={"total": 3}, shared_failure=failure("no", node="mean")))
    assert (row["status"], row["total"], row["failed_node"]) == ("failed", "3", "mean")
