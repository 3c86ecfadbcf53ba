"""Few enough points for a page, whatever the number of bars."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def bars_to_draw(lines: Sequence[NDArray], most: int) -> NDArray[np.intp]:
    """The bars at which to draw all of `lines`: every one, or about `most` if there are more.

    Kept are both ends and, in each stretch of bars, every line's highest, lowest and first undefined value.
    So no trough is lost, and a bar that is drawn has the true value of every line.
    """
    bars = len(lines[0])
    if bars <= most:
        return np.arange(bars)
    length = -(-bars // max(most // (2 * len(lines)), 1))
    starts = np.arange(0, bars, length)
    kept = [np.array([0, bars - 1])]
    for line in lines:
        stretches = np.pad(line, (0, -bars % length), mode="edge").reshape(-1, length)
        lows = highs = stretches
        if (gaps := np.isnan(stretches)).any():
            lows, highs = np.where(gaps, np.inf, stretches), np.where(gaps, -np.inf, stretches)
            opening = (starts + gaps.argmax(axis=1))[gaps.any(axis=1) & ~gaps[:, 0]]
            kept += [opening - 1, opening]
        kept += [starts + lows.argmin(axis=1), starts + highs.argmax(axis=1)]
    return np.unique(np.concatenate(kept))
