"""Gymnasium environments, registered under `compoundrl/` on import, and the compound reward for any other."""

from importlib import import_module
from typing import Any

import gymnasium

_PROBLEMS = dict.fromkeys(("Bets", "CappedCoin", "Fishery"), "problems")
_HOMES = _PROBLEMS | {
    "CompoundReward": "wrapper",
    "MDPEnv": "mdp",
    "MDPVectorEnv": "mdp",
    "PriceEnv": "prices",
    "PriceVectorEnv": "prices",
    "Simplex": "simplex",
    "learn": "learning",
}
__all__ = [*_HOMES, "agent"]


def __getattr__(name: str) -> Any:
    # Lazily, so that a PyTorch user's environment does not import JAX.
    if name == "agent":  # it stores runs, and so lives a layer above
        return import_module("compoundrl.learning.agent").agent
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


# Each takes a `render_mode` and draws nothing, because libraries pass one unasked.
for _name, _single, _vector in (
    ("Wheels", "mdp:wheels_env", "mdp:wheels_vector"),
    ("Bonds", "mdp:bonds_env", "mdp:bonds_vector"),
    ("ReturnMDP", "mdp:MDPEnv", "mdp:MDPVectorEnv"),
    ("Prices", "prices:PriceEnv", "prices:PriceVectorEnv"),
    *((name, "problems:ProblemEnv", "problems:ProblemVectorEnv") for name in _PROBLEMS),
):
    # They check their own actions and the order of calls; Gymnasium's wrappers for that would slow each step.
    gymnasium.register(
        f"compoundrl/{_name}-v0",
        f"{__name__}.{_single}",
        vector_entry_point=f"{__name__}.{_vector}",
        kwargs={"problem": _name} if _name in _PROBLEMS else {},
        order_enforce=False,
        disable_env_checker=True,
    )
