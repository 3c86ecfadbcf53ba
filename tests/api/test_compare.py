from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import compoundrl as crl

BARS = 4000


@dataclass
class Given:
    """An agent whose positions are fixed beforehand."""

    positions: np.ndarray

    def fit(self, past, settings, seed):
        return crl.Fit("given")

    def decide(self, fit, seen, start, holding, settings):
        return self.positions[start : len(seen), None]


def closes(returns):
    """The decision at bar t fills at the next close, and so earns `returns[t]`."""
    close = 100 * np.cumprod(np.concatenate([[1, 1], 1 + returns[:-2]]))
    return pd.DataFrame({"close": close}, pd.date_range("2000-01-01", periods=len(close)))


def guessers(count, rng):
    return {f"guess {index}": Given(rng.integers(2, size=BARS).astype(float)) for index in range(count)}


def test_skill_ranks_first_and_keeps_its_edge_while_a_bounce_is_fragile():
    rng = np.random.default_rng(0)
    trend, blip = np.repeat(rng.choice([-1, 1], BARS // 40), 40), np.tile([1, -1], BARS // 2)
    prices = closes(0.003 * trend + 0.002 * blip + rng.normal(0, 0.01, BARS))
    agents = guessers(2, rng) | {"bounce": Given(1.0 * (blip > 0)), "skill": Given(1.0 * (trend > 0))}
    found = crl.compare(prices, agents, fee_bps=0)
    frame = found.to_frame()
    assert (found.best, found.verdict) == ("skill", "edge")
    assert list(frame.verdict) == ["edge", "fragile", "no-edge", "no-edge"]
    assert frame.final_equity.is_monotonic_decreasing
    assert "<td>fragile</td>" in found._repr_html_()


def test_the_luckiest_of_many_guessers_passes_alone_but_not_once_corrected():
    rng = np.random.default_rng(0)
    returns = np.expm1(rng.permutation(np.tile([0.01, -0.01], BARS // 4)))
    prices = closes(np.tile(returns, 2))
    best = crl.compare(prices, guessers(40, rng), fee_bps=0, folds=1).to_frame().iloc[0]
    assert best.uncorrected_p_value < 0.05
    assert best.p_value > 0.15
    assert best.verdict == "no-edge"
    assert best.deflated_sharpe < 0.9


def test_the_stress_tests_are_corrected_too():
    rng = np.random.default_rng(0)
    signs, others = rng.permutation(np.tile([1, -1], BARS // 2)), guessers(15, rng)
    # The signs foretell their own bar's return plainly, and the next one's by about two standard errors.
    noise = rng.normal(0, 0.01, BARS)
    prices = closes(noise - noise[BARS // 2 :].mean() + 0.0015 * signs + 0.0005 * np.roll(signs, 1))
    agents = {"mine": Given(1.0 * (signs > 0))}
    assert crl.compare(prices, agents, fee_bps=0, folds=1, cash_rate=0).verdict == "edge"
    assert crl.compare(prices, agents | others, fee_bps=0, folds=1, cash_rate=0).verdict == "fragile"


def test_one_candidate_is_its_own_study_and_its_sharpe_ratio_is_not_deflated():
    returns = np.random.default_rng(1).normal(0.0003, 0.01, BARS)
    prices, agent = closes(returns), Given(np.ones(BARS))
    (found,) = crl.compare(prices, {"held": agent}, fee_bps=0).summary["ranking"]
    alone = crl.study(prices, agent=agent, fee_bps=0).summary
    assert (found["strategy"], found["p_value"]) == (alone["strategy"], alone["p_value"])
    t_test = stats.ttest_1samp(returns[BARS // 2 : -2], 0, alternative="greater")
    assert found["deflated_sharpe"] == pytest.approx(1 - t_test.pvalue, abs=0.005)


def test_a_ruined_candidate_comes_last_and_is_never_an_edge():
    returns = np.random.default_rng(2).normal(0.02, 0.01, BARS)
    returns[-5] = -0.6
    agents = {"levered": Given(np.full(BARS, 2.0)), "idle": Given(np.zeros(BARS))}
    found = crl.compare(closes(returns), agents, max_leverage=2)
    idle, levered = found.summary["ranking"]
    assert (levered["name"], levered["p_value"], levered["deflated_sharpe"]) == ("levered", 1, None)
    assert (idle["verdict"], idle["deflated_sharpe"]) == ("no-edge", None)
    assert "0 (ruin)" in found._repr_html_()


@pytest.mark.parametrize(
    ("agents", "message"),
    [
        ([], "is empty"),
        ([Given(None)], "needs a name"),
        ({"mine": 3}, "mine: int is no agent"),
        ("eg,eg", "twice"),
    ],
)
def test_bad_candidates_are_refused(agents, message):
    with pytest.raises(crl.InputError, match=message):
        crl.compare(closes(np.zeros(200)), agents)
