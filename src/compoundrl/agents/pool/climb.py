"""Choosing the highest rung that the training bars have earned."""

from collections.abc import Iterator
from dataclasses import replace

import jax
import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.agent import Fit
from compoundrl.agents.constant import all_in, constant_kelly
from compoundrl.agents.pool.allocation import Terms
from compoundrl.agents.pool.band import Scales
from compoundrl.agents.pool.band_training import fit_bands
from compoundrl.agents.pool.forecast import Rung, linear_rung, network_rung, volatility_rung
from compoundrl.agents.pool.trader import Trader
from compoundrl.core.objective import reward
from compoundrl.markets.history import History
from compoundrl.settings.study import Settings
from compoundrl.stats.bootstrap import block_sums

EVIDENCE = {"volatility": 2.5, "linear": 2.5, "network": 3.0}
"""Standard errors that a rung's forecast needs before a policy is trained on it."""
NETWORK_ROWS = 2000
"""With fewer rows than this no network could show such evidence, so none is trained."""
MATERIAL, PROVEN, SHORTFALL = 0.4, 1.0, 2.0
"""In standard errors: the gain that a rung must promise; then what it must deliver, or else how near to it."""


def climb(past: History, settings: Settings, seed: int) -> Fit:
    """The highest rung that beats the constant position on held-out forecasts, or else that position."""
    weights = constant_kelly(past, settings) if settings.objective == "compound" else all_in(past, settings)
    constant = weights * past.live
    evidence: dict[str, dict[str, float]] = {}
    rungs = list(_rungs(past, settings, seed, evidence))
    for rung in reversed(rungs):
        fit, positions = _trained(past, rung, settings, seed)
        promised, delivered = _gains(past, rung, positions, constant, settings)
        evidence[rung.name] |= {"promised_gain": promised.mean(), "delivered_gain": delivered.mean()}
        # For one asset, betting less in wild spells is right on theory, and too small a gain for luck to confirm.
        on_theory = rung.name == "volatility" and past.assets == 1
        if _pays(promised, delivered) and (on_theory or delivered.sum() > 0):
            return replace(fit, details={"rungs": evidence})
    return Fit("constant", {"weights": weights}, details={"rungs": evidence}, validation=past.net_returns(constant))


def fit_named(past: History, network: str, settings: Settings, seed: int) -> Fit:
    """The linear rung, or the network's, whatever the evidence."""
    rung = linear_rung(past, volatility_rung(past))
    return _trained(past, network_rung(past, rung, seed) if network == "mlp" else rung, settings, seed)[0]


def _rungs(past: History, settings: Settings, seed: int, record: dict[str, dict[str, float]]) -> Iterator[Rung]:
    """The rungs whose forecasts have enough evidence, lowest first. Each one's goes on `record`."""

    def is_earned(rung: Rung) -> bool:
        record[rung.name] = {"evidence": rung.evidence}
        return rung.evidence > EVIDENCE[rung.name]

    if not past.returns[past.live].any():
        return
    below = volatility_rung(past)
    if settings.objective == "compound" and is_earned(below):
        yield below
    if is_earned(linear := linear_rung(past, below)):
        yield (below := linear)
    if past.live.sum() >= NETWORK_ROWS and is_earned(network := network_rung(past, below, seed)):
        yield network


def _trained(past: History, rung: Rung, settings: Settings, seed: int) -> tuple[Fit, NDArray]:
    """The policy for `rung`, and its positions on the training bars."""
    borrowing = past.borrowing.mean()
    long_rate = max(past.cash.mean(), borrowing * (settings.gross_limit > 1))
    terms = Terms(
        *np.array(
            [settings.lowest, settings.highest, settings.gross_limit, long_rate, borrowing, rung.correlation],
            np.float32,
        )
    )
    scales = _scales(rung, settings)
    networks, curves = fit_bands(past, rung.outlook, scales, terms, settings, seed)
    trader = Trader(networks, scales, terms)
    positions = trader.trade(
        lambda bars: jax.tree.map(lambda part: part[bars], rung.outlook), past, 0, np.zeros(past.assets)
    )
    tensors = rung.forecaster.tensors() | trader.tensors()
    return Fit(rung.name, tensors, curves, validation=past.net_returns(positions)), positions


def _scales(rung: Rung, settings: Settings) -> Scales:
    outlook, live = rung.outlook, rung.outlook.live
    mean, variance = outlook.mean, outlook.volatility**2
    aversion = 1.0 if settings.objective == "compound" else 0.02
    bets = (mean / variance).clip(settings.lowest, settings.highest)[:-1]
    churn = (np.diff(mean, axis=0) - aversion * np.diff(variance, axis=0) * bets) / outlook.volatility[1:]

    def size(values: NDArray, where: NDArray) -> float:
        return float(np.sqrt(np.mean(np.square(values), where=where, dtype=np.float64))) + 1e-6

    typical = np.exp(np.mean(np.log(outlook.volatility), where=live, dtype=np.float64))
    return Scales(
        *np.array([typical, size(mean / outlook.volatility, live), size(churn, live[1:]), aversion], np.float32)
    )


def _gains(
    past: History, rung: Rung, positions: NDArray, constant: NDArray, settings: Settings
) -> tuple[NDArray, NDArray]:
    """Each bar's gain in reward over the constant position: as the forecast promises, and as it came."""
    mirrored = replace(past, returns=2 * rung.outlook.mean - past.returns)
    delivered, reflected = (
        reward(1 + bars.net_returns(positions), settings.objective, np)
        - reward(1 + bars.net_returns(constant), settings.objective, np)
        for bars in (past, mirrored)
    )
    return (delivered + reflected) / 2, delivered


def _errors(gains: NDArray, delivered: NDArray) -> float:
    """The sum of `gains`, in standard errors of the sum that was `delivered`."""
    sums = block_sums(delivered)
    return float(gains.sum() / (sums.std() * np.sqrt(len(sums)) + 1e-12))


def _pays(promised: NDArray, delivered: NDArray) -> bool:
    """Whether a material gain was promised and came, and has not turned into a telling loss of late."""

    def came(bars: slice, enough: float) -> bool:
        gain, promise = (_errors(gains[bars], delivered[bars]) for gains in (delivered, promised))
        return gain > min(enough, promise - SHORTFALL)

    latest = slice(-len(promised) // 4, None)
    return _errors(promised, delivered) > MATERIAL and came(slice(None), PROVEN) and came(latest, 0)
