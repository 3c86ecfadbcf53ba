"""Fixed weights."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.agent import Fit, State
from compoundrl.core import books
from compoundrl.core.errors import require
from compoundrl.markets.history import History, Observations
from compoundrl.settings.mix import WEIGHTED, mix_of
from compoundrl.settings.study import Settings


@dataclass(frozen=True, kw_only=True)
class Fixed:
    """Holds the same fractions of equity at every bar."""

    weights: tuple[str, ...] = ()
    """By symbol, as SPY=0.6,TLT=0.4, or a number for each asset in turn. Default: equal, up to the limits."""

    ignores = ("objective", "features")
    learns = False

    def fit(self, past: History, settings: Settings, seed: int) -> Fit:
        """Nothing is learned. Weights that the limits would change are refused."""
        if self.weights:
            weights, given = self._by_asset(past), f"--weights is {','.join(self.weights)}."
            gross, largest = abs(weights).sum(), abs(weights).max()
            require(weights.min() >= 0 or settings.short, f"{given} A negative weight needs --short.")
            require(gross <= settings.gross_limit + 1e-9, f"{given} That needs --max-leverage {gross:g}.")
            require(largest <= settings.highest + 1e-9, f"{given} That needs --max-weight {largest:g}.")
        return Fit("fixed weights")

    def decide(
        self, fit: Fit, seen: Observations, start: int, holding: NDArray, settings: Settings, state: State
    ) -> NDArray:
        """The weights. That of an asset without prices stays in cash, unless they are equal."""
        live = seen.live[start:]
        return live * (self._by_asset(seen) if self.weights else settings.gross_limit / books.over_assets(live).clip(1))

    def _by_asset(self, seen: Observations) -> NDArray:
        parts, symbols = self.weights, seen.prices.symbols
        if all(WEIGHTED.fullmatch(f"={part}") and "=" not in part and part not in symbols for part in parts):
            require(
                len(parts) == len(symbols),
                f"--weights is {','.join(parts)}, for {len(symbols)} assets. Give each a number, or name them.",
            )
            parts = tuple(f"{symbol}={part}" for symbol, part in zip(symbols, parts, strict=True))
        return np.array(mix_of(parts, "weights").weights(symbols))
