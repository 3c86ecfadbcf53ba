"""The positions that a strategy must beat, for the bars from `first` on."""

import numpy as np
from numpy.typing import NDArray


def buy_and_hold(live: NDArray[np.bool_], first: int) -> NDArray:
    """Equal weights in the assets that are live at `first`, each bought at its first fill and left alone."""
    positions = np.full(live[first:].shape, np.nan)
    positions[0] = uniform(live[: first + 1], first)
    return positions


def uniform(live: NDArray[np.bool_], first: int) -> NDArray:
    """Equal weights in the live assets, rebalanced every bar."""
    return live[first:] / np.maximum(live[first:].sum(axis=1, keepdims=True), 1)
