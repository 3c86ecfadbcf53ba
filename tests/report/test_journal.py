from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from compoundrl.report.journal import JournalPage, render

MARKUP = "<b>B&B</b>"
DAYS = pd.bdate_range("2024-01-01", periods=60)


@pytest.fixture
def journal():
    """Sixty days in which 60,000 rose by 100 a day, but for a fall to 52,800 on the last."""
    equity = np.append(60_000 + 100.0 * np.arange(59), 52_800)
    summary = {
        "time": "2024-03-22T00:00:00",
        "equity": 52_800.0,
        "cash": 13_200.0,
        "symbols": ["AAA", MARKUP, "CCC"],
        "units": {"AAA": 132.0, MARKUP: 528.0, "CCC": 0.0},
        "holding": {"AAA": 0.25, MARKUP: 0.5, "CCC": 0.0},
        "position": {"AAA": 0.5, MARKUP: 0.25, "CCC": 0.0},
        "orders": {
            "AAA": {"value": 13_200.0, "units": 132.0, "price": 100.0},
            MARKUP: {"value": -13_200.0, "units": -264.0, "price": 50.0},
            "CCC": {"value": 0.0, "units": 0.0, "price": 7.0},
        },
        "account": "real",
        "status": {"name": "behind", "sentence": "It lags.", "slippage_bps": 12.34, "assumed_bps": 5.0, "fills": 1},
        "refits": ["2024-02-01T00:00:00"],
        "verdict": "edge",
        "sentence": "Edge: it won.",
        "notes": [],
    }
    band = 60_000 * (1 + np.outer([-0.1, 0.02, 0.15], np.sqrt(np.arange(60) / 59)))
    fills = pd.DataFrame({"time": DAYS[1:2], "symbol": MARKUP, "units": 528.0, "price": 55.0, "cost": 35.8})
    return JournalPage(summary, DAYS, equity, band, fills)


def test_the_page_gives_the_orders_sales_first_and_equity_in_its_band(browse, hover, journal):
    tab = browse(render(journal), phone=True)
    assert tab.text_content(".callout.bad") == "Behind the backtest It lags."
    orders = [row.split("\t") for row in tab.locator("tbody").first.inner_text().splitlines()]
    assert orders == [[MARKUP, "sell", "264", "50", "13,200.00"], ["AAA", "buy", "132", "100", "13,200.00"]]
    assert tab.locator(".value").all_text_contents() == ["52,800.00", "−12.0%", "19.8%", "12.3 bp"]
    time, values = hover(tab.locator(".chart").first, 0.995, tap=True)
    assert time == "Fri 2024-03-22"
    assert values == {"Live": "52,800.00", "Expected": "61,200.00", "High end": "69,000.00", "Low end": "54,000.00"}
    assert tab.evaluate("document.documentElement.scrollWidth") == 375


def test_agreeing_with_a_backtest_that_had_no_edge_is_not_shown_as_good_news(journal):
    agrees = journal.summary | {"status": journal.summary["status"] | {"name": "agrees"}}
    assert "callout good" in render(replace(journal, summary=agrees))
    assert "callout neutral" in render(replace(journal, summary=agrees | {"verdict": "no-edge"}))


def test_the_first_day_of_one_asset_has_no_fills_and_no_slippage(journal):
    status = {"name": "too-early", "sentence": "Wait.", "slippage_bps": None, "assumed_bps": None, "fills": 0}
    one = {"symbols": ["AAA"], "holding": 0.0, "position": 0.0, "units": {}, "orders": {}, "status": status}
    html = render(
        JournalPage(journal.summary | one, DAYS[:1], journal.equity[:1], journal.band[:, :1], journal.fills[:0])
    )
    for words in ("None. Keep what is held.", "It holds only cash.", "known once you give --fills"):
        assert words in html
