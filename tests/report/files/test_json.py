import json

from hostloom import report
from tests.report.results import DIFF, HOSTILE, audit_of, dry_run_of, result_of, rollout, written


def document(result):
    return json.loads(written("json", result))


def test_outputs_failures_and_findings_are_all_there():
    found = document(audit_of(10))
    assert found["ok"] is False
    assert list(found["outputs"]) == ["kernel", "uptime", "disk", "current", "usual"]
    assert found["outputs"]["disk"]["web-2"] == {"free": 2, "mounts": ["/", "/var"]}
    assert found["outputs"]["usual"] == "6.1"
    error = "OSError: web-9 at ('10.0.0.9', 22) refused"
    assert found["failures"] == {"web-9": {"status": "failed", "node": "kernel", "error": error}}
    assert found["findings"] == [{"node": "current", "host": "web-3", "reason": "runs 5.10"}]
    assert found["totals"] == {"hosts": 10, "ok": 8, "finding": 1, "failed": 1}


def test_text_comes_back_exactly():
    text = HOSTILE.replace("\ud800", "") + "\r\n"
    assert document(result_of(once={"motd": text}))["outputs"]["motd"] == text


def test_a_dry_run_has_each_hosts_arguments():
    assert document(dry_run_of(2))["withheld"] == {
        "push": {"web-0": {"diff": DIFF, "port": 123}, "web-1": {"diff": "", "port": 123}}
    }


def test_a_rollout_has_its_states_waves_and_journal():
    found = document(rollout())
    assert found["changes"] == rollout().changes
    assert found["waves"][2] == {"number": 3, "hosts": ["c", "d", "e"], "failed": ["c", "d", "e"]}
    assert (found["journal"], found["stopped"]) == ("ntp.journal", "the failure budget is spent")


def test_what_is_shared_has_no_host_level_and_is_in_the_last_json_line():
    result = result_of(
        "a",
        per_host={"kernel": {"a": "6.1"}},
        once={"usual": "6.1"},
        withheld={"notify": {"text": "hi"}, "push": {"a": {}}},
        changes={"open": {None: "changed"}, "push": {"a": "skipped"}},
        shared=frozenset({"usual", "notify", "open"}),
    )
    assert document(result)["changes"] == {"open": "changed", "push": {"a": "skipped"}}
    last = json.loads(report.json_summary_line(result))
    assert (last["host"], last["outputs"]) == (None, {"usual": "6.1"})
    assert (last["withheld"], last["changes"]) == ({"notify": {"text": "hi"}}, {"open": "changed"})
