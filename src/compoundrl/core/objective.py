"""What an agent maximises: the paper's log(1 + f·R), or plain f·R."""

from typing import Any, Literal, TypeAlias

from compoundrl.core.books import Values

Objective: TypeAlias = Literal["compound", "simple"]
Reward: TypeAlias = Literal["market-value", "value-change", "simple", "compound", "differential-sharpe"]
RUIN = 1e-6
"""In training, equity's factor counts as at least this: ruin earns a finite reward that no step is below."""


def reward(factor: Values, objective: Objective, xp: Any, floor: float = RUIN) -> Values:
    """The reward of a step that multiplies wealth by `factor`, which is 1 + f·R after costs.

    `xp` is the array namespace: `numpy`, `jax.numpy`, or anything with their `log` and `maximum`.
    """
    return xp.log(xp.maximum(factor, floor)) if objective == "compound" else factor - 1
