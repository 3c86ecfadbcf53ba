"""The equations that the learners on prices and on environments share. Each works on arrays of any shape."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from compoundrl.core.books import Values


def policy_gradient(log_probability: Array, old_log_probability: Array, advantage: Array) -> Array:
    """REINFORCE's loss (Williams 1992), whose gradient is minus the sampled policy gradient."""
    return -log_probability * advantage


def clipped_surrogate(log_probability: Array, old_log_probability: Array, advantage: Array, clip: float = 0.2) -> Array:
    """PPO's loss (Schulman and others 2017): nothing is gained by moving a probability by more than `clip`."""
    ratio = jnp.exp(jnp.minimum(log_probability - old_log_probability, 10))
    return -jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage)


def td_error(value: Array, reward: Array, discount: Values, next_value: Array) -> Array:
    """How far `value` falls short of its one-step target. `discount` is 0 where the episode has terminated."""
    return jax.lax.stop_gradient(reward + discount * next_value) - value


def discounted_sums(values: Array, discounts: Values, axis: int = 0) -> Array:
    """At each step, its value plus its discount times the next step's sum.

    Of rewards and γ these are the returns. Of TD errors and γλ they are generalised advantage estimates.
    """

    def earlier(later: Array, step: tuple[Array, ...]) -> tuple[Array, Array]:
        total = step[0] + step[1] * later
        return total, total

    steps = tuple(jnp.moveaxis(table, axis, 0) for table in jnp.broadcast_arrays(values, discounts))
    return jnp.moveaxis(jax.lax.scan(earlier, jnp.zeros_like(steps[0][0]), steps, reverse=True)[1], 0, axis)
