import json

from tests.report.comparing.test_comparison import REPORTS

OLD, NEW = (REPORTS / f"format-{number}.json" for number in (1, 2))


def test_the_status_says_whether_the_runs_differ(hostloom):
    assert hostloom("diff", OLD, OLD) == "No difference.\n"
    lines = hostloom("diff", OLD, NEW, status=1).splitlines()
    assert lines[:2] == ["1 host came: r6", "1 host went: r5"]
    assert lines[lines.index("New findings") + 1] == "  has_room on 1 host  96% full"
    found = json.loads(hostloom("diff", OLD, NEW, "--format", "json", status=1))
    assert found["hosts_added"] == ["r6"]


def test_a_missing_file_is_refused(hostloom):
    assert hostloom("diff", OLD, "gone.json", status=2) == "gone.json: No such file or directory\n"
