"""Return-based Markov decision processes: the agent receives a rate of return, not a reward."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from compoundrl.core.compounding import check_bet_and_discount
from compoundrl.core.errors import InputError, require
from compoundrl.core.objective import Objective, reward

PLAYS = 100
"""The length of an episode that starts anywhere, as in the paper's wheels."""
MOST_VALUES = 10**8
"""The most numbers in a result. They take 800 MB."""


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
        fractions = self._fractions(bet_fraction)
        factors = 1 + fractions[..., None] * self.returns
        if objective == "compound" and factors.min() <= 0:
            state, action, _ = np.unravel_index(factors.argmin(), factors.shape)
            raise InputError(
                f"With bet_fraction {fractions[state, action]:g}, action {self.action_names[action]} in state "
                f"{state} can lose everything, and log(1 + f·R) is then infinite. Any bet_fraction below 1 will "
                f"do, such as 0.99."
            )
        return reward(factors, objective, np, floor=0.0)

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
