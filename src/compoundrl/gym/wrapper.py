"""The compound reward for any environment, single or vector, that reports rates of return."""

import math
import warnings
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorObservationWrapper, VectorWrapper
from numpy.typing import NDArray

from compoundrl.core.compounding import check_bet_and_discount, reward
from compoundrl.core.errors import InputError, require
from compoundrl.core.objective import Objective
from compoundrl.gym.stepping import Floats, Stepped


def terms(
    env: gymnasium.Env | VectorEnv, bet_fraction: float | None = None, objective: Objective | None = None
) -> tuple[float, Objective]:
    """The bet fraction and the objective: the caller's, or else those in the environment's `metadata`."""
    return (
        env.metadata.get("bet_fraction", 1.0) if bet_fraction is None else bet_fraction,
        objective or env.metadata.get("objective", "compound"),
    )


def as_number(reward: Any) -> float:
    """A reward as a float. One that was computed from a `Box` action is often an array of one number."""
    if isinstance(reward, float) or np.ndim(reward) == 0:
        return float(reward)
    require(np.size(reward) == 1, f"The environment reported a return of {reward}. Make it report one number.")
    return float(np.ravel(reward)[0])


class ReturnReader:
    """R is `info[key]`, or the reward if `key` is "reward". By default it is `info["return"]`, or else the reward.

    Preferring `info` keeps a logarithm from being taken twice. A reward that nobody has called a return may be
    points, as MountainCar's −1 a step is. So it counts as ruin only where the environment ends the episode
    too, or has also paid a gain. There, a loss of more than the stake comes with a warning.
    """

    def __init__(self, bet_fraction: float, key: str | None = None) -> None:
        self.bet_fraction, self.key, self._has_gained = bet_fraction, key, False

    def read(self, reward: Any, terminated: Any, info: dict[str, Any]) -> Any:
        """A step's R: a float, or from a vector environment an array."""
        name = self.key or "return"
        if name not in info and self.key not in (None, "reward"):
            raise InputError(f"The environment's info has no {name!r}. Choose the key from: {', '.join(info)}.")
        declared = name in info or name == "reward"
        if isinstance(terminated, np.ndarray) and terminated.ndim:
            return self.check(np.asarray(info.get(name, reward), float), terminated | declared)
        return self._checked(as_number(info.get(name, reward)), terminated or declared)

    def check(self, returns: NDArray, certain: NDArray) -> NDArray:
        """Many `returns`. Those that are `certain` were declared, or ended an episode."""
        self._checked(returns.max(), True)
        if not self.bet_fraction * (lowest := returns.min()) > -1:
            self._checked(lowest, True)
            self._checked(returns.min(where=~certain, initial=0), False)
        return returns

    def _checked(self, net_return: float, certain: bool) -> float:
        if not math.isfinite(net_return):
            raise InputError(f"The environment reported a return of {net_return}. Make it report finite ones.")
        self._has_gained = self._has_gained or net_return > 0
        if self.bet_fraction * net_return > -1 or certain or (net_return == -1 and self._has_gained):
            return net_return
        doubt = (
            f"The environment paid {net_return:g} and went on, though as a rate of return that loses all wealth. "
            "If its rewards are points, learn from them as they are, with objective='simple' and no "
            "CompoundReward. If they are rates of return, say so with CompoundReward(env, key='reward')."
        )
        require(self._has_gained, doubt)
        warnings.warn(doubt, stacklevel=4)
        return net_return


class CompoundReward(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """Pays log(1 + f·R), and ends the episode at ruin with a finite reward that no other step is below.

    f defaults to the environment's own, and else to 1. `ReturnReader` says where R is found. Given a vector
    environment, this is a `VectorCompoundReward`.
    """

    def __new__(cls, env: Any = None, *arguments: Any, **keywords: Any) -> Any:
        return VectorCompoundReward(env, *arguments, **keywords) if isinstance(env, VectorEnv) else super().__new__(cls)

    def __init__(self, env: gymnasium.Env, bet_fraction: float | None = None, key: str | None = None) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self, bet_fraction=bet_fraction, key=key)
        gymnasium.Wrapper.__init__(self, env)
        self.bet_fraction, self.metadata = _compounding(env, bet_fraction)
        self._returns = ReturnReader(self.bet_fraction, key)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, paid, terminated, truncated, info = self.env.step(action)
        net_return = self._returns.read(paid, terminated, info)
        factor = 1 + self.bet_fraction * net_return
        earned = reward(factor, "compound", Floats)
        return observation, earned, bool(terminated or factor <= 0), truncated, info | {"return": net_return}


class VectorCompoundReward(VectorWrapper):
    """`CompoundReward` on many episodes. A ruined one is reset through Gymnasium's `reset_mask`."""

    def __init__(self, env: VectorEnv, bet_fraction: float | None = None, key: str | None = None) -> None:
        super().__init__(env)
        mode = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        require(
            mode != AutoresetMode.SAME_STEP,
            "This vector environment resets on the step that ends an episode. Wrap each environment in it, as "
            "gymnasium.make_vec(..., wrappers=[CompoundReward]) does, or use the default autoreset mode.",
        )
        self.bet_fraction, self.metadata = _compounding(env, bet_fraction)
        self._returns, self._resets = ReturnReader(self.bet_fraction, key), mode == AutoresetMode.NEXT_STEP
        self._ended, self._ruined = np.zeros((2, env.num_envs), bool)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        going_on = np.logical_not((options or {}).get("reset_mask", True))
        self._ended, self._ruined = self._ended & going_on, self._ruined & going_on
        return self.env.reset(seed=seed, options=options)

    def step(self, actions: Any) -> Stepped:
        observations, paid, terminated, truncated, info = self.env.step(actions)
        playing = ~self._ended
        returns = np.zeros(self.num_envs)
        if playing.any():  # where every episode has only been reset, `info` has no return
            returns = self._returns.read(paid, terminated | self._ended, info) * playing
        if self._ruined.any():
            observations = _partly_reset(self.env, self._ruined)
        factors = 1 + self.bet_fraction * returns
        ruined, terminated, truncated = factors <= 0, terminated & playing, truncated & playing
        if self._resets:
            self._ended, self._ruined = ruined | terminated | truncated, ruined & ~(terminated | truncated)
        info = info | {"return": returns, "_return": playing}
        return observations, reward(factors, "compound", np), terminated | ruined, truncated, info


def _partly_reset(env: VectorEnv, which: NDArray[np.bool_]) -> Any:
    """The observations after a reset of `which`. It is made beneath a wrapper that refuses it, as a normaliser does."""
    try:
        return env.reset(options={"reset_mask": which})[0]
    except ValueError:
        if not isinstance(env, VectorWrapper):
            raise
    observations = _partly_reset(env.env, which)
    return env.observations(observations) if isinstance(env, VectorObservationWrapper) else observations


def _compounding(env: gymnasium.Env | VectorEnv, bet_fraction: float | None) -> tuple[float, dict[str, Any]]:
    """The wrapper's f, and the metadata that tells a learner of it."""
    bet_fraction, _ = terms(env, bet_fraction)
    check_bet_and_discount(bet_fraction, 1)
    return bet_fraction, env.metadata | {"bet_fraction": bet_fraction, "objective": "compound"}
