"""The no-trade band: with proportional fees, a position should follow its target only at a distance."""

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.agent import State

ASCENTS = 100


def hurdle(fee: NDArray, churn: NDArray) -> NDArray:
    """Half the band's width in expected return, where that changes by about `churn` from bar to bar.

    This is the cube-root law for small fees. The hurdle is never more than the fee itself.
    """
    return np.minimum(fee, np.cbrt(1.5 * fee * churn**2))


def banded(target: NDArray, width: NDArray, state: State, name: str) -> NDArray:
    """A series that stays put while it is within `width` of `target`, and is dragged along otherwise.

    It goes on from `state[name]`, or starts at the target. A clip of a clip is a clip, so the bars are
    composed in pairs, fours and so on, with no loop over them.
    """
    low, high, step = target - width, target + width, 1
    while step < len(target):
        low[step:], high[step:] = (
            np.minimum(np.maximum(ends[:-step], low[step:]), high[step:]) for ends in (low, high)
        )
        step *= 2
    followed = np.clip(state.get(name, target[0]), low, high)
    state[name] = followed[-1]
    return followed


def worth_trading(cycle: NDArray, lengths: NDArray, fee: float) -> NDArray:
    """A known `cycle` of expected returns, each lasting so many bars, without the swings that would not pay `fee`.

    Kelly's bet on the result is the best bet after fees. It is total-variation denoising, by Nesterov's ascent on
    its dual: what one more unit, held from each step of the cycle on, is worth.
    """
    mean = np.average(cycle, weights=lengths)
    if np.ptp(np.cumsum((cycle - mean) * lengths)) <= 2 * fee:  # no stretch pays a round trip
        return np.full(len(cycle), mean)
    after = np.roll(np.arange(len(cycle)), -1)
    before, step = np.argsort(after), 0.5 / (1 / lengths + 1 / np.roll(lengths, 1))
    worth = ahead = np.zeros(len(cycle))
    for count in range(ASCENTS):
        values = cycle - (ahead - ahead[after]) / lengths
        moved = np.clip(ahead + step * (values - values[before]), -fee, fee)
        worth, ahead = moved, moved + count / (count + 3) * (moved - worth)
    return cycle - (worth - worth[after]) / lengths
