"""Few enough points for a page, whatever the number of bars."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray


def spans(bars: int, count: int) -> NDArray[np.intp]:
    """The edges of at most `count` runs of bars, of nearly equal length."""
    return np.linspace(0, bars, min(count, bars) + 1).astype(np.intp)


def extremes(values: NDArray, count: int = 800) -> NDArray[np.intp]:
    """The bars to draw: both ends, and the extremes of each of `count` runs, so that no trough is lost."""
    kept = [0, len(values) - 1]
    for start, stop in pairwise(spans(len(values), count).tolist()):
        run = values[start:stop]
        kept += [start + run.argmin(), start + run.argmax()]
    return np.unique(kept)


def averages(values: NDArray, edges: NDArray[np.intp]) -> NDArray:
    """The mean of each run of rows."""
    return (np.add.reduceat(values, edges[:-1], axis=0, dtype=np.float64).T / np.diff(edges)).T
