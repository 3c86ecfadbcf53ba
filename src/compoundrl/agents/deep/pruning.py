"""Feature pruning: how steady each input's gradient must be for a network to use it."""

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.deep.episodes import count_inputs
from compoundrl.markets.history import History

SIZING = 20
"""The half-life of the one volatility that is never pruned, since Kelly's bet is a mean over a variance."""
BLOCKS, SLOW = 16, 0.7
"""A feature is slow if this share of its variance lies between the means of so many stretches of the bars."""
BARRED = 2.0
"""A threshold that no gradient passes."""


def thresholds(training: History, errors: float, batch_bars: int) -> NDArray[np.float32]:
    """`Adam.thresholds` that a gradient passes if it is `errors` standard errors from 0 on `training`.

    Adam's mean step is a gradient's mean over its root mean square in batches, whatever the loss's scale. A
    batch's noise is the whole sample's, times the root of the number of batches that the sample would fill.
    """
    in_batch = errors * (batch_bars / len(training)) ** 0.5
    needed = np.full(count_inputs(training), in_batch / (1 + in_batch**2) ** 0.5, np.float32)
    if errors:
        needed[np.flatnonzero(_slow(training))] = BARRED
    features = training.features
    needed[np.flatnonzero(features.of_kind("volatility") & (features.half_lives == SIZING))] = 0
    return needed


def _slow(training: History) -> NDArray[np.bool_]:
    """The features that swung only a few times in all the bars.

    Such a feature is little more than the date. It fits the luck of a few stretches far better than its
    standard error allows, and then wanders to values that training never saw.
    """
    bars = np.random.default_rng(0).integers(len(training), size=BLOCKS * 256)
    rows = training.scaler()(training.features[np.sort(bars)])
    between = rows.reshape(BLOCKS, 256, *rows.shape[1:]).mean(axis=1).var(axis=0)
    return between.sum(axis=0) > SLOW * rows.var(axis=0).sum(axis=0)
