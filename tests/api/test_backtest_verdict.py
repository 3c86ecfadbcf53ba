import json

import numpy as np
import pandas as pd
import pytest

import compoundrl as crl
from compoundrl.studies.baselines import buy_and_hold, with_changes

BARS = 3000
TIME = pd.bdate_range("2000-01-03", periods=BARS, name="date")


def market(returns, **others):
    """The decision at bar t fills at the next close, and so earns `returns[t]`."""
    columns = {"AAA": returns, **others}
    return pd.DataFrame({name: 100 * np.cumprod(np.r_[1, 1, 1 + one[:-2]]) for name, one in columns.items()}, TIME)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def regime(rng):
    return np.repeat(rng.choice([-1.0, 1.0], BARS // 50), 50)


def test_positions_with_skill_are_an_edge_and_shuffled_ones_are_not(rng, regime):
    prices = market(0.002 * regime + rng.normal(0, 0.01, BARS))
    assert crl.backtest(prices, regime > 0).verdict == "edge"
    assert crl.backtest(prices, np.roll(regime, 1000) > 0).verdict == "no-edge"


def test_a_studys_positions_get_the_studys_verdict_and_baselines(rng):
    prices = market(rng.normal(0.0003, 0.01, BARS), BBB=rng.normal(0, 0.01, BARS))
    for agent in ("eg", "sma:window=30"):
        study = crl.study(prices, agent=agent)
        found = crl.backtest(prices, study.positions)
        assert (found["p_value"], found["baselines"]) == (study.summary["p_value"], study.summary["baselines"])


def test_so_do_those_of_an_account_that_skipped_orders_for_their_commission(rng):
    prices = market(rng.normal(0.0003, 0.01, BARS), BBB=rng.normal(0, 0.01, BARS))
    terms = {"equity": 3000, "commission": 5}
    study = crl.study(prices, agent="trend", rebalance="1d", **terms)
    assert crl.backtest(prices, study.positions, **terms)["p_value"] == study.summary["p_value"]


def test_leverage_alone_is_no_edge(rng):
    found = crl.backtest(market(rng.normal(0.002, 0.01, BARS)), np.full(BARS, 2.0))
    assert found["evidence"]["leads"]["buy_and_hold"]["p_value"] < 0.01
    assert found.verdict == "no-edge"


@pytest.mark.parametrize("ahead", [1, 2, 5, 20])
def test_positions_from_later_closes_are_executed_but_named_a_leak(rng, ahead):
    prices = market(rng.normal(0, 0.01, BARS))
    found = crl.backtest(prices, 1.0 * (prices.AAA.shift(-ahead) > prices.AAA), fee_bps=0)
    assert (found.verdict, "likely leak" in found["sentence"]) == ("no-edge", True)
    assert found["final_equity"] > 3 or ahead == 1  # the next close is the fill itself


def test_picking_the_next_bars_winner_of_many_is_a_leak(rng):
    returns = rng.normal(0, 0.01, (BARS, 40)) + rng.normal(0, 0.02, (BARS, 1))
    prices = market(returns[:, 0], **{f"S{asset}": returns[:, asset] for asset in range(1, 40)})
    assert "winners" in crl.backtest(prices, returns == returns.max(axis=1, keepdims=True))["sentence"]


def test_three_rows_give_figures_and_a_page_but_no_edge(tmp_path):
    prices = pd.DataFrame({"open": [100, 110, 121], "close": [100, 120, 121]}, TIME[:3])
    found = crl.backtest(prices, [0.5, 0.5, 0.5], fee_bps=0, out=tmp_path)
    assert (found["p_value"], found.verdict) == (1, "no-edge")
    assert found["baselines"]["buy_and_hold"]["final_equity"] == pytest.approx(1.1)
    assert json.loads((tmp_path / "summary.json").read_text()) == found.summary
    assert pd.read_csv(tmp_path / "trades.csv").price.tolist() == [110, 121]
    assert "too few bars" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_with_a_benchmark_the_verdict_is_against_it_and_cash(rng):
    own = rng.normal(0.001, 0.01, BARS)
    prices = market(own, LOW=rng.normal(-0.001, 0.01, BARS), TOP=own + rng.normal(0.0003, 0.003, BARS))
    verdicts = [
        crl.backtest(prices, np.ones(BARS), symbols="AAA", benchmark=one).verdict
        for one in (None, "low", "TOP", "cash")
    ]
    assert verdicts == ["no-edge", "edge", "no-edge", "edge"]


def test_cash_is_a_benchmark_for_every_command_unless_an_asset_has_that_name(rng):
    prices = market(rng.normal(0.001, 0.01, BARS), BBB=rng.normal(0, 0.01, BARS))
    for found in (
        crl.study(prices, agent="sma", benchmark="cash"),
        crl.compare(prices, "sma", each=True, benchmark="cash"),
    ):
        assert found.summary["baselines"]["benchmark"] == found.summary["baselines"]["cash"]
    named = crl.study(prices.rename(columns={"BBB": "CASH"}), agent="sma", benchmark="CASH")
    assert named.baselines["benchmark"]["volatility"] > 0.1


@pytest.mark.parametrize("mix", ["SPY=0.6,TLT=0.4", {"SPY": 0.6, "TLT": 0.4}, pd.Series({"SPY": 0.6, "TLT": 0.4})])
def test_a_mix_that_is_not_traded_is_rebalanced_on_the_traded_bars(rng, mix):
    bonds, shares = rng.normal(0, 0.003, BARS), rng.normal(0, 0.01, BARS)
    prices = market(rng.normal(0, 0.01, BARS), TLT=bonds, SPY=shares)
    result = crl.study(prices, agent="sma", symbols="AAA", benchmark=mix, fee_bps=0)
    expected = np.prod(1 + (0.6 * shares + 0.4 * bonds)[199:-2])
    assert result.summary["baselines"]["benchmark"]["final_equity"] == pytest.approx(expected)
    assert result.signal(prices).summary["symbols"] == ["AAA"]


@pytest.mark.parametrize(
    ("benchmark", "message"),
    [("QQQ", "QQQ"), ("AAA=60,NEW=40", "0.6 is 60%"), ("AAA=0.5,NEW", "every symbol"), ("NEW", "start=.2001-12-03")],
)
def test_a_benchmark_that_cannot_be_held_is_refused(rng, benchmark, message):
    prices = market(rng.normal(0, 0.01, BARS), NEW=rng.normal(0, 0.01, BARS))
    prices.iloc[:500, 1] = np.nan
    with pytest.raises(crl.InputError, match=message):
        crl.study(prices, agent="sma", benchmark=benchmark)


def test_an_edge_that_grew_less_is_no_advice_to_swap(rng, regime):
    prices = market(0.0015 + 0.002 * regime + rng.normal(0, 0.01, BARS))
    found = crl.backtest(prices, 0.3 * (regime > 0))
    assert (found.verdict, found["evidence"]["leads"]["buy_and_hold"]["value"] < 0) == ("edge", True)
    assert "more slowly than buy-and-hold, so it is no replacement" in found["sentence"]
    assert found["evidence"]["mix"]["buy_and_hold"] > 0.5


@pytest.mark.parametrize("skill", [0, 0.0004, 0.001])
def test_the_size_of_the_positions_changes_no_p_value(rng, regime, skill):
    prices = market(0.0003 + skill * regime + rng.normal(0, 0.005, BARS))
    held = (regime > 0) * (np.arange(BARS) > 300)
    first, *others = (crl.backtest(prices, size * held, fee_bps=0, cash_rate=0, borrow_rate=0) for size in (0.1, 1, 10))
    for other in others:
        assert (other.verdict, other.p_value) == (first.verdict, pytest.approx(first.p_value, abs=0.002))
        assert other["evidence"]["stress_p_values"] == pytest.approx(first["evidence"]["stress_p_values"], abs=0.01)


def test_a_market_neutral_rule_is_an_edge_however_the_market_rose(rng, regime):
    common, apart = rng.normal(0.001, 0.01, BARS), 0.0004 * regime + rng.normal(0, 0.004, BARS)
    found = crl.backtest(market(common + apart, BBB=common - apart), np.c_[regime, -regime] / 2)
    assert (found.verdict, found["evidence"]["leads"]["buy_and_hold"]["value"] < 0) == ("edge", True)


@pytest.mark.parametrize("every", [1, 21, BARS])
@pytest.mark.parametrize("weights", [[0.9, 0.1], [0.5, -0.5], [2, 0]])
def test_a_fixed_mix_is_no_edge_however_well_it_was_picked(rng, every, weights):
    prices = market(rng.normal(0.001, 0.005, BARS), BBB=rng.normal(-0.001, 0.005, BARS))
    found = crl.backtest(prices, np.where(np.arange(BARS)[:, None] % every, np.nan, weights))
    assert (found.verdict, found.p_value) == ("no-edge", 1)


def test_losing_less_than_a_falling_market_is_no_edge(rng, regime):
    found = crl.backtest(market(-0.003 + 0.002 * regime + rng.normal(0, 0.01, BARS)), regime > 0)
    assert found["evidence"]["alphas"]["buy_and_hold"]["value"] > 0
    assert found["evidence"]["leads"]["buy_and_hold"]["p_value"] < 0.01
    assert (found.verdict, "did not beat cash" in found["sentence"]) == ("no-edge", True)


def test_a_limit_that_does_not_bind_changes_no_verdict_and_shows_no_wild_baseline(rng, regime):
    prices = market(np.where(np.arange(BARS) < 1500, 0.002, 0) + 0.002 * regime + rng.normal(0, 0.01, BARS))
    low, high = (
        crl.study(prices, agent="sma:window=20", max_leverage=limit, target_volatility=0.05) for limit in (10, 20)
    )
    assert (low.verdict, low.p_value) == (high.verdict, high.p_value)
    assert (
        0
        < high.baselines["constant"]["max_drawdown"]
        <= max(0.75, high.baselines["buy_and_hold"]["max_drawdown"] + 0.01)
    )


def test_baselines_hold_only_the_universe(rng):
    own, other = rng.normal(0, 0.01, BARS), rng.normal(0, 0.01, BARS) * (np.arange(BARS) > 1010)
    closes = market(own, OUT=rng.normal(0.002, 0.01, BARS), LEAVES=other)
    members = pd.DataFrame({"AAA": 1.0, "OUT": 0.0, "LEAVES": 1.0 * (np.arange(BARS) < 1000)}, TIME)
    prices = pd.concat({"close": closes, "member": members}, axis=1)
    found = crl.study(prices, agent=lambda bars: bars.close * 0 + 0.1, universe="member", fee_bps=0, trust="all")
    first = BARS - len(found.positions)
    before, after = np.prod(1 + own[first:1000]), np.prod(1 + own[1000:-2])
    assert found.baselines["buy_and_hold"]["final_equity"] == pytest.approx((1 + before) / 2 * after)


def test_buy_and_hold_gives_a_newcomer_an_equal_share_and_does_not_rebalance_the_rest():
    members = np.array([[1, 1, 0], [1, 1, 0], [1, 1, 1], [0, 1, 1]], bool)
    close = np.array([[1, 1, 1], [1, 1, 1], [3, 1, 1], [3, 1, 1]])
    orders = with_changes(buy_and_hold(members, 0), members, members, close)
    np.testing.assert_allclose(orders, [[1 / 2, 1 / 2, 0], [np.nan] * 3, [1 / 2, 1 / 6, 1 / 3], [0, 1 / 3, 2 / 3]])


def test_holding_less_in_storms_without_foretelling_returns_is_no_edge(rng, regime):
    volatility = np.where(regime > 0, 0.005, 0.02)
    markets = (market(0.001 + volatility * rng.normal(size=BARS)) for _ in range(40))
    found = [crl.backtest(prices, 0.005 / volatility, trust="all") for prices in markets]
    assert sum(one["evidence"]["alphas"]["buy_and_hold"]["p_value"] < 0.05 for one in found) > 30
    assert sum(one.verdict == "edge" for one in found) <= 4  # 5% of 40 is 2
