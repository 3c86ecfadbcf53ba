"""Batches of training episodes from a history. A portfolio's assets lie side by side, each as an episode of its own."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from compoundrl.core.books import Total, Values, alone, interest
from compoundrl.data.features import SLOTS, Features
from compoundrl.data.scaler import Scaler
from compoundrl.markets.history import History, Observations

HOURS = 3 * np.eye(24, dtype=np.float32)
"""Row h marks the hour h. Sines of the time of day cannot single out an hour without many more weights."""


def count_inputs(seen: Observations) -> int:
    """A network sees the features, a mark for each hour of an intraday file, and one for each asset of several."""
    return (
        len(seen.features.names)
        + len(HOURS) * bool(seen.features.of_kind("day").any())
        + seen.assets * (seen.assets > 1)
    )


def network_inputs(features: Features, scaler: Scaler, bars: NDArray[np.intp]) -> NDArray[np.float32]:
    """The inputs at `bars`, whose last axis has each asset in turn, on one more axis."""
    parts = [scaler(features[bars])]
    *shape, assets, _ = parts[0].shape
    if features.of_kind("day").any():
        parts.append(HOURS[features.slot[bars] // (SLOTS // len(HOURS))][..., None, :].repeat(assets, axis=-2))
    if assets > 1:
        parts.append(np.broadcast_to(np.eye(assets, dtype=np.float32), (*shape, assets, assets)))
    return np.concatenate(parts, axis=-1).reshape(*shape[:-1], shape[-1] * assets, -1)


class Episodes(NamedTuple):
    """What was seen at each bar and what came of its decision, with axes (..., bars, episodes)."""

    features: Values
    """Standardised, on one more axis."""
    returns: Values
    fee: Values
    cash: Values
    """None where no interest is paid, which spares training the arithmetic."""
    borrowing: Values
    shorting: Values = None
    live: Values = None
    """1 where a portfolio may hold the asset."""

    @classmethod
    def at(cls, history: History, scaler: Scaler, bars: NDArray[np.intp], interest_paid: bool = False) -> Self:
        """The episodes whose bar numbers are `bars`."""

        def column(table: NDArray) -> NDArray[np.float32]:
            by_asset = np.broadcast_to(table, history.returns.shape)[bars]
            return by_asset.reshape(*bars.shape[:-1], -1).astype(np.float32)

        rates = (column(table) if interest_paid else None for table in history.interest)
        features = network_inputs(history.features, scaler, bars)
        live = column(history.live) if history.assets > 1 else None
        return cls(features, column(history.returns), column(history.fee), *rates)._replace(live=live)

    def earned(self, position: Values, total: Total = alone) -> Values:
        """The interest on `position`, whose last axes are (bars, episodes)."""
        return 0.0 if self.cash is None else interest(position, self.cash, self.borrowing, total, self.shorting)
