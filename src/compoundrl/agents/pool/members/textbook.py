"""The members that follow a textbook rule."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.agent import State
from compoundrl.agents.pool.bars import moving_average
from compoundrl.agents.pool.member import SMOOTHING, Span
from compoundrl.agents.rules.lookback import shares
from compoundrl.agents.rules.monthly import MonthlyRule
from compoundrl.agents.tensors import Tensors
from compoundrl.markets.history import History


@dataclass(frozen=True)
class Textbook:
    """The mean of some rules, which it moves towards a little at each review and not all at once each month."""

    rules: Sequence[MonthlyRule]
    spreads_risk: bool
    """Whether assets that move alike share one bet."""
    smoothing: float = SMOOTHING

    def learn(self, past: Span[History], earlier: Tensors) -> Tensors:
        """A rule learns nothing."""
        return {}

    def positions(self, learned: Tensors, span: Span, state: State) -> NDArray:
        """See `Member`. Until the prices are long enough for any rule, it holds equal weights."""
        past = span.lookback
        weights = np.sum([rule.weights(past, short=True) for rule in self.rules], axis=0)
        if self.spreads_risk:
            volatility = past.volatility()
            weights = span.correlation.spread(weights * np.nan_to_num(volatility, posinf=0.0)) / volatility
        weights = np.where(np.any(weights, axis=1, keepdims=True), shares(weights), span.equal)
        weights = weights if span.settings.short else weights.clip(min=0)
        weights = moving_average(weights, span.rate(self.smoothing), state.get("smoothed"))
        if len(weights):
            state["smoothed"] = weights[-1]
        return span.held(span.levered(weights), state)
