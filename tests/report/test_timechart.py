import numpy as np
import pandas as pd
import pytest

from compoundrl.report.figure import BLUE, DARK, EQUITY, ORANGE, PERCENT, Line, TimeChart
from compoundrl.report.page import Folded, Section, page

DAYS = pd.date_range("2010-01-01", periods=4000)
COUNT = np.arange(1.0, 4001)
RANGES = "charts => charts.map(chart => [chart.layout.xaxis.range, chart.layout.yaxis.range])"


@pytest.fixture(scope="module")
def counting():
    """Charts whose values count the days, so that any span's range is known."""
    stack = [Line("Long", COUNT / 100), Line("Too", COUNT / 100, ORANGE), Line("Short", -COUNT / 100, ORANGE)]
    blocks = [
        TimeChart(DAYS, [Line("Count", COUNT)], "Log", scale=EQUITY),
        TimeChart(DAYS, stack, "Stack", scale=PERCENT, stacked=True),
        Folded("More", [TimeChart(DAYS, [Line("Minus", -COUNT)], "Folded")]),
    ]
    return page("Days", [Section("", blocks)])


def shown(tab):
    """The days that every drawn chart shows, counted from 1, and each one's range of values."""
    ranges = tab.locator(".js-plotly-plot").evaluate_all(RANGES)
    spans = np.array([[(pd.Timestamp(end) - DAYS[0]) / pd.Timedelta(days=1) + 1 for end in x] for x, _ in ranges])
    np.testing.assert_allclose(spans, spans[:1].repeat(len(spans), axis=0), atol=1e-3)
    return spans[0], [y for _, y in ranges]


def padded(low, high):
    return pytest.approx([low - 0.05 * (high - low), high + 0.05 * (high - low)], rel=0.002)


def test_a_zoom_on_one_chart_is_shared_and_every_chart_fits_what_it_shows(browse, counting):
    tab = browse(counting)
    box = tab.locator(".nsewdrag").first.bounding_box()
    tab.mouse.move(box["x"] + box["width"] / 4, box["y"] + 50)
    tab.mouse.down()
    tab.mouse.move(box["x"] + box["width"] / 2, box["y"] + 60, steps=3)
    tab.mouse.up()
    tab.click("summary")
    tab.wait_for_selector("details .nsewdrag")
    (first, last), (log, stack, folded) = shown(tab)
    assert [first, last] == pytest.approx([1000, 2000], abs=6)
    assert log == padded(np.log10(first), np.log10(last))
    assert stack == padded(-last / 100, 2 * last / 100)
    assert folded == padded(-last, 0)
    tab.click("text=Too")
    assert shown(tab)[1][1] == padded(-last / 100, last / 100)
    tab.click("#theme")
    assert shown(tab)[0] == pytest.approx([first, last])
    tab.locator("text=All").last.click()
    assert shown(tab)[0] == pytest.approx([1, 4000])


def test_a_phone_zooms_by_buttons_and_by_pinching_and_a_tap_gives_the_day(browse, hover, counting):
    tab = browse(counting, phone=True)
    tab.locator("text=1Y").first.tap()
    assert shown(tab)[0] == pytest.approx([4000 - 365.25, 4000])
    box, screen = tab.locator(".nsewdrag").first.bounding_box(), tab.context.new_cdp_session(tab)
    for kind, shares in (("Start", [0.4, 0.6]), ("Move", [0.3, 0.7]), ("Move", [0.1, 0.9]), ("End", [])):
        fingers = [{"x": box["x"] + share * box["width"], "y": box["y"] + 50} for share in shares]
        screen.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": fingers})
        tab.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    (first, last), (log, _) = shown(tab)
    assert [last - first, (first + last) / 2] == pytest.approx([365.25 / 4, 4000 - 365.25 / 2], abs=2)
    assert log == padded(np.log10(first), np.log10(last))
    time, values = hover(tab.locator(".chart").nth(1), 0.5, tap=True)
    count = DAYS.get_loc(time[4:]) + 1
    assert values == {"Long": f"{count:,}.00%", "Too": f"{count:,}.00%", "Short": f"-{count:,}.00%"}


def test_a_pinch_that_ends_before_the_next_frame_is_not_lost(browse, counting):
    tab = browse(counting, phone=True)
    tab.locator(".chart").first.evaluate("""chart => {
        const { left, width } = chart.querySelector(".nsewdrag").getBoundingClientRect();
        const finger = (share, identifier) => new Touch({ identifier, target: chart, clientX: left + share * width });
        for (const [kind, shares] of [["start", [0.4, 0.6]], ["move", [0.1, 0.9]], ["end", []]])
            chart.dispatchEvent(new TouchEvent("touch" + kind, { touches: shares.map(finger) }));
    }""")
    assert shown(tab)[0] == pytest.approx([1500, 2500], abs=2)


@pytest.mark.parametrize(
    "time",
    [pd.date_range("2020-03-01", periods=300_000, freq="250ms", tz="UTC"), pd.RangeIndex(300_000)],
    ids=["ticks", "rows"],
)
def test_the_hover_of_a_long_file_gives_every_line_at_the_printed_bar_or_no_value(browse, hover, time):
    noise = np.random.default_rng(0).integers(100, size=(2, len(time))).astype(float)
    noise[1, 150_000:] = np.nan
    chart = TimeChart(time, [Line("A", noise[0]), Line("B", noise[1])])
    drawn = browse(page("Noise", [Section("", [chart])])).locator(".chart")
    for share in (0.002, 0.31, 0.495, 0.505, 0.998):
        printed, values = hover(drawn, share)
        bar = time.get_loc(printed[4:]) if printed.endswith("UTC") else int(printed[4:].replace(",", ""))
        assert bar / len(time) == pytest.approx(share, abs=0.003)
        assert values == {"A": f"{noise[0, bar]:.2f}", "B": f"{noise[1, bar]:.2f}" if share < 0.5 else "–"}


def test_the_theme_follows_the_system_until_the_reader_changes_it(browse, counting):
    tab = browse(counting, color_scheme="dark")

    def look():
        brightness = tab.evaluate("+getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
        return brightness > 128, tab.locator(".chart").first.evaluate("chart => chart.data[0].line.color")

    assert look() == (False, DARK[BLUE])
    tab.click("#theme")
    assert look() == (True, BLUE)
    assert tab.locator(".zoom").count() == 2


def test_a_zoom_leaves_no_shorter_chart_blank_and_does_not_reach_for_cash(browse):
    lines = [Line("Count", 100 + COUNT), Line("Cash", np.ones(4000), is_fitted=False)]
    charts = [TimeChart(DAYS, lines, scale=EQUITY), TimeChart(DAYS[:2000], [Line("Early", COUNT[:2000])])]
    tab = browse(page("Days", [Section("", charts)]))
    assert tab.locator(".js-plotly-plot").evaluate_all(RANGES)[0][1] == padded(0, np.log10(4100))
    tab.locator("text=1Y").first.click()
    (_, log), (days, early) = tab.locator(".js-plotly-plot").evaluate_all(RANGES)
    assert log == padded(np.log10(4100 - 366), np.log10(4100))
    assert (pd.Timestamp(days[1]), early) == (DAYS[1999], padded(0, 2000))
