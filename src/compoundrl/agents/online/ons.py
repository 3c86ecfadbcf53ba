"""Online Newton step (Agarwal, Hazan, Kale and Schapire, 2006), with β = 1, δ = 1/8 and η = 0."""

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.agent import State
from compoundrl.agents.online.rule import OnlineRule

BETA, DELTA = 1.0, 0.125


class NewtonStep(OnlineRule):
    """The published rule, with its published parameters."""

    model = "online Newton step"

    def update(self, weights: NDArray, relatives: NDArray, live: NDArray[np.bool_], state: State) -> NDArray:
        if "linear" not in state:
            state.update(curvature=np.eye(len(live)), linear=np.zeros(len(live)))
        curvature, linear = state["curvature"], state["linear"]
        # An asset that is not live counts as having moved with the portfolio, so it lists with no record.
        gradient = np.ones(len(live))
        gradient[live] = relatives / (weights @ relatives)
        curvature += gradient[:, None] * gradient
        linear += DELTA * (1 + 1 / BETA) * gradient
        return _best_weights(
            curvature if len(weights) == len(live) else curvature[live][:, live], linear[live], weights
        )


def _best_weights(curvature: NDArray, linear: NDArray, weights: NDArray) -> NDArray:
    """Maximise linear·w − w·curvature·w / 2 on the simplex, which is the paper's projection.

    An active-set method from the last weights mostly needs one small solve. SciPy's solvers start afresh.
    """
    free, sides = weights > 0, np.ones((len(weights), 2))
    sides[:, 0] = linear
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
        gain = np.where(free, 0, linear - curvature @ weights - multiplier)
        if gain.max() <= 1e-12 * linear.max():
            break
        free[gain.argmax()] = True
    return weights / weights.sum()
