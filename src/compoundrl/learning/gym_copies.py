"""Many copies of a Gymnasium environment, stepped as one."""

import random
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from compoundrl.core.errors import InputError, require
from compoundrl.gym.returns import ReturnReader
from compoundrl.learning.environments import NEVER, Outcome, Seen, Terms


class GymCopies:
    """Gymnasium environments. An episode that ends begins anew at once."""

    def __init__(self, make: Callable[[], gymnasium.Env], count: int, terms: Terms, entropy: list[int]) -> None:
        self.envs, self.terms, self._rng = [make() for _ in range(count)], terms, np.random.default_rng(entropy)
        require(
            len({id(env.unwrapped) for env in self.envs}) == count,
            "The function gave the same environment twice. Make it build a new one at each call.",
        )
        self._generators = [list(_generators(env)) for env in self.envs]
        self._returns = ReturnReader(0 if terms.points else terms.bet_fraction)
        self.observations: list = [None] * count
        self._masks: list = [None] * count

    def reset(self, leaders: NDArray, steps_left: NDArray) -> Seen:
        """Begin episodes that are cut after `steps_left`. A copy begins anew when its leader does, with its seed."""
        self._leaders, self._steps_left = leaders, steps_left.copy()
        self._begin(np.ones(len(leaders), bool))
        return self._seen()

    def step(self, actions: Any) -> tuple[Seen, Outcome]:
        """What the copies now see, and what came of the `actions`."""
        returns, terminated, truncated, declared = np.array([*map(self._step, range(len(self.envs)), actions)]).T
        returns *= self.terms.bet_fraction
        terminated = (terminated > 0) | ((returns <= -1) & ((declared > 0) | (not self.terms.points)))
        self._steps_left -= 1
        ended = terminated | (truncated > 0) | (self._steps_left == 0)
        outcome = Outcome(returns, self._seen(), terminated, ended | ended[self._leaders])
        if not ended.any():
            return outcome.following, outcome
        self._begin(outcome.ended)
        self._steps_left[outcome.ended] = NEVER
        return self._seen(), outcome

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _begin(self, which: NDArray[np.bool_]) -> None:
        seeds = self._rng.integers(2**31, size=len(which))[self._leaders].tolist()
        for copy in np.flatnonzero(which).tolist():
            for index, generator in enumerate(self._generators[copy], 1):
                _seed(generator, index << 32 | seeds[copy])
            self._saw(copy, *self.envs[copy].reset(seed=seeds[copy]))

    def _step(self, copy: int, action: Any) -> tuple[float, bool, bool, bool]:
        observation, reward, terminated, truncated, info = self.envs[copy].step(action)
        self._saw(copy, observation, info)
        return self._returns.read(reward, bool(terminated), info), bool(terminated), bool(truncated), "return" in info

    def _saw(self, copy: int, observation: Any, info: dict) -> None:
        self.observations[copy] = observation
        # An episode's last step may come without a mask, which then means nothing.
        if self.terms.masked and (mask := mask_of(self.envs[copy], observation, info)) is not None:
            self._masks[copy] = mask

    def _seen(self) -> Seen:
        rows, count = self.terms.observations.rows(self.observations), len(self.envs)
        if len(rows) != count:
            raise InputError(f"The observation {self.observations[0]} does not fit the observation_space.")
        return Seen(rows, self.terms.actions.checked_masks(self._masks, count) if self.terms.masked else None)


def _generators(env: gymnasium.Env) -> Iterator[Any]:
    """The random generators among an environment's attributes, and theirs.

    `reset(seed)` may not reach them. Copies would then replay one random sequence, and be taken for many.
    """
    waiting: list[Any] = [env]
    visited = set()
    while waiting:
        holder = waiting.pop()
        if id(holder) not in visited and not isinstance(holder, type | ModuleType | gymnasium.Space):
            visited.add(id(holder))
            waiting.extend(getattr(holder, "__dict__", {}).values())
            if isinstance(holder, np.random.Generator | np.random.RandomState | random.Random):
                yield holder


def _seed(generator: Any, seed: int) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    else:
        generator.seed(seed if isinstance(generator, random.Random) else divmod(seed, 2**32))


def mask_in(source: Any) -> Any:
    """The mask in an observation or an info, if there is one."""
    return source.get("action_mask") if isinstance(source, Mapping) else None


def mask_of(env: gymnasium.Env, observation: Any, info: Mapping[str, Any]) -> Any:
    """By Gymnasium's convention, PettingZoo's or sb3-contrib's."""
    if (mask := mask_in(info)) is not None or (mask := mask_in(observation)) is not None:
        return mask
    return env.get_wrapper_attr("action_masks")() if env.has_wrapper_attr("action_masks") else None
