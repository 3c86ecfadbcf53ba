"""The user's columns as they come, in any unit and with gaps, as scores of the order of 1.

Arrays are (bars, columns, assets), and a score is 0 where there is no value.
"""

from dataclasses import dataclass
from functools import cache
from statistics import NormalDist
from typing import Self

import numpy as np
from numpy.typing import NDArray

CLIP = 3.0
SIGNED = 0.15
"""A column with this share of its values on each side of 0 is taken to mean something by its sign."""
QUANTILES = 1024
MEAN_SIZE = np.sqrt(2 / np.pi)
"""Of a normal score."""
FILTER_LAGS, FILTER_BARS = (1, 8), 64
"""The lags whose autocorrelations show how much of a score is noise, and the bars that its filter looks back."""
LARGEST_GAIN = 0.8
"""A filter that would keep more than this of each new value is not worth its time."""


def ranks(values: NDArray) -> NDArray[np.float32]:
    """Each asset's place among those of its bar, as a normal score. Ties share theirs, and a bar's sum to 0."""
    assets = values.shape[-1]
    rows, places = values.reshape(-1, assets), np.arange(assets, dtype=np.int32)
    cells = _argsort(rows) + assets * np.arange(len(rows))[:, None]
    ordered, is_new = rows.take(cells), np.ones(rows.shape, bool)
    counts = assets - np.isnan(ordered).sum(axis=1, dtype=np.int32)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=is_new[:, 1:])
    # Rows without ties, which are most, differ only in their count.
    sizes, size_of_row = np.unique(counts, return_inverse=True)
    scores = _normal_scores(2 * places, sizes[:, None])[size_of_row]
    if len(tied := np.flatnonzero(~is_new.all(axis=1))):
        first = np.maximum.accumulate(places * is_new[tied], axis=1)
        from_end = np.maximum.accumulate(places * np.roll(is_new[tied], -1, axis=1)[:, ::-1], axis=1)[:, ::-1]
        scores[tied] = _normal_scores(first + places[-1] - from_end, counts[tied, None])
    found = np.empty(values.size, np.float32)
    found[cells] = scores
    return found.reshape(values.shape)


def _argsort(rows: NDArray) -> NDArray[np.int64]:
    """To about eleven digits, with NaN last. Sorting values that carry their place is several times quicker."""
    keys, mask = np.fmin(rows, np.finfo(float).max, dtype=float), (1 << rows.shape[1].bit_length()) - 1
    bits = keys.view(np.int64)
    bits &= ~mask
    bits |= np.arange(rows.shape[1])
    keys.sort()
    return bits & mask


def _normal_scores(twice_ranks: NDArray[np.int32], counts: NDArray[np.int32]) -> NDArray[np.float32]:
    """Of rows in rising order, whose first `counts` values are known."""
    is_known, counts = np.arange(twice_ranks.shape[-1]) < counts, counts.clip(min=1)
    scores = _normal_quantiles().take((twice_ranks + 1) * (QUANTILES // 2) // counts, mode="clip") * is_known
    scores -= scores.sum(axis=1, keepdims=True) / counts.astype(np.float32) * is_known
    return scores * (abs(scores) > 1e-5)


@dataclass(frozen=True)
class Moments:
    """Of each column at each asset, over the bars so far."""

    sums: NDArray[np.float64]
    """(5, columns, assets): of 1, the values, their squares, and whether they are above and below 0."""

    @classmethod
    def of(cls, values: NDArray) -> Self:
        """Of these `values` alone."""
        known = np.nan_to_num(values)
        terms = ~np.isnan(values), known, known**2, known > 0, known < 0
        return cls(np.array([each.sum(axis=0) for each in terms], float))

    @property
    def is_signed(self) -> NDArray[np.bool_]:
        """By column."""
        count, _, _, above, below = self.sums.sum(axis=-1)
        return np.minimum(above, below) > SIGNED * count

    def levels(self, values: NDArray) -> NDArray[np.float32]:
        """`values` against each asset's own past, or a calm asset's carry would never count. A sign is kept."""
        count, total, squares = self.sums[:3]
        mean, mean_square = total / count.clip(min=1), squares / count.clip(min=1)
        centre = np.where(self.is_signed[:, None], 0.0, mean)
        variance = mean_square - centre**2
        deviation = np.sqrt(np.where(variance > 1e-12 * mean_square, variance, np.inf))
        found = np.divide(values - centre, deviation, out=np.empty(values.shape, np.float32), casting="same_kind")
        found[np.isnan(found)] = 0
        return found.clip(-CLIP, CLIP, out=found)


def shapes(scores: NDArray[np.float32], live: NDArray[np.bool_]) -> NDArray[np.float32]:
    """A constant, and then each of `scores`, its size and its sign, uncorrelated and of variance 1 if it is normal.

    Products of two of these make thresholds, turns, and effects that one column switches on or reverses.
    """
    signs, mean, rest = np.sign(scores), np.float32(MEAN_SIZE), np.float32(np.sqrt(1 - MEAN_SIZE**2))
    bent = (abs(scores) - mean) * abs(signs) / rest, (signs - mean * scores) / rest
    return np.concatenate([live[:, None], scores, *bent], axis=1, dtype=np.float32)


def kalman_filters(lagged: NDArray) -> tuple[NDArray, NDArray]:
    """Each score's gain and decay, were it an autoregression of order 1 plus noise. The gain is 1 for no filter.

    `lagged` is (2, `FILTER_LAGS`, scores): the sums of each times itself so many bars before, and times itself.
    """
    near, far = lagged[0] / lagged[1].clip(min=1e-30)
    lasts = (near > 0.02) & (far > 0.02)
    kept = np.where(lasts, far / near.clip(min=0.02), 1) ** (1 / (FILTER_LAGS[1] - FILTER_LAGS[0]))
    kept = kept.clip(max=1 - 1 / FILTER_BARS)
    share = np.where(lasts, near / kept, 1).clip(max=1)
    noise, news = 1 - share, share * (1 - kept**2)
    half = (news - noise * (1 - kept**2)) / 2
    error = half + np.sqrt(half**2 + news * noise)  # Riccati's equation, in the steady state
    gains = error / (error + noise)
    return np.where(gains < LARGEST_GAIN, gains, 1), kept * (1 - gains)


def filtered(values: NDArray[np.float32], gains: NDArray, decays: NDArray) -> NDArray[np.float32]:
    """The lasting part of `values`. It rests on `FILTER_BARS` bars, so it is the same wherever a stretch starts."""
    found, step = values * gains.astype(np.float32)[:, None], 1
    while step < FILTER_BARS:
        found[step:] += (decays**step).astype(np.float32)[:, None] * found[:-step]
        step *= 2
    return found


@cache
def _normal_quantiles() -> NDArray[np.float32]:
    return np.array([NormalDist().inv_cdf((place + 0.5) / QUANTILES) for place in range(QUANTILES)], np.float32)
