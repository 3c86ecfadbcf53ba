"""A problem as a Gymnasium environment, which runs without JAX."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from compoundrl.core.objective import Objective, reward
from compoundrl.gym.actions import checked_choices, checked_share, checked_shares, chosen, reset_needed
from compoundrl.gym.batch import Batch, Stepped
from compoundrl.gym.problems.bets import Bets
from compoundrl.gym.problems.coin import CappedCoin
from compoundrl.gym.problems.fishery import Fishery
from compoundrl.gym.problems.problem import Problem, State
from compoundrl.gym.scalars import Floats
from compoundrl.markets.mdp import check_objective
from compoundrl.settings.fields import sort_keywords

PROBLEMS = {kind.__name__: kind for kind in (Bets, CappedCoin, Fishery)}


class ProblemEnv(gymnasium.Env):
    """One episode at a time. The options are the problem's fields. An action outside its bounds is cut to them."""

    def __init__(
        self, problem: str, objective: Objective = "compound", render_mode: str | None = None, **options: Any
    ) -> None:
        self.jax_env = self.problem = _made(problem, objective, options)
        self.optimum, self.metadata = self.problem.optimum, self.metadata | {"objective": objective}
        # Copies, because a space holds a random generator, and the problem's spaces are shared.
        self.observation_space, self.action_space = deepcopy(
            (self.problem.observation_space, self.problem.action_space)
        )
        self._objective, self._steps_left, space = objective, 0, self.problem.action_space
        self._action: Callable[[Any], float] = (
            partial(chosen, {number: number for number in range(space.n)})
            if isinstance(space, spaces.Discrete)
            else partial(_clipped, space.low.item(), space.high.item())
        )

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[NDArray, dict]:
        super().reset(seed=seed)
        self._state, self._steps_left = self.problem.first(self._uniforms()), self.problem.horizon
        return np.array(self.problem.observe(self._state), np.float32), _mask(self.problem, self._state)

    def step(self, action: Any) -> tuple[NDArray, float, bool, bool, dict[str, Any]]:
        if not self._steps_left:
            raise reset_needed()
        problem = self.problem
        self._state, net_return, terminated = problem.move(self._state, self._action(action), self._uniforms(), Floats)
        self._steps_left = 0 if terminated else self._steps_left - 1
        observation = np.array(problem.observe(self._state), np.float32)
        paid = reward(1 + net_return, self._objective, Floats)
        info = {"return": net_return, **_mask(problem, self._state)}
        return observation, paid, terminated, not (terminated or self._steps_left), info

    def _uniforms(self) -> list[float]:
        return self.np_random.random(self.problem.draws).tolist()


class ProblemVectorEnv(Batch):
    """`num_envs` of `ProblemEnv`, stepped as arrays."""

    def __init__(
        self,
        num_envs: int,
        problem: str,
        objective: Objective = "compound",
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        self.jax_env = self.problem = _made(problem, objective, options)
        super().__init__(num_envs, self.problem.observation_space, self.problem.action_space)
        self.optimum, self.metadata["objective"] = self.problem.optimum, objective
        self._state: State = (0.0,) * self.problem.observation_space.shape[0]
        self._ages = np.zeros(num_envs, np.int64)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[NDArray, dict]:
        super().reset(seed=seed)
        return self._begun(self._to_reset(options))

    def step(self, actions: Any) -> Stepped:
        if self._ended is None:
            raise reset_needed()
        playing = ~self._ended
        self._state, returns, terminated = self.problem.move(self._state, self._actions(actions), self._uniforms(), np)
        self._ages += 1
        observations, info = self._begun(self._ended)
        returns, terminated = returns * playing, terminated & playing
        self._ended = terminated | (self._ages == self.problem.horizon)
        rewards = reward(1 + returns, self.metadata["objective"], np)
        info |= {"return": returns, "_return": playing}
        return observations, rewards, terminated, self._ended & ~terminated, info

    def _begun(self, which: NDArray[np.bool_]) -> tuple[NDArray, dict[str, Any]]:
        """The observations and info, once the episodes `which` have begun anew."""
        if which.any():
            first, self._ages[which] = self.problem.first(self._uniforms()), 0
            self._state = tuple(np.where(which, *parts) for parts in zip(first, self._state, strict=True))
        columns = tuple(part[:, None] for part in self._state)
        return np.hstack(self.problem.observe(columns), dtype=np.float32), _mask(self.problem, columns)

    def _actions(self, actions: Any) -> NDArray:
        space = self.problem.action_space
        if isinstance(space, spaces.Discrete):
            return checked_choices(self.num_envs, int(space.n), actions)
        return checked_shares((self.num_envs, 1), actions).clip(space.low, space.high)

    def _uniforms(self) -> NDArray:
        return self.np_random.random((self.problem.draws, self.num_envs))


def _clipped(low: float, high: float, action: Any) -> float:
    return Floats.clip(checked_share(action), low, high)


def _made(name: str, objective: Objective, options: dict[str, Any]) -> Problem:
    check_objective(objective)
    return PROBLEMS[name](**sort_keywords(options, PROBLEMS[name])[0])


def _mask(problem: Problem, state: State) -> dict[str, Any]:
    return {"action_mask": problem.action_mask(state).astype(np.int8)} if hasattr(problem, "action_mask") else {}
