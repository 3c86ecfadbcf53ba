"""Exponentiated gradient (Helmbold, Schapire, Singer and Warmuth, 1998): lean a little towards winners."""

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.agent import Fit
from compoundrl.agents.online.loop import Update, follow, unfitted
from compoundrl.markets.history import History, Observations
from compoundrl.settings.study import Settings

LEARNING_RATE = 0.05


def fit(past: History, settings: Settings, seed: int) -> Fit:
    """Nothing is learned ahead of trading."""
    return unfitted("exponentiated gradient", settings)


def decide(fit: Fit, seen: Observations, start: int, holding: NDArray, settings: Settings) -> NDArray:
    """The rule's positions from bar `start` on."""
    return follow(_begin, seen, start, settings)


def _begin(assets: int) -> Update:
    return _update


def _update(weights: NDArray, relatives: NDArray, _: NDArray) -> NDArray:
    gradient = relatives / (weights @ relatives)
    # The shift cancels, and keeps a wild price from overflowing. The floor lets a weight recover from one.
    tilted = np.maximum(weights * np.exp(LEARNING_RATE * (gradient - gradient.max())), 1e-300)
    return tilted / tilted.sum()
