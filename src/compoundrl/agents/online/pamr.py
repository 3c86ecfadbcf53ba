"""Passive aggressive mean reversion (Li, Zhao, Hoi and Gopalkrishnan, 2012): buy the last bar's losers."""

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.agent import State
from compoundrl.agents.online.rule import OnlineRule

SENSITIVITY = 0.5
"""The paper's ε: the weights stay as they are after a bar that multiplied wealth by no more than this."""
ROUNDING = 1e-24
"""A sum of squared differences between price moves that is only rounding error."""


class PassiveAggressive(OnlineRule):
    """The published rule, with its published parameters."""

    model = "passive aggressive mean reversion"

    def update(self, weights: NDArray, relatives: NDArray, live: NDArray[np.bool_], state: State) -> NDArray:
        excess = relatives - relatives.sum() / len(relatives)
        loss, spread = weights @ relatives - SENSITIVITY, excess @ excess
        return weights if loss <= 0 or spread < ROUNDING else _nearest_weights(weights - loss / spread * excess)


def _nearest_weights(point: NDArray) -> NDArray:
    """The Euclidean projection onto the simplex."""
    falling = np.sort(point)[::-1]
    top = falling[0]  # taken off first, or a far point's rounding would swallow the 1
    thresholds = ((falling - top).cumsum() - 1) / np.arange(1, len(point) + 1)
    return np.maximum(point - top - thresholds.max(), 0)
