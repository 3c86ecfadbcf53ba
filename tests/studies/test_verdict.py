import numpy as np
import pandas as pd
import pytest

import compoundrl as crl
from compoundrl.markets import simulate
from compoundrl.stats.bootstrap import t_of
from compoundrl.studies.verdict import PLAIN, Sample, decide


@pytest.fixture(scope="module")
def trend():
    return simulate("trend", 12_000, strength=0.3, volatility=0.01)


def frame(returns):
    close = 100 * np.cumprod(1 + returns)
    return pd.DataFrame(
        {"open": np.r_[100, close[:-1]], "close": close}, pd.bdate_range("1990-01-01", periods=len(close))
    )


def test_the_best_policy_on_a_strong_trend_is_an_edge(trend, scripted):
    summary = crl.study(trend.prices, agent=scripted(trend.best)).summary
    assert summary["verdict"] == "edge"
    assert summary["p_value"] == max(alpha["p_value"] for alpha in summary["evidence"]["alphas"].values()) < 0.01


def test_at_the_break_even_fee_the_alpha_is_gone(trend, scripted):
    fee = crl.study(trend.prices, agent=scripted(trend.best)).summary["evidence"]["break_even_fee_bps"]
    dear = crl.study(trend.prices, agent=scripted(trend.best), fee_bps=fee).summary
    assert min(alpha["value"] for alpha in dear["evidence"]["alphas"].values()) == pytest.approx(0, abs=0.05)


def test_a_gain_that_needs_the_very_next_bar_is_fragile():
    rng = np.random.default_rng(0)
    bouncing = rng.normal(0, 0.01, 4001).cumsum() + rng.choice([-0.005, 0.005], 4001)
    result = crl.study(frame(np.expm1(np.diff(bouncing))), short=True, folds=2, fee_bps=5, trust="stale")
    assert result.summary["strategy"]["log_growth"] > 1
    assert result.verdict == "fragile"


def test_beating_cash_in_a_rising_market_is_no_edge(scripted):
    prices = frame(np.random.default_rng(0).normal(0.002, 0.01, 4000))
    summary = crl.study(prices, agent=scripted(np.full(4000, 0.9))).summary
    assert summary["evidence"]["leads"]["cash"]["p_value"] < 0.01
    assert summary["verdict"] == "no-edge"


def test_beating_buy_and_hold_and_cash_by_rebalancing_alone_is_no_edge(scripted):
    prices = frame(np.random.default_rng(0).choice([0.5, -0.5], 4000, p=[0.6, 0.4]))
    summary = crl.study(prices, agent=scripted(np.full(4000, 0.3))).summary
    assert [lead["p_value"] < 0.05 for lead in summary["evidence"]["leads"].values()] == [True, True, False]
    assert summary["verdict"] == "no-edge"


@pytest.mark.parametrize(("errors", "verdict"), [(1.3, "no-edge"), (2.1, "edge")])
def test_the_bar_is_five_per_cent(errors, verdict, scripted):
    returns, held = np.random.default_rng(1).normal(0, 0.001, 8000), np.arange(8000) // 500 % 2 * 1.0
    traded = np.r_[False, held[:-1] > 0] & (np.arange(8000) > 4000)
    returns[traded] += errors * 0.001 / traded.sum() ** 0.5 - returns[traded].mean()
    returns[~traded] -= 0.002
    assert crl.study(frame(returns), agent=scripted(held), fee_bps=0, cash_rate=0, trust="leak").verdict == verdict


def test_a_ruined_strategy_is_never_an_edge(scripted):
    returns = np.random.default_rng(0).normal(0.02, 0.01, 4000)
    returns[-3] = -0.4
    summary = crl.study(frame(returns), agent=scripted(np.full(4000, 3.0)), max_leverage=3).summary
    assert (summary["verdict"], summary["p_value"], summary["strategy"]["final_equity"]) == ("no-edge", 1, 0)
    assert "ruined" in summary["sentence"]


def test_a_strategy_in_cash_is_said_never_to_have_traded(trend, scripted):
    assert "never traded" in crl.study(trend.prices, agent=scripted(np.zeros(12_000))).summary["sentence"]


def test_no_lead_before_it_makes_up_for_ruin(scripted):
    returns = np.random.default_rng(0).normal(0, 0.05, 4000) + np.where(np.arange(4000) // 50 % 2, 0.05, -0.05)
    held = 3.0 * np.roll(np.arange(4000) // 50 % 2, -1)
    returns[-3] = -0.4
    summary = crl.study(frame(returns), agent=scripted(held), max_leverage=3, trust="all").summary
    assert max(lead["p_value"] for lead in summary["evidence"]["leads"].values()) < 0.05
    assert (summary["verdict"], summary["strategy"]["ruined"]) == ("no-edge", True)


@pytest.mark.parametrize(("echoes", "verdict"), [([0, 0], "no-edge"), ([0.2, 0], "fragile"), ([0.2, 0.2], "edge")])
def test_a_comparison_of_one_candidate_is_its_study(echoes, verdict):
    shocks = np.random.default_rng(0).normal(0, 0.01, 4003)
    prices = frame(np.convolve(shocks, [1, 0, *echoes], "valid"))  # an order first earns the return two bars on

    def follow(bars):
        return np.sign(bars.close.pct_change()).fillna(0)

    terms = {"short": True, "fee_bps": 0}
    study, lone = crl.study(prices, agent=follow, **terms), crl.compare(prices, [follow], **terms)
    assert study.verdict == verdict
    for key in ("verdict", "p_value", "sentence", "evidence"):
        assert lone.summary[key] == study.summary[key]


def test_a_mix_of_two_baselines_is_no_edge_though_it_has_alpha_over_each():
    one, other, noise = np.random.default_rng(0).normal([[0.01], [0.01], [0]], [[0.01], [0.01], [0.001]], (3, 200))
    own, baselines = (one + other) / 2 + noise - noise.mean(), {"cash": 0 * one, "buy_and_hold": one, "uniform": other}
    sample = Sample(own, {PLAIN: own}, {PLAIN: baselines}, {}, short=False, ruined=(), bias="")
    assert min(t_of(sample.excess(name)) for name in baselines) > 5
    assert decide([sample])[0].verdict == "no-edge"
