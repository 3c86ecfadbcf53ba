"""The Kelly coin game with a cap on the prize, in which the best bet depends on wealth and on the flips left."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from compoundrl.core.books import Values
from compoundrl.core.errors import require
from compoundrl.gym.problems.problem import Optimum, Problem, State
from compoundrl.markets.mdp import ReturnMDP, check_steps

STAKES = 20
"""Action k stakes k twentieths of wealth. No action stakes all, whose loss would have no logarithm."""


@dataclass(frozen=True)
class CappedCoin(Problem):
    """Even-money flips of a coin that wins with `chance`, in whole dollars, from `wealth` to at most `cap`.

    A player at the cap sits the remaining flips out, so that growth a step ranks policies as final wealth does.
    """

    chance: float = 0.6
    wealth: int = 25
    cap: int = 250
    horizon: int = 300

    draws = 1
    observation_space = spaces.Box(0, 1, (2,))
    action_space = spaces.Discrete(STAKES)

    def __post_init__(self) -> None:
        check_steps(horizon=self.horizon, wealth=self.wealth, cap=self.cap)
        require(0 < self.chance < 1, f"chance is {self.chance}. Give a probability between 0 and 1.")
        require(self.wealth < self.cap <= 100_000, f"cap is {self.cap}. Give more than the wealth, up to 100,000.")

    def first(self, uniforms: Values) -> State:
        return self.wealth, self.horizon

    def observe(self, state: State) -> State:
        """Wealth as a share of the cap, and the share of the flips that is left."""
        return state[0] / self.cap, state[1] / self.horizon

    def action_mask(self, state: State) -> Values:
        """The stakes up to the first that can reach the cap. Any larger one would be cut to the same."""
        return (np.arange(STAKES) - 1) * state[0] // STAKES < self.cap - state[0]

    def move(self, state: State, action: Values, uniforms: Values, xp: Any) -> tuple[State, Values, Values]:
        wealth, left = state
        gain = xp.clip(action * wealth // STAKES, 0, self.cap - wealth) * (2 * (uniforms[0] < self.chance) - 1)
        return (wealth + gain, left - 1), gain / wealth, left == 1

    def mdp(self) -> ReturnMDP:
        """The same game, whose state is the wealth in dollars. State 0 is never reached."""
        wealth, action, lost = np.indices((self.cap + 1, STAKES, 2))
        (after, _), returns, _ = self.move((wealth.clip(1), 0), action, [lost], np)
        chances = np.where(lost, 1 - self.chance, self.chance)
        return ReturnMDP(chances, after, returns, start=self.wealth, horizon=self.horizon)

    def optimum(self) -> Optimum:
        """By backward induction over every wealth and flip."""
        from compoundrl.agents.tabular.planning import solve

        q = solve(self.mdp(), discount=1, by_step=True)
        best = q.argmax(axis=-1)

        def policy(observation: NDArray) -> NDArray:
            counts = np.rint(np.multiply(observation, (self.cap, self.horizon))).astype(int)
            return best[-counts[..., 1], counts[..., 0]]

        return Optimum(float(q[0, self.wealth].max() / self.horizon), policy)
