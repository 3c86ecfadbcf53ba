"""The one optimiser step, and the Optax optimiser that the agents take by default."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from compoundrl.core.books import Values
from compoundrl.nn.networks import GATES
from compoundrl.nn.training import Statistics

Loss: TypeAlias = Callable[[PyTree], tuple[Array, Statistics]]
Optimiser: TypeAlias = Any
"""An `optax.GradientTransformation`, or an `Adam`."""
RAMP = 0.25
"""The share of training over which pruning sets in. No feature helps a new policy until it stops churning."""


class TrainState(NamedTuple):
    """A network, or any tree of weights, in training."""

    network: PyTree
    optimiser: PyTree
    gradient: PyTree
    """The last step's."""
    target: PyTree = None
    """A slow copy, for the learners that keep one."""

    @classmethod
    def of(cls, network: PyTree, optimiser: Optimiser) -> Self:
        """`network` before its first step."""
        return cls(network, optimiser.init(network), jax.tree.map(jnp.zeros_like, network))

    def step(self, optimiser: Optimiser, loss: Loss) -> tuple[Self, Statistics]:
        """One step down `loss`, and its statistics with the loss and the gradient's variance added."""
        (value, statistics), gradient = jax.value_and_grad(loss, has_aux=True)(self.network)
        updates, moments = optimiser.update(gradient, self.optimiser, self.network)
        stepped = self._replace(network=eqx.apply_updates(self.network, updates), optimiser=moments, gradient=gradient)
        return stepped, statistics | {"loss": value, "gradient_variance": _variance(gradient, self.gradient)}

    def tracked(self, rate: float) -> Self:
        """With the target moved the share `rate` of the way to the network."""
        return self._replace(target=jax.tree.map(lambda old, new: old + rate * (new - old), self.target, self.network))


class Adam(eqx.Module):
    """AdamW at a rate that falls to 0 and stays there. Its numbers are traced, so folds share one compilation."""

    rate: Values
    steps: Values
    """The step at which the rate reaches 0."""
    decay: Values = 0.0
    thresholds: Values = None
    """For a `Network`: the steadiness, from 0 to 1, that each input's gradient needs to keep its weights."""

    def init(self, network: PyTree) -> PyTree:
        return self._optax().init(network)

    def update(self, gradient: PyTree, state: PyTree, network: PyTree) -> tuple[PyTree, PyTree]:
        updates, following = self._optax().update(gradient, state, network)
        if self.thresholds is not None:
            count = state[0].count
            pull = self._rate(count) * jnp.minimum(count / self.steps / RAMP, 1) * self.thresholds
            weight, groups = network.layers[0].weight, 1 if network.recurrent is None else GATES
            change = _pruned(weight + updates.layers[0].weight, groups, pull[:, None, None]) - weight
            updates = eqx.tree_at(lambda one: one.layers[0].weight, updates, change)
        return updates, following

    def _rate(self, count: Array) -> Array:
        return self.rate * jnp.maximum(1 - count / self.steps, 0)

    def _optax(self) -> Any:
        import optax  # slow to import, and deciding does not need it

        def matrices(network: PyTree) -> PyTree:
            return jax.tree.map(lambda weight: weight.ndim > 1, network)

        return optax.adamw(self._rate, b2=0.99, weight_decay=self.decay, mask=matrices)


def _variance(gradient: PyTree, previous: PyTree) -> Values:
    """Summed over the weights. Two batches are independent draws, so half their squared difference estimates it."""
    return sum(jax.tree.leaves(jax.tree.map(lambda new, old: ((new - old) ** 2).sum() / 2, gradient, previous)))


def _pruned(weight: Array, groups: int, pull: Values) -> Array:
    """The group lasso's step: an input's weights to each of `groups` shrink as one by `pull`, and stop at 0."""
    grouped = weight.reshape(len(weight), groups, -1)
    size = jnp.sqrt((grouped**2).mean(axis=-1, keepdims=True))
    return (grouped * jnp.maximum(1 - pull / (size + 1e-12), 0)).reshape(weight.shape)
