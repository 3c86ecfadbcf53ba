"""Batches of training episodes from one asset's history."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from compoundrl.core.books import Values, alone, interest
from compoundrl.data.features import SLOTS, Features
from compoundrl.data.scaler import Scaler
from compoundrl.markets.history import History

HOURS = 3 * np.eye(24, dtype=np.float32)
"""Row h marks the hour h. Sines of the time of day cannot single out an hour without many more weights."""


def input_names(features: Features) -> tuple[str, ...]:
    """What a network sees: the features and, where bars are shorter than a day, a mark for each hour."""
    hours = range(len(HOURS) if features.of_kind("day").any() else 0)
    return *features.names, *(f"hour_{hour}" for hour in hours)


def network_inputs(features: Features, scaler: Scaler, bars: NDArray[np.intp]) -> NDArray[np.float32]:
    """The inputs at `bars`, on one more axis."""
    scores = scaler(features[bars])[..., 0, :]
    if len(input_names(features)) == len(features.names):
        return scores
    return np.concatenate([scores, HOURS[features.slot[bars] // (SLOTS // len(HOURS))]], axis=-1)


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

    @classmethod
    def at(cls, history: History, scaler: Scaler, bars: NDArray[np.intp], interest_paid: bool = False) -> Self:
        """The episodes whose bar numbers are `bars`."""

        def column(table: NDArray) -> NDArray[np.float32]:
            return table[:, 0][bars].astype(np.float32)

        rates = (column(table) if interest_paid else None for table in history.interest)
        features = network_inputs(history.features, scaler, bars)
        return cls(features, column(history.returns), column(history.fee), *rates)

    def earned(self, position: Values) -> Values:
        """The interest on `position`, whose last axes are (bars, episodes)."""
        return 0.0 if self.cash is None else interest(position, self.cash, self.borrowing, alone, self.shorting)
