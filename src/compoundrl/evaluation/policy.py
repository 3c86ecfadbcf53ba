"""A fitted agent with the user's risk settings applied: what a fold trades, and what `signal` trades."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.agent import Agent, Fit
from compoundrl.agents.constant import constant_kelly
from compoundrl.core import books
from compoundrl.core.errors import require
from compoundrl.core.kelly import drawdown_scale, risk_aversion
from compoundrl.markets.history import History, Observations
from compoundrl.settings.study import Settings


@dataclass(frozen=True)
class Policy:
    """All that was learned from the bars before some bar."""

    fit: Fit
    scale: float
    """The share of the learned bet that is traded, after fractional Kelly and the drawdown limit."""
    constant: list[float]
    """The constant baseline's weights, from the same bars."""

    @classmethod
    def learn(cls, agent: Agent, history: History, bar: int, settings: Settings) -> Self:
        """Fit `agent` on what the bars before `bar` show."""
        past = history.past(bar)
        fit = agent.fit(past, settings, settings.seed)
        policy = cls(replace(fit, validation=None), 1.0, constant_kelly(past, settings).tolist())
        scale = settings.kelly_fraction
        if settings.drawdown_limit is not None:
            returns = fit.validation
            if returns is None:
                returns = past.net_returns(policy.decide(agent, past.observed(len(past)), 0, None, settings))
            # The limit holds for the true mean. Assume that the estimate was a standard error too kind.
            returns = returns - returns.std() / np.sqrt(len(returns))
            limit = settings.drawdown_limit, settings.drawdown_probability
            scale = min(scale, drawdown_scale(returns, None, *limit))
            if fit.model != "constant":
                # A bet that varies must keep to the limit in its weak spells too, not only on average.
                scale = min(scale, 2 / (1 + risk_aversion(*limit)))
        return replace(policy, scale=scale)

    def decide(
        self, agent: Agent, seen: Observations, start: int, ordered: NDArray | None, settings: Settings
    ) -> NDArray[np.float64]:
        """Positions from bar `start` on, for an account whose last order was `ordered` (None for cash)."""
        shape = (len(seen) - start, seen.assets)
        if not self.scale:
            return np.zeros(shape)
        ordered = np.zeros(seen.assets) if ordered is None else ordered / self.scale
        positions = np.asarray(
            agent.decide(self.fit, seen, start, books.drift(ordered, seen.since_fill[start]), settings), float
        )
        require(positions.shape == shape, f"The agent's positions have the shape {positions.shape}, not {shape}.")
        require(
            np.isfinite(positions).all(),
            "The agent's positions are not all finite. Its training may have diverged.",
        )
        positions = positions.clip(settings.lowest, settings.highest) * seen.live[start:]
        excess = books.over_assets(abs(positions)) / settings.gross_limit
        return positions * (self.scale / np.maximum(excess, 1)) + 0.0
