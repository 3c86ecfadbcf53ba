"""Standardising features by what the training bars showed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

LIMIT = 8.0
"""Standard scores are cut here, so that one wild value cannot dominate a fit or a decision."""


@dataclass(frozen=True)
class Scaler:
    """Each feature's mean and sample deviation in training."""

    mean: NDArray[np.float64]
    deviation: NDArray[np.float64]
    """Infinite for a feature that never varied, which then stays 0 whatever it does later."""

    @classmethod
    def fit(cls, rows: NDArray[np.floating]) -> Self:
        """From training rows of shape (rows, features), in which NaN is a missing value."""
        missing, values = np.isnan(rows), rows.astype(np.float64)
        count = len(rows) - (missing.sum(axis=0) if missing.any() else 0)
        values[missing] = 0
        mean = values.sum(axis=0) / np.maximum(count, 1)
        values -= mean
        values[missing] = 0
        deviation = np.sqrt(np.einsum("rf,rf->f", values, values) / np.maximum(count - 1, 1))
        return cls(mean, np.where(deviation > 1e-13 * np.abs(mean), deviation, np.inf))

    def __call__(self, features: NDArray[np.floating]) -> NDArray[np.float32]:
        """Standard scores; a missing value scores 0."""
        scores = features - self.mean.astype(features.dtype)
        scores /= self.deviation.astype(features.dtype)
        scores[np.isnan(scores)] = 0
        return np.clip(scores, -LIMIT, LIMIT, out=scores).astype(np.float32, copy=False)

    def tensors(self) -> dict[str, NDArray]:
        """The scaler as a fit stores it."""
        return {"scaler/mean": self.mean, "scaler/deviation": self.deviation}

    @classmethod
    def restore(cls, tensors: Mapping[str, NDArray]) -> Self:
        """The scaler that `tensors` stored."""
        return cls(tensors["scaler/mean"], tensors["scaler/deviation"])
