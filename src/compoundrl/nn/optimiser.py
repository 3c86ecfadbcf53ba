"""A step down a loss: Adam or RMSProp, and the shrinking that keeps a network from learning noise."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from compoundrl.core.books import Values
from compoundrl.nn.gradients import gradient_variance, pruned
from compoundrl.nn.lstm import GATES
from compoundrl.nn.networks import Network
from compoundrl.nn.training import Statistics

Loss: TypeAlias = Callable[[Network], tuple[Array, Statistics]]
RAMP = 0.25
"""The share of training over which pruning sets in. No feature helps a new policy until it stops churning."""


class Trainee(NamedTuple):
    """A network in training."""

    network: Network
    moments: PyTree
    gradient: Network
    """The last step's."""
    steps: Array
    target: Network | None = None
    """A slow copy, for the learners that keep one."""


class Descent(eqx.Module):
    """How a gradient changes a network. Its numbers are NumPy's, so that changing them compiles nothing."""

    rate: Values
    horizon: Values
    """The step at which the rate has fallen to 0; infinite for a constant rate."""
    decay: Values
    thresholds: Values
    """The steadiness, from 0 to 1, that each feature's gradient needs for its weights to stay off zero."""
    rule: Literal["adam", "rmsprop"] = eqx.field(static=True, default="adam")

    def start(self, network: Network) -> Trainee:
        """`network` before its first step."""
        return Trainee(network, self._scaling().init(network), jax.tree.map(jnp.zeros_like, network), jnp.zeros(()))

    def step(self, trainee: Trainee, loss: Loss) -> tuple[Trainee, Statistics]:
        """One step down `loss`, and its statistics with the loss and the gradient's variance added."""
        (value, statistics), gradient = jax.value_and_grad(loss, has_aux=True)(trainee.network)
        direction, moments = self._scaling().update(gradient, trainee.moments)
        done = trainee.steps / self.horizon
        rate = self.rate * (1 - done)
        network = jax.tree.map(
            lambda weight, way: weight - rate * (way + self.decay * weight if weight.ndim > 1 else way),
            trainee.network,
            direction,
        )
        network = self._pruned(network, rate * jnp.minimum(done / RAMP, 1))
        statistics |= {"loss": value, "gradient_variance": gradient_variance(gradient, trainee.gradient)}
        return Trainee(network, moments, gradient, trainee.steps + 1, trainee.target), statistics

    def _pruned(self, network: Network, pull: Array) -> Network:
        gates = 1 if network.recurrent is None else GATES
        weight = pruned(network.layers[0].weight, gates, pull * self.thresholds[:, None, None])
        return eqx.tree_at(lambda one: one.layers[0].weight, network, weight)

    def _scaling(self) -> Any:
        import optax  # slow to import, and deciding does not need it

        return optax.scale_by_adam(b2=0.99) if self.rule == "adam" else optax.scale_by_rms(eps=1e-10)
