"""The compound reward for any environment that reports returns."""

import math
from typing import Any, SupportsFloat

import gymnasium

from compoundrl.core.compounding import check_bet_and_discount
from compoundrl.core.errors import InputError
from compoundrl.core.objective import reward
from compoundrl.gym.scalars import Floats


class CompoundReward(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """Pays log(1 + f·R), and ends the episode at ruin with a finite reward that no other step is below.

    R is `info[key]`. Without a `key` it is `info["return"]` where there is one, and else the reward.
    """

    def __init__(self, env: gymnasium.Env, bet_fraction: float = 1.0, key: str | None = None) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self, bet_fraction=bet_fraction, key=key)
        gymnasium.Wrapper.__init__(self, env)
        check_bet_and_discount(bet_fraction, 1)
        self.bet_fraction, self.key = bet_fraction, key

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, paid, terminated, truncated, info = self.env.step(action)
        net_return = reported_return(paid, info, self.key)
        factor = 1 + self.bet_fraction * net_return
        earned = reward(factor, "compound", Floats)
        return observation, earned, bool(terminated or factor <= 0), truncated, info | {"return": net_return}


def reported_return(paid: SupportsFloat, info: dict[str, Any], key: str | None = None) -> float:
    """A step's rate of return. Preferring `info` keeps a logarithm from being taken twice."""
    if key is not None and key not in info:
        raise InputError(f"The environment's info has no {key!r}. Choose the key from: {', '.join(info)}.")
    net_return = float(info.get(key or "return", paid))
    if not math.isfinite(net_return):
        raise InputError(f"The environment reported a return of {net_return}. Make it report finite ones.")
    return net_return
