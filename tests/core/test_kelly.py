import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from compoundrl.core.kelly import drawdown_excess, drawdown_scale, kelly_weights, log_growth
from compoundrl.core.limits import Limits


@pytest.mark.parametrize(
    ("outcomes", "chances", "fraction", "growth"),
    [([0.5, -0.4], [0.5, 0.5], 0.25, 0.00621126), ([0.5, -0.5], [0.6, 0.4], 0.4, 0.020136)],
)
def test_coins_have_their_textbook_fractions(outcomes, chances, fraction, growth):
    returns, chances = np.array(outcomes)[:, None], np.array(chances)
    weights = kelly_weights(returns, chances)
    assert weights == pytest.approx([fraction])
    assert log_growth(weights, returns, chances) == pytest.approx(growth, abs=1e-6)


@given(
    st.integers(0, 10**6),
    st.booleans(),
    st.sampled_from([0.5, 1, 3]),
    st.sampled_from([(0, 0), (0.002, 0.004), (0, 0.002), (0.002, 0), (-0.001, 0.001)]),
)
def test_no_general_optimiser_finds_better_weights(seed, short, gross, rates):
    rng = np.random.default_rng(seed)
    returns = rng.normal(0.004, 0.05, (200, 3)) + rng.normal(0, 0.03, (200, 1))
    limits = Limits(-0.8 * short, 0.8, gross)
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


def test_longs_stop_where_borrowing_begins_while_a_short_goes_on():
    # The first asset would be bought to 2.5 with cash, but not at all on credit. The second is worth shorting.
    returns = np.array([[first, second] for first in (0.2, -0.1) for second in (0.2, -0.4)])
    short = np.linspace(-1, 0, 100_001)[:, None]
    growths = np.log(1 + returns[:, 0] + short * (returns[:, 1] + 0.06)).mean(axis=1)
    found = kelly_weights(returns, None, Limits(-3, 3, 3), 0, 0.06)
    assert found == pytest.approx([1, short[growths.argmax(), 0]], abs=1e-4)


def test_a_negative_rate_on_cash_leaves_a_small_bet_at_kellys_formula():
    found = kelly_weights(np.array([[0.1], [-0.11]]), cash=-0.006)
    assert found == pytest.approx([0.994 * (0.5 / 0.104 - 0.5 / 0.106)])


@pytest.mark.filterwarnings("error")
def test_the_excess_over_a_drawdown_limit_is_exact_near_by_and_finite_at_ruin():
    assert drawdown_excess(np.array([1, 0, -0.5]), 2).tolist() == pytest.approx([-0.75, 0, 3])
    assert 1e43 < drawdown_excess(-1.5, 0.1) <= drawdown_excess(-0.9, 500) < drawdown_excess(-0.99, 500) < 1e50
    assert drawdown_scale(np.array([0.1, -2]), np.array([1.0, 0]), 0.3, 0.1) == 1
    assert drawdown_scale(np.array([0.1, -2]), np.array([1, 1e-20]), 0.9, 0.9) == pytest.approx(0.5)


def test_a_bet_scaled_to_a_drawdown_limit_keeps_to_it():
    outcomes = np.array([0.2, -0.16])
    scale = drawdown_scale(outcomes, None, 0.3, 0.1)
    paths = np.log1p(scale * np.random.default_rng(0).choice(outcomes, (4000, 1500))).cumsum(axis=1)
    assert 0.05 < np.mean(paths.min(axis=1) < np.log(0.7)) <= 0.1
