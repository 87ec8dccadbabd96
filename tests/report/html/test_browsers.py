"""The page on a phone and a desk, light and dark, by keyboard and on paper, in two browsers."""

import base64
import io
import itertools
import re
from dataclasses import replace

import pytest
from pypdf import PdfReader

from hostloom.job import Finding
from tests.openssh import eventually
from tests.report.html.conftest import program
from tests.report.results import audit_of, plan, result_of, rollout, saying, written


class Chromium:
    def __init__(self, browser, scheme):
        self._page = browser.new_page(color_scheme=scheme)
        self.goto, self.run, self.close = self._page.goto, self._page.evaluate, self._page.close
        self.back, self.pdf = self._page.go_back, self._page.pdf

    def resize(self, width):
        self._page.set_viewport_size({"width": width, "height": 800})

    def press(self, *keys):
        for key in keys:
            self._page.keyboard.press(key)


class Firefox:
    """Playwright drives only its own build of Firefox, so this is Selenium."""

    def __init__(self, scheme):
        from selenium import webdriver

        options = webdriver.FirefoxOptions()
        options.binary_location, options.enable_bidi = program("firefox-esr"), True
        options.add_argument("-headless")
        options.set_preference("network.dns.disabled", True)
        options.set_preference(
            "layout.css.prefers-color-scheme.content-override", int(scheme == "light")
        )
        self._driver = webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver")))
        self.goto, self.back, self.close = self._driver.get, self._driver.back, self._driver.quit

    def run(self, expression):
        return self._driver.execute_script(f"return {expression.strip()}")

    def resize(self, width):
        size = {"width": width, "height": 800}
        self._driver.browsing_context.set_viewport(self._driver.current_window_handle, size)

    def press(self, *keys):
        from selenium.webdriver import ActionChains, Keys

        named = (getattr(Keys, key.upper(), key) for key in keys)
        ActionChains(self._driver).send_keys(*named).perform()

    def pdf(self):
        return base64.b64decode(self._driver.print_page())


@pytest.fixture(
    scope="module", params=["chromium", pytest.param("firefox", marks=pytest.mark.real)]
)
def windows(request):
    """By colour scheme."""
    schemes = ("light", "dark")
    if request.param == "firefox":
        found = {scheme: Firefox(scheme) for scheme in schemes}
    else:
        found = {one: Chromium(request.getfixturevalue("chromium"), one) for one in schemes}
    yield found
    for window in found.values():
        window.close()


@pytest.fixture
def show(windows, tmp_path):
    numbers = itertools.count()

    def show(result, width=1400, scheme="light"):
        file, window = tmp_path / f"{next(numbers)}.html", windows[scheme]
        file.write_text(written("html", result), encoding="ascii")
        window.resize(width)
        window.goto(file.as_uri())
        return window

    return show


OPEN_ROWS = (
    "[...document.querySelectorAll('#table tbody tr')].slice(0, 3).forEach((tr) => tr.click())"
)
NAMES = "[...document.querySelectorAll('#table tbody button')].map((button) => button.textContent)"
FOCUSED = "document.activeElement.id || document.activeElement.textContent"
# Each text whose colour has less than WCAG's contrast of 4.5 with what is behind it.
FAINT = """
(() => {
  const pen = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  const luminance = (...layers) => {
    for (pen.fillStyle of layers) pen.fillRect(0, 0, 1, 1);
    const linear = (c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((c) => linear(c / 255));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  };
  const style = (e) => getComputedStyle(e);
  const hasText = (e) => [...e.childNodes].some((n) => n.nodeType === 3 && n.data.trim());
  return [...document.querySelectorAll("body :not(script, title)")].filter(hasText).filter((e) => {
    const behind = [];
    for (let at = e; at; at = at.parentElement) behind.unshift(style(at).backgroundColor);
    const box = e.closest("g")?.querySelector("rect") ?? e.closest("svg")?.querySelector(".band");
    if (box) behind.push(style(box).fill);
    const ink = style(e)[e.closest("svg") ? "fill" : "color"];
    const pair = [luminance("white", ...behind), luminance("white", ...behind, ink)];
    return (Math.max(...pair) + 0.05) / (Math.min(...pair) + 0.05) < 4.5;
  }).map((e) => e.outerHTML);
})()
"""
PAGES = [audit_of(30), plan(), replace(rollout(), in_force={"e": ("drain",)})]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_enough_contrast(show, scheme):
    for result in PAGES:
        window = show(result, scheme=scheme)
        assert window.run(f"matchMedia('(prefers-color-scheme: {scheme})').matches")
        window.run(OPEN_ROWS)
        assert window.run(FAINT) == []
    window.run("document.querySelector('h1').style.color = '#777'")
    assert len(window.run(FAINT)) == 1


@pytest.mark.parametrize("width", [390, 1400])
def test_the_page_fits_and_names_and_opened_rows_stay_in_sight(show, width):
    long_names = result_of(
        ["core-switch-" * 9], findings=[Finding("ready_" * 20, "core-switch-" * 9, "no")]
    )
    for result in (*PAGES, saying("word " * 100 + "x" * 500), long_names):
        window = show(result, width)
        window.run(OPEN_ROWS)
        window.run("document.querySelector('.wide').scrollLeft = 9999")
        assert window.run("document.documentElement.scrollWidth") <= width
        edges = window.run("""
            [...document.querySelectorAll("#table tbody button, .details pre")].flatMap((e) => {
              const { left } = e.getBoundingClientRect();
              return [left, left + e.scrollWidth];
            })""")
        assert 0 <= min(edges) <= max(edges) <= width


def test_the_keyboard_goes_from_a_total_to_its_hosts_and_opens_one(show):
    window = show(audit_of(100))
    window.press("Tab", "Tab", "Enter")
    assert (window.run(FOCUSED), window.run(NAMES)) == ("hosts-heading", ["web-3", "web-53"])
    stops = []
    while "web-3" not in stops and len(stops) < 20:
        window.press("Tab")
        stops.append(window.run(FOCUSED))
    assert stops[:2] == ["filter", "clear"]
    window.press("Enter")
    assert window.run("document.activeElement.ariaExpanded") == "true"
    assert "runs 5.10" in window.run("document.querySelector('.details').textContent")


def test_after_back_the_filter_and_the_table_agree(show):
    window = show(audit_of(20))
    window.run("document.getElementById('filter').focus()")
    window.press(*"web-13")
    assert window.run(NAMES) == ["web-13"]
    first = window.run("location.href")
    show(result_of())
    window.back()
    eventually(lambda: window.run("[location.href, document.readyState]") == [first, "complete"])
    typed = window.run("document.getElementById('filter').value")
    assert (typed, len(window.run(NAMES))) in (("", 20), ("web-13", 1))


def test_every_host_and_column_is_printed(show):
    hosts = [f"web-{number}" for number in range(110)]
    outputs = {f"output_{n}": dict.fromkeys(hosts, "a wide value " * 2) for n in range(6)}
    window = show(result_of(hosts, per_host=outputs | {"last": dict.fromkeys(hosts, "Z")}))
    text = "".join(page.extract_text() for page in PdfReader(io.BytesIO(window.pdf())).pages)
    assert set(re.findall(r"web-\d+", text)) == set(hosts)
    assert text.count("Z") == 110
    assert len(window.run(NAMES)) == 100
