import numpy as np
import pytest
from scipy.optimize import nnls

from compoundrl.stats.alpha import alpha_by_block, half_kelly_mix
from compoundrl.stats.bootstrap import standard_error


@pytest.mark.parametrize("seed", range(10))
def test_alpha_is_the_intercept_of_least_squares_without_negative_betas(seed):
    rng = np.random.default_rng(seed)
    passive = rng.normal(0.2, 1, (3, 100)) + rng.normal(size=100)
    own = rng.normal(size=3) @ passive + rng.normal(0.1, 1, 100)
    betas = nnls((passive - passive.mean(axis=1, keepdims=True)).T, own - own.mean())[0]
    assert alpha_by_block(own, passive).sum() == pytest.approx((own - betas @ passive).sum())


def test_a_short_is_explained_only_where_shorts_are_allowed():
    falling = np.random.default_rng(0).normal(-0.5, 1, (1, 100))
    assert alpha_by_block(-falling[0], falling).sum() == pytest.approx(-falling.sum())
    assert not alpha_by_block(-falling[0], falling, short=True).any()


def test_the_error_includes_that_of_beta():
    rng = np.random.default_rng(0)
    markets = rng.normal(2, 1, (1000, 1, 60))  # so steady that most of alpha's error is beta's
    found = np.array([alpha_by_block(market[0] + rng.normal(size=60), market) for market in markets])
    assert standard_error(found).mean() == pytest.approx(found.sum(axis=1).std(), rel=0.08)


def test_baselines_that_differ_by_a_steady_cost_hide_no_alpha():
    rng = np.random.default_rng(0)
    market = rng.normal(0.1, 1, 200)
    own, twin = market + rng.normal(0.3, 1, 200), market - rng.normal(1e-3, 1e-5, 200)
    alone, together = alpha_by_block(own, market[None]), alpha_by_block(own, np.array([market, twin, market]))
    assert together == pytest.approx(alone, abs=0.01)


def test_half_kelly_is_half_the_mean_over_the_variance_after_the_doubt():
    own, other = np.tile([1, -1, 1, -1], 500) * 0.1 + 0.008, np.tile([1, 1, -1, -1], 500) * 0.1 + 0.006
    assert half_kelly_mix(own, other, 0) == (0.4, 0.3)
    assert half_kelly_mix(own, other, own.sum() / 2) == (0.2, 0.3)
    assert half_kelly_mix(own, 0 * other, 0) == (0.4, 0)


@pytest.mark.parametrize("seed", range(20))
def test_a_holding_of_baselines_that_are_the_same_has_no_alpha(seed):
    market, other = np.random.default_rng(seed).normal(0.1, 1, (2, 200))
    assert not alpha_by_block(0.7 * market + 0.3 * other, np.array([market, other, market])).any()


def test_runs_get_the_same_alpha_together_as_alone():
    rng = np.random.default_rng(0)
    passive, short = rng.normal(0.1, 1, (30, 3, 50)) * (rng.random((30, 3, 1)) < 0.8), rng.random(30) < 0.5
    own = (rng.normal(size=(30, 1, 3)) @ passive)[:, 0] + rng.normal(size=(30, 50))
    alone = np.array([alpha_by_block(*run) for run in zip(own, passive, short, strict=True)])
    assert alpha_by_block(own, passive, short) == pytest.approx(alone, abs=1e-12)


def test_the_error_is_the_jackknifes_when_one_block_holds_a_crash():
    rng = np.random.default_rng(0)
    market = np.r_[-8, rng.normal(0.5, 1, 39)]
    own = market + rng.normal(0, 0.2, 40) * abs(market)
    left_out = [np.polyfit(np.delete(market, block), np.delete(own, block), 1)[1] for block in range(40)]
    assert np.std(alpha_by_block(own, market[None])) == pytest.approx(40 * np.std(left_out))
