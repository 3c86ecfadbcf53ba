import numpy as np
import pandas as pd

from compoundrl.report.figure import prepared
from compoundrl.report.page import (
    Bullets,
    Callout,
    Chart,
    Columns,
    Download,
    Folded,
    Section,
    Table,
    Tiles,
    fragment,
    page,
)

MARKUP = "</script><script>alert(1)</script><b>A&amp;B</b>"


def test_users_words_stay_text_in_the_page_and_in_its_charts(browse):
    trace = {"type": "bar", "x": [MARKUP], "y": [1], "name": MARKUP, "showlegend": True}
    blocks = [
        MARKUP,
        Callout(MARKUP, MARKUP),
        Tiles([(MARKUP, MARKUP, MARKUP)]),
        Columns([Table([MARKUP, "=1+1"], [[MARKUP, MARKUP]]), Bullets([MARKUP])]),
        Chart({"data": [trace]}, title=MARKUP),
    ]
    tab = browse(page(MARKUP, [Section(MARKUP, blocks)]))
    assert tab.title() == MARKUP
    for place in ("h1", "h2", "h3", "li", "td", ".value", ".legendtext", ".xtick text"):
        assert tab.locator(place).first.text_content() == MARKUP
    assert tab.locator("b").count() == 0


def test_a_phone_needs_no_sideways_scrolling_and_folded_charts_draw_when_opened(browse):
    wide = Table(["name", *"abcdefghijkl"], [["row", *[123456.789] * 12]])
    folded = Folded("More", [Chart({"data": [{"y": np.array([1.0, 3.0, 2.0])}]})])
    tab = browse(page("Title", [Section("", [wide, folded, Download("Save", "a.csv", "é,1\n")])]), phone=True)
    tab.click("summary")
    tab.wait_for_selector(".scatterlayer .point")
    assert tab.locator(".scatterlayer .point").count() == 3
    assert tab.evaluate("document.documentElement.scrollWidth") == 375
    with tab.expect_download() as saved:
        tab.click(".download")
    assert saved.value.path().read_text(encoding="utf-8") == "é,1\n"


def test_arrays_become_json_with_gaps_for_undefined_values():
    times = pd.to_datetime(["2020-01-01 00:00", "2020-01-01 09:30"])
    trace = prepared({"data": [{"x": times, "y": np.array([np.inf, 1.5]), "z": np.float32(2)}]})["data"][0]
    assert trace == {"x": ["2020-01-01", "2020-01-01T09:30"], "y": [None, 1.5], "z": 2.0}


def test_a_notebook_fragment_is_light_and_has_no_script():
    html = fragment([Table(["a", "b"], [[MARKUP, 1]])])
    assert "<script" not in html
    assert len(html) < 1000
