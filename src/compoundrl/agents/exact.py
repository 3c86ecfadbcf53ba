"""The default agent: it climbs the exact gradient of the reward after costs, with no sampled actions.

With `--network auto` the data earns capacity on a ladder: a constant position, one sized by volatility, a linear
forecast, a network. A named network trades what it learned: on position levels for one asset, and as that rung
of the ladder for several. Imports wait until they are needed, since a constant position needs no JAX.
"""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.agent import Agent, Fit, State
from compoundrl.agents.deep.options import PolicyOptions
from compoundrl.core.errors import require
from compoundrl.markets.history import History, Observations
from compoundrl.settings.fields import flag
from compoundrl.settings.study import Settings


@dataclass(frozen=True, kw_only=True)
class Exact(PolicyOptions):
    """The default agent."""

    network: Literal["auto", "linear", "mlp", "lstm"] = "auto"
    """The policy's form. `auto` lets the data earn capacity, and takes none of the other options."""

    def fit(self, past: History, settings: Settings, seed: int) -> Fit:
        """Learn from `past`."""
        if deep := self._deep(past):
            return deep.fit(past, settings, seed)
        from compoundrl.agents.pool.climb import climb, fit_named

        require(self.network != "lstm", "--network lstm takes one asset. Choose one with --symbols, or use auto.")
        for name, default in vars(replace(Exact(), network=self.network)).items():
            require(
                getattr(self, name) == default,
                f"{flag(name)} has no effect on this agent, which sets its own training. "
                "Leave it out, or name a --network for one asset.",
            )
        return climb(past, settings, seed) if self.network == "auto" else fit_named(past, self.network, settings, seed)

    def decide(
        self, fit: Fit, seen: Observations, start: int, holding: NDArray, settings: Settings, state: State
    ) -> NDArray:
        """Positions from bar `start` on."""
        if deep := self._deep(seen):
            return deep.decide(fit, seen, start, holding, settings, state)
        if "weights" in fit.tensors:
            return np.tile(fit.tensors["weights"], (len(seen) - start, 1))
        from compoundrl.agents.pool.forecast import Forecaster
        from compoundrl.agents.pool.trader import Trader

        return Trader.restore(fit.tensors).trade(partial(Forecaster.restore(fit.tensors), seen), seen, start, holding)

    def _deep(self, seen: Observations) -> Agent | None:
        if self.network == "auto" or seen.assets > 1:
            return None
        from compoundrl.agents.deep.exact import ExactAgent

        return ExactAgent(**asdict(self))
