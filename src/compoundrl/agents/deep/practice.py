"""What the learners on position levels have in common."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from compoundrl.core.books import Values
from compoundrl.core.objective import Reward
from compoundrl.core.rewards import rewards
from compoundrl.nn.networks import Architecture
from compoundrl.nn.optimiser import Descent, Trainee


class Practice(eqx.Module):
    """The network to train, how it steps, and what it is paid."""

    architecture: Architecture = eqx.field(static=True)
    descent: Descent
    design: Reward = eqx.field(static=True)
    volatility: Values
    """The unit of reward: the deviation of a bar's return at the highest position."""
    discount: float = eqx.field(static=True)
    entropy_bonus: float = eqx.field(static=True, default=0.0)

    def start(self, key: PRNGKeyArray) -> Trainee:
        """A new network."""
        return self.descent.start(self.architecture.build(key))

    def rewards(self, factors: Array) -> Array:
        """The rewards of equity's `factors`, whose last axes are (bars, episodes)."""
        return rewards(self.design, factors, self.volatility, jnp)

    def bonus(self, entropy: Array) -> Array | float:
        """The reward for `entropy`. Without a bonus it is a constant, so that no gradient is computed."""
        return self.entropy_bonus * entropy if self.entropy_bonus else 0.0
