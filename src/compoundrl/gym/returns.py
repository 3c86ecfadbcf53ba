"""Reading rates of return from any environment, single or vector."""

import math
import warnings
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv
from numpy.typing import NDArray

from compoundrl.core.errors import InputError, require
from compoundrl.core.objective import Objective


def terms(
    env: gymnasium.Env | VectorEnv, bet_fraction: float | None = None, objective: Objective | None = None
) -> tuple[float, Objective]:
    """The bet fraction and the objective: the caller's, or else those in the environment's `metadata`."""
    return (
        env.metadata.get("bet_fraction", 1.0) if bet_fraction is None else bet_fraction,
        objective or env.metadata.get("objective", "compound"),
    )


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
            return self._read_vector(np.asarray(info.get(name, reward), float), terminated, declared)
        return self._checked(float(info.get(name, reward)), terminated, declared)

    def _read_vector(self, returns: NDArray, terminated: NDArray, declared: bool) -> NDArray:
        self._checked(returns.max(), True, declared)
        self._checked(returns.min(), True, declared)
        self._checked(returns.min(where=~terminated, initial=0), False, declared)
        return returns

    def _checked(self, net_return: float, terminated: bool, declared: bool) -> float:
        if not math.isfinite(net_return):
            raise InputError(f"The environment reported a return of {net_return}. Make it report finite ones.")
        self._has_gained = self._has_gained or net_return > 0
        if self.bet_fraction * net_return > -1 or declared or terminated or (net_return == -1 and self._has_gained):
            return net_return
        doubt = (
            f"The environment paid {net_return:g} and went on, though as a rate of return that loses all wealth. "
            "If its rewards are points, learn from them as they are, with objective='simple' and no "
            "CompoundReward. If they are rates of return, say so with CompoundReward(env, key='reward')."
        )
        require(self._has_gained, doubt)
        warnings.warn(doubt, stacklevel=4)
        return net_return
