"""The paper's two wheels (sections 2 and 5.1). Its Figure 1 was not available, so the paybacks are ours."""

from collections.abc import Sequence

import numpy as np

from compoundrl.markets.mdp import ReturnMDP

PAYBACKS = {
    "A": (0, 1, 1, 2, 2, 3),  # a stand-in: the text fixes only the mean of 1.5 and one zero
    "B": (0.5, 1, 1, 1.5, 1.5, 2),  # inferred: the mean is 1.25, and 100 typical plays make $100 $74 million
}
BET_FRACTION = 0.99
"""A stand-in for the paper's f. At 1, wheel A's zero would have no logarithm."""


def wheels(a: Sequence[float] = PAYBACKS["A"], b: Sequence[float] = PAYBACKS["B"]) -> ReturnMDP:
    """One state, and a choice of two wheels with the equally likely paybacks `a` and `b` on each $1 bet."""
    chances, returns, next_states = np.zeros((3, 1, 2, max(len(a), len(b))))
    for wheel, sides in enumerate((a, b)):
        chances[0, wheel, : len(sides)], returns[0, wheel, : len(sides)] = 1 / len(sides), np.subtract(sides, 1)
    return ReturnMDP(chances, next_states, returns, action_names=list(PAYBACKS))
