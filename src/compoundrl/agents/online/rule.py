"""The loop that the online portfolio rules share.

A rule fits nothing ahead. It updates its weights at every close from the file's first bar on, so a decision
depends on the closes so far, and neither on the fold nor on the account. Like the published rules it is long
only, fully invested and blind to fees. One asset alone leaves nothing to choose, so there cash is the second.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.agent import Fit, State
from compoundrl.markets.history import History, Observations
from compoundrl.progress import checkpoint
from compoundrl.settings.study import Settings

BARS_BETWEEN_CHECKPOINTS = 4096


class OnlineRule(ABC):
    """An agent that is all in its `update`."""

    model: ClassVar[str]
    ignores = ("objective", "features")

    @abstractmethod
    def update(self, weights: NDArray, relatives: NDArray, live: NDArray[np.bool_], state: State) -> NDArray:
        """The next weights, from the last weights and each close over the one before.

        Both cover the assets that are `live`. What else the rule must remember goes in `state`.
        """

    def fit(self, past: History, settings: Settings, seed: int) -> Fit:
        """Nothing is learned ahead of trading."""
        unused = settings.short or settings.gross_limit > settings.bet_fraction
        return Fit(self.model, findings=[f"The {self.model} rule uses no shorts and no leverage."] * unused)

    def decide(
        self, fit: Fit, seen: Observations, start: int, holding: NDArray, settings: Settings, state: State
    ) -> NDArray:
        """The positions from bar `start` on. Without a `state`, the bars before it are gone through first."""
        close, live = seen.close, seen.live
        if seen.assets == 1:
            close, live = np.hstack([close, np.ones_like(close)]), np.hstack([live, live])
        first, current = (start, state["weights"]) if state else (0, np.zeros(0))
        weights = np.zeros(close.shape)
        changes = np.asarray(np.diff(live, axis=0, prepend=False).any(axis=1))
        held = live[first - 1] if first else np.zeros(close.shape[1], bool)
        for bar in range(first, len(close)):
            if bar % BARS_BETWEEN_CHECKPOINTS == 0:
                checkpoint(bar / len(close))
            if len(current):
                current = self.update(current, (close[bar] / close[bar - 1])[held], held, state)
            if changes[bar]:
                current, held = _relisted(current, held, live[bar]), live[bar]
            weights[bar][held] = current
        state["weights"] = current
        # Leverage is a limit and no target. What a limit per asset cuts off stays in cash.
        invested = min(settings.bet_fraction, settings.gross_limit)
        return np.minimum(weights[start:, : seen.assets] * invested, settings.highest)


def _relisted(current: NDArray, held: NDArray[np.bool_], live: NDArray[np.bool_]) -> NDArray:
    """A newcomer gets an equal share, and the assets that stay divide the rest as before."""
    weights = live / max(live.sum(), 1)
    staying = current[live[held]]
    if staying.sum() > 0:
        weights[held & live] = staying / staying.sum() * weights[held & live].sum()
    return weights[live]
