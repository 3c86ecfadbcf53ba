import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from compoundrl.agents.pool.allocation import Terms, allocate, follow
from compoundrl.agents.pool.band import Band

LONG_ONLY = Terms(0.0, 1.0, 1.0, 0.0, 0.0, 0.0)
compiled = jax.jit(allocate)


@pytest.mark.parametrize(("holding", "position"), [(0.0, 0.3), (0.45, 0.45), (1.0, 0.7)])
def test_a_holding_is_left_inside_the_band_and_moved_to_its_nearer_edge(holding, position):
    band = Band(*np.array([[0.5], [0.2], [1.0]]))
    assert compiled(np.array([holding]), band, np.array([True]), LONG_ONLY)[0] == pytest.approx([position])


@given(st.integers(0, 10**6), st.sampled_from([0.0, 0.5]))
def test_several_assets_get_the_best_trade_off_of_value_risk_and_fee(seed, correlation):
    rng = np.random.default_rng(seed)
    value, holding = rng.normal(0.3, 0.5, 4), rng.dirichlet(np.ones(5))[:4]
    covariance = (1 - correlation) * np.eye(4) + correlation

    def cost(weights):
        return weights @ covariance @ weights / 2 - value @ weights + 0.1 * abs(weights - holding).sum()

    band, terms = Band(value, np.full(4, 0.1), np.ones(4)), LONG_ONLY._replace(correlation=correlation)
    ours = np.asarray(compiled(holding, band, np.full(4, True), terms)[0])
    theirs = minimize(cost, holding, bounds=[(0, 1)] * 4, constraints={"type": "ineq", "fun": lambda w: 1 - w.sum()})
    assert ours.min() >= 0
    assert ours.sum() <= 1 + 1e-6
    assert cost(ours) <= theirs.fun + 1e-4


def test_the_gradient_flows_through_drift_and_the_gross_limit():
    rng = np.random.default_rng(0)
    values, moves = rng.normal(0.5, 0.4, (6, 3)), rng.normal(0, 0.1, (6, 3))

    @jax.jit
    def last_position(values):
        bands = Band(values, np.full((6, 3), 0.3), np.ones((6, 3)))
        return follow(np.zeros(3, np.float32), bands, np.full((6, 3), True), moves, LONG_ONLY)[0] @ np.arange(3.0)

    way = rng.normal(size=(6, 3))
    slope = float(last_position(values + 1e-3 * way) - last_position(values - 1e-3 * way)) / 2e-3
    assert abs(slope) > 0.05
    assert np.sum(jax.grad(last_position)(values) * way) == pytest.approx(slope, rel=0.03)
