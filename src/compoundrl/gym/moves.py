"""One step of the books for actions that are position levels.

A small trader does not move the price, so all but the fee is worked out for every level before the first step.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from compoundrl.core.books import Values, after_fees, alone
from compoundrl.gym.accounts import Accounts
from compoundrl.gym.actions import level_reader
from compoundrl.gym.scalars import rows_of
from compoundrl.gym.tape import Tape
from compoundrl.gym.weights import Weights


class Moves:
    """`Weights` for one asset, whose actions are the numbers of `levels`."""

    def __init__(self, tape: Tape, accounts: int | None, levels: NDArray[np.float64]) -> None:
        self._count = len(levels)
        _, *results = Weights(tape, 1).hold(np.arange(tape.end)[:, None], levels, levels)
        tables = levels, tape.history.fee, *np.broadcast_arrays(*results)
        self._levels, self._fee, self._grown, self._holding, self._shown = (
            rows_of(table, accounts is not None) for table in tables
        )
        self._choices = level_reader(len(levels), accounts)

    def step(self, bars: Any, holding: Values, actions: Any) -> tuple[Values, Values, Values, Values]:
        """As `Weights.step`."""
        choices = self._choices(actions)
        position, cells = self._levels[choices], bars * self._count + choices
        factor = after_fees(abs(position - holding), self._fee[bars], alone) * self._grown[cells]
        return position, factor, self._holding[cells], self._shown[cells]


def stepper(tape: Tape, accounts: int | None = None) -> Moves | Weights | Accounts:
    """What steps `accounts` accounts, or one alone, with the tape's kind of action."""
    if tape.venue.needs_ledger:
        return Accounts(tape, accounts)
    return Weights(tape, accounts) if tape.levels is None or tape.frozen.any() else Moves(tape, accounts, tape.levels)
