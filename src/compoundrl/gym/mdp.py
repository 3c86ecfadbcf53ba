"""A return-based MDP as an environment. The observation is the state's number."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

from compoundrl.core.compounding import check_bet_and_discount
from compoundrl.core.errors import InputError
from compoundrl.core.objective import reward
from compoundrl.core.settings import Objective
from compoundrl.gym.batch import Batch, Stepped, checked_choices
from compoundrl.gym.scalars import reset_needed
from compoundrl.markets.bonds import Yields, bonds
from compoundrl.markets.mdp import ReturnMDP
from compoundrl.markets.wheels import BET_FRACTION, wheels


class MDPVectorEnv(Batch):
    """`num_envs` episodes of `mdp`. `info["return"]` is the return on the amount bet."""

    def __init__(
        self, num_envs: int, mdp: ReturnMDP, bet_fraction: float = 1.0, objective: Objective = "compound"
    ) -> None:
        super().__init__(num_envs, Discrete(mdp.states), Discrete(mdp.actions))
        check_bet_and_discount(bet_fraction, 1)
        mdp.rewards(bet_fraction, objective)  # refuses a bet that can lose everything
        self.mdp, self.bet_fraction, self.objective = mdp, bet_fraction, objective
        self._states, self._ages = np.zeros((2, num_envs), np.int64)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self._begin(self._to_reset(options))
        return self._states.copy(), {}

    def step(self, actions: Any) -> Stepped:
        if self._ended is None:
            raise reset_needed()
        chosen, playing = checked_choices(actions, self.num_envs, self.mdp.actions), ~self._ended
        self._states, returns = self.mdp.sample(self._states, chosen, self.np_random)
        self._ages += 1
        self._begin(self._ended)
        returns *= playing
        terminated, truncated = self.mdp.terminal[self._states], self._ages == self.mdp.horizon
        self._ended = terminated | truncated
        rewards = reward(1 + self.bet_fraction * returns, self.objective, np, floor=0.0)
        return self._states.copy(), rewards, terminated, truncated, {"return": returns, "_return": playing}

    def _begin(self, which: np.ndarray) -> None:
        if which.any():
            self._states[which], self._ages[which] = self.np_random.choice(self.mdp.starts, which.sum()), 0


class MDPEnv(gymnasium.Env):
    """One episode of `mdp` at a time. `info["return"]` is the return on the amount bet."""

    def __init__(self, mdp: ReturnMDP, bet_fraction: float = 1.0, objective: Objective = "compound") -> None:
        self._batch, self._running = MDPVectorEnv(1, mdp, bet_fraction, objective), False
        self.mdp = mdp
        self.observation_space = self._batch.single_observation_space
        self.action_space = self._batch.single_action_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        self._batch.np_random, self._running = self.np_random, True
        return int(self._batch.reset()[0][0]), {}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise reset_needed()
        if action not in self.action_space:
            raise InputError(f"The action is {action}. Give a whole number from 0 to {self.mdp.actions - 1}.")
        states, rewards, terminated, truncated, info = self._batch.step([action])
        self._running = not (terminated[0] or truncated[0])
        return (
            states.item(),
            rewards.item(),
            terminated.item(),
            truncated.item(),
            {"return": info["return"].item()},
        )


def wheels_env(bet_fraction: float = BET_FRACTION, objective: Objective = "compound") -> MDPEnv:
    """The paper's two wheels."""
    return MDPEnv(wheels(), bet_fraction, objective)


def wheels_vector(
    num_envs: int, bet_fraction: float = BET_FRACTION, objective: Objective = "compound"
) -> MDPVectorEnv:
    """The same, many at once."""
    return MDPVectorEnv(num_envs, wheels(), bet_fraction, objective)


def bonds_env(yields: Yields = "matched", **options: Any) -> MDPEnv:
    """The paper's three bonds."""
    return MDPEnv(bonds(yields), **options)


def bonds_vector(num_envs: int, yields: Yields = "matched", **options: Any) -> MDPVectorEnv:
    """The same, many at once."""
    return MDPVectorEnv(num_envs, bonds(yields), **options)
