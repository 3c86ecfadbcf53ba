"""Bad prints, alone or in runs: a leap away from the price and a like leap back, with ordinary bars all round."""

from dataclasses import dataclass

import numpy as np

from compoundrl.data.checks.series import NEARBY, Bars, Flags, Indices, Values, far_apart, volatility, volatility_near

LEAST = 0.005
"""A smaller leap is no more than a wide spread."""
LEAP, FAR, VERY_FAR = 5, 12, 32
"""Multiples of the volatility."""
LARGE = np.log(1.4)
LONGEST = 60
"""The most bars in a run. A leap that lasts longer is a split or a change of unit."""


@dataclass(frozen=True)
class Excursions:
    """Pairs of leaps of one size. Places count opens and closes: bar t opens at 2t and closes at 2t + 1."""

    first: Indices
    """The place of the first price after the first leap."""
    stop: Indices
    """The same for the second."""
    size: Values
    deviations: Values
    """The size, in multiples of the volatility."""
    back: Flags
    """Whether the second leap undoes the first. Those that repeat it show how often chance makes a pair."""


def bad_prints(bars: Bars) -> tuple[Indices, Indices]:
    """The bars whose close is a bad print, and those where only the open is."""
    pairs = _excursions(bars)
    length = (pairs.stop - pairs.first) // 2
    # A real crash and its rebound are traded through: they happen between a bar's open and its close.
    traded = (pairs.first % 2 == 1) & (pairs.stop % 2 == 1) & (bars.field("open") is not None)
    plain = (pairs.size > LARGE) & (pairs.deviations > VERY_FAR) & (length <= 10) & ~traded
    plain |= (pairs.size > np.log(3)) & (pairs.deviations > FAR)
    for least, margin in ((LEAP, 4.0), (FAR, 1.9)):
        back, on = (np.count_nonzero((pairs.deviations > least) & side) for side in (pairs.back, ~pairs.back))
        if back - on > margin * np.sqrt(back + on):
            plain |= pairs.size > 0.7 * np.median(pairs.size[(pairs.deviations > least) & pairs.back])
            plain |= pairs.deviations > least
    bad = _covered(pairs.first[plain & pairs.back], pairs.stop[plain & pairs.back])
    closes = bad[bad % 2 == 1] // 2
    return closes, closes[:0] if bars.field("open") is None else np.setdiff1d(bad // 2, closes)


def _covered(first: Indices, stop: Indices) -> Indices:
    """The places in the most and shortest runs that share no leap: the time between two runs looks like one too."""
    first, stop = first[stop.argsort()], np.sort(stop)
    earlier, best = stop.searchsorted(first), [0]
    for before, length in zip(earlier.tolist(), (stop - first).tolist(), strict=True):
        best.append(max(best[-1], best[before] + 4 * LONGEST - length))
    runs, count = [np.empty(0, np.intp)], len(first)
    while count:
        if best[count] > best[count - 1]:
            runs.append(np.arange(first[count - 1], stop[count - 1]))
            count = earlier[count - 1]
        else:
            count -= 1
    return np.sort(np.concatenate(runs))


def _excursions(bars: Bars) -> Excursions:
    places, moves = _leaps(bars)
    scale = volatility_near(bars.close, places // 2)
    keep = np.abs(moves) > 0.6 * LEAP * scale
    places, moves, scale = places[keep], moves[keep], scale[keep]
    later = np.arange(len(places))[:, None] + np.arange(1, 4)
    exists, later = later < len(places), later.clip(max=len(places) - 1)
    size, scale = np.minimum(np.abs(moves[:, None]), np.abs(moves[later])), np.maximum(scale[:, None], scale[later])
    unlike = np.abs(np.abs(moves[:, None]) - np.abs(moves[later]))
    alike = exists & (unlike < np.minimum(5 * scale, 0.5 * size)) & (places[later] - places[:, None] <= 2 * LONGEST)
    one = np.flatnonzero(alike.any(axis=1))
    pair = one, alike[one].argmax(axis=1)
    back = moves[one] * moves[later[pair]] < 0
    return Excursions(places[one], places[later[pair]], size[pair], size[pair] / scale[pair], back)


def _leaps(bars: Bars) -> tuple[Indices, Values]:
    """The places that a large move leads to, in order, and those moves."""
    close, opens = bars.close, bars.field("open")
    least = max(LEAST, 0.8 * LEAP * volatility(close)) if len(bars) > NEARBY // 2 else np.inf
    if opens is None:
        at = far_apart(close[1:], close[:-1], least) + 1
        return 2 * at + 1, np.log(close[at] / close[at - 1])
    opens = np.where(np.isnan(opens), close, opens) if np.isnan(opens).any() else opens
    gaps, bodies = far_apart(opens[1:], close[:-1], least) + 1, far_apart(close, opens, least)
    places = np.r_[2 * gaps, 2 * bodies + 1]
    moves = np.log(np.r_[opens[gaps] / close[gaps - 1], close[bodies] / opens[bodies]])
    return np.sort(places), moves[places.argsort()]
