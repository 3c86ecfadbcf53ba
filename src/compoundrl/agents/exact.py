"""The default agent: it climbs the exact gradient of the reward after costs, with no sampled actions.

With `--network auto` the data earns capacity on a ladder: a constant position, one sized by volatility, a linear
forecast, a network. A named network trades what it learned: on position levels for one asset, and as that rung
of the ladder for several. Imports wait until they are needed, since a constant position needs no JAX.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.agent import Fit
from compoundrl.core.errors import require
from compoundrl.markets.history import History, Observations
from compoundrl.settings.learning import Learning
from compoundrl.settings.study import Settings


def fit(past: History, settings: Settings, seed: int) -> Fit:
    """Learn from `past`."""
    if _on_levels(past, settings):
        from compoundrl.agents.deep import exact as exact_levels

        return exact_levels.fit(past, settings, seed)
    from compoundrl.agents.pool.climb import climb, fit_named

    require(settings.network != "lstm", "--network lstm takes one asset. Choose one with --symbols, or use auto.")
    for name, default in vars(Learning()).items():
        require(
            getattr(settings, name) == default,
            f"--{name.replace('_', '-')} has no effect on this agent, which sets its own training. "
            "Leave it out, or name a --network for one asset.",
        )
    return (climb if settings.network == "auto" else fit_named)(past, settings, seed)


def decide(fit: Fit, seen: Observations, start: int, holding: NDArray, settings: Settings) -> NDArray:
    """Positions from bar `start` on."""
    if _on_levels(seen, settings):
        from compoundrl.agents.deep import exact as exact_levels

        return exact_levels.decide(fit, seen, start, holding, settings)
    if fit.model == "constant":
        return np.tile(fit.tensors["weights"], (len(seen) - start, 1))
    from compoundrl.agents.pool.forecast import Forecaster
    from compoundrl.agents.pool.trader import Trader

    return Trader.restore(fit.tensors).trade(partial(Forecaster.restore(fit.tensors), seen), seen, start, holding)


def _on_levels(seen: Observations, settings: Settings) -> bool:
    return settings.network != "auto" and seen.assets == 1
