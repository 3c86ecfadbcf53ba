"""The books in money and units, against a broker's statement that is kept here from the fills alone."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import compoundrl as crl
from compoundrl.books.backtest import backtest
from compoundrl.books.instruments import Instrument, read_instruments
from compoundrl.books.statement import Holdings, Ledger
from compoundrl.core import compiled
from compoundrl.data.prices import Prices
from compoundrl.settings.costs import Costs

BARS, SYMBOLS = 30, ("A", "B", "C")
TERMS = st.fixed_dictionaries(
    {
        "equity": st.sampled_from([900.0, 60_000.0]),
        "lot": st.sampled_from([None, 1, 10]),
        "fee_bps": st.sampled_from([0, 30]),
        "commission": st.sampled_from([0, 2]),
        "per_share_fee": st.sampled_from([0, 0.05]),
        "min_commission": st.sampled_from([0, 5]),
        "impact": st.sampled_from([0, 0.8]),
        "fill": st.sampled_from(["next", "same-close"]),
        "cash_rate": st.sampled_from([0, 0.2]),
        "borrow_rate": st.just(0.4),
        "short_fee": st.just(0.3),
    }
)
SEEDS = st.integers(0, 10**6)


@pytest.fixture(autouse=True)
def uncompiled(monkeypatch):
    monkeypatch.setattr(compiled, "WORTH_LOADING", math.inf)


def market(seed, opens=True, gap=0.02, blanks=0.0, kinds=("cash",) * 3):
    funded = np.where(np.array(kinds) == "perpetual", 1, np.nan)
    rng, shape = np.random.default_rng(seed), (BARS, 3)
    close = [8, 40, 150] * np.exp(rng.normal(0, 0.02, shape).cumsum(axis=0))
    open_ = np.vstack([close[:1], close[:-1]]) * np.exp(rng.normal(0, gap, shape))
    missing = np.where(rng.random(shape) < np.array([0, blanks, blanks]), np.nan, 1)
    missing[0] = 1
    return Prices(
        time=pd.bdate_range("2024-01-01", periods=BARS),
        symbols=SYMBOLS,
        close=close * missing,
        open=open_ * missing if opens else None,
        volume=rng.uniform(1e3, 1e4, shape),
        events={"roll": (rng.random(shape) < 0.1) * 1.0, "funding": rng.normal(0, 0.002, shape) * funded},
    )


def weights(seed, lowest=0.0, gross=1.0, blanks=0.0):
    rng = np.random.default_rng(seed + 1)
    drawn = rng.uniform(lowest, 1, (BARS, 3)) * (rng.random((BARS, 3)) < 0.8) + 1e-300
    drawn = (gross * drawn / abs(drawn).sum(axis=1, keepdims=True)).round(9)
    drawn[1:][rng.random(BARS - 1) < blanks] = np.nan
    return drawn


def statement(prices, costs, targets, skip=False):
    return Ledger.of(prices, costs).run(targets, 0, Holdings.opening(costs.equity, np.zeros(3)), skip)


def brokers_statement(prices, terms, fills, kinds=("cash",) * 3, sizes=(1, 1, 1), short_fees=(0.3,) * 3):
    """Equity and cash at each close. Contracts are carried at what they were bought for, and never settled."""
    closes = pd.DataFrame(prices.close).ffill().to_numpy()
    cash, units, basis, rows = terms["equity"], [0.0] * 3, [0.0] * 3, []
    at_open = prices.open is not None and terms["fill"] == "next"

    def cost(bar, asset, amount, price):
        window = slice(max(bar - 19, 0), bar + 1)
        moves = np.diff(np.log(closes[max(bar - 20, 0) : bar + 1, asset]))
        volatility = math.sqrt(np.mean(moves**2)) if bar else 0.0
        impact = terms["impact"] * volatility * math.sqrt(abs(amount) / prices.volume[window, asset].mean())
        commission = max(terms["commission"] + terms["per_share_fee"] * abs(amount), terms["min_commission"])
        return commission + abs(amount) * price * sizes[asset] * (terms["fee_bps"] / 1e4 + impact)

    def trade(bar):
        nonlocal cash
        for fill in fills[fills.bar == bar].itertuples():
            price = (prices.open if at_open else prices.close)[bar, fill.asset]
            assert (fill.price, fill.cost) == pytest.approx((price, cost(bar, fill.asset, fill.units, price)))
            units[fill.asset] += fill.units
            cash -= fill.cost + fill.units * price * sizes[fill.asset] * (kinds[fill.asset] == "cash")
            basis[fill.asset] += fill.units * price * sizes[fill.asset] * (kinds[fill.asset] != "cash")

    for bar in range(BARS):
        if bar > (terms["fill"] == "next"):
            years = (prices.time[bar] - prices.time[bar - 1]).days / 365.25
            values = [units[a] * closes[bar - 1, a] * sizes[a] * (kinds[a] == "cash") for a in range(3)]
            balance = rows[-1][0] - sum(max(value, 0) for value in values)
            cash += balance * ((1 + terms["cash_rate" if balance > 0 else "borrow_rate"]) ** years - 1)
            cash += sum(min(value, 0) * ((1 + fee) ** years - 1) for value, fee in zip(values, short_fees, strict=True))
        for a in range(3):
            if kinds[a] == "future" and prices.events["roll"][bar, a] and abs(units[a]) > 1e-9:
                cash -= 2 * cost(bar - 1, a, units[a], closes[bar - 1, a])
        if at_open:
            trade(bar)
        for a in range(3):
            if kinds[a] == "perpetual":
                cash -= units[a] * closes[bar, a] * sizes[a] * prices.events["funding"][bar, a]
        if not at_open:
            trade(bar)
        rows.append((cash + sum(units[a] * closes[bar, a] * sizes[a] - basis[a] for a in range(3)), cash))
    return np.array(rows).T


@settings(max_examples=80)
@given(SEEDS, TERMS, st.booleans(), st.lists(st.sampled_from(["cash", "future", "perpetual"]), min_size=3, max_size=3))
def test_equity_is_a_brokers_for_every_kind_of_cost_and_instrument(seed, terms, opens, kinds):
    prices, sizes = market(seed, opens, kinds=kinds), (1, 5, 0.1)
    table = pd.DataFrame({"symbol": SYMBOLS, "kind": kinds, "multiplier": sizes, "borrow_rate": [None, 0.9, 0]})
    run = statement(prices, Costs(**terms, instruments=table), weights(seed, -1, 2.5, 0.3))
    equity, _ = brokers_statement(prices, terms, run.fills, kinds, sizes, (0.3, 0.9, 0))
    assert run.equity == pytest.approx(equity, rel=1e-9)
    assert run.account(int(terms["fill"] == "next")).equity[-1] == pytest.approx(equity[-1] / terms["equity"])
    assert sum(run.paid[kind] for kind in ("fees", "commissions", "impact")) == pytest.approx(run.fills.cost.sum())


@settings(max_examples=80)
@given(SEEDS, TERMS, st.booleans(), st.booleans(), st.sampled_from([0, 0.3]))
def test_an_unlevered_account_trades_whole_lots_and_is_never_overdrawn(seed, terms, opens, skip, blanks):
    prices, terms = market(seed, opens, gap=0.3, blanks=blanks), terms | {"impact": terms["impact"] * (not blanks)}
    run = statement(prices, Costs(**terms), weights(seed, blanks=0.3), skip)
    equity, cash = brokers_statement(prices, terms, run.fills)
    assert run.equity == pytest.approx(equity, rel=1e-9)
    assert cash.min() > -1e-6
    assert not terms["lot"] or (run.fills.units % terms["lot"] == 0).all()
    assert run.fills.groupby("asset").units.cumsum().to_numpy().min(initial=0) > -1e-6


@given(SEEDS, st.booleans(), st.sampled_from([(0, 1), (-1, 2)]))
def test_a_large_account_in_small_lots_tends_to_the_books_in_fractions(seed, opens, limits):
    prices, targets = market(seed, gap=0), weights(seed, *limits, blanks=0.3)
    terms = {"fee_bps": 2, "impact": 0, "cash_rate": 0.05, "fill": "next" if opens else "same-close"}
    plain = backtest(prices, targets, Costs(**terms)).account
    small, large = (
        backtest(prices, targets, Costs(**terms, equity=equity, lot=1, commission=1)).account for equity in (1e3, 1e9)
    )
    assert large.equity == pytest.approx(plain.equity, rel=1e-3)
    assert large.positions == pytest.approx(plain.positions, abs=3e-3)
    assert small.equity != pytest.approx(plain.equity, rel=3e-3)


@given(SEEDS, st.booleans())
def test_without_an_equity_the_ledger_keeps_the_books_in_fractions(seed, opens):
    prices, targets = market(seed, opens), weights(seed, -1, 2, blanks=0.3)
    plain, kept = (
        backtest(prices, targets, Costs(fee_bps=0, cash_rate=0, short_fee=0, instruments=table))
        for table in (None, "symbol,kind\nA,cash\n")
    )
    assert (plain.statement, bool(kept.statement)) == (None, True)
    assert kept.account.equity == pytest.approx(plain.account.equity, rel=1e-4)


@given(SEEDS, TERMS, st.booleans())
def test_the_orders_that_were_placed_give_the_same_run_and_so_does_one_bar_at_a_time(seed, terms, opens):
    prices, costs, targets = market(seed, opens, blanks=0.2), Costs(**terms), weights(seed, blanks=0.2)
    whole = statement(prices, costs, targets, skip=True)
    assert np.array_equal(statement(prices, costs, whole.orders).equity, whole.equity)
    ledger = Ledger.of(prices, costs)
    day = ledger.run(targets[:1], 0, Holdings.opening(costs.equity, np.zeros(3)), skip=True)
    for bar in range(1, BARS):
        holdings = day.closing
        day = ledger.run(np.vstack([np.full(3, np.nan), targets[bar]]), bar - 1, holdings, skip=True)
        assert day.equity[-1] == whole.equity[bar]


@given(SEEDS, TERMS)
def test_orders_are_sized_without_any_later_price(seed, terms):
    prices, costs, targets = market(seed), Costs(**terms | {"fill": "next"}), weights(seed)
    before = Ledger.of(prices, costs).run(
        np.vstack([targets[:20], np.full(3, np.nan)]), 0, Holdings.opening(costs.equity, [0] * 3)
    )
    orders = Ledger.of(prices[:21], costs).orders(targets[20], before.closing)
    assert np.array_equal(
        orders.units, Ledger.of(prices, costs).run(targets[20:21], 20, before.closing, True).closing.waiting
    )
    assert (orders.value + orders.cost).sum() <= before.closing.cash + 1e-6


def test_the_compiled_loop_gives_the_same_numbers(monkeypatch):
    table = "symbol,kind,margin\nA,future,0.3\nB,perpetual,0.3\n"
    terms = {"equity": 5e4, "lot": 1, "commission": 1, "impact": 1, "instruments": table}
    cases = [
        (
            market(seed, seed % 2, blanks=0.1, kinds=("future", "perpetual", "cash")),
            Costs(**terms),
            weights(seed, -1, 1 + seed),
            True,
        )
        for seed in range(5)
    ]
    plain = [statement(*case) for case in cases]
    monkeypatch.setattr(compiled, "WORTH_LOADING", 0)
    monkeypatch.setattr(compiled, "WORTH_COMPILING", 0)
    for case, expected in zip(cases, plain, strict=True):
        assert np.array_equal(statement(*case).log.fills, expected.log.fills)
    assert any(run.fills.forced.any() for run in plain)


def daily(**columns):
    return pd.DataFrame(columns, pd.date_range("2024-01-01", periods=len(next(iter(columns.values())))), dtype=float)


def once(prices, position, **options):
    return crl.backtest({"X": prices}, pd.Series([position], prices.index[:1]), **{"fee_bps": 0} | options)


@pytest.mark.parametrize(("open_", "units"), [(90, 99), (100, 99), (125, 79)])
def test_a_purchase_is_sized_at_the_close_and_cut_if_the_open_is_too_dear(open_, units):
    run = once(daily(open=[100, open_], close=[100, 110]), 1, equity=10_000, lot=1, commission=1, per_share_fee=0.01)
    assert run.trades[["units", "price", "cost"]].to_numpy() == pytest.approx(
        np.array([[units, open_, 1 + units / 100]])
    )
    assert run["final_equity"] == pytest.approx(1 + (units * (110 - open_) - 1 - units / 100) / 10_000)


def test_shares_trade_at_the_unadjusted_price_and_receive_splits_and_dividends():
    # A dividend of 2, and then a split of two for one.
    prices = daily(close=[100, 100, 98, 49, 60], adj_close=[49, 49, 49, 49, 60])
    run = crl.backtest(prices, pd.Series([1.0, 0.0], prices.index[[0, 3]]), fee_bps=0, equity=1000, lot=1)
    assert run.trades[["units", "price"]].to_numpy().tolist() == [[10, 100], [-20, 60]]
    assert run["final_equity"] == pytest.approx((20 * 60 + 10 * 2) / 1000)


def test_a_future_takes_no_cash_and_its_roll_costs_two_trades_and_earns_nothing():
    old = [100, 100] + [101, 102] * 10
    prices = daily(close=[*old, 110, 111], adj_close=[*np.add(old, 7), 110, 111])
    table = "symbol,kind,multiplier\nX,future,50\n"
    run = once(prices, 3, instruments=table, equity=10_000, commission=4)
    assert run.trades.units.tolist() == [6]
    assert run["final_equity"] == pytest.approx(1 + (6 * 50 * 4 - 3 * 4) / 10_000)
    flat = pd.DataFrame({"close": 100.0}, pd.date_range("2019-12-31", "2024-01-01"))
    for position in (3, -3):
        assert once(flat, position, instruments=table, cash_rate=0.04)["final_equity"] == pytest.approx(1.04**4)


@pytest.mark.parametrize("margin", [0.1, 10.5])
def test_a_breach_of_margin_sells_all_at_the_low_and_misses_the_recovery(margin):
    prices = daily(open=[100, 100, 99, 99], high=[101, 101, 100, 121], low=[99, 99, 96, 98], close=[100, 100, 99, 120])
    run = once(prices, 8, instruments=f"symbol,kind,margin\nX,future,{margin}\n", equity=10_000)
    assert run.trades[["units", "price", "forced"]].to_numpy().tolist() == [[800, 100, False], [-800, 96, True]]
    assert run["final_equity"] == pytest.approx(0.68)
    assert any("below the margin" in note for note in run["notes"])


def test_an_order_is_cut_to_the_margin_that_the_account_has():
    run = once(daily(close=[100] * 3), 20, instruments="symbol,kind,margin\nX,future,3000\n", equity=10_000)
    assert run.trades.units.tolist() == [3]


def test_small_changes_are_skipped_by_a_small_account_and_made_by_a_large_one():
    prices = replace(market(0), close=np.full((BARS, 3), 10.0), open=None)
    targets = np.array(list(itertools.islice(itertools.cycle([[0.3, 0.3, 0.4], [0.33, 0.27, 0.4]]), BARS)))
    targets[-2:] = [0, 0.6, 0.4]
    small, large = (statement(prices, Costs(equity=size, lot=1, commission=1), targets, True) for size in (1e4, 1e7))
    assert small.fills.bar.tolist() == [1, 1, 1, BARS - 1, BARS - 1]
    assert large.fills.bar.nunique() == BARS - 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"lot": 1}, "Give `equity` too"),
        ({"equity": 0}, "`equity` is 0"),
        ({"equity": 10, "commission": 10}, "below `equity`"),
        ({"equity": 1e4, "lot": -1}, "`lot` is -1"),
        ({"equity": 1e4, "impact": 1}, "needs volumes"),
        ({"instruments": "missing.csv"}, "cannot be read"),
        ({"instruments": " \n"}, "is empty"),
        ({"instruments": "symbol;multiplier\nX;1.000\n"}, "line 2, .* write it as 1000 or 1.0000"),
        ({"instruments": "symbol,kind\nX,option\n"}, "X the kind .* cash, future or perpetual"),
        ({"instruments": "symbol,multiplier\nX,0\n"}, "multiplier '0'"),
        ({"instruments": "symbol,multipler\nX,5\n"}, "column 'multipler'"),
        ({"instruments": "symbol,lot\nY,1\n"}, "names y"),
        ({"instruments": "symbol,lot\nX,1\nx,2\n"}, "two rows for x"),
        ({"instruments": "symbol,Commission\nX,2\n"}, "column 'Commission'"),
        ({"instruments": "symbol,type\nX,Future\n"}, "column 'type'"),
        ({"instruments": "symbol,margin\nX,500\n"}, "is in money"),
        ({"instruments": "symbol,kind\nX,perpetual\n"}, "no funding"),
    ],
)
def test_impossible_terms_are_refused(options, cause):
    with pytest.raises(crl.InputError, match=cause):
        once(daily(close=[100, 101, 102]), 1, **options)


def test_no_edge_comes_from_baselines_that_cannot_afford_a_lot():
    rng = np.random.default_rng(0)
    returns = rng.normal(0.002, 0.01, (1500, 1)) + rng.normal([0, 2e-4, 2e-4, 2e-4], 0.003, (1500, 4))
    prices = pd.DataFrame(
        [1, 1e5, 1e5, 1e5] * np.exp(returns.cumsum(axis=0)), pd.bdate_range("2015", periods=1500), [*"ABCD"]
    )
    run = crl.backtest(prices, pd.DataFrame({"A": [1.0]}, prices.index[:1]), equity=1e4, lot=1, cash_rate=0)
    assert run["evidence"]["leads"]["buy_and_hold"]["p_value"] < 0.05
    assert run.verdict == "no-edge"


def test_an_alpha_that_only_dear_lots_leave_unexplained_is_fragile():
    rng, days = np.random.default_rng(0), pd.bdate_range("2015", periods=1500)
    is_on = np.arange(1500) // 50 % 2 == 0
    market = is_on * rng.normal(0.003, 0.01, 1500)
    returns = market[:, None] + rng.normal(0, 0.001, (1500, 20))
    returns[~is_on, 0] = rng.normal(0, 0.01, 750)  # the cheap asset is the market only while it is held
    prices = pd.DataFrame([1, *[1e5] * 19] * np.exp(returns.cumsum(axis=0)), days, [*"ABCDEFGHIJKLMNOPQRST"])
    positions = pd.DataFrame({"A": 1.0 * np.roll(is_on, -2)}, days)
    run = crl.backtest(prices, positions, equity=1e4, lot=1, cash_rate=0, wide=True)
    assert (run.verdict, run["p_value"] < 0.05) == ("fragile", True)
    assert "held a baseline back" in run["sentence"]


def test_instruments_are_read_as_people_save_them():
    text = "Contracts, as of May\n\nAsset;Class;Multiplier;Spread bps;Commission bps;Rolls per year;Note\n"
    text += "0700;Equity;;;;;\n;;;;;;\nNA;Bond;12,5;3,5;0,25;4;a, b\n"
    assert read_instruments(text) == {
        "0700": Instrument(),
        "na": Instrument("future", 12.5, fee_bps=0.25, spread_bps=3.5, rolls_per_year=4),
    }
    assert read_instruments("symbol,kind\nLOW,future\nasset,cash\n") == {
        "low": Instrument("future"),
        "asset": Instrument("cash"),
    }
    assert read_instruments("symbol,kind\n") == {}
    for groups, count in ((["45102010", "45102020"], 2), (["Real estate", "real\xa0estate", '"Real\nestate"'], 1)):
        rows = read_instruments("symbol,sector\n" + "".join(f"S{n},{group}\n" for n, group in enumerate(groups)))
        assert len({one.group for one in rows.values()}) == count
    run = once(daily(close=[100, 100]), 1, instruments="symbol,commission_bps,spread_bps\nX,1,6\n", equity=1e4)
    assert run.trades["fee_bps"].tolist() == pytest.approx([4])
