"""One step of the books for actions that are weights, or levels where some orders cannot fill."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compoundrl.core import books
from compoundrl.core.books import Values
from compoundrl.data.scaler import LIMIT
from compoundrl.gym.actions import checked_share, checked_shares, level_reader
from compoundrl.gym.scalars import Floats, rows_of
from compoundrl.gym.tape import Tape


class Weights:
    """Steps many `accounts`, or with None just one.

    Values have an axis of accounts only if there are many, and then one of assets only if there are several.
    With neither they are Python's floats.
    """

    def __init__(self, tape: Tape, accounts: int | None) -> None:
        history, many, several = tape.history, accounts is not None, tape.assets > 1
        rows = partial(rows_of, many=many, asset_axis=several)
        self._returns, self._fee = rows(history.returns), rows(history.fee)
        self._rates = list(map(rows, history.interest)) if history.has_interest else None
        self._extremes = tape.extremes and list(map(rows, tape.extremes))
        self._allowed = None if tape.allowed[tape.start :].all() else rows(tape.allowed.astype(float))
        self._frozen = rows(tape.frozen.astype(float)) if tape.frozen.any() else None
        # Where orders fill at a close, no price has moved since the fill when the next decision is made.
        self._moved = rows(history.since_fill[1:]) if history.since_fill.any() or tape.frozen.any() else None
        self._several, self._limit = several, tape.settings.gross_limit
        self._maximum: Any = np.maximum if many else Floats.maximum
        ones = np.ones((tape.assets, 1))
        self._total: Any = books.alone if not several else partial(_totals, ones) if many else _total
        shape = (accounts, tape.assets) if accounts else (tape.assets,)
        arrays = many or several
        self._shares: Any = partial(checked_shares, shape) if arrays else checked_share
        self._clip: Any = _clip if arrays else Floats.clip
        constant: Any = np.array if arrays else float  # NumPy would convert a float anew in every operation
        constants = tape.least_share, 1.0, tape.settings.highest, -LIMIT, LIMIT
        self._least, self._most, self._highest, self._least_shown, self._most_shown = map(constant, constants)
        self._wanted: Any = self._weight
        if (levels := tape.levels) is not None:
            choices = level_reader(len(levels), accounts)
            self._wanted = lambda actions: levels[choices(actions)]

    def _weight(self, actions: Any) -> Values:
        return self._clip(self._shares(actions), self._least, self._most) * self._highest

    def step(self, bars: Any, holding: Values, actions: Any) -> tuple[Values, Values, Values, Values]:
        """Trade to `actions`, cut back to the limits.

        Gives the position, equity's factor, the holding at the next fill, and that which the next bar shows.
        """
        return self.hold(bars, holding, self.position(bars, holding, actions))

    def position(self, bars: Any, holding: Values, actions: Any) -> Values:
        """The position that `actions` ask for, cut back to the limits. An asset without a price keeps its holding."""
        position = self._wanted(actions)
        if self._several:
            return self._within_limits(bars, holding, position)
        return position if self._frozen is None else position + self._frozen[bars] * (holding - position)

    def hold(self, bars: Any, holding: Values, position: Values) -> tuple[Values, Values, Values, Values]:
        """`step` to a position that is within the limits."""
        total, rates = self._total, self._rates
        earned = (
            0.0 if rates is None else books.interest(position, rates[0][bars], rates[1][bars], total, rates[2][bars])
        )
        factor, holding = books.step(holding, position, self._returns[bars], self._fee[bars], earned, total)
        if extremes := self._extremes:
            factor = factor * books.survives(position, extremes[0][bars], extremes[1][bars], total)
        if self._moved is None:
            return position, factor, holding, position / self._highest
        # The holding at the next fill would give away a price that comes after the next decision.
        shown = books.drift(position, self._moved[bars], total) / self._highest
        return position, factor, holding, self._clip(shown, self._least_shown, self._most_shown)

    def _within_limits(self, bars: Any, holding: Values, wanted: NDArray) -> NDArray:
        """`wanted`, scaled down together. An asset without a price keeps its holding, which counts."""
        if self._allowed is not None:
            wanted *= self._allowed[bars]
        if self._frozen is not None and np.count_nonzero(frozen := self._frozen[bars]):
            kept = holding * frozen
            return kept + self._scaled(wanted, self._maximum(self._limit - self._total(abs(kept)), 1e-300))
        return self._scaled(wanted, self._limit)

    def _scaled(self, wanted: NDArray, room: Values) -> NDArray:
        return wanted * (room / self._maximum(self._total(abs(wanted)), room))


# On a few numbers, `numpy.clip` and `numpy.sum` spend longer on their arguments than these do on the work.
def _clip(values: Values, low: Values, high: Values) -> Values:
    return np.minimum(np.maximum(values, low), high)


def _total(values: NDArray) -> float:
    return sum(values.tolist())


def _totals(ones: NDArray, values: NDArray) -> NDArray:
    return values.dot(ones)
