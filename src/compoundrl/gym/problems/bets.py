"""Bets at varying odds, on which the size of the bet is what there is to learn."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from compoundrl.core.books import Values
from compoundrl.gym.problems.problem import Optimum, Problem, State
from compoundrl.markets.mdp import check_steps

LEAST, MOST = (0.3, 0.5), (0.7, 2.5)
"""The chance of winning, and what a win pays on each unit staked, are drawn evenly between these."""
LARGEST_BET = 0.95


@dataclass(frozen=True)
class Bets(Problem):
    """Each step offers a new bet, whose chance and odds are seen. The action is the share of wealth to stake."""

    horizon: int = 100

    draws = 3
    observation_space = spaces.Box(np.array(LEAST, np.float32), np.array(MOST, np.float32))
    action_space = spaces.Box(0, LARGEST_BET, (1,))

    def __post_init__(self) -> None:
        check_steps(horizon=self.horizon)

    def first(self, uniforms: Values) -> State:
        return tuple(LEAST[part] + (MOST[part] - LEAST[part]) * uniforms[part] for part in range(2))

    def move(self, state: State, action: Values, uniforms: Values, xp: Any) -> tuple[State, Values, Values]:
        chance, odds = state
        return self.first(uniforms), action * ((uniforms[2] < chance) * (1 + odds) - 1), False

    def optimum(self) -> Optimum:
        """Kelly's bet on each offer, and its growth by the midpoint rule."""
        midpoints = (np.arange(500) + 0.5) / 500
        chance, odds = offers = self.first(np.meshgrid(midpoints, midpoints))
        bet = _kelly(np.stack(offers, axis=-1))[..., 0]
        return Optimum(float(np.mean(chance * np.log1p(bet * odds) + (1 - chance) * np.log1p(-bet))), _kelly)


def _kelly(observation: NDArray) -> NDArray:
    chance, odds = np.split(np.asarray(observation), 2, axis=-1)
    return np.maximum(chance - (1 - chance) / odds, 0)
