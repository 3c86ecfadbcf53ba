"""What the learners on prices have in common."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from compoundrl.core.books import Values
from compoundrl.core.objective import Reward
from compoundrl.core.rewards import rewards
from compoundrl.nn.networks import Architecture
from compoundrl.nn.optimiser import Optimiser, TrainState


class Recipe(eqx.Module):
    """The network to train, how it steps, and what it is paid."""

    architecture: Architecture = eqx.field(static=True)
    optimiser: Optimiser
    design: Reward = eqx.field(static=True)
    volatility: Values
    """The unit of reward: the deviation of a bar's return at the highest position."""

    def start(self, key: PRNGKeyArray) -> TrainState:
        """A new network."""
        return TrainState.of(self.architecture.build(key), self.optimiser)

    def rewards(self, factors: Array) -> Array:
        """The rewards of equity's `factors`, whose last axes are (bars, episodes)."""
        return rewards(self.design, factors, self.volatility, jnp)
