"""The positions that a strategy must beat, for the bars from `first` on."""

import numpy as np
from numpy.typing import NDArray

from compoundrl.markets.venue import Venue


def buy_and_hold(venue: Venue, live: NDArray[np.bool_], first: int) -> NDArray:
    """Equal weights in the assets that are live at `first`, each bought at its first fill and left alone."""
    positions = np.full(live[first:].shape, np.nan)
    positions[0] = 0
    positions[venue.tradable[first:].argmax(axis=0), np.arange(live.shape[1])] = live[first] / max(
        live[first].sum(), 1
    )
    return positions


def uniform(live: NDArray[np.bool_], first: int) -> NDArray:
    """Equal weights in the live assets, rebalanced every bar."""
    return live[first:] / np.maximum(live[first:].sum(axis=1, keepdims=True), 1)
