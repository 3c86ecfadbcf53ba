"""The best policy for one asset whose true mean and variance are known, with fees."""

import numpy as np
from numpy.typing import NDArray

from compoundrl.core.limits import Limits

LEVELS, STATES = 101, 96


def best_positions(state: NDArray, mean: NDArray, variance: NDArray, fee: float, limits: Limits) -> NDArray:
    """Each bar's position under the growth-optimal policy, by value iteration over (state, position).

    `state` is a Markov summary of all that is known at each bar, and is binned by rank. Growth is taken to
    second order: w·mean − w²·variance / 2.
    """
    edges = np.unique(np.quantile(state, np.arange(1, STATES) / STATES, method="lower"))
    _, bins = np.unique(np.searchsorted(edges, state), return_inverse=True)
    moves = np.zeros((bins.max() + 1,) * 2)
    np.add.at(moves, (bins, np.roll(bins, -1)), 1)
    visits = moves.sum(axis=1, keepdims=True)
    levels = np.linspace(limits.lowest, limits.highest, LEVELS)
    gains = (np.bincount(bins, mean)[:, None] * levels - np.bincount(bins, variance)[:, None] * levels**2 / 2) / visits
    moves /= visits

    value = np.zeros_like(gains)
    for _ in range(1500):
        worth = gains + moves @ value
        buying = np.maximum.accumulate((worth - fee * levels)[:, ::-1], axis=1)[:, ::-1] + fee * levels
        selling = np.maximum.accumulate(worth + fee * levels, axis=1) - fee * levels
        value = np.maximum(buying, selling)
    # With a proportional fee the best policy is a band: buy up to one edge, sell down to the other.
    low, high = levels[(worth - fee * levels).argmax(axis=1)], levels[(worth + fee * levels).argmax(axis=1)]
    held, positions = 0.0, []
    for least, most in zip(low[bins].tolist(), high[bins].tolist(), strict=True):
        held = min(max(held, least), most)
        positions.append(held)
    return np.array(positions)[:, None]


def best_switching(mean: NDArray, fee: float) -> NDArray:
    """The best rule that holds the asset with the highest true `mean` once its excess passes a threshold.

    Long only and fully invested in one asset or in cash, which is best where Kelly's bet is far above 1.
    """
    means = np.pad(mean, ((0, 0), (0, 1)))
    thresholds = 2 * fee * np.geomspace(0.01, 1, 12)
    held = np.full((len(means) + 1, len(thresholds)), mean.shape[1])
    for bar, (row, leader) in enumerate(zip(means, means.argmax(axis=1), strict=True)):
        held[bar + 1] = np.where(row[leader] - row[held[bar]] > thresholds, leader, held[bar])
    sides = (held[1:] != held[:-1]) * ((held[1:] < mean.shape[1]) * 1 + (held[:-1] < mean.shape[1]))
    growth = np.take_along_axis(means, held[1:], axis=1).sum(axis=0) - fee * sides.sum(axis=0)
    return np.eye(means.shape[1])[held[1:, growth.argmax()], :-1]
