"""The report, in a real browser."""

from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

from tests.cli import tables
from tests.cli.process import invoke
from tests.cli.tables import csv, table
from tests.tools import require_tool

QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
MARKUP = '</script><img src="x.png"> <b>&amp;%{y}'


@pytest.fixture(scope="module")
def browser():
    program = require_tool("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def report(browser, tmp_path):
    @contextmanager
    def report(content, *options, command="monitor", width=1300):
        path = tmp_path / "report.html"
        invoke(command, tables.write(tmp_path, "log", content), "--report", path, *options)
        size, errors, requests = {"width": width, "height": 1000}, [], []
        with browser.new_context(viewport=size, timezone_id="America/New_York") as context:
            page = context.new_page()
            page.on("pageerror", lambda error: errors.append(error))
            page.on("console", lambda line: line.type == "error" and errors.append(line.text))
            page.on("request", lambda request: requests.append(request.url))
            page.goto(path.as_uri())
            page.wait_for_selector("path.js-line", state="attached")
            yield page
        assert errors == []
        assert requests == [path.as_uri()]

    return report


def span(page):
    return [x.replace(" ", "T")[:19] for x in page.evaluate("chart.layout.xaxis.range")]


def shaded(page):
    return page.locator(".shapelayer path[style*='232, 89, 12']").count()


def drawn(page, name):
    return page.evaluate("name => chart.data.find(trace => trace.name === name).y", name)


def drag(page, start, stop):
    box = page.locator(".nsewdrag").first.bounding_box()
    page.mouse.move(box["x"] + start * box["width"], box["y"] + 40)
    page.mouse.down()
    page.mouse.move(box["x"] + stop * box["width"], box["y"] + 40, steps=5)
    page.mouse.up()


def test_it_draws_zooms_and_leads_to_each_incident(report):
    whole = ["2024-03-10T00:00:00", "2024-03-10T03:00:00"]  # New York's clocks skip an hour here
    with report(csv(table(10_801, whole[0], faults=[(1800, 1860), (9000, 9060)]))) as page:
        titles = page.locator(".annotation-text").all_text_contents()
        assert titles[:2] == ["score and threshold", "flow"]
        assert page.locator(".scatterlayer .trace").count() == 5
        assert shaded(page) == 2
        assert span(page) == whole
        drag(page, 0.1, 0.3)
        assert "2024-03-10T00:17" < span(page)[0] < span(page)[1] < "2024-03-10T00:55"
        page.locator("tbody tr").nth(1).click()
        assert "2024-03-10T02:25" < span(page)[0] < "2024-03-10T02:30"
        assert "2024-03-10T02:31" < span(page)[1] < "2024-03-10T02:36"
        assert "flow" in page.locator("tr.chosen").inner_text()
        page.get_by_text("Show all").click()
        assert span(page) == whole
        drag(page, 0.5, 0.6)
        page.locator(".nsewdrag").first.dblclick(force=True)
        page.wait_for_function("() => view.span === view.whole")


def test_names_and_keys_stay_text_on_a_narrow_screen(report):
    machines = {"plain": table(900), MARKUP: table(900, faults=[(700, 760)])}
    frame = tables.interleave(**machines).rename(columns={"flow": MARKUP + "!"})
    with report(csv(frame), "--key", "machine", width=380) as page:
        assert page.locator("img, b").count() == 0
        assert page.locator("tbody td").first.text_content() == MARKUP
        assert page.locator("#key").input_value() == MARKUP
        assert MARKUP + "!" in page.locator(".annotation-text").all_text_contents()
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
        page.locator("#key").select_option("plain")
        assert shaded(page) == 0


def test_a_long_run_is_small_and_keeps_its_spikes(report, tmp_path):
    frame = table(300_000).drop(columns="time")
    frame.loc[123_457, "rpm"], frame.loc[250_001, "rpm"] = 9000, -9000
    with report(tables.parquet(frame)) as page:
        rpm = drawn(page, "rpm")
        assert (min(rpm), max(rpm)) == (-9000, 9000)
        assert len(rpm) < 3000
    assert (tmp_path / "report.html").stat().st_size < 15e6
