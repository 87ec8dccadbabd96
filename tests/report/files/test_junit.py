from xml.etree import ElementTree

import pytest

from hostloom.job.result import Finding
from tests.report.results import HOSTILE, audit_of, dry_run_of, result_of, rollout, saying, written


def parsed(result):
    return ElementTree.fromstring(written("junit", result))


def outcomes(result, suite):
    cases = parsed(result).findall(f"testsuite[@name='{suite}']/testcase")
    return {case.get("name"): case[0].tag if len(case) else "passed" for case in cases}


def test_a_finding_is_a_failure_and_a_failed_host_an_error():
    result = audit_of(10)
    verdict, hosts = outcomes(result, "current"), outcomes(result, "hostloom.hosts")
    assert [verdict[f"web-{n}"] for n in (0, 3, 9)] == ["passed", "failure", "skipped"]
    assert [hosts[f"web-{n}"] for n in (0, 3, 9)] == ["passed", "passed", "error"]
    assert 'File "audit.py", line 7' in parsed(result).find(".//error").text


@pytest.mark.parametrize("result", [audit_of(60), rollout(), saying(HOSTILE), dry_run_of(3)])
def test_the_counts_are_those_of_the_cases(result):
    root = parsed(result)
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for element in (root, *root):
        for name, tag in tags.items():
            assert int(element.get(name)) == len(element.findall(f".//{tag}"))
    assert (root.get("failures") == root.get("errors") == "0") == result.ok


def test_markup_and_line_ends_come_back_as_text():
    reason = "<a b=\"c\">]]> &amp; 'é'\nnext"
    result = result_of("a", verdicts=("v",), findings=[Finding("v", "a", reason)])
    found = parsed(result).find(".//failure")
    assert found.get("message") == found.text == reason


def test_a_verdict_that_is_no_hosts_fails_a_case_of_its_own():
    result = result_of("a", verdicts=("v",), findings=[Finding("v", None, "overridden")])
    assert outcomes(result, "v")["shared"] == "failure"


def test_a_stopped_job_is_an_error():
    assert outcomes(result_of(stopped="drained"), "hostloom.job") == {"ran to its end": "error"}


def test_a_verdict_passes_only_where_it_is_known_to_have_run():
    result = result_of(
        "ab",
        per_host={"healthy": {"a": True}},
        once={"quorum": True},
        verdicts=("healthy", "quorum", "guard"),
        findings=[Finding("guard", "b", None)],
    )
    assert outcomes(result, "healthy") == {"a": "passed", "b": "skipped"}
    assert outcomes(result, "quorum") == {"shared": "passed"}
    assert outcomes(result, "guard") == {"a": "skipped", "b": "failure"}
