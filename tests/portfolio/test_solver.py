"""The solver against a general one, on random problems with every kind of limit."""

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

from compoundrl.portfolio import optimiser, solver


def drawn(seed):
    rng = np.random.default_rng(seed)
    assets = int(rng.integers(1, 9))
    ones, volatility, groups = np.ones(assets), np.exp(rng.normal(0, 0.6, assets)), rng.integers(0, 2, assets)
    rows = [(row, -row, 0, 0, np.inf, 1) for row in rng.normal(0.4, 0.4, (rng.integers(4), assets)) * volatility]
    rows += [(ones, ones, 0, rng.choice([0.5, 1, 3]), np.inf, 0), (ones, 0 * ones, 0, 1, 0.3, 0)]
    for members in (ones, 1.0 * (groups == 0), 1.0 * (groups == 1)):
        bound = rng.choice([0, 0.05, 0.5])
        rows += [(members, -members, 0, bound, np.inf, 0), (-members, members, 0, bound, np.inf, 0)] * (seed % 2)
        rows += [(members, members, 0, 0.4, np.inf, 0)] * int(rng.random() < 0.2)
    rows += [(0 * ones, 0 * ones, 1, rng.choice([0.05, 0.5, 2]), np.inf, 0)] * int(rng.random() < 0.3)
    *limits, is_factor = (np.array(column, float) for column in zip(*rows, strict=True))
    mean, highest, short = (
        rng.normal(0, rng.choice([0.05, 1, 8]), assets),
        rng.choice([0.1, 0.3, 5]),
        rng.random() < 0.6,
    )
    costs = ones * rng.choice([0, 0.02, 1]), ones * rng.choice([0, 2])
    holding = rng.normal(0, 0.1, assets).clip(min=-9 * short) * (rng.random(assets) < 0.7)
    risk = volatility**2 * rng.choice([0.02, 0.5])
    return solver.Problem(
        *limits, is_factor > 0, mean, mean + 0.1, risk, *costs, holding, -highest * short * ones, highest * ones
    )


def by_scipy(problem):
    """Longs, shorts, purchases, sales and what is borrowed are unknowns of their own. None if nothing is feasible."""
    assets, is_limit = len(problem.fee), ~problem.is_factor
    long, short, bought, sold = (np.eye(assets, 4 * assets + 1, part * assets) for part in range(4))
    borrowed, held = np.eye(1, 4 * assets + 1, 4 * assets), long - short
    used = problem.on_long @ long + problem.on_short @ short + np.outer(problem.on_trade, (bought + sold).sum(axis=0))
    used -= np.isfinite(problem.dearest)[:, None] * borrowed
    factors, traded = problem.on_long[problem.is_factor] @ held, bought - sold
    curvature = factors.T @ factors + held.T * problem.variance @ held + traded.T * problem.impact @ traded
    slope = problem.short_mean @ short - problem.long_mean @ long + problem.fee @ (bought + sold) + 0.3 * borrowed[0]
    limits = [
        optimize.LinearConstraint(used[is_limit], ub=problem.bound[is_limit]),
        optimize.LinearConstraint(held - traded, problem.holding, problem.holding),
    ]
    bounds = optimize.Bounds(0, np.r_[problem.highest, -problem.lowest, np.full(2 * assets + 1, 20)])
    if not (first := optimize.milp(0 * slope, constraints=limits, bounds=bounds)).success:
        return None
    found = optimize.minimize(
        lambda x: slope @ x + x @ curvature @ x / 2,
        first.x,
        jac=lambda x: slope + curvature @ x,
        constraints=limits,
        bounds=bounds,
        method="SLSQP",
        options={"ftol": 1e-14, "maxiter": 1000},
    )
    return held @ found.x


@settings(max_examples=150)
@given(st.integers(0, 10**6))
def test_it_finds_what_a_general_solver_does_and_knows_when_nothing_is_feasible(seed):
    problem = drawn(seed)
    expected, positions = by_scipy(problem), np.zeros(len(problem.fee))
    assert solver.solve(problem, 0 * problem.bound, positions, solver.Work.of(problem)) == (expected is not None)
    assert expected is None or positions == pytest.approx(expected, abs=1e-4)


def grouped(seed):
    """Hundreds of assets in dozens of neutral groups, with a limit on turnover. Holding nothing is feasible."""
    rng = np.random.default_rng(seed)
    ones, groups = np.ones(300), rng.integers(0, 60, 300) == np.arange(60)[:, None]
    volatility, highest = np.exp(rng.normal(0, 0.5, 300)), 0.05 * (rng.random(300) < 0.7)
    rows = [(row, -row, 0, 0, np.inf, 1) for row in rng.normal(0.2, 0.3, (3, 300)) * volatility]
    rows += [(sign * one, -sign * one, 0, 0.002, np.inf, 0) for one in groups for sign in (1, -1)]
    rows += [(ones, ones, 0, 2, np.inf, 0), (0 * ones, 0 * ones, 1, rng.choice([0, 0.5]), optimiser.FORCED, 0)]
    *limits, is_factor = (np.array(column, float) for column in zip(*rows, strict=True))
    mean = rng.normal(0, 8, 300)
    assets = mean, mean + 0.01, volatility**2 / 2, ones / 50, 0 * ones, 0 * ones, -highest, highest
    return solver.Problem(*limits, is_factor > 0, *assets)


def test_many_neutral_groups_are_no_clash():
    assert optimiser.LOOP.compiled  # which lets Numba call the solver's parts
    solve = numba.njit(solver.solve)
    for seed in range(40):
        problem, positions = grouped(seed), np.zeros(300)
        assert solve(problem, 0 * problem.bound, positions, solver.Work.of(problem)), seed
        assert solver.is_within(problem, positions, 0.0)
