"""Batches of training episodes from one asset's history."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from compoundrl.core.books import Values, alone, interest
from compoundrl.data.scaler import Scaler
from compoundrl.markets.history import History


class Episodes(NamedTuple):
    """What was seen at each bar and what came of its decision, with axes (..., bars, episodes)."""

    features: Values
    """Standardised, on one more axis."""
    returns: Values
    fee: Values
    cash: Values
    """None where no interest is paid, which spares training the arithmetic."""
    borrowing: Values

    @classmethod
    def at(
        cls, history: History, scaler: Scaler, bars: NDArray[np.intp], interest_paid: bool = False
    ) -> Self:
        """The episodes whose bar numbers are `bars`."""

        def column(table: NDArray) -> NDArray[np.float32]:
            return table[:, 0][bars].astype(np.float32)

        cash, borrowing = (
            column(table) if interest_paid else None for table in (history.cash, history.borrowing)
        )
        features = scaler(history.features[bars])[..., 0, :]
        return cls(features, column(history.returns), column(history.fee), cash, borrowing)

    def earned(self, position: Values) -> Values:
        """The interest on `position`, whose last axes are (bars, episodes)."""
        return 0.0 if self.cash is None else interest(position, self.cash, self.borrowing, alone)
