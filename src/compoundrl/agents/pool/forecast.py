"""The forecast of each asset's next return and of its volatility."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.pool.bars import chunks
from compoundrl.agents.pool.linear import Linear, pairs
from compoundrl.agents.pool.risk import Volatility, common_correlation, drifts
from compoundrl.agents.tensors import Tensors, prefixed, restored
from compoundrl.data.features import Features
from compoundrl.data.scaler import Scaler
from compoundrl.markets.history import History

WILD = 5.0
"""Standardised returns are cut here for the regression, so that one crash is not taken for a law."""
TRACE, VOLATILITY_TRACE = 0.005, 0.05
"""A standard deviation of an input that moves the forecasts by less than these shares of volatility is a trace."""


class Outlook(NamedTuple):
    """The next return's mean and standard deviation, each (bars, assets)."""

    mean: NDArray
    volatility: NDArray


@dataclass(frozen=True)
class Forecaster:
    """Each asset's drift, plus its volatility times a linear forecast."""

    scaler: Scaler
    volatility: Volatility
    linear: Linear
    drift: NDArray
    correlation: float
    """The assets' average one."""
    chance: float
    """That the linear forecast has found anything real."""

    @classmethod
    def fit(cls, past: History, weights: NDArray) -> Self:
        """From `past`, in which each bar has one of `weights`."""
        scaler = past.scaler()
        model, volatility = Volatility.fit(past, scaler), np.empty(past.live.shape, np.float32)
        for bars in chunks(slice(0, len(past)), past.assets):
            volatility[bars] = model(scaler(past.features[bars]))
        drift = drifts(past.returns, volatility, past.live * weights[:, None])
        shocks = ((past.returns - drift).astype(np.float32) / volatility).clip(-WILD, WILD) * past.live
        linear, chance = Linear.fit(past, scaler, shocks, weights)
        return cls(scaler, model, linear, drift, common_correlation(shocks, past.live), chance)

    def __call__(self, features: Features, live: NDArray[np.bool_]) -> Outlook:
        """The outlook at each bar of `features`."""
        outlook = Outlook(np.empty(live.shape), np.empty(live.shape))
        for bars in chunks(slice(0, len(live)), live.shape[1]):
            # In float64, where how a product is summed, which depends on the number of bars, changes no order.
            scores = self.scaler(features[bars]).astype(np.float64)
            outlook.volatility[bars] = volatility = self.volatility(scores)
            outlook.mean[bars] = self.drift + volatility * self.linear(features.cut(bars), scores, live[bars])
        return outlook

    def used(self, features: Features) -> list[str]:
        """What the forecasts depend on, by more than a trace."""
        names = features.names
        inputs = [*names, *(f"{names[first]} × sign of {names[second]}" for first, second in pairs(features))]
        sizes = abs(self.linear.market) + abs(self.linear.relative)
        sizes[: len(names)] += abs(self.volatility.weights).sum(axis=0) * TRACE / VOLATILITY_TRACE
        named = zip([*inputs, "time of day or week"], [*sizes, self.linear.calendar.std()], strict=True)
        return sorted(name for name, size in named if size > TRACE)

    def tensors(self) -> dict[str, NDArray]:
        """The forecaster as a fit stores it."""
        parts = prefixed("volatility", vars(self.volatility)) | prefixed("linear", vars(self.linear))
        numbers = {"drift": self.drift, "correlation": np.array(self.correlation), "chance": np.array(self.chance)}
        return parts | self.scaler.tensors() | numbers

    @classmethod
    def restore(cls, tensors: Tensors) -> Self:
        """The forecaster that `tensors` stored."""
        parts = restored(Volatility, "volatility", tensors), restored(Linear, "linear", tensors)
        return cls(
            Scaler.restore(tensors), *parts, tensors["drift"], float(tensors["correlation"]), float(tensors["chance"])
        )
