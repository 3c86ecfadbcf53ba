"""A regression that believes in few effects, and averages over which ones they are.

It is a sum of single effects (Wang, Sarkar, Carbonetto and Stephens, 2020), where a candidate effect may be a
group of columns. Among features that are nearly alike, as returns over neighbouring horizons are, it blends
where a lasso would pick one, and with no evidence it shrinks to nothing.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Family: TypeAlias = tuple[NDArray, Sequence[NDArray]]
"""Candidates that share one prior weight: single directions, (columns, count), and groups of column numbers."""

EFFECTS, SWEEPS = 6, 4
DEATH = 0.1
"""The prior odds that an effect has died within the bars that are watched."""
SIZES = np.array([0.01, 0.02, 0.04, 0.08, 0.16, 0.4, 1.0])
"""The prior on an effect's size: the deviation of its forecast over that of the noise."""


def sparse_regression(
    gram: NDArray, moment: NDArray, noise: float, rows: float, families: Sequence[Family]
) -> tuple[NDArray, float]:
    """The posterior mean of the weights, given XᵀX and Xᵀy, and the chance that there is any effect."""
    if noise < 1e-12:
        return np.zeros(len(gram)), 0.0
    directions, candidate, log_prior = _candidates(gram, rows, families)
    if not len(log_prior):
        return np.zeros(len(gram)), 0.0
    kept, prior = effect_priors(rows, np.bincount(candidate)[:, None])
    prior = prior + log_prior[:, None]
    effects, any_effect = np.zeros((EFFECTS, len(gram))), 0.0
    for index in list(range(EFFECTS)) * SWEEPS:
        effects[index] = 0
        scores = (moment - gram @ effects.sum(axis=0)) @ directions
        evidence = prior + kept * np.bincount(candidate, scores**2 / noise)[:, None] / 2
        # One effect is as likely as none, and each further one less so.
        chances = posterior(evidence, 1 + 2 * index)
        any_effect = max(any_effect, float(chances.sum()))
        effects[index] = directions @ (scores * (chances * kept).sum(axis=1)[candidate])
    return effects.sum(axis=0), any_effect


def effect_priors(rows: float, dimensions: NDArray | int) -> tuple[NDArray, NDArray]:
    """For each size: the share of an estimate that is kept, and the log of prior times Bayes factor at t = 0."""
    spread = rows * SIZES**2 / dimensions
    return spread / (1 + spread), -np.log(len(SIZES)) - dimensions / 2 * np.log1p(spread)


def posterior(evidence: NDArray, against: float) -> NDArray:
    """The chance of each candidate, from the log of its prior times its Bayes factor, and the prior `against` any."""
    highest = max(float(evidence.max()), 0.0)
    odds = np.exp(evidence - highest)
    return odds / (odds.sum() + against * np.exp(-highest))


def _candidates(gram: NDArray, rows: float, families: Sequence[Family]) -> tuple[NDArray, NDArray, NDArray]:
    """Directions that are orthonormal in the data within each candidate, their candidates, and its log prior."""
    least = 1e-4 * rows
    directions, sizes, priors = [np.zeros((len(gram), 0))], [], []
    for singles, groups in families:
        norms = np.einsum("pc,pc->c", singles, gram @ singles)
        directions.append(singles[:, norms > least] / np.sqrt(norms[norms > least]))
        found = [1] * directions[-1].shape[1]
        for columns in groups:
            values, vectors = np.linalg.eigh(gram[np.ix_(columns, columns)])
            if (real := values > least).any():
                directions.append(np.eye(len(gram))[:, columns] @ (vectors[:, real] / np.sqrt(values[real])))
                found.append(int(real.sum()))
        sizes += found
        priors += [1 / max(len(found), 1)] * len(found)
    return (
        np.hstack(directions),
        np.repeat(np.arange(len(sizes)), sizes),
        np.log(np.array(priors) / (sum(priors) or 1)),
    )


def still_holds(forecasts: NDArray, outcomes: NDArray) -> float:
    """The chance that `forecasts` of the newest `outcomes`, both (bars, series), have not died at one of these bars.

    A regression on years of bars is slow to notice. This sets the forecasts against zero from each bar on.
    """
    promised, delivered = np.vecdot(forecasts, forecasts), np.vecdot(forecasts, outcomes)
    noise = np.square(delivered - promised).sum() / (promised.sum() + 1e-300) + 1e-300
    evidence = np.cumsum((promised / 2 - delivered)[::-1]) / noise
    return float(np.exp(-np.logaddexp(0, np.logaddexp.reduce(evidence) + np.log(DEATH / len(evidence)))))
