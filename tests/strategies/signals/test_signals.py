"""Signals that were planted, so that the expected gain of any positions is known."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, stats
from scipy.signal import lfilter

import compoundrl as crl
from compoundrl.strategies.signals import evidence, scores

BARS, ASSETS, VOLATILITY = 1500, 24, 0.02
SYMBOLS, DAYS = [f"S{place}" for place in range(ASSETS)], pd.bdate_range("2015", periods=BARS)
TERMS = {"short": True, "max_leverage": 2, "max_weight": 0.2, "cash_rate": 0, "borrow_rate": 0, "trust": "all"}


def column(seed, half_life):
    kept = 0.5 ** (1 / half_life)
    return lfilter(
        [np.sqrt(1 - kept**2)], [1, -kept], np.random.default_rng(seed).normal(size=(BARS + 300, ASSETS)), 0
    )[300:]


def market(effect, premium=0.0, **columns):
    """`effect` is the expected return, in volatilities, from the fill of a bar's decision to the next."""
    rng = np.random.default_rng(0)
    returns = (
        premium + rng.normal(0, 0.008, (BARS, 1)) + VOLATILITY * (rng.normal(size=effect.shape) + np.roll(effect, 2, 0))
    )
    tables = {"close": 100 * np.cumprod(1 + returns, axis=0), **columns}
    return pd.concat({name: pd.DataFrame(table, DAYS, SYMBOLS) for name, table in tables.items()}, axis=1)


def held(result):
    return result.positions[SYMBOLS].ffill().fillna(0).to_numpy()


def taken(result, effect):
    """The expected return, as a share of that of 0.2 in each of the ten assets with the largest effects."""
    effect = effect[-len(result.positions) :]
    return np.vdot(held(result), effect) / (0.2 * np.sort(abs(effect), axis=1)[:, -10:].sum())


def test_a_signal_is_found_in_any_unit_among_useless_ones_and_through_gaps():
    real, gaps = column(1, 20), np.where(np.random.default_rng(2).random((BARS, ASSETS)) < 0.2, np.nan, 1)
    columns = {
        "size": 1e9 * np.exp(-2 * real) * gaps,
        **{f"noise{seed}": column(seed, 5 * seed) for seed in range(2, 8)},
    }
    result = crl.study(market(0.05 * real, **columns), features=list(columns), **TERMS)
    found, reasons = result.summary["signals"], result.summary["reasons"]
    assert taken(result, 0.05 * real) > 0.75
    assert found["size"]["correlation"] == pytest.approx(-0.05, abs=0.015)
    assert found["size"]["half_life"] == pytest.approx(20, rel=0.3)
    assert found["size"]["growth"] > 10 * max(abs(one["growth"]) for name, one in found.items() if name != "size")
    assert np.mean([one["position"] * one["expected_bps"]["size"] > 0 for one in reasons.values()]) > 0.8


def test_useless_columns_change_next_to_nothing():
    columns = {f"noise{seed}": column(seed, seed) for seed in range(1, 11)}
    prices = market(np.zeros((BARS, ASSETS)), **columns)
    with_them, without = (
        crl.study(prices, features=names, **TERMS).summary["strategy"] for names in (list(columns), [])
    )
    assert with_them["volatility"] < without["volatility"] + 0.02
    assert with_them["turnover"] < without["turnover"] + 3 * without["years"]


def test_what_is_not_linear_is_learned():
    first, second = column(1, 20), column(2, 60)
    effect = 0.06 * first * np.sign(second)
    result = crl.study(market(effect, a=first, b=second), features="a,b", **TERMS)
    assert taken(result, effect) > 0.6
    assert result.summary["signals"]["(not linear)"]["t_statistic"] > 4


@pytest.mark.parametrize("unit", [1, 100])
def test_a_forecast_is_scaled_by_its_record(unit):
    effect = 0.04 * column(1, 20)
    result = crl.study(market(effect, mine=unit * VOLATILITY * effect), forecast="mine", **TERMS)
    expected = [one["expected_bps"]["mine"] for one in result.summary["reasons"].values()]
    true = [1e4 * VOLATILITY * effect[-1, SYMBOLS.index(symbol)] for symbol in result.summary["reasons"]]
    assert taken(result, effect) > 0.7
    assert np.dot(expected, true) / np.dot(true, true) == pytest.approx(0.85, abs=0.3)


def test_a_forecast_is_believed_at_first_and_dropped_if_it_is_useless():
    claimed = 0.04 * column(1, 20)
    prices = market(0 * claimed, mine=VOLATILITY * claimed)
    early, late = (crl.study(prices[:bars], forecast="mine", members="constant", **TERMS) for bars in (120, BARS))
    assert taken(early, claimed[:120]) > 0.3
    assert abs(taken(late, claimed)) < 0.1


def test_a_signal_and_the_markets_premium_are_both_held():
    effect = 0.03 * column(1, 20)
    result = crl.study(market(effect, 1e-3, x=effect), features="x", **TERMS | {"max_leverage": 4})
    assert held(result).sum(axis=1).mean() > 0.5
    assert taken(result, effect) > 0.6


def test_columns_are_signals_beside_named_members_that_have_no_use_for_them():
    effect = 0.05 * column(1, 20)[:600]
    result = crl.study(market(0.05 * column(1, 20), x=column(1, 20))[:600], features="x", members="trend,sma", **TERMS)
    assert taken(result, effect) > 0.5


def test_a_signal_that_dies_is_let_go():
    real = column(1, 10)
    result = crl.study(market(0.08 * real * (np.arange(BARS) < 600)[:, None], x=real), features="x", **TERMS)
    assert np.vdot(held(result)[-200:], real[-200:]) / 200 < 0.3
    assert abs(held(result)[-200:]).sum(axis=1).mean() < 0.5


@pytest.mark.parametrize("option", ["features", "forecast"])
def test_a_slow_signal_is_filtered_out_of_its_noise(option):
    """A bar's value has a correlation of 0.45 with the truth, and the best filter's one of 0.8."""
    real = column(1, 40)
    given = 0.05 * VOLATILITY * (real + 2 * np.random.default_rng(2).normal(size=real.shape))
    result = crl.study(market(0.05 * real, x=given), **{option: "x"}, **TERMS)
    assert taken(result, 0.05 * real) > 0.6
    assert result.summary["strategy"]["turnover"] < 50 * result.summary["strategy"]["years"]


@pytest.mark.parametrize(("kept", "share"), [(0.95, 0.5), (0.9, 0.2), (0.98, 0.9)])
def test_the_filter_is_kalmans(kept, share):
    news, noise = share * (1 - kept**2), 1 - share
    error = linalg.solve_discrete_are([[kept]], [[1]], [[news]], [[noise]]).item()
    [gain], [decay] = scores.kalman_filters(np.array([share * kept ** np.array(scores.FILTER_LAGS), [1, 1]])[..., None])
    assert (gain, decay) == pytest.approx((error / (error + noise), kept * noise / (error + noise)))
    values = np.random.default_rng(0).normal(size=(50, 1, 1)).astype(np.float32)
    found = scores.filtered(values, np.array([gain]), np.array([decay]))
    assert found == pytest.approx(lfilter([gain], [1, -decay], values, 0), abs=1e-5)


def test_dear_trades_go_to_the_slow_signal_and_cheap_ones_to_the_fast():
    fast, slow = column(1, 1), column(2, 100)
    prices = market(0.06 * fast + 0.03 * slow, fast=fast, slow=slow)
    cheap, dear = (crl.study(prices, features="fast,slow", fee_bps=fee, **TERMS) for fee in (0.1, 60))
    assert taken(cheap, fast) > taken(cheap, slow)
    assert taken(dear, slow) > 3 * taken(dear, fast)


def test_the_limits_and_a_target_for_volatility_hold_for_signals():
    effect, groups = 0.05 * column(1, 5), pd.DataFrame({"symbol": SYMBOLS, "group": [*"abc"] * 8})
    limits = {"max_group_net": 0.02, "max_turnover": 30, "instruments": groups, "target_volatility": 0.08}
    result = crl.study(market(effect, x=effect), features="x", **TERMS, **limits)
    run, after = result.summary["strategy"], result.trades.pivot_table("position", "time", "symbol")[SYMBOLS].ffill()
    assert 20 < run["turnover"] / run["years"] < 30.6
    assert run["volatility"] == pytest.approx(0.08, rel=0.2)
    assert abs(after.fillna(0).to_numpy().reshape(-1, 8, 3).sum(axis=1)).mean() < 0.03


def test_no_decision_depends_on_later_bars_and_a_journal_goes_on_day_by_day(tmp_path):
    effect = 0.05 * column(1, 10)
    prices, terms = market(effect, x=effect + 0.05 * column(2, 0.01))[:560], TERMS | {"features": "x", "folds": 1}
    changed = pd.concat([prices[:400], prices[400:] * np.linspace(1, 2, 160)[:, None]])
    first, second = (crl.study(table, **terms).positions[:120] for table in (prices, changed))
    pd.testing.assert_frame_equal(first, second)
    for name in ("daily", "once"):
        crl.study(prices[:520], out=tmp_path / name, **terms)
    for stop in (521, 522, 531, 540, 560):
        daily = crl.follow(tmp_path / "daily", prices[:stop])
    pd.testing.assert_frame_equal(daily.positions, crl.follow(tmp_path / "once", prices).positions)
    assert daily["refits"]
    assert "Why the largest positions are held" in (tmp_path / "once/report.html").read_text()


def test_a_signal_trades_from_the_real_holding_and_now_off_its_schedule():
    effect = 0.05 * column(1, 40)
    prices = market(effect, x=effect)[:700]
    study = crl.study(prices, features="x", rebalance="1mo", **TERMS)
    wrong = dict(zip(SYMBOLS, -0.05 * np.sign(effect[699]), strict=True))
    assert study.signal(prices, holding=wrong).position == pytest.approx(wrong)
    position = np.array([*study.signal(prices, holding=wrong, now=True).position.values()])
    assert np.corrcoef(position, effect[699])[0, 1] > 0.6


def test_a_forecast_is_for_the_default_agent():
    with pytest.raises(crl.InputError, match="for the default agent"):
        crl.study(market(np.zeros((BARS, ASSETS)), x=column(1, 5)), agent="trend", forecast="x")


@given(st.integers(0, 10**6))
def test_ranks_are_normal_scores_that_share_ties_and_skip_gaps(seed):
    rng = np.random.default_rng(seed)
    values = np.where(
        rng.random(30) < 0.2, np.nan, rng.integers(0, rng.choice([1, 3, 1000]), 30) - rng.choice([0, 1, 1e9])
    )
    expected = stats.norm.ppf((stats.rankdata(values, nan_policy="omit") - 0.5) / np.isfinite(values).sum())
    assert scores.ranks(values[None, None])[0, 0] == pytest.approx(
        np.nan_to_num(expected - np.nanmean(expected)), abs=0.03
    )


def test_two_copies_of_a_signal_share_its_coefficient_and_strong_evidence_is_not_shrunk():
    curvature = 1e5 * np.array([[1, 0, 0], [0, 1, 1], [0, 1, 1.0]])
    found = evidence.coefficients(curvature @ [0, 0.05, 0], curvature, curvature.diagonal(), 10, 0)
    assert found[1:].sum() == pytest.approx(0.05, rel=0.03)


def test_expected_returns_keep_to_a_turnover_and_are_not_said_to_break_it():
    real = column(1, 20)
    result = crl.study(market(0.05 * real, value=real), features=["value"], max_turnover=6, **TERMS)
    strategy = result.summary["strategy"]
    assert 4 < strategy["turnover"] / strategy["years"] < 7
    assert not any("nearest portfolio" in note for note in result.summary["notes"])
