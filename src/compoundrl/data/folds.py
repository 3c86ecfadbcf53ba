"""Walk-forward folds."""

from itertools import pairwise

import numpy as np
import pandas as pd

from compoundrl.core.errors import require

LEAST_BARS = 100


def walk_forward(time: pd.Index, folds: int, first: int | None = None) -> list[range]:
    """The bars that each fold trades. Each learns from the bars before its own:

    fold 1   ==========##
    fold 2   ============##
    fold 3   ==============##
    ...

    They start at bar `first`, or else half way.
    """
    needed = max(LEAST_BARS, 10 * folds)
    require(
        len(time) >= needed,
        f"There are {len(time)} rows of prices, and a study in {folds} folds needs at least {needed}. "
        "Give a longer file; a verdict takes thousands to mean much.",
    )
    start = time.searchsorted(time[len(time) // 2 if first is None else first])
    found = folds_from(time, folds, int(start))
    require(
        first is not None or found[0].start >= LEAST_BARS // 2,
        "Too many rows share one time stamp to split them by time. Check the time column.",
    )
    return found


def folds_from(time: pd.Index, folds: int, first: int) -> list[range]:
    """The bars from `first` on in up to `folds` equal parts."""
    starts = np.linspace(first, len(time), folds + 1).astype(int)[:-1]
    # Ticks that share a stamp stay together, since a positions file can name a bar only by its stamp.
    edges = [*np.unique(time.searchsorted(time[starts]).clip(min=first)).tolist(), len(time)]
    return [range(start, stop) for start, stop in pairwise(edges)]
