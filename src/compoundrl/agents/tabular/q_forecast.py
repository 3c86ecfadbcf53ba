"""Forecasts of a return and of its size, which use a feature only where the training bars give evidence."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from itertools import permutations
from typing import Self

import numpy as np
from numpy.typing import NDArray

from compoundrl.data.features import SLOTS, VOLATILITY_HALF_LIVES, Features
from compoundrl.data.scaler import Scaler
from compoundrl.markets.history import History

EVIDENCE = 3.0
"""The standard errors by which an input must improve a forecast."""
PAIRED = 6
"""Among this many of the user's columns, one may also say which way another one points."""
VOLATILITIES = [f"volatility_{bars}" for bars in VOLATILITY_HALF_LIVES]
BLOCK = 4096
"""Bars worked on at a time, so that they stay in the processor's cache."""


@dataclass(frozen=True)
class Forecast:
    """Each set of weights starts with its constant."""

    scaler: Scaler
    size_weights: NDArray[np.float64]
    return_weights: NDArray[np.float64]
    by_slot: NDArray[np.float64]
    """What each half hour of the day adds to the return."""

    @classmethod
    def fit(cls, past: History) -> Self:
        """From one asset's training bars."""
        scaler, returns = past.scaler(), past.returns[:, 0]
        volatilities, inputs = _inputs(past.features, scaler)
        size_weights = _stepwise(volatilities, np.abs(returns), np.ones(len(past)))
        size = _size(volatilities, size_weights)
        return_weights = _stepwise(inputs, returns, size)
        left = returns - _weighted(inputs, return_weights)
        return cls(scaler, size_weights, return_weights, credible_means(past.features.slot, left, size, SLOTS))

    def __call__(self, features: Features) -> tuple[NDArray, NDArray]:
        """Each bar's forecast return, and forecast absolute return."""
        mean, size = self.by_slot[features.slot], np.empty(len(features))
        for bars in _blocks(len(features)):
            volatilities, inputs = _inputs(features.cut(bars), self.scaler)
            mean[bars] += _weighted(inputs, self.return_weights)
            size[bars] = _size(volatilities, self.size_weights)
        return mean, size

    def used(self, features: Features) -> list[str]:
        """What the forecasts depend on."""
        names = features.names
        inputs = [*VOLATILITIES, *names, *(f"{names[a]} × sign of {names[b]}" for a, b in _pairs(features))]
        weights = [*self.size_weights[1:], *self.return_weights[1:], self.by_slot.any()]
        return sorted({name for name, weight in zip([*inputs, "time of day"], weights, strict=True) if weight})

    def tensors(self) -> dict[str, NDArray]:
        """The forecast as a fit stores it."""
        return self.scaler.tensors() | {f"forecast/{f.name}": getattr(self, f.name) for f in fields(self)[1:]}

    @classmethod
    def restore(cls, tensors: Mapping[str, NDArray]) -> Self:
        """The forecast that `tensors` stored."""
        return cls(Scaler.restore(tensors), *(tensors[f"forecast/{f.name}"] for f in fields(cls)[1:]))


def credible_means(groups: NDArray, values: NDArray, size: NDArray, count: int) -> NDArray[np.float64]:
    """Each group's mean, shrunk to 0 as far as chance explains them all. A value weighs 1 / `size`²."""
    weights, sums = (np.bincount(groups, part / size**2, count) for part in (1, values))
    means = np.divide(sums, weights, out=np.zeros(count), where=weights > 0)
    seen, noise = np.count_nonzero(weights), np.mean((values / size) ** 2)
    # Chance alone gives a chi-squared of `seen`, give or take the root of twice that.
    found, by_chance = means @ sums, noise * (seen + 2 * np.sqrt(2 * seen))
    return means * (1 - noise * seen / found) if found > by_chance else np.zeros(count)


def _pairs(features: Features) -> list[tuple[int, int]]:
    own = range(features.built_in.shape[-1], len(features.names))
    return list(permutations(own[:PAIRED], 2))


def _inputs(features: Features, scaler: Scaler) -> tuple[NDArray, NDArray]:
    """Recent volatilities; and the features as standard scores, followed by their pairs."""
    rows = features[:][:, 0]
    volatilities = np.exp(rows[:, [features.names.index(name) for name in VOLATILITIES]].astype(float))
    scores = scaler(rows)
    return volatilities, np.column_stack([scores, *(scores[:, a] * np.sign(scores[:, b]) for a, b in _pairs(features))])


def _weighted(inputs: NDArray, weights: NDArray) -> NDArray[np.float64]:
    # Column by column, so that a bar's sum does not depend on how many bars come with it.
    terms = (weights[1 + column] * inputs[:, column] for column in np.flatnonzero(weights[1:]))
    return sum(terms, np.full(len(inputs), weights[0]))


def _size(volatilities: NDArray, weights: NDArray) -> NDArray[np.float64]:
    """Kept from zero, where a few quiet bars would outweigh all the others."""
    return np.maximum(_weighted(volatilities, weights), 0.1 * volatilities[:, -1])


def _stepwise(inputs: NDArray, target: NDArray, size: NDArray) -> NDArray[np.float64]:
    """Weighted least squares on a constant, and then on each best input that has the evidence."""
    design, target = np.empty((len(inputs), 1 + inputs.shape[1])), target / size
    design[:, 0], design[:, 1:] = 1, inputs
    design /= size[:, None]
    gram, moments, chosen = design.T @ design, target @ design, [0]
    while True:
        weights, inverse = np.zeros(len(gram)), np.linalg.pinv(gram[np.ix_(chosen, chosen)])
        weights[chosen] = inverse @ moments[chosen]
        residual = target - design @ weights
        fresh = np.eye(len(gram))  # design @ fresh is what each input has that the chosen ones lack
        fresh[chosen] -= inverse @ gram[chosen]
        is_new = np.diag(fresh.T @ gram @ fresh) > 1e-8 * np.diag(gram)
        # Each input gets its own standard error, which a few wild bars widen. The floor is above rounding.
        parts = (design[bars] * residual[bars, None] for bars in _blocks(len(design)))
        spread = sum((part.T @ part for part in parts), np.zeros_like(gram))
        variances = np.maximum(np.diag(fresh.T @ spread @ fresh), 1e-12 * np.diag(spread) + 1e-300)
        evidence = is_new * np.abs(residual @ design @ fresh) / np.sqrt(variances)
        if evidence.max() < EVIDENCE or residual @ residual <= 1e-16 * (target @ target):
            return weights
        chosen.append(int(evidence.argmax()))


def _blocks(bars: int) -> Iterator[slice]:
    return (slice(first, first + BLOCK) for first in range(0, bars, BLOCK))
