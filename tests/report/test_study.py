import base64
import html
import json
import math
import re
from dataclasses import dataclass, field, replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import compoundrl as crl
from compoundrl.data.prices import Prices
from compoundrl.report.page import Section, Table, page
from compoundrl.report.plots import time_figure
from compoundrl.report.sections.holdings import contributions, responses
from compoundrl.report.study import render, summary_html
from compoundrl.report.timeline import equity_chart
from compoundrl.report.trades import trades_frame
from compoundrl.strategies.agent import Fit
from compoundrl.studies.strategy import Strategy
from compoundrl.studies.study import run_study

SCRIPT, FORMULA = "<script>alert(1)</script>", "=1+1"


@dataclass
class Rule:
    """An agent whose positions are a function of the observations."""

    positions: object
    learned: Fit = field(default_factory=lambda: Fit("rule"))

    def fit(self, past, settings, seed):
        return self.learned

    def decide(self, fit, seen, start, holding, settings):
        return np.broadcast_to(self.positions(seen), seen.close.shape)[start:]


def walk(bars=600, assets=1, deviation=0.01):
    return 100 * np.exp(np.random.default_rng(0).normal(0, deviation, (bars, assets)).cumsum(axis=0))


def studied(close, agent, *, symbols=None, freq="D", columns=None, trust=None, **settings):
    close = np.asarray(close, float).reshape(len(close), -1)
    prices = Prices(
        time=pd.date_range("2000-01-01", periods=len(close), freq=freq) if freq else pd.RangeIndex(len(close)),
        symbols=symbols or tuple(f"a{index}" for index in range(close.shape[1])),
        close=close,
        columns=columns or {},
        trusted=frozenset([trust] if trust else []),
    )
    strategy = Strategy.of({"agent": agent, "folds": 2, "features": tuple(columns or ())} | settings)
    return run_study(prices, strategy)


def holding(weights):
    return Rule(lambda _: weights)


def text_of(report):
    body = re.sub(r"<script.*?</script>", "", report[report.index("<body>") :], flags=re.S)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def figure_of(report, title):
    return json.loads(re.search(rf'aria-label="{title}[^>]*></div>\s*<script[^>]*>(.*?)</script>', report)[1])


def line(report, title, name="Strategy"):
    """What a chart against time carries of one line."""
    figure = figure_of(report, title)
    values = next(trace["y"] for trace in figure["data"] if trace["name"] == name)
    times, values = (np.frombuffer(base64.b64decode(one["bdata"]), one["dtype"]) for one in (figure["time"], values))
    return pd.Series(values, pd.to_datetime(times, unit="ms"))


@pytest.fixture(scope="module")
def oddly_named():
    rng = np.random.default_rng(1)
    columns = {name: rng.normal(size=(600, 3)) for name in (SCRIPT, FORMULA)}
    curves = {"loss": [3.0, 2.0, math.nan], "training_growth": [0.0, 1e-4], "validation_growth": [0.0, -1e-4]}
    fit = Fit(SCRIPT, {"seeds/w": np.zeros(2)}, curves, ["The network is dead."])
    agent = Rule(lambda seen: np.tanh(seen.features.own[:] @ [1, 0.6]) / 3, fit)
    return studied(walk(assets=3), agent, symbols=(SCRIPT, FORMULA, "NA"), columns=columns, short=True, borrow_rate=0)


@pytest.mark.parametrize("phone", [False, True])
def test_the_report_draws_offline_with_the_decision_on_the_first_screen_and_names_as_text(browse, oddly_named, phone):
    decided = SimpleNamespace(
        prices=oddly_named.prices,
        settings=oddly_named.settings,
        last=lambda _: (None, np.array([0.2, -0.5, 0.0])),
        standing=(np.array([0.25, -0.5, 0.0]), len(oddly_named.prices) - 1),
    )
    tab = browse(render(oddly_named, decided), phone)
    target = tab.locator("table").first
    cells = target.locator("tbody th, td").all_text_contents()
    assert cells == [SCRIPT, "20.0%", "25.0%", FORMULA, "−50.0%", "−50.0%", "Cash", "130.0%", "125.0%"]
    assert tab.locator("h3").all_text_contents()[:2] == ["Held and target positions, 2001-08-22", "What to do next"]
    for part in (tab.locator(".callout").first, target, tab.locator("ol")):
        box = part.bounding_box()
        assert box["y"] + box["height"] <= tab.viewport_size["height"]
    tab.locator("details").evaluate_all("folds => folds.forEach(fold => fold.open = true)")
    tab.wait_for_selector(".chart:not(.js-plotly-plot)", state="detached")
    assert tab.locator(".chart").count() >= 10
    for place in (".legend-row button", "dt", "h3", "tbody th"):
        assert {SCRIPT, FORMULA} <= set(tab.locator(place).all_text_contents())
    assert tab.evaluate("document.documentElement.scrollWidth") == tab.viewport_size["width"]
    with tab.expect_download() as saved:
        tab.click(".download")
    assert set(pd.read_csv(saved.value.path(), keep_default_na=False).symbol) == {SCRIPT, f"'{FORMULA}", "NA"}


def test_training_trouble_and_the_ceiling_are_named(oddly_named):
    text = text_of(render(oddly_named))
    for words in ("In every fit: The network is dead.", "Log growth a bar", "Each seed alone", "Nobody could"):
        assert words in text


def test_training_curves_have_a_legend_and_each_seed_by_its_step():
    by_seed = {"step": [[10, 20]] * 2, "loss": [[4.0, 1.0], [2.0, 1.0]]}
    fit = Fit("network", curves={"loss": [3.0, 1.0]}, seed_curves=by_seed)
    lines = figure_of(render(studied(walk(), Rule(lambda _: 1.0, fit))), "Loss")["data"]
    assert [line["name"] for line in lines if line["showlegend"]] == ["Saved policy", "Fold 1", "Fold 2"]
    assert [(line["x"], line["y"][0]) for line in lines[:3]] == [([10, 20], 3), ([10, 20], 4), ([10, 20], 2)]


def test_the_features_that_drive_the_position_rank_first(oddly_named):
    first, second, third, *_ = responses(oddly_named)
    assert (first.feature, second.feature) == (SCRIPT, FORMULA)
    assert (np.diff(first.positions) > 0).all()
    assert third.explained < 0.05


def test_a_position_that_differs_only_between_folds_follows_no_feature():
    assert responses(studied(walk(), Rule(lambda seen: (np.arange(len(seen))[:, None] >= 450) / 2 + 0.25))) == []


def test_contributions_add_up_to_log_growth_and_belong_to_the_asset_that_moved():
    close = np.hstack([walk(), np.full((600, 1), 50.0)])
    earned = contributions(studied(close, holding(0.5), fee_bps=0).strategy)
    by_hand = np.log1p(0.5 * (close[302:, 0] / close[301:-1, 0] - 1)).sum()
    np.testing.assert_allclose(earned, [by_hand, 0], atol=1e-12)


def test_contributions_add_up_after_heavy_fees_too():
    study = studied(walk(assets=2), Rule(lambda seen: np.eye(2)[np.arange(len(seen)) % 2]), fee_bps=100)
    assert contributions(study.strategy).sum() == pytest.approx(study.summary["strategy"]["log_growth"], abs=1e-10)


def test_a_column_of_the_users_is_not_explained_as_the_feature_of_that_name():
    columns = {"gap": np.random.default_rng(1).normal(size=(600, 1))}
    text = text_of(render(studied(walk(), Rule(lambda seen: seen.features.own.column(0) > 0), columns=columns)))
    assert "gap Explains" in text
    assert "last close to the open" not in text


def test_a_flags_two_values_each_get_a_point():
    columns = {"flag": (np.arange(600.0)[:, None] % 5 == 0).astype(float)}
    closest = responses(studied(walk(), Rule(lambda seen: seen.features.own.column(0)), columns=columns))[0]
    assert [*closest.values, *closest.positions, closest.explained] == pytest.approx([0, 1, 0, 1, 1], abs=1e-5)


@pytest.fixture(scope="module")
def bouncing():
    """A price that bounces between 100 and 101, bought low and sold high for a tiny fee."""
    close = np.tile([100.0] * 4 + [101.0] * 4, 200)
    return studied(close, Rule(lambda seen: (np.arange(len(seen))[:, None] + 1) % 8 < 4), fee_bps=0.05, trust="leak")


def test_a_lead_that_coarse_prices_flatter_carries_that_warning_beside_it(bouncing):
    [warning] = bouncing.summary["notes"]
    assert (bouncing.summary["verdict"], "flatter" in warning) == ("fragile", True)
    for shown in (render(bouncing), summary_html(bouncing)):
        assert warning in html.unescape(shown)
        assert "callout good" not in shown
    assert "Spread: growth a year goes from +" in render(bouncing)


def test_the_tables_show_the_summarys_figures(bouncing):
    summary, text = bouncing.summary, text_of(render(bouncing)).replace("−", "-")
    run, alpha = summary["strategy"], summary["evidence"]["alphas"]["buy_and_hold"]
    value, low, high = (alpha[key] / run["years"] for key in ("value", "low", "high"))
    figures = [run["final_equity"], 100 * run["cagr"], run["sharpe"], 100 * run["max_drawdown"]]
    for pattern, expected in (
        (r"Strategy (\S+)× (\S+)% \S+ (\S+) (\S+)% (\S+) Cash", [*figures, run["turnover"] / run["years"]]),
        (r"Buy-and-hold (\S+)% < 0.001 (\S+)% to (\S+)%", [100 * value, 100 * low, 100 * high]),
        (r"gone at about (\S+) bp", [summary["evidence"]["break_even_fee_bps"]]),
    ):
        shown = [float(cell.replace(",", "")) for cell in re.search(pattern, text).groups()]
        assert shown == pytest.approx(expected, rel=0.005, abs=1e-4)


def test_a_ruined_seed_does_not_break_even_in_the_next_fold(bouncing):
    text = text_of(render(replace(bouncing, seed_growth=[[-math.inf, 0.0], [0.1, math.log(1.5)]])))
    assert "−100.0% to +50.0%" in text


def test_trades_replayed_in_cash_and_units_give_the_final_equity(oddly_named):
    trades, cash, units = trades_frame(oddly_named.strategy), 1.0, dict.fromkeys(oddly_named.prices.symbols, 0.0)
    for time, fills in trades.groupby("time"):
        price = dict(zip(units, oddly_named.prices.close[oddly_named.prices.time.get_loc(time)], strict=True))
        equity = cash + sum(units[symbol] * price[symbol] for symbol in units)
        assert fills.equity.to_numpy() == pytest.approx(equity)
        equity *= 1 - (fills.traded.abs() * fills.fee_bps).sum() / 1e4
        units |= {fill.symbol: fill.position * equity / fill.price for fill in fills.itertuples()}
        cash = equity - sum(units[symbol] * price[symbol] for symbol in units)
    assert equity == pytest.approx(oddly_named.summary["strategy"]["final_equity"])
    assert ((trades.side == "buy") == (trades.traded > 0)).all()


def test_drawdowns_are_dated_from_peak_to_recovery():
    close = np.full(600, 100.0)
    close[400:] = 120
    close[410:415] = [110, 90, 100, 100, 110]
    close[590:] = 108
    text = text_of(render(studied(close, holding(1.0), freq=None, fee_bps=0)))
    assert "25.0% row 409 row 411 row 415 5 10.0% row 589 row 590 not yet 10 " in text
    assert "Worst bar −18.2% row 411 " in text
    assert "Growth overall +8.0%" in text


@pytest.mark.parametrize(("bars", "freq"), [(6000, "B"), (100_000, "min")])
def test_the_hover_is_the_account_on_the_printed_date(browse, hover, bars, freq):
    close, weights = walk(bars)[:, 0], np.random.default_rng(2).integers(5, size=bars) / 4
    study = studied(close, Rule(lambda seen: weights[: len(seen), None]), freq=freq, fee_bps=0)
    start = bars // 2 + 1  # the first fill. What is held after a bar's fill was decided a bar before.
    held, moves = weights[start - 1 : -1], close[start + 1 :] / close[start:-1] - 1
    equity = np.cumprod([1, *(1 + held[:-1] * moves)])
    expected = {
        "What 1 became": {"Strategy": equity, "Buy-and-hold": close[start:] / close[start]},
        "Drawdown": {"Strategy": 100 * (equity / np.maximum.accumulate(equity) - 1)},
        "Position over": {"Position": 100 * held},
    }
    tab = browse(render(study))
    for title, lines in expected.items():
        for share in (0.1, 0.37, 0.62, 0.9):
            printed, shown = hover(tab.locator(f'.chart[aria-label^="{title}"]'), share)
            bar = study.prices.time.get_loc(pd.Timestamp(printed[4:])) - start
            for name, values in lines.items():
                tolerance = {"rel": 1e-4} if shown[name].endswith("×") else {"abs": 0.006}
                assert float(shown[name][:-1].replace(",", "")) == pytest.approx(values[bar], **tolerance)


def rows_of(report, after):
    """The first table that follows the words `after`, as numbers by each row's name."""
    table = re.search(r"<tbody>(.*?)</tbody>", report[report.index(after) :], re.S)[1].replace("−", "-")
    rows = (re.findall(r"<t[hd][^>]*>([^<]*)", row) for row in table.split("</tr>")[:-1])
    return {html.unescape(name): pd.to_numeric([cell.rstrip("%") for cell in cells], "coerce") for name, *cells in rows}


@pytest.fixture(scope="module")
def halves():
    """A third and a sixth in two assets for five years, without fees; and the returns of all three by date."""
    close = walk(3700, 2)
    close[:, 1] *= close[:, 0] / 100
    study = studied(close, holding([1 / 3, 1 / 6]), fee_bps=0)
    returns = pd.DataFrame(close, study.prices.time, ["a0", "a1"]).pct_change()[study.first_bar + 2 :]
    return render(study), returns.assign(Strategy=returns.a0 / 3 + returns.a1 / 6)


def test_returns_by_year_and_month_are_those_of_the_calendar(halves):
    report, returns = halves
    rows, growth = rows_of(report, "Returns by month"), 1 + returns
    months = growth.Strategy["2007"].resample("MS").prod()
    assert rows["2007 strategy"] == pytest.approx(100 * np.array([months.prod(), *months]) - 100, abs=0.051)
    held = growth[["a0", "a1"]].cumprod().sum(axis=1)
    february = held["2007-02-28"] / held["2007-01-31"]
    assert rows["2007 buy-and-hold"][2] == pytest.approx(100 * february - 100, abs=0.051)
    assert np.isnan(rows["2010 strategy"][3:]).all()


def test_rolling_figures_cover_the_year_up_to_their_date(halves):
    report, returns = halves
    year = returns.Strategy["2007-01-01":"2007-12-31"]
    assert line(report, "Rolling vol")["2007-12-31"] == pytest.approx(year.std() * 365.25**0.5, rel=1e-5)
    sharpe = year.mean() / year.std() * 365.25**0.5
    assert line(report, "Rolling Sharpe")["2007-12-31"] == pytest.approx(sharpe, rel=1e-5)


def test_correlations_exposure_and_contributions_are_the_accounts(halves):
    report, returns = halves
    matrix, order = rows_of(report, "Among the assets"), ["Strategy", "a0", "a1"]
    np.testing.assert_allclose([matrix[name] for name in order], returns[order].corr(), atol=0.006)
    np.testing.assert_allclose(line(report, "Exposure", "Gross: longs plus shorts"), 0.5)
    growth = 100 * (1 + returns.Strategy).prod() ** (365.25 / (len(returns) + 1)) - 100
    assert sum(row[0] for row in rows_of(report, "2 assets as a table").values()) == pytest.approx(growth, abs=0.1)


def test_the_latest_trades_leave_out_those_that_only_undo_drift():
    study = studied(walk(deviation=1e-4), Rule(lambda seen: 0.5 - (np.arange(len(seen))[:, None] >= 400) / 4))
    trades = rows_of(render(study), "Latest trades")
    assert {day: row[2] for day, row in trades.items()} == {"2001-02-05": -25.0, "2000-10-28": 50.0}


def test_an_account_sees_what_it_paid_and_its_growth_at_other_fees_and_sizes(tmp_path):
    prices = pd.DataFrame({"close": np.full(20, 100.0)}, pd.date_range("2020-01-01", periods=20))
    orders = [0.5, *[np.nan] * 9, 0.0, *[np.nan] * 9]  # 50 shares in, and out again
    crl.backtest(prices, orders, equity=10_050, lot=1, commission=3, fee_bps=10, trust="all", out=tmp_path)
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    paid = {kind: row[0] for kind, row in rows_of(report, "What was paid").items()}
    assert paid == {"Fees and spreads": 10, "Commissions": 6, "In all": 16}
    by_fee, by_size = (figure_of(report, f"Against the {what}")["data"][0] for what in ("fee", "size"))
    assert by_fee["y"] == pytest.approx([-(6 + fee) / 10_050 for fee in by_fee["x"]], rel=0.01)
    assert by_size["y"] == pytest.approx([-6 / size - 0.001 for size in by_size["x"]], rel=0.01)


@pytest.mark.parametrize("options", [{"agent": "eg", "rebalance": "1mo"}, {"target_volatility": 0.05}])
def test_the_positions_and_their_members_are_what_signal_gives(tmp_path, options):
    prices = pd.DataFrame(walk(700, 3), pd.date_range("2020-01-01", periods=700), ["A", "B", "C"])
    prices *= np.exp(0.002 * np.arange(700))[:, None]
    signal = crl.study(prices, out=tmp_path, **options).signal(prices)
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    shown = re.search(r"Held and target positions, (\S+) (.*?) As shares", text_of(report))
    assert pd.Timestamp(shown[1]) == signal.time
    rows = re.findall(r"\b(\w) (\S+)% (\S+)%", shown[2])
    held, target = ({row[0]: float(row[column]) / 100 for row in rows} for column in (1, 2))
    assert held == pytest.approx(signal.summary["holding"], abs=0.00051)
    assert target == pytest.approx(signal.positions[["A", "B", "C"]].ffill().iloc[-1].to_dict(), abs=0.00051)
    if "rebalance" in options:
        assert "last order, at 2021-11-01. No trade is due before the first close from 2021-12-01 on" in text_of(report)
    for name, member in (signal.summary["members"] or {}).items():
        stake, share, *_ = rows_of(report, "Why it holds")[f"{name.capitalize()} {member['does']}"] / 100
        drawn = line(report, "Each member", name.capitalize())[signal.time]
        assert [stake, drawn, share] == pytest.approx([member["stake"]] * 2 + [member["share"]], abs=0.0051)


@pytest.mark.parametrize("bars", [2, 3, 40])
def test_a_backtest_of_any_length_gets_the_page_without_a_studys_parts(browse, tmp_path, bars):
    prices = pd.DataFrame({"close": walk(bars)[:, 0]}, pd.date_range("2020-01-01", periods=bars))
    crl.backtest(prices, [0.5] * bars, out=tmp_path / "out")
    text = browse((tmp_path / "out/report.html").read_text(encoding="utf-8")).inner_text("body")
    assert "What to do next" in text
    assert not re.search(r"\b(nan|inf|fold|follow|Target)\b", text)


def test_a_crash_of_one_bar_survives_the_thinning_of_a_long_file():
    close = walk(200_000, deviation=1e-5)[:, 0]
    close[150_001] *= 0.4
    report = render(studied(close, holding(1.0), freq="min"))
    equity, drawdown = line(report, "What 1 became"), line(report, "Drawdown")
    assert len(equity) <= 20_000
    assert "only the highs and lows" in report
    assert [equity.min(), drawdown.min()] == pytest.approx([0.4, -0.6], abs=0.01)
    assert drawdown.idxmin() == pd.Timestamp("2000-01-01") + pd.Timedelta(minutes=150_001)
    assert len(report.encode()) < 6e6


def test_five_hundred_assets_with_long_names_stay_under_ten_megabytes():
    weights = np.random.default_rng(0).normal(size=(400, 500)) / 500
    names = tuple(f"{index}{'<é>' * 2000}" for index in range(500))
    study = studied(walk(400, 500), Rule(lambda seen: weights[: len(seen)]), symbols=names, short=True)
    report = render(study)
    assert len(report.encode()) < 7e6
    assert "trades.csv" in text_of(report)


def test_ruin_ends_the_line_and_is_said_in_words(browse, hover):
    close = walk()
    close[450:] *= 0.3
    report = render(studied(close, holding(2.0), max_leverage=2))
    tab = browse(report)
    assert "ruined" in tab.text_content(".callout.bad")
    assert "Strategy: ruin" in tab.locator(".shape-label-text").all_text_contents()
    assert hover(tab.locator(".chart").first, 0.51)[1]["Strategy"] == "0 (ruin)"
    assert line(report, "What 1 became").last_valid_index() == pd.Timestamp("2001-03-25")  # bar 449
    assert line(report, "Drawdown").min() == -1
    assert not re.search(r"\b(nan|inf)\b", text_of(report))


def test_equity_beyond_the_range_of_floats_is_drawn_as_a_power_of_ten(browse):
    close = np.tile([1.0, 100.0], 400)
    study = studied(close, Rule(lambda seen: seen.close > 1), freq=None, fee_bps=0)
    report = render(study)
    assert line(report, "What 1 became").max() == pytest.approx(2 * 199)  # 199 hundredfold gains
    assert browse(report).text_content(".value") == "1.0e398×"
    assert not re.search(r"\b(nan|inf)\b", text_of(report))


def test_a_strategy_that_never_traded_says_so():
    study = studied(np.full(200, 100.0), holding(0.0))
    assert trades_frame(study.strategy).empty
    assert "The strategy never traded." in text_of(render(study))


def test_same_close_fills_are_marked_beside_the_verdict():
    assert "on optimistic fills" in summary_html(studied(walk(), holding(1.0), fill="same-close"))


def test_a_notebook_gets_a_light_summary_and_a_plotly_figure(oddly_named):
    summary = summary_html(oddly_named)
    assert len(summary) < 5000
    assert "<script" not in summary
    figure = time_figure(equity_chart(oddly_named))
    assert figure.layout.yaxis.type == "log"
    assert figure.data[-1].y[-1] == pytest.approx(oddly_named.summary["strategy"]["final_equity"])


def test_contributions_name_the_losers_however_many_gained():
    drifts = np.r_[np.full(20, 0.002), -0.0003, -0.0004]
    moves = drifts + np.random.default_rng(0).normal(0, 0.001, (500, 22))
    prices = pd.DataFrame(np.exp(moves.cumsum(axis=0)), pd.bdate_range("2020", periods=500)).add_prefix("S")
    judged = crl.backtest(prices, np.full((500, 22), 1 / 22), trust="all")._judgement
    assert re.search(r"11 other gainers \S+ S20 −\S+ S21 −", text_of(render(judged)))


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_darkest_cells_of_a_heat_map_can_be_read(browse, scheme):
    table = Table(["", "Up", "Down"], [["Own", 1, -1], ["Muted", 1, -1]], muted=[1], shades=[[1, -1], [1, -1]])
    tab = browse(page("Heat", [Section("", [table])]), color_scheme=scheme)
    painted = """cells => cells.map(cell => ["color", "backgroundColor"].map(part => {
        const pen = document.createElement("canvas").getContext("2d");
        const paper = getComputedStyle(cell.closest("section")).backgroundColor;
        for (pen.fillStyle of [paper, getComputedStyle(cell)[part]]) pen.fillRect(0, 0, 1, 1);
        return [...pen.getImageData(0, 0, 1, 1).data.slice(0, 3)];
    }))"""
    colours = np.array(tab.locator("td").evaluate_all(painted)) / 255
    luminance = ((colours + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722] + 0.05  # as WCAG defines it
    assert (luminance.max(axis=1) / luminance.min(axis=1)).min() > 4.5
