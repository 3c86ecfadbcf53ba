"""From observations to an outlook: fitting the forecasts on a past, and making them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.pool.band import Outlook
from compoundrl.agents.pool.bars import held_out
from compoundrl.agents.pool.linear import HORIZONS, Linear, fit_linear
from compoundrl.agents.pool.nonlinear import Nonlinear, network_inputs
from compoundrl.agents.pool.risk import Volatility, common_correlation, drifts
from compoundrl.data.scaler import Scaler
from compoundrl.markets.history import History, Observations
from compoundrl.progress import checkpoint
from compoundrl.stats.bootstrap import t_statistic

SIGNALS = len(HORIZONS) + 1
"""The whole forecast for the next bar, the linear one further ahead, and the network's part."""
WILD = 5.0
"""Standardised returns are cut here for the regressions, so that one crash is not taken for a law."""


@dataclass(frozen=True)
class Forecaster:
    """The forecasts that a rung uses."""

    scaler: Scaler
    volatility: Volatility
    drift: NDArray[np.float32]
    linear: Linear | None = None
    nonlinear: Nonlinear | None = None

    def __call__(self, seen: Observations, bars: NDArray[np.intp]) -> Outlook:
        """The outlook at `bars`."""
        features, live = seen.features, seen.live[bars]
        scores, signals = self.scaler(features[bars]), np.zeros((*live.shape, SIGNALS), np.float32)
        if self.linear:
            signals[..., :-1] = self.linear(scores, live, features.slot[bars], features.weekday[bars])
        if self.nonlinear:
            signals[..., -1] = self.nonlinear(network_inputs(scores, live)).mean(axis=-1).reshape(live.shape)
            signals[..., 0] += signals[..., -1]
        drift = np.broadcast_to(self.drift, live.shape)
        return Outlook(drift, self.volatility(scores), signals, seen.quoted_fee[bars].astype(np.float32), live)

    def tensors(self) -> dict[str, NDArray]:
        """The forecaster as a fit stores it."""
        parts = {name: part for name in _PARTS if (part := getattr(self, name))}
        return {"drift": self.drift} | {
            f"{name}/{key}": value for name, part in parts.items() for key, value in vars(part).items()
        }

    @classmethod
    def restore(cls, tensors: Mapping[str, NDArray]) -> Self:
        """The forecaster that `tensors` stored."""
        stored = {name: kind for name, kind in _PARTS.items() if f"{name}/{fields(kind)[0].name}" in tensors}
        parts = {
            name: kind(*(tensors[f"{name}/{field.name}"] for field in fields(kind))) for name, kind in stored.items()
        }
        return cls(drift=tensors["drift"], **parts)


_PARTS: dict[str, Any] = {
    "scaler": Scaler,
    "volatility": Volatility,
    "linear": Linear,
    "nonlinear": Nonlinear,
}


@dataclass(frozen=True)
class Rung:
    """A forecaster, and how it did on the training bars."""

    name: str
    forecaster: Forecaster
    outlook: Outlook
    """For every training bar, with signals fitted without that bar's block."""
    evidence: float
    """That what this rung adds is real, in standard errors, or the odds' equivalent of them."""
    shocks: NDArray[np.float32]
    """What the outlook leaves unexplained, in units of volatility."""

    @property
    def correlation(self) -> float:
        """The assets' common correlation."""
        return common_correlation(self.shocks, self.outlook.live)


def volatility_rung(past: History) -> Rung:
    """A constant drift, and a forecast of volatility. Sizing by it gains nothing unless the drift is real."""
    scaler = past.scaler()
    model, volatility = Volatility.fit(past, scaler), np.empty(past.live.shape, np.float32)
    for _, bars in held_out(len(past), past.assets):
        volatility[bars] = model(scaler(past.features[bars]))
    drift = drifts(past.returns, volatility, past.live).astype(np.float32)
    signals = np.broadcast_to(np.float32(0), (*volatility.shape, SIGNALS))
    outlook = Outlook(
        np.broadcast_to(drift, volatility.shape),
        volatility,
        signals,
        past.quoted_fee.astype(np.float32),
        past.live,
    )
    evidence = abs(t_statistic(((past.returns - past.cash) / volatility**2 * past.live).sum(axis=1)))
    shocks = ((past.returns.astype(np.float32) - drift) / volatility).clip(-WILD, WILD) * past.live
    return Rung("volatility", Forecaster(scaler, model, drift), outlook, evidence, shocks)


def linear_rung(past: History, below: Rung) -> Rung:
    """The sparse linear forecast, on top of the rung `below`."""
    features, scaler = past.features, below.forecaster.scaler
    models, log_odds = fit_linear(past, scaler, below.shocks)
    signals = np.zeros(below.outlook.signals.shape, np.float32)
    for block, bars in held_out(len(past), past.assets):
        checkpoint(0.0)
        signals[bars, :, :-1] = models[block](
            scaler(features[bars]), past.live[bars], features.slot[bars], features.weekday[bars]
        )
    # The odds take the noise to be independent. The held-out hits need no such faith.
    hits = (signals[..., 0] * below.shocks).sum(axis=1, dtype=np.float64)
    evidence = min(float(np.sqrt(2 * max(log_odds, 0))), t_statistic(hits))
    forecaster = replace(below.forecaster, linear=models[-1])
    unexplained = (below.shocks - signals[..., 0]) * past.live
    return Rung("linear", forecaster, below.outlook._replace(signals=signals), evidence, unexplained)


def network_rung(past: History, below: Rung, seed: int) -> Rung:
    """A network's forecast on top of the rung `below`, scaled to what it delivered on bars that it never saw."""
    from compoundrl.agents.pool.nonlinear_training import fit_nonlinear  # deciding needs no optimiser

    scaler, live = below.forecaster.scaler, past.live
    networks, forecast = fit_nonlinear(past, scaler, below.shocks, seed), np.empty(live.shape, np.float32)
    for block, bars in held_out(len(past), past.assets):
        forecast[bars] = networks(network_inputs(scaler(past.features[bars]), live[bars]))[:, block].reshape(
            -1, past.assets
        )
    level = np.float32(forecast.mean(where=live, dtype=np.float64))
    forecast = (forecast - level) * live
    hits = (forecast * below.shocks).sum(axis=1, dtype=np.float64)
    slope = np.float32(np.clip(hits.sum() / (np.square(forecast).sum(dtype=np.float64) + 1e-12), 0, 2))
    signals = below.outlook.signals.copy()
    signals[..., -1] = slope * forecast
    signals[..., 0] += signals[..., -1]
    scaled = replace(networks, output=slope * networks.output, offset=slope * (networks.offset - level))
    forecaster, outlook = replace(below.forecaster, nonlinear=scaled), below.outlook._replace(signals=signals)
    return Rung("network", forecaster, outlook, t_statistic(hits), below.shocks - signals[..., -1])
