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
    context = chromium.new_context(offline=True)
    trouble = []

    def open_page(html, width=1280):
        path = tmp_path / "page.html"
        path.write_text(html, encoding="utf-8")
        tab = context.new_page()
        tab.set_viewport_size({"width": width, "height": 900})
        tab.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))
        tab.on("console", lambda line: line.type in ("error", "warning") and trouble.append(line.text))
        tab.on("pageerror", trouble.append)
        tab.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        tab.goto(path.as_uri())
        tab.wait_for_selector("body.drawn")
        return tab

    yield open_page
    context.close()
    assert trouble == []
