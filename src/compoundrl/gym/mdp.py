"""A return-based MDP as an environment. The observation is the state's number."""

from bisect import bisect
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

from compoundrl.core.compounding import check_bet_and_discount, reward
from compoundrl.core.objective import Objective
from compoundrl.gym.stepping import Batch, Stepped, checked_choices, chosen, reset_needed
from compoundrl.markets.mdp import BET_FRACTION, ReturnMDP, Yields, bonds, check_objective, wheels


class MDPVectorEnv(Batch):
    """`num_envs` episodes of `mdp`. `info["return"]` is the return on the amount bet."""

    def __init__(
        self,
        num_envs: int,
        mdp: ReturnMDP,
        bet_fraction: float = 1.0,
        objective: Objective = "compound",
        render_mode: str | None = None,
    ) -> None:
        super().__init__(num_envs, Discrete(mdp.states), Discrete(mdp.actions))
        check_bet_and_discount(bet_fraction, 1)
        check_objective(objective)
        self.mdp, self.bet_fraction, self.objective = mdp, bet_fraction, objective
        self.metadata |= {"bet_fraction": bet_fraction, "objective": objective, "horizon": mdp.horizon}
        self._states, self._ages = np.zeros((2, num_envs), np.int64)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self._begin(self._to_reset(options))
        return self._states.copy(), {}

    def step(self, actions: Any) -> Stepped:
        if self._ended is None:
            raise reset_needed()
        choices, playing = checked_choices(self.num_envs, self.mdp.actions, actions), ~self._ended
        self._states, returns = self.mdp.sample(self._states, choices, self.np_random)
        self._ages += 1
        self._begin(self._ended)
        returns *= playing
        factors, truncated = 1 + self.bet_fraction * returns, self._ages == self.mdp.time_limit
        terminated = self.mdp.terminal[self._states] | ((factors <= 0) & (self.objective == "compound"))
        self._ended = terminated | truncated
        rewards = reward(factors, self.objective, np)
        return self._states.copy(), rewards, terminated, truncated, {"return": returns, "_return": playing}

    def _begin(self, which: np.ndarray) -> None:
        if which.any():
            self._states[which], self._ages[which] = self.np_random.choice(self.mdp.starts, which.sum()), 0


class MDPEnv(gymnasium.Env):
    """One episode of `mdp` at a time. `info["return"]` is the return on the amount bet."""

    def __init__(
        self,
        mdp: ReturnMDP,
        bet_fraction: float = 1.0,
        objective: Objective = "compound",
        render_mode: str | None = None,
    ) -> None:
        check_bet_and_discount(bet_fraction, 1)
        self.mdp, self.observation_space, self.action_space = mdp, Discrete(mdp.states), Discrete(mdp.actions)
        self.metadata = self.metadata | {"bet_fraction": bet_fraction, "objective": objective, "horizon": mdp.horizon}
        # As lists, because NumPy is slow on one number at a time.
        ends = mdp.terminal[mdp.next_states] | (mdp.surviving(bet_fraction, objective) < mdp.probabilities)
        rewards = reward(mdp.factors(bet_fraction), objective, np)
        tables = (mdp.probabilities.cumsum(axis=-1), mdp.next_states, mdp.returns, rewards, ends)
        self._outcomes = [dict(enumerate(actions)) for actions in np.stack(tables, axis=2).tolist()]
        self._state: int | None = None
        self._age = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        self._state, self._age = int(self.np_random.choice(self.mdp.starts)), 0
        return self._state, {}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if self._state is None:
            raise reset_needed()
        bounds, next_states, returns, rewards, ends = chosen(self._outcomes[self._state], action)
        outcome = bisect(bounds, self.np_random.random() * bounds[-1])
        state, self._age = int(next_states[outcome]), self._age + 1
        terminated, truncated = bool(ends[outcome]), self._age == self.mdp.time_limit
        self._state = None if terminated or truncated else state
        return state, rewards[outcome], terminated, truncated, {"return": returns[outcome]}


def wheels_env(bet_fraction: float = BET_FRACTION, **options: Any) -> MDPEnv:
    """The paper's two wheels."""
    return MDPEnv(wheels(), bet_fraction, **options)


def wheels_vector(num_envs: int, bet_fraction: float = BET_FRACTION, **options: Any) -> MDPVectorEnv:
    """The same, many at once."""
    return MDPVectorEnv(num_envs, wheels(), bet_fraction, **options)


def bonds_env(yields: Yields = "matched", **options: Any) -> MDPEnv:
    """The paper's three bonds."""
    return MDPEnv(bonds(yields), **options)


def bonds_vector(num_envs: int, yields: Yields = "matched", **options: Any) -> MDPVectorEnv:
    """The same, many at once."""
    return MDPVectorEnv(num_envs, bonds(yields), **options)
