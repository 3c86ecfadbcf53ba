"""The member that is trained on the exact gradient of growth after fees: one policy, shared by all assets.

An asset's weight is an anchor, plus a tilt times its share under risk parity. The tilt is a linear function
of the asset's inputs, or a network's. No action is sampled and no return is forecast.
"""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.agent import State
from compoundrl.agents.pool.bars import moving_average, over_live
from compoundrl.agents.pool.member import SMOOTHING, WEEK, Span
from compoundrl.agents.pool.members.exact_training import LinearTilt, Reviews, weights_of
from compoundrl.agents.rules.lookback import shares
from compoundrl.agents.tensors import Tensors
from compoundrl.core.limits import Limits
from compoundrl.data.scaler import Scaler
from compoundrl.markets.history import History
from compoundrl.settings.study import Settings

HORIZONS = (1, 3, 6, 12)
"""Of the returns that are inputs, in months. They shorten in step where reviews are more often than weekly."""
WILD = 2.0
"""Inputs are cut at so many standard deviations."""
GAIN, SCEPTICISM = 0.3, 520
"""The weight that an input earns for each standard error of evidence. With so many weeks of bars it earns half."""
ROWS = 400_000
"""The newest reviews times assets that are learned from."""


class Tilt(Protocol):
    """A function of an asset's inputs at the last `memory` reviews."""

    @property
    def memory(self) -> int: ...

    def __call__(self, learned: Tensors, inputs: NDArray) -> NDArray:
        """(reviews, assets), for all but the first `memory` − 1 rows of `inputs`."""

    def train(self, reviews: Reviews, limits: Limits, gain: float, settings: Settings, earlier: Tensors) -> Tensors:
        """What it learns, where a standard error of evidence earns an input the weight `gain`."""


@dataclass(frozen=True)
class Exact:
    """See the module."""

    tilt: Tilt = field(default_factory=LinearTilt)

    def learn(self, past: Span[History], earlier: Tensors) -> Tensors:
        """See `Member`."""
        if len(past.reviews) > (most := max(ROWS // past.seen.assets, 256)):
            past = past.over(slice(int(past.reviews[-most]), len(past)))
        own, live = past.seen.features.own[past.reviews], past.lookback.live
        known = live[..., None] & ~np.isnan(own)
        # Each asset's column is measured against its own size, or a calm asset's carry would never count.
        sizes = np.sqrt(np.sum(own**2, axis=0, where=known) / known.sum(axis=0).clip(min=1))
        sizes = np.where(sizes > 0, sizes, np.inf)
        learned = {"sizes": sizes} | Scaler.fit(np.where(known, own / sizes, np.nan)[live]).tensors()
        reviews = _reviews(past, _inputs(learned, past, None))
        weeks = reviews.recency.sum() * max(past.terms.bar / past.terms.period, 1)
        gain = GAIN * weeks / (weeks + SCEPTICISM)
        return learned | dict(self.tilt.train(reviews, _unit_limits(past.settings), gain, past.settings, earlier))

    def positions(self, learned: Tensors, span: Span, state: State) -> NDArray:
        """See `Member`."""
        if not len(span.reviews):
            return span.held(np.empty((0, span.seen.assets)), state)
        before, memory = state.get("inputs"), self.tilt.memory
        inputs = _inputs(learned, span, None if before is None else before[-1])
        inputs = np.concatenate([np.zeros((memory, *inputs.shape[1:])) if before is None else before, inputs])
        state["inputs"] = inputs[-memory:]
        tilt = self.tilt(learned, inputs[1:])
        return span.held(
            span.levered(weights_of(tilt, _anchor(span), _parity(span), _unit_limits(span.settings))), state
        )


def _unit_limits(settings: Settings) -> Limits:
    """The limits on positions before they are levered."""
    highest = min(settings.highest / min(settings.gross_limit, 1), 1)
    return Limits(-highest * settings.short, highest, 1.0)


def _anchor(span: Span) -> NDArray:
    """What is held before any tilt. Low risk is worth having only to an account that can lever it."""
    return _parity(span) if span.settings.gross_limit > 1 else span.equal


def _parity(span: Span) -> NDArray:
    return shares(1 / span.lookback.volatility())


def _inputs(learned: Tensors, span: Span, before: NDArray | None) -> NDArray:
    """(reviews, assets, inputs), smoothed: two constants, then returns and the user's columns, plain and relative."""
    past, pace = span.lookback, span.terms.period / WEEK
    live, parity = past.live, _parity(span)
    signals = [past.log_return(pace * months) / np.sqrt(pace * months / span.terms.bar) for months in HORIZONS]
    own = Scaler.restore(learned)(span.seen.features.own[span.reviews] / learned["sizes"])
    scores = np.dstack([np.nan_to_num(np.dstack(signals) / past.volatility()[..., None]), own]).clip(-WILD, WILD)
    equal = np.divide(span.equal, parity, out=np.zeros(live.shape), where=parity > 0)
    inputs = np.dstack([live, equal, scores, scores - over_live(scores, live)]) * live[..., None]
    return moving_average(inputs, span.rate(pace * SMOOTHING), before)


def _reviews(past: Span[History], inputs: NDArray) -> Reviews:
    seen, bars = past.seen, past.reviews

    def summed(table: NDArray) -> NDArray:
        return np.add.reduceat(table[bars[0] :], bars - bars[0])

    cash = summed(seen.cash)
    returns = np.multiply.reduceat(1 + seen.returns[bars[0] :], bars - bars[0]) - 1 - cash
    recency = past.recency[bars - bars[0], None]
    shorting = cash + summed(seen.shorting)
    return Reviews(inputs.astype(np.float32), _anchor(past), _parity(past), returns, seen.fee[bars], shorting, recency)
