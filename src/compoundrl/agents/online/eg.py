"""Exponentiated gradient (Helmbold, Schapire, Singer and Warmuth, 1998): lean a little towards winners."""

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.agent import State
from compoundrl.agents.online.rule import OnlineRule

LEARNING_RATE = 0.05


class ExponentiatedGradient(OnlineRule):
    """The published rule, with its published parameters."""

    model = "exponentiated gradient"

    def update(self, weights: NDArray, relatives: NDArray, live: NDArray[np.bool_], state: State) -> NDArray:
        gradient = relatives / (weights @ relatives)
        # The shift cancels, and keeps a wild price from overflowing. The floor lets a weight recover from one.
        tilted = np.maximum(weights * np.exp(LEARNING_RATE * (gradient - gradient.max())), 1e-300)
        return tilted / tilted.sum()
