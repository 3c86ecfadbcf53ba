"""A fishery, in which today's catch lowers every later return."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from compoundrl.core.books import Values
from compoundrl.gym.problems.problem import Optimum, Problem, State
from compoundrl.markets.mdp import ReturnMDP, check_steps

FIRST_STOCK, LEAST_STOCK, LARGEST_CATCH, COST = 0.5, 0.01, 0.9, 0.3
PRICES, BREEDING = (0.5, 2.5), (0.2, 0.8)
"""Each season draws one of the two prices, and one of the two rates of logistic growth, all equally likely."""
STOCKS, CATCHES = np.linspace(LEAST_STOCK, 1, 199), np.linspace(0, LARGEST_CATCH, 91)
"""The grid on which the optimum is computed."""


@dataclass(frozen=True)
class Fishery(Problem):
    """The stock of fish is seen, as a share of what the sea can hold. The action is the share of it to catch.

    The return is catch × (price × stock − cost), and the fish that are left then breed.
    """

    horizon: int = 200

    draws = 2
    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Box(0, LARGEST_CATCH, (1,))

    def __post_init__(self) -> None:
        check_steps(horizon=self.horizon)

    def first(self, uniforms: Values) -> State:
        return (FIRST_STOCK,)

    def move(self, state: State, action: Values, uniforms: Values, xp: Any) -> tuple[State, Values, Values]:
        (stock,) = state
        price, breeding = (
            low + (high - low) * (uniforms[draw] >= 0.5) for draw, (low, high) in enumerate((PRICES, BREEDING))
        )
        left = stock * (1 - action)
        bred = xp.clip(left + breeding * left * (1 - left), LEAST_STOCK, 1)
        return (bred,), action * (price * stock - COST), False

    def mdp(self, **options: Any) -> ReturnMDP:
        """The fishery on `STOCKS` and `CATCHES`, with `ReturnMDP`'s options.

        A stock between two points of the grid goes to either, with the chances that keep its mean.
        """
        stock, catch, price, breeding, upper = np.indices((len(STOCKS), len(CATCHES), 2, 2, 2))
        (bred,), returns, _ = self.move((STOCKS[stock],), CATCHES[catch], (price, breeding), np)
        place = np.interp(bred, STOCKS, np.arange(len(STOCKS)))
        chances = np.where(upper, place % 1, 1 - place % 1) / 4
        tables = chances, np.where(upper, np.ceil(place), np.floor(place)), returns
        return ReturnMDP(*(np.reshape(table, (*stock.shape[:2], -1)) for table in tables), **options)

    def optimum(self) -> Optimum:
        """The policy that grows fastest in the long run, since the end of an episode cannot be seen coming."""
        from compoundrl.agents.tabular.planning import solve, state_values

        best = solve(self.mdp(), discount=1 - 1e-5).argmax(axis=1)
        values = state_values(self.mdp(horizon=self.horizon), discount=1, policy=best)
        growth = np.interp(FIRST_STOCK, STOCKS, values) / self.horizon
        return Optimum(float(growth), lambda observation: np.interp(observation, STOCKS, CATCHES[best]))
