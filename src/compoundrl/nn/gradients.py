"""What every learner does with a gradient, besides following it."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from compoundrl.core.books import Values


def gradient_variance(gradient: PyTree, previous: PyTree) -> Array:
    """Summed over the weights. Two batches are independent draws, so half their squared difference estimates it."""
    changes = jax.tree.map(lambda new, old: jnp.vdot(new - old, new - old), gradient, previous)
    return sum(jax.tree.leaves(changes)) / jnp.float32(2)


def pruned(weight: Array, groups: int, pull: Values) -> Array:
    """The group lasso's step: a feature's weights to each of `groups` shrink as one by `pull`, and stop at 0."""
    grouped = weight.reshape(len(weight), groups, -1)
    size = jnp.sqrt((grouped**2).mean(axis=-1, keepdims=True))
    return (grouped * jnp.maximum(1 - pull / (size + 1e-12), 0)).reshape(weight.shape)
