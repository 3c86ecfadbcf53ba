"""What a policy draws its actions from. The first axis of each parameter is over actions, or over their parts."""

import math
from itertools import accumulate
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

FEW = 32
"""Up to this many actions, sampling is unrolled over them."""


class Categorical(NamedTuple):
    """One of several actions, by its number."""

    logits: Array

    def sample(self, chance: Array) -> Array:
        """The action that each uniform number picks. One of no probability is never picked."""
        odds = jnp.exp(self.logits - self.logits.max(axis=0))
        if len(odds) > FEW:
            bounds = odds.cumsum(axis=0)
            return ((bounds >= chance * (1 - 1e-6) * bounds[-1]) & (odds > 0)).argmax(axis=0)
        # Spelled out, this compiles to one pass; a cumulative sum does not.
        *below, total = accumulate(odds)
        return sum((chance * total >= bound for bound in below), jnp.zeros(total.shape, int))

    def log_probability(self, chosen: Array) -> Array:
        numbers = jnp.arange(len(self.logits)).reshape(-1, *[1] * chosen.ndim)
        return jnp.where(numbers == chosen, jax.nn.log_softmax(self.logits, axis=0), 0).sum(axis=0)

    def entropy(self) -> Array:
        """The mean, in nats."""
        logs = jax.nn.log_softmax(self.logits, axis=0)
        return -(jnp.exp(logs) * logs).sum(axis=0).mean()


class Gaussian(NamedTuple):
    """Independent normal numbers."""

    mean: Array
    log_deviation: Array

    def sample(self, chance: Array) -> Array:
        """The quantiles at the uniform numbers `chance`."""
        return self.mean + jnp.exp(self.log_deviation) * jax.scipy.special.ndtri(chance.clip(1e-6, 1 - 1e-6))

    def log_probability(self, chosen: Array) -> Array:
        """Less a constant."""
        return -(((chosen - self.mean) * jnp.exp(-self.log_deviation)) ** 2 / 2 + self.log_deviation).sum(axis=0)

    def entropy(self) -> Array:
        """The mean, in nats."""
        return (self.log_deviation + math.log(2 * math.pi * math.e) / 2).sum(axis=0).mean()
