"""What remains of a finding once it is known to be the best of many."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from compoundrl.stats.bootstrap import RESAMPLES, ROUNDING, null_scores, p_values, share_as_high, standard_error

BATCH = 128
"""Series whose resamples are held at once."""


def step_down(sums: Sequence[NDArray]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """For each series of block sums: its own p-value, and the lowest level at which StepM finds its mean above zero.

    The chance that any series without a true mean above zero gets a corrected 0.05 or less is at most 5%, however
    many there are and however alike. This is Romano and Wolf's step-down, on the resamples of a single test.
    Series of different lengths meet different draws, so they count as independent.
    """
    lengths = np.array([len(one) for one in sums])
    scores, varies = np.empty(len(sums)), np.empty(len(sums), bool)
    for length in np.unique(lengths):
        alike = np.flatnonzero(lengths == length).tolist()
        stacked = np.array([sums[index] for index in alike])
        errors = standard_error(stacked)
        scores[alike], varies[alike] = stacked.sum(axis=1) / (errors + ROUNDING), errors >= ROUNDING
    order = np.argsort(scores, kind="stable")
    alone, steps, highest = np.empty(len(sums)), np.zeros(len(sums)), np.full(RESAMPLES, -np.inf)
    for (length, _), places in groupby(range(len(sums)), lambda place: (lengths[order[place]], place // BATCH)):
        batch = order[list(places)]
        stacked = np.array([sums[index] for index in batch])
        null = null_scores(stacked)
        alone[batch] = p_values(stacked, null)
        # As in Hansen's SPA test, a hopeless series keeps its deficit, so that adding it costs the others nothing.
        hopeless = -np.sqrt(2 * np.log(np.log(length)))
        for row, index in zip(null, batch, strict=True):
            if varies[index]:
                np.maximum(highest, row + scores[index] if scores[index] < hopeless else row, out=highest)
            row[:] = highest
        steps[batch] = share_as_high(null, scores[batch]) * varies[batch]
    steps[order[::-1]] = np.maximum.accumulate(steps[order[::-1]])
    return alone, np.maximum(alone, steps * varies)
