"""Return-based Markov decision processes, which pay a rate of return and not a reward; and the paper's two."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from compoundrl.core.compounding import check_bet_and_discount, reward
from compoundrl.core.errors import InputError, require
from compoundrl.core.objective import Objective

PLAYS = 100
"""The length of an episode that starts anywhere, as in the paper's wheels."""
MOST_VALUES = 10**8
"""The most numbers in a result. They take 800 MB."""
# The paper's two wheels (sections 2 and 5.1). Its Figure 1 was not available, so the paybacks are ours.
PAYBACKS = {
    "A": (0, 1, 1, 2, 2, 3),  # a stand-in: the text fixes only the mean of 1.5 and one zero
    "B": (0.5, 1, 1, 1.5, 1.5, 2),  # inferred: the mean is 1.25, and 100 typical plays make $100 $74 million
}
BET_FRACTION = 0.99
"""A stand-in for the paper's f. At 1, wheel A's zero would have no logarithm."""
# The paper's choice of five-year government bonds (section 5.2). Its Table 1 was not available.
Yields: TypeAlias = Literal["matched", "market", "recalled"]
COUNTRIES = ("USA", "Germany", "UK")
# The end of 2010. The UK's two figures are recalled: no source was opened for them.
DEFAULTS = 0.036, 0.052, 0.064
MARKET_YIELDS = 0.0201, 0.01844, 0.022
RECALLED_YIELDS = 0.01929, 0.02222, 0.02413
"""Recalled as the paper's Table 1, with no source opened."""
COUPONS, LOSS = 10, 0.75


class ReturnMDP:
    """Each action in each state has outcomes, and each outcome a probability, a next state and a return.

    The three arrays have the shape (states, actions, outcomes); pad with outcomes of probability 0. A return
    of 0.5 is +50% on the amount bet, and −1 loses it. Reaching one of the `terminal` states, given as numbers
    or as a mask, ends an episode; their own rows are ignored.

    An episode begins in `start`, or without one in any state. With a `horizon` the problem ends after that many
    steps, and nothing later counts. A `time_limit` only cuts episodes short, so that every state keeps being
    visited, which Theorem 1 needs: what would have followed still counts. Without a `start` it is 100.
    """

    def __init__(
        self,
        probabilities: ArrayLike,
        next_states: ArrayLike,
        returns: ArrayLike,
        *,
        terminal: ArrayLike = (),
        start: int | None = None,
        horizon: int | None = None,
        time_limit: int | None = None,
        action_names: Sequence[str] | None = None,
    ) -> None:
        chances, targets, gains = _same_shape(probabilities, next_states, returns)
        self.states, self.actions, self.outcomes = chances.shape
        self.terminal = _terminal_mask(terminal, self.states)
        chances[self.terminal], gains[self.terminal] = 1 / self.outcomes, 0
        targets[self.terminal] = np.flatnonzero(self.terminal)[:, None, None]
        self.probabilities = _distributions(chances)
        self._bounds = self.probabilities.cumsum(axis=-1)
        self.next_states = _checked_next_states(targets)
        _refuse("returns", gains, ~np.isfinite(gains) | (gains < -1), "Give fractions of at least -1 (-100%).")
        self.returns = np.where(chances > 0, gains, 0.0)
        self.starts = _starts(start, self.terminal)
        check_steps(horizon=horizon, time_limit=time_limit)
        require(not (horizon and time_limit), "A horizon already ends every episode. Leave time_limit out.")
        self.horizon, self.time_limit = horizon, horizon or time_limit or (PLAYS if start is None else None)
        self.action_names = tuple(map(str, range(self.actions) if action_names is None else action_names))
        require(len(self.action_names) == self.actions, f"Give {self.actions} action_names, one per action.")

    def __repr__(self) -> str:
        return f"ReturnMDP({self.states} states, {self.actions} actions, {self.outcomes} outcomes)"

    def rewards(self, bet_fraction: ArrayLike, objective: Objective = "compound") -> NDArray[np.float64]:
        """Each outcome's reward, where f is one number, one for each state, or one for each state and action.

        A bet that can lose everything has no logarithm, and is refused.
        """
        check_objective(objective)
        fractions, factors = self._fractions(bet_fraction), self.factors(bet_fraction)
        if objective == "compound" and factors.min() <= 0:
            state, action, _ = np.unravel_index(factors.argmin(), factors.shape)
            raise InputError(
                f"With bet_fraction {fractions[state, action]:g}, action {self.action_names[action]} in state "
                f"{state} can lose everything, and log(1 + f·R) is then infinite. Any bet_fraction below 1 will "
                f"do, such as 0.99."
            )
        return reward(factors, objective, np, floor=0.0)

    def factors(self, bet_fraction: ArrayLike) -> NDArray[np.float64]:
        """Each outcome's 1 + f·R."""
        return 1 + self._fractions(bet_fraction)[..., None] * self.returns

    def surviving(self, bet_fraction: ArrayLike, objective: Objective) -> NDArray[np.float64]:
        """The probabilities, with 0 for each outcome that is ruin. The simple objective knows of none."""
        check_objective(objective)
        return self.probabilities * ((self.factors(bet_fraction) > 0) | (objective == "simple"))

    def sample(self, states: NDArray, actions: NDArray, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        """One outcome for each of the pairs: the next states and the returns."""
        bounds = self._bounds[states, actions]
        drawn = rng.random((*bounds.shape[:-1], 1)) * bounds[..., -1:]
        outcomes = (bounds <= drawn).sum(axis=-1)
        return self.next_states[states, actions, outcomes], self.returns[states, actions, outcomes]

    def _fractions(self, bet_fraction: ArrayLike) -> NDArray[np.float64]:
        given, shape = np.asarray(bet_fraction, float), (self.states, self.actions)
        require(
            given.shape == shape[: given.ndim],
            f"bet_fraction has the shape {given.shape}. Give one number, one for each of the {self.states} "
            f"states, or the shape {shape}.",
        )
        if given.ndim:
            _refuse("bet_fraction", given, ~((given >= 0) & (given <= 1)), "Give numbers from 0 to 1.")
        else:
            check_bet_and_discount(given.item(), 1)
        return np.broadcast_to(given.T, shape[::-1]).T


def check_size(*shape: int) -> None:
    """Refuse tables that would not fit in memory."""
    require(
        math.prod(shape) <= MOST_VALUES,
        f"The tables would hold {' × '.join(f'{size:,}' for size in shape)} values, and the limit is "
        f"{MOST_VALUES:,}. Give a shorter horizon, or fewer states, runs or snapshots.",
    )


def check_steps(**lengths: int | None) -> None:
    """Refuse a length of episode that is set and is no count."""
    for name, steps in lengths.items():
        whole = steps is None or (isinstance(steps, Integral) and steps > 0)
        require(whole, f"{name} is {steps}. Give a positive whole number of steps.")


def check_objective(objective: str) -> None:
    """Refuse an unknown objective, which would otherwise count as `simple`."""
    require(objective in get_args(Objective), f"objective is {objective!r}. Choose compound or simple.")


def _same_shape(*arrays: ArrayLike) -> list[NDArray[np.float64]]:
    remedy = "Give each as (states, actions, outcomes), padded with outcomes of probability 0."
    try:
        tables = [np.array(array, float) for array in arrays]
    except (TypeError, ValueError):
        raise InputError(f"probabilities, next_states and returns are not all arrays of numbers. {remedy}") from None
    shapes = [table.shape for table in tables]
    require(
        len(set(shapes)) == 1 and len(shapes[0]) == 3 and math.prod(shapes[0]),
        f"probabilities, next_states and returns have the shapes {', '.join(map(str, shapes))}. {remedy}",
    )
    return tables


def _refuse(name: str, table: NDArray, wrong: NDArray, remedy: str) -> None:
    if wrong.any():
        place = np.argwhere(wrong)[0].tolist()
        raise InputError(f"{name}{place} is {table[tuple(place)]:g}. {remedy}")


def _distributions(chances: NDArray) -> NDArray[np.float64]:
    _refuse("probabilities", chances, ~(chances >= 0), "Give numbers from 0 to 1.")
    sums = chances.sum(axis=-1)
    _refuse("The sum of probabilities", sums, np.abs(sums - 1) > 1e-6, "Make each action's outcomes sum to 1.")
    return chances / sums[..., None]


def _checked_next_states(targets: NDArray) -> NDArray[np.intp]:
    known = np.isin(targets, np.arange(len(targets)))
    _refuse("next_states", targets, ~known, f"Give whole numbers from 0 to {len(targets) - 1}.")
    return targets.astype(np.intp)


def _terminal_mask(terminal: ArrayLike, states: int) -> NDArray[np.bool_]:
    given = np.atleast_1d(terminal)
    is_mask = given.dtype == bool
    require(
        given.shape == (states,) if is_mask else np.isin(given, np.arange(states)).all(),
        f"terminal is {given}. Give state numbers from 0 to {states - 1}, or one True or False per state.",
    )
    mask = given.copy() if is_mask else np.isin(np.arange(states), given)
    require(not mask.all(), "Every state is terminal. Leave at least one to act in.")
    return mask


def _starts(start: int | None, terminal: NDArray[np.bool_]) -> NDArray[np.intp]:
    playable = np.flatnonzero(~terminal)
    if start is None:
        return playable
    require(
        isinstance(start, Integral) and start in playable,
        f"start is {start}. Give the number of a state that is not terminal, such as {playable[0]}.",
    )
    return np.array([start], np.intp)


def wheels(a: Sequence[float] = PAYBACKS["A"], b: Sequence[float] = PAYBACKS["B"]) -> ReturnMDP:
    """One state, and a choice of two wheels with the equally likely paybacks `a` and `b` on each $1 bet."""
    chances, returns, next_states = np.zeros((3, 1, 2, max(len(a), len(b))))
    for wheel, sides in enumerate((a, b)):
        chances[0, wheel, : len(sides)], returns[0, wheel, : len(sides)] = 1 / len(sides), np.subtract(sides, 1)
    return ReturnMDP(chances, next_states, returns, action_names=list(PAYBACKS))


def bonds(yields: Yields | Sequence[float] = "matched", defaults: Sequence[float] = DEFAULTS) -> ReturnMDP:
    """One state and three bonds. Outcome k is a default after k half-yearly coupons; the last is none."""
    probabilities, coupons, losses = _outcomes(defaults)
    returns = yearly_yields(yields, defaults)[:, None] * coupons - losses
    return ReturnMDP([probabilities], [np.zeros(returns.shape)], [returns], action_names=COUNTRIES)


def yearly_yields(yields: Yields | Sequence[float], defaults: Sequence[float] = DEFAULTS) -> NDArray[np.float64]:
    """A table of yields, by name or as given. The `matched` ones give each bond the USA's mean return."""
    if np.shape(yields) == (len(COUNTRIES),):
        return np.array(yields, float)
    require(yields in get_args(Yields), f"yields is {yields!r}. Choose matched, market or recalled, or give three.")
    if yields != "matched":
        return np.array(MARKET_YIELDS if yields == "market" else RECALLED_YIELDS)
    probabilities, coupons, losses = _outcomes(defaults)
    years_paid, mean_loss = probabilities @ coupons, probabilities @ losses
    return (MARKET_YIELDS[0] * years_paid[0] - mean_loss[0] + mean_loss) / years_paid


def _outcomes(defaults: Sequence[float]) -> tuple[NDArray, NDArray, NDArray]:
    """Each bond's probabilities, and each outcome's years of interest and loss of principal."""
    paid, chances = np.arange(COUPONS + 1), np.array(defaults)[:, None]
    probabilities = np.where(paid < COUPONS, chances / COUPONS, 1 - chances)
    return probabilities, paid / 2, LOSS * (paid < COUPONS)
