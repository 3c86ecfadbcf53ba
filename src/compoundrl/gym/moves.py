"""What each position level comes to at each bar, worked out before the first step.

A small trader does not move the price, so only the fee depends on the account's past.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from compoundrl.core.books import after_fees, alone
from compoundrl.gym.tape import Tape


class Moves(NamedTuple):
    """`Tape.step`'s results without the fee, each as (bars · levels,), and each bar's fee."""

    levels: NDArray[np.float64]
    grown: NDArray[np.float64]
    holding: NDArray[np.float64]
    shown: NDArray[np.float32]
    fee: NDArray[np.float64]

    @classmethod
    def of(cls, tape: Tape) -> Self | None:
        """None where the actions are weights, and not levels."""
        if tape.levels is None:
            return None
        held = tape.levels[:, None]
        grown, holding, shown = tape.step(np.arange(tape.end)[:, None], held, held)
        fee = np.ascontiguousarray(tape.history.fee[:, 0])
        return cls(tape.levels, grown.ravel(), holding.ravel(), shown.ravel().astype(np.float32), fee)

    def step(self, bars: NDArray, holding: NDArray, choices: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """`Tape.step` for many accounts, each choosing a level by its number."""
        cells = bars * len(self.levels) + choices
        kept = after_fees(abs(self.levels[choices] - holding[:, 0]), self.fee[bars], alone)
        return kept * self.grown[cells], self.holding[cells][:, None], self.shown[cells][:, None]
