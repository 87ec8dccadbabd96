"""The HTML page, opened from a file in Chromium."""

import os
import shutil
from dataclasses import replace
from itertools import pairwise

import pytest
from playwright.sync_api import sync_playwright

from hostloom.graph.draw.drawing import Arrow, Box, Drawing
from tests.report.results import (
    HOSTILE,
    audit_of,
    dry_run_of,
    failure,
    result_of,
    rollout,
    saying,
    written,
)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("needs chromium")
    assert chromium, "CI needs chromium"
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        yield playwright.chromium.launch(executable_path=chromium, args=offline)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a result's page. The test fails if that loads anything else or logs anything."""
    page, file = browser.new_page(), tmp_path / "report.html"
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))

    def show(result, **options):
        file.write_text(written("html", result, **options), encoding="ascii")
        page.goto(file.as_uri())
        return page

    yield show
    page.close()
    assert set(requests) == {file.as_uri()}
    assert not complaints


def column(page, number=1):
    return page.locator(f"#table tbody td:nth-child({number})").all_text_contents()


def sort(page, heading):
    page.locator("#table thead").get_by_text(heading, exact=True).click()


def test_the_summary_counts_hosts_and_groups_causes(show):
    page = show(audit_of(1000))
    totals = page.locator("#totals button").all_inner_texts()
    assert totals == ["880 ok", "20 with findings", "100 failed"]
    assert page.locator("#failures h3").all_inner_texts() == ["100 hosts failed in kernel"]
    verdict = page.locator("#findings .total").all_inner_texts()
    assert verdict == ["20 failed", "880 passed", "100 not run"]


def test_the_table_starts_with_trouble_and_sorts_names_and_numbers_naturally(show):
    page = show(audit_of(12))
    assert column(page)[:3] == ["web-9", "web-3", "web-0"]
    sort(page, "host")
    assert column(page) == [f"web-{number}" for number in range(12)]
    sort(page, "uptime")
    assert column(page, 4)[:3] == ["0", "7919", "15838"]
    sort(page, "uptime")
    assert (column(page, 4)[0], column(page, 4)[-1]) == ("87109", "")  # no value: always last


def test_the_filter_needs_every_word_and_searches_all_pages(show):
    page = show(audit_of(1000))
    page.fill("#filter", "REFUSED web-99")
    assert column(page) == ["web-99", "web-999"]
    page.fill("#filter", "(nothing[")
    assert (column(page), page.inner_text("#showing")) == ([], "No host matches")


def test_a_click_on_a_total_a_cause_or_a_slow_host_shows_those_hosts(show):
    page = show(audit_of(100))
    page.click("#totals .warn")
    assert column(page) == ["web-3", "web-53"]
    page.click("#failures .who")
    assert column(page) == [f"web-{number}" for number in range(9, 100, 10)]
    page.locator(".slowest .who").first.click()
    assert column(page) == ["web-33"]
    page.click("#clear")
    assert len(column(page)) == 100


def test_a_large_fleet_is_shown_a_page_at_a_time(show):
    page = show(audit_of(10_000))
    assert page.locator("*").count() < 2500
    sort(page, "host")
    page.click("#next")
    assert (column(page)[0], page.inner_text("#showing")) == ("web-100", "101 to 200 of 10,000")


def test_a_row_opens_to_its_whole_values(show):
    values = {"a": "line\n" * 99 + "end", "b": {"serial": 2**70 + 1, "pad": "x" * 80}}
    page = show(result_of(values, per_host={"value": values}))
    for host in values:
        page.locator("#table").get_by_role("button", name=host, exact=True).click()
    first, second = page.locator(".details").all_text_contents()
    assert values["a"] in first
    assert str(2**70 + 1) in second


def test_the_graph_marks_where_hosts_failed(show):
    marked = show(audit_of(100)).locator("#graph .trouble title").all_text_contents()
    assert sorted(marked) == [
        "current: verdict, not run on 10: 2 findings",
        "kernel: str: 10 failed",
    ]


def test_a_wide_graph_fits_the_page_until_it_is_clicked(show):
    boxes = tuple(Box(f"node_{number}", "node") for number in range(20))
    chain = Drawing(boxes, tuple(Arrow(a.name, b.name) for a, b in pairwise(boxes)))
    page = show(result_of(drawing=lambda: chain))
    fits = "figure => figure.scrollWidth === figure.clientWidth"
    assert page.eval_on_selector(".figure", fits)
    page.click(".figure")
    assert not page.eval_on_selector(".figure", fits)


def test_one_slow_host_in_thousands_has_the_longest_line_of_the_timeline(show):
    longest = show(audit_of(3000)).eval_on_selector_all(
        ".lanes i", "bars => bars.sort((a, b) => b.offsetWidth - a.offsetWidth)[0].parentNode.title"
    )
    assert longest == "web-1000: 1.5 s"


def test_a_dry_run_shows_coloured_diffs_by_group_and_by_host(show):
    page = show(dry_run_of(20))
    page.locator("#withheld .who").last.click()
    assert column(page) == ["web-0", "web-10"]
    page.locator("#table tbody tr").last.click()
    for place in ("#withheld", ".details"):
        added, removed = (page.locator(f"{place} .{part}").last for part in ("added", "removed"))
        assert (added.text_content(), removed.text_content()) == ("+server new\n", "-server old\n")
        colours = {x.evaluate("line => getComputedStyle(line).color") for x in (added, removed)}
        assert len(colours) == 2


def test_a_rollout_shows_waves_and_what_became_of_each_host(show):
    page = show(rollout())
    assert page.inner_text(".banner") == "Stopped: the failure budget is spent"
    assert page.locator("#failures h3").first.inner_text() == "1 host unknown in push"
    assert page.locator("#waves th").all_inner_texts() == ["wave 1", "wave 2", "wave 3"]
    page.locator("#waves .who").last.click()
    assert column(page, 3) == ["unknown", "failed", "rolled back"]
    page.locator("#changes tr", has_text="check by hand").locator(".who").click()
    assert column(page) == ["d"]


def test_text_from_hosts_stays_text(show):
    name = f'"><img src=x>{HOSTILE}'
    result = saying(HOSTILE)
    result = replace(
        result,
        hosts=(*result.hosts, name),
        failures=result.failures | {name: failure("no", node=name)},
        spans={name: result.spans["a"]},
        drawing=lambda: Drawing((Box(name, "node", name),), ()),
    )
    page = show(result, title=f"</title>{name}")
    for row in page.locator("#table tbody tr").element_handles():
        row.click()
    assert page.locator(".details").count() == 4
    assert page.locator("img").count() == 0
    assert page.title().startswith("</title>")
    for section in ("failures", "findings", "shared", "withheld", "graph", "timeline", "hosts"):
        assert "</script><img src=x" in page.text_content(f"#{section}")


@pytest.mark.parametrize("result", [audit_of(100), rollout(), saying("x" * 500), dry_run_of(20)])
def test_the_page_fits_a_phone(show, result):
    page = show(result)
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_job_without_hosts_has_its_outputs_and_graph(show):
    page = show(result_of(once={"total": 42}))
    assert page.locator("h2").all_inner_texts() == ["Outputs", "Graph"]
    assert page.inner_text("#shared dd").strip() == "42"
