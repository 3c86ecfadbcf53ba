"""From a vendor's file to the books. A holder's money is worked out here from the true events."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import compoundrl as crl
from compoundrl.core import compiled
from compoundrl.data.archive import prices_bytes, prices_from
from compoundrl.data.events import with_events

BARS = 160
DAYS = pd.bdate_range("2023-01-02", periods=BARS)
SEEDS = st.integers(0, 10**6)
FUTURE = "symbol,kind,multiplier\nX,future,50\n"


@pytest.fixture(autouse=True)
def uncompiled(monkeypatch):
    monkeypatch.setattr(compiled, "WORTH_LOADING", math.inf)


def trade(prices, *positions, **options):
    """The `positions` at the first bar and at the last but one."""
    orders = pd.Series(positions, prices.index[[0, -2][: len(positions)]], float)
    return crl.backtest({"X": prices}, orders, **{"fee_bps": 0} | options)


def share(seed, splits=(1.1, 1.5, 2, 10, 0.2), yields=(0.01, 0.03, 0.215, 0.39)):
    """Closes in cents, and each bar's split and dividend."""
    rng, split, paid, close = np.random.default_rng(seed), np.ones(BARS), np.zeros(BARS), [200.0]
    bars = rng.choice(np.arange(5, BARS - 5, 6), 5, replace=False)
    split[bars[:2]] = rng.choice(splits, 2, replace=False)
    for bar in range(1, BARS):
        price = close[-1] * math.exp(rng.normal(0, 0.008)) / split[bar]
        paid[bar] = round(price * rng.choice(yields), 2) if bar in bars[2:] else 0
        close.append(round(price - paid[bar], 2))
    return pd.DataFrame({"close": close, "split": split, "paid": paid}, DAYS)


def held(true, units, cash):
    """The units and the cash of a holder from the second close on. A fraction of a share is paid out."""
    for row in true.iloc[2:].itertuples():
        shares = units * row.split
        units = math.floor(shares + 1e-6)
        cash += shares * row.paid + (shares - units) * row.close
    return units, cash


def factors(true):
    grown = (true["split"] * (1 + true["paid"] / true["close"])).cumprod()
    return grown / grown.iloc[-1]


VENDORS = {
    "events": lambda t: {"Close": t.close, "Dividends": t.paid, "Stock Splits": t.split * (t.split != 1)},
    "both": lambda t: {
        "close": t.close, "adj_close": (t.close * factors(t)).round(4), "divCash": t.paid, "splitFactor": t.split
    },
    "restated": lambda t: {
        "close": t.close,
        "adj_close": t.close * factors(t),
        "dividend": t.paid * t.split.cumprod() / t.split.prod(),
    },
    "adjusted": lambda t: {"Close": t.close, "Adj Close": (t.close * factors(t)).round(6)},
    "factor": lambda t: {"close": t.close, "adj_factor": factors(t)},
    "returns": lambda t: {"PRC": t.close, "RET": (t.close * factors(t)).pct_change().round(6)},
}  # fmt: skip


@pytest.mark.parametrize("vendor", VENDORS)
@given(SEEDS)
def test_a_dividend_stays_cash_and_a_split_stays_shares_whatever_their_size(vendor, seed):
    true = share(seed)
    run = trade(pd.DataFrame(VENDORS[vendor](true)), 0.9, 0, equity=1e5, lot=1)
    bought = run.trades["units"].iloc[0]
    units, cash = held(true, bought, 1e5 - bought * true["close"].iloc[1])
    assert run.trades["units"].tolist() == [bought, -units]
    assert 1e5 * run["final_equity"] == pytest.approx(cash + units * true["close"].iloc[-1], rel=1e-4)


@given(SEEDS, st.sampled_from(list(VENDORS)))
def test_events_are_the_same_when_they_are_worked_out_again_or_stored(seed, vendor):
    prices = crl.read_prices(pd.DataFrame(VENDORS[vendor](share(seed))))
    for again in (with_events(prices), prices_from(prices_bytes(prices))):
        assert again.close == pytest.approx(prices.close)
        for kind in ("split", "dividend"):
            assert again.events[kind] == pytest.approx(prices.events[kind], nan_ok=True)


@given(SEEDS, st.sampled_from([1.02, 1.05]))
def test_a_stated_split_that_is_smaller_than_a_days_move_is_still_shares(seed, ratio):
    true = share(seed, splits=(ratio, 2), yields=(0,))
    run = trade(pd.DataFrame({"close": true["close"], "split": true["split"]}), 0.9, 0, equity=1e5, lot=1)
    assert -run.trades["units"].iloc[1] == held(true, run.trades["units"].iloc[0], 0)[0]


@given(SEEDS, st.sampled_from([0.004, 0.02, 0.1]))
def test_rounding_of_adjusted_closes_is_no_event(seed, scale):
    true = share(seed, splits=(1, 1), yields=(0.01, 0.03))
    rough, exact = (
        trade(pd.DataFrame({"close": true["close"], "adj_close": adjusted}), 0.9, 0, equity=1e5, lot=1)
        for adjusted in ((scale * true["close"] * factors(true)).round(2), scale * true["close"] * factors(true))
    )
    assert rough.trades["units"].sum() == 0
    assert rough["final_equity"] == pytest.approx(exact["final_equity"], abs=5e-5 / scale)


@given(SEEDS, st.booleans())
def test_longer_bars_keep_the_events_within_them(seed, weekly):
    true = share(seed, splits=(2, 10))
    events = crl.read_prices(pd.DataFrame(VENDORS["events"](true)), bar="1w" if weekly else "1q").events
    shares = np.nan_to_num(events["split"][:, 0], nan=1).cumprod()
    assert shares[-1] == 20
    assert np.nansum(shares * events["dividend"][:, 0]) == pytest.approx((true["split"].cumprod() * true["paid"]).sum())


def test_dividends_count_beside_closes_that_are_adjusted_for_splits_alone():
    true = share(3)
    frame = pd.DataFrame({"close": true.close, "adj_close": true.close * true.split.cumprod(), "dividend": true.paid})
    total = true["close"] * factors(true)
    assert trade(frame, 1)["final_equity"] == pytest.approx(total.iloc[-1] / total.iloc[1])


def test_a_fund_that_pays_on_every_monthly_bar_keeps_its_dividends():
    frame = pd.DataFrame({"close": 10.0, "dividend": 0.05}, pd.date_range("2020-01-31", periods=26, freq="ME"))
    frame["close"] -= 0.05 * np.arange(26)
    assert trade(frame, 1)["final_equity"] == pytest.approx(1)


def contracts(seed):
    """Front contracts that roll every 40 bars, and the points that one held contract gains."""
    rng, number = np.random.default_rng(seed), np.arange(BARS) // 40
    points, gaps = rng.normal(0, 0.4, BARS).round(2).cumsum(), rng.choice([-7.5, 0.01, 3, 12], 5)
    close = 100 + points + np.r_[0, gaps.cumsum()][number]
    return pd.DataFrame(
        {"close": close, "contract": 202303 + number, "forward": close + gaps[number], "points": points}, DAYS
    ).round(2)


@given(SEEDS, st.sampled_from(["contracts", "sums", "both"]))
def test_a_future_earns_its_points_times_the_multiplier_and_pays_for_each_roll(seed, form):
    true = contracts(seed)
    columns = {"contracts": ["contract", "forward"], "sums": ["adj_close"], "both": ["contract", "adj_close"]}[form]
    frame = true.assign(adj_close=true["points"] + 2)[["close", *columns]]
    run = trade(frame, 0.5, equity=1e5, instruments=FUTURE, commission=3)
    gained = run.trades["units"].iloc[0] * 50 * (true["points"].iloc[-1] - true["points"].iloc[1])
    rolls = run["costs"]["by_kind"]["rolls"]
    assert 1e5 * run["final_equity"] == pytest.approx(1e5 + gained - 3 - rolls, abs=15 * (form != "contracts") + 1e-6)
    assert rolls == 18 or form == "sums"  # where a gap of one cent is rounding


@given(SEEDS)
def test_rounding_of_a_futures_adjusted_closes_is_no_roll(seed):
    rng = np.random.default_rng(seed)
    adjusted, scale = 3 * np.exp(rng.normal(0, 0.02, BARS).cumsum()), np.where(np.arange(BARS) < 80, 1.07, 1)
    frame = pd.DataFrame({"close": (adjusted * scale).round(3), "adj_close": adjusted.round(3)}, DAYS)
    assert trade(frame, 1, equity=1e5, instruments=FUTURE, commission=3)["costs"]["by_kind"]["rolls"] == 6


@pytest.mark.parametrize(("column", "rolls"), [("", 4), ("12", 12), ("0", 0)])
def test_a_future_that_shows_no_rolls_pays_for_them_by_the_year(column, rolls):
    frame = pd.DataFrame({"close": 100.0}, pd.date_range("2019-12-31", "2024-01-01"))
    table = f"symbol,kind,multiplier,rolls_per_year\nX,future,50,{column}\n"
    run = trade(frame, 0.5, equity=1e5, instruments=table, fee_bps=5)
    assert run["costs"]["by_kind"]["rolls"] == pytest.approx(4 * rolls * 2 * 50_000 * 5e-4)


def test_futures_go_to_the_nearest_contract_and_do_not_churn():
    wanted = [0.98, 1.45, 1.6, 1.4, 1.98, 1.4, 1.6, 1.2, 0.4, 0.2, -0.6, 0, 0]
    frame = pd.DataFrame({"close": 100.0}, DAYS[: len(wanted)])
    run = crl.backtest({"X": frame}, np.array(wanted) * 0.05, equity=1e5, instruments=FUTURE, fee_bps=0)
    assert list(zip(DAYS.get_indexer(run.trades["time"]) - 1, run.trades["units"].cumsum(), strict=True)) == [
        (0, 1), (4, 2), (7, 1), (9, 0), (10, -1), (11, 0),
    ]  # fmt: skip


def test_a_future_is_not_rounded_up_past_its_margin():
    frame = pd.DataFrame({"close": 100.0}, DAYS[:3])
    run = trade(frame, 0.95, equity=1e4, instruments="symbol,kind,multiplier,margin\nX,future,50,5100\n")
    assert run.trades["units"].tolist() == [1]


@pytest.mark.parametrize(("equity", "final"), [(1e5, 1 + 50 * 5 / 1e5), (2500, 0)])
def test_a_future_is_marked_below_zero(equity, final):
    frame = pd.DataFrame({"close": [20, 20, 19, 18, -37, 17, 18, 25.0]}, DAYS[:8])
    assert trade(frame, 1000 / equity, equity=equity, instruments=FUTURE)["final_equity"] == pytest.approx(final)


def test_only_a_future_may_be_below_zero_and_not_for_weeks():
    frame = pd.DataFrame({"X": [20, 20, 19, -3, 17.0], "Y": 5.0}, DAYS[:5])
    with pytest.raises(crl.InputError, match="X is below zero at 2023-01-05"):
        crl.backtest(frame, np.ones((5, 2)), instruments="symbol,kind\nY,future\n", returns="no")
    with pytest.raises(crl.InputError, match="back-adjusted"):
        trade(pd.DataFrame({"close": np.linspace(20, -5, BARS)}, DAYS), 1, instruments=FUTURE)


@pytest.mark.parametrize("equity", [None, 1e4])
@pytest.mark.parametrize("opens", [False, True])
@pytest.mark.parametrize("after", [0, 1, 30])
@pytest.mark.parametrize("loss", [0.6, 1])
def test_a_holder_gets_what_a_delisting_pays(equity, opens, after, loss):
    gone = pd.DataFrame({"close": 20.0, "DLRET": np.r_[np.full(9, np.nan), -loss]}, DAYS[:10])
    files = {"X": gone, "Y": pd.DataFrame({"close": 5.0}, DAYS[: 10 + after])}
    files = {symbol: frame.assign(open=frame["close"]) if opens else frame for symbol, frame in files.items()}
    orders = pd.DataFrame({"X": [0.5], "Y": [0.0]}, DAYS[:1])
    run = crl.backtest(files, orders, fee_bps=0, equity=equity, trust="all")
    assert run["final_equity"] == pytest.approx(1 - loss / 2)
    sold = pd.concat([orders, pd.DataFrame({"X": [0.0], "Y": [0.0]}, DAYS[8:9])])
    assert crl.backtest(files, sold, fee_bps=0, equity=equity, trust="all")["final_equity"] == pytest.approx(1)


def test_an_asset_with_funding_is_a_perpetual():
    frame = pd.DataFrame({"close": 100.0, "funding": 0.001}, DAYS[:12])
    assert trade(frame, 1, equity=1e4)["final_equity"] == pytest.approx(0.99)
    with pytest.raises(crl.InputError, match="funding=none"):
        trade(frame, 1, instruments="symbol,kind\nX,cash\n")


def thin(volume=500.0):
    return pd.DataFrame({"close": 20 * np.exp(0.02 * (np.arange(BARS) % 2)), "volume": volume}, DAYS)


def impact_of(frame, name="X", **options):
    orders = pd.Series([0.5], DAYS[40:41])
    run = crl.backtest({name: frame}, orders, **{"fee_bps": 0, "equity": 2e6, "trust": "all"} | options)
    return run.trades["cost"].iloc[0] / (run.trades["units"] * run.trades["price"]).iloc[0]


def test_size_costs_money_by_default_where_there_is_real_volume():
    assert impact_of(thin()) == pytest.approx(0.7 * 0.02 * math.sqrt(50_000 / 500))
    assert impact_of(thin(), impact=0) == impact_of(thin(0)) == impact_of(thin(), "EURUSD_H1") == 0
    assert impact_of(thin().rename(columns={"volume": "<TICKVOL>"})) == 0


@pytest.mark.parametrize("volume_is_adjusted", [False, True])
@pytest.mark.parametrize("stated", [False, True])
def test_impact_counts_units_and_volume_in_the_same_shares(volume_is_adjusted, stated):
    frame, shares = thin(), np.where(np.arange(BARS) < 100, 1, 10)
    split = frame.assign(close=frame["close"] / shares, volume=5000 if volume_is_adjusted else 500 * shares)
    split = split.assign(**{"split": np.where(np.arange(BARS) == 100, 10, 1)} if stated else {"adj_close": frame.close})
    assert impact_of(split) == pytest.approx(impact_of(frame))


@given(st.floats(0.01, 3), st.sampled_from([0.002, 0.01]), st.floats(1, 1.5))
def test_a_capped_commission_is_charged_and_overdraws_nothing(price, cap, rise):
    frame = pd.DataFrame({"open": price * rise, "close": [price, price * rise]}, DAYS[:2])
    run = trade(frame, 1, equity=1e4, lot=1, per_share_fee=0.005, min_commission=60, max_commission=cap)
    units, cost = run.trades[["units", "cost"]].iloc[0]
    assert cost == pytest.approx(min(max(0.005 * units, 60), cap * units * price * rise))
    assert 9800 < units * price * rise + cost <= 1e4 + 1e-6


def test_an_order_that_waits_over_a_split_buys_the_new_shares():
    close = np.where(np.arange(BARS) < 1, 100.0, 50.0) + np.arange(BARS) % 2 * (np.arange(BARS) > 1) * 0.01
    prices = pd.DataFrame({"close": close, "split": np.where(np.arange(BARS) == 1, 2, 1)}, DAYS)
    assert trade(prices, 0.5, equity=10_000, lot=1).trades["units"].tolist() == [100]
