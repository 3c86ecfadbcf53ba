import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from compoundrl.core.kelly import Limits, drawdown_scale, kelly_weights, log_growth


@pytest.mark.parametrize(
    ("outcomes", "chances", "fraction", "growth"),
    [([0.5, -0.4], [0.5, 0.5], 0.25, 0.00621126), ([0.5, -0.5], [0.6, 0.4], 0.4, 0.020136)],
)
def test_coins_have_their_textbook_fractions(outcomes, chances, fraction, growth):
    returns, chances = np.array(outcomes)[:, None], np.array(chances)
    weights = kelly_weights(returns, chances)
    assert weights == pytest.approx([fraction])
    assert log_growth(weights, returns, chances) == pytest.approx(growth, abs=1e-6)


@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([0.5, 1, 3]), st.sampled_from([0, 0.002]))
def test_no_general_optimiser_finds_better_weights(seed, short, gross, rate):
    rng = np.random.default_rng(seed)
    returns = rng.normal(0.004, 0.05, (200, 3)) + rng.normal(0, 0.03, (200, 1))
    limits, rates = Limits(-0.8 * short, 0.8, gross), (0, 0) if short else (rate, 2 * rate)
    ours = kelly_weights(returns, None, limits, *rates)
    theirs = minimize(
        lambda sides: -log_growth(sides[:3] - sides[3:], returns, None, *rates),
        np.zeros(6),
        bounds=[(0, 0.8)] * 3 + [(0, 0.8 * short)] * 3,
        constraints={"type": "ineq", "fun": lambda sides: gross - sides.sum()},
        tol=1e-12,
    )
    assert abs(ours).sum() <= gross + 1e-12
    assert limits.lowest <= ours.min() <= ours.max() <= limits.highest
    assert log_growth(ours, returns, None, *rates) >= -theirs.fun - 1e-8


def test_a_bet_scaled_to_a_drawdown_limit_keeps_to_it():
    outcomes = np.array([0.2, -0.16])
    scale = drawdown_scale(outcomes, None, 0.3, 0.1)
    paths = np.log1p(scale * np.random.default_rng(0).choice(outcomes, (4000, 1500))).cumsum(axis=1)
    assert 0.05 < np.mean(paths.min(axis=1) < np.log(0.7)) <= 0.1
