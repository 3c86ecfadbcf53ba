"""One step of the books in money and units."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from compoundrl.core.books import Values
from compoundrl.data.scaler import LIMIT
from compoundrl.gym.tape import Tape
from compoundrl.gym.weights import Weights
from compoundrl.markets.contracts import market_of
from compoundrl.markets.ledger import Holdings, Ledger


class Accounts:
    """`Weights` through the ledger, from one close to the next. A holding is `Holdings`, or 0 for a new account."""

    def __init__(self, tape: Tape, accounts: int | None) -> None:
        self._tape, self._accounts, self._weights = tape, accounts, Weights(tape, accounts)
        self._ledger = Ledger(tape.prices, market_of(tape.venue))
        self._opening = Holdings.opening(tape.settings.equity or 1.0, np.zeros(tape.assets))

    def step(self, bars: Any, holding: Any, actions: Any) -> tuple[Values, Values, Any, Values]:
        """As `Weights.step`."""
        tape, rows = self._tape, np.atleast_1d(bars)
        accounts = [each or self._opening for each in (holding if self._accounts else [holding])]
        shape = (len(rows),) * bool(self._accounts) + (tape.assets,) * (tape.assets > 1)
        position = self._weights.position(bars, self._held(rows, accounts).reshape(shape), actions)
        orders = np.full((len(rows), 2, tape.assets), np.nan)
        orders[:, 0] = np.where(tape.frozen[rows], np.nan, np.reshape(position, (len(rows), -1)))
        runs = list(map(self._ledger.run, orders, rows, accounts))
        closing = [run.closing if run.equity[1] > 0 else self._opening for run in runs]
        factors = np.array(
            [run.equity[1] / self._ledger.value(one, run.start)[0] for run, one in zip(runs, accounts, strict=True)]
        )
        shown = (self._held(rows + 1, closing) / tape.settings.highest).clip(-LIMIT, LIMIT).reshape(shape)
        if self._accounts:
            return position, factors, np.array(closing, object), shown
        return position, float(factors[0]), closing[0], shown

    def _held(self, bars: NDArray, accounts: list[Holdings]) -> NDArray[np.float64]:
        return np.array([self._ledger.value(*each)[1] for each in zip(accounts, bars, strict=True)])
