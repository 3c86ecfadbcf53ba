import shutil

import pytest


@pytest.fixture(scope="session")
def chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def browse(chromium, tmp_path):
    """Opens a page offline with its charts drawn. Any request, console error or dialog fails the test."""
    contexts, trouble = [], []

    def open_page(html, phone=False, **options):
        path = tmp_path / "page.html"
        path.write_text(html, encoding="utf-8")
        screen = {"viewport": {"width": 375 if phone else 1280, "height": 812}, "has_touch": phone, "is_mobile": phone}
        # Far from UTC, where a time that was read as local would fall on another day.
        contexts.append(chromium.new_context(offline=True, timezone_id="Pacific/Honolulu", **screen, **options))
        tab = contexts[-1].new_page()
        tab.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))
        tab.on("console", lambda line: line.type in ("error", "warning") and trouble.append(line.text))
        tab.on("pageerror", trouble.append)
        tab.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        tab.goto(path.as_uri())
        tab.wait_for_selector("body.drawn")
        return tab

    yield open_page
    for context in contexts:
        context.close()
    assert trouble == []


@pytest.fixture
def hover():
    """Points at a share of a chart's width, and reads the time and each line's value from the hover."""

    def read(chart, share, tap=False):
        area = chart.locator(".nsewdrag")
        area.scroll_into_view_if_needed()
        box, tab = area.bounding_box(), chart.page
        chart.evaluate("chart => Plotly.Fx.unhover(chart)")
        (tab.touchscreen.tap if tap else tab.mouse.move)(box["x"] + share * box["width"], box["y"] + box["height"] / 2)
        # In one look: a tap hovers twice, the second time at a whole pixel, which may belong to the next bar.
        texts = """chart => {
            const texts = [...chart.querySelectorAll(".hoverlayer :is(.legendtitletext, .legendtext)")];
            return texts.length > 1 && texts.map(text => text.textContent);
        }"""
        time, *lines = tab.wait_for_function(texts, arg=chart.element_handle(), timeout=10_000).json_value()
        return time, dict(line.replace("−", "-").rsplit(" : ", 1) for line in lines)

    return read
