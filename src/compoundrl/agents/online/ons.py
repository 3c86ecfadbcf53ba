"""Online Newton step (Agarwal, Hazan, Kale and Schapire, 2006), with β = 1, δ = 1/8 and η = 0."""

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.agent import Fit
from compoundrl.agents.online.loop import Update, follow, unfitted
from compoundrl.markets.history import History, Observations
from compoundrl.settings.study import Settings

BETA, DELTA = 1.0, 0.125


def fit(past: History, settings: Settings, seed: int) -> Fit:
    """Nothing is learned ahead of trading."""
    return unfitted("online Newton step", settings)


def decide(fit: Fit, seen: Observations, start: int, holding: NDArray, settings: Settings) -> NDArray:
    """The rule's positions from bar `start` on."""
    return follow(_begin, seen, start, settings)


def _begin(assets: int) -> Update:
    curvature, slope = np.eye(assets), np.zeros(assets)

    def update(weights: NDArray, relatives: NDArray, live: NDArray[np.bool_]) -> NDArray:
        # An asset that is not live counts as having moved with the portfolio, so it lists with no record.
        gradient = np.ones(assets)
        gradient[live] = relatives / (weights @ relatives)
        np.add(curvature, gradient[:, None] * gradient, out=curvature)
        np.add(slope, DELTA * (1 + 1 / BETA) * gradient, out=slope)
        return _best_weights(curvature if len(weights) == assets else curvature[live][:, live], slope[live], weights)

    return update


def _best_weights(curvature: NDArray, slope: NDArray, weights: NDArray) -> NDArray:
    """Maximise slope·w − w·curvature·w / 2 on the simplex, which is the paper's projection.

    An active-set method from the last weights mostly needs one small solve. SciPy's solvers start afresh.
    """
    free, sides = weights > 0, np.ones((len(weights), 2))
    sides[:, 0] = slope
    for _ in range(10 * len(weights)):
        pull, push = np.linalg.solve(curvature[free][:, free], sides[free]).T
        multiplier = (pull.sum() - 1) / push.sum()
        target = np.zeros(len(weights))
        target[free] = pull - multiplier * push
        if (negative := (target < 0).nonzero()[0]).size:
            room = weights[negative] / (weights - target)[negative]
            weights = np.maximum(weights + room.min() * (target - weights), 0)
            free[negative[room.argmin()]] = False
            continue
        weights = target
        if len(pull) == len(weights):
            break
        gain = np.where(free, 0, slope - curvature @ weights - multiplier)
        if gain.max() <= 1e-12 * slope.max():
            break
        free[gain.argmax()] = True
    return weights / weights.sum()
