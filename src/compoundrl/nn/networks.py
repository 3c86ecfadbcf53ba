"""The networks of the agents on position levels: linear, multilayer, or multilayer on an LSTM."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from compoundrl.nn.kernels import product, uniform
from compoundrl.nn.lstm import GATES, lstm
from compoundrl.nn.options import Activation

Inputs: TypeAlias = Float[Array, "bars episodes features"]
Outputs: TypeAlias = Float[Array, "outputs bars episodes"]


@jax.custom_jvp
def _elu(values: Array) -> Array:
    return jnp.where(values > 0, values, jnp.exp(jnp.minimum(values, 0)) - 1)


# jax.nn.elu goes through expm1 and computes it again for the slope, which the result already gives.
_elu.defjvps(lambda tangent, result, _: tangent * (jnp.minimum(result, 0) + 1))
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {"elu": _elu, "relu": jax.nn.relu, "tanh": jnp.tanh}


@jax.custom_vjp
def apart(outputs: Outputs) -> tuple[Array, ...]:
    """Each output on its own."""
    return jnp.unstack(outputs)


def _together(_: None, slopes: tuple[Array, ...]) -> tuple[Array]:
    """Stacks by selection: XLA would fuse a concatenation, and all that feeds it, into one scalar loop."""
    places = jnp.arange(len(slopes)).reshape(-1, *[1] * slopes[0].ndim)
    return (jnp.asarray(sum(jnp.where(places == index, slope, 0) for index, slope in enumerate(slopes))),)


apart.defvjp(lambda outputs: (jnp.unstack(outputs), None), _together)


class Layer(eqx.Module):
    """An affine map of rows."""

    weight: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]

    def __call__(self, rows: Array) -> Array:
        return product(rows, self.weight) + self.bias


class Network(eqx.Module):
    """Runs over all bars of all episodes in one batch. Only an LSTM's recurrence goes bar by bar."""

    layers: tuple[Layer, ...]
    recurrent: Float[Array, "units gates"] | None
    """If present, the first layer feeds an LSTM's four gates."""
    activation: Activation = eqx.field(static=True)

    def __call__(self, inputs: Inputs) -> Outputs:
        """The outputs of episodes that start with a blank memory."""
        return self.run(inputs)[0]

    def run(self, inputs: Inputs) -> tuple[Outputs, list[Array]]:
        """The outputs, and what went into each layer of activations."""
        bars, episodes, _ = inputs.shape
        *hidden, last = self.layers
        rows, drives = inputs.reshape(bars * episodes, -1), []
        if self.recurrent is not None:
            rows = lstm(self.recurrent, hidden.pop(0)(rows).reshape(bars, episodes, -1)).reshape(bars * episodes, -1)
        for layer in hidden:
            drives.append(layer(rows))
            rows = ACTIVATIONS[self.activation](drives[-1])
        # There are too few outputs to fill a vector register, so this product runs along the bars.
        outputs = jax.lax.optimization_barrier(last.weight.T) @ rows.T + last.bias[:, None]
        return outputs.reshape(-1, bars, episodes), drives


@dataclass(frozen=True)
class Architecture:
    """A network's shape."""

    kind: str
    """`linear`, `mlp` or `lstm`."""
    inputs: int
    widths: tuple[int, ...]
    outputs: int
    activation: Activation
    last_gain: float = 0.1
    """The last layer starts this much smaller than the rest, so that a new policy hardly heeds its inputs."""

    def build(self, key: PRNGKeyArray) -> Network:
        """A network with Glorot's uniform weights and no biases."""
        sizes = [self.inputs, *(() if self.kind == "linear" else self.widths), self.outputs]
        shapes = list(pairwise(sizes))
        if self.kind == "lstm":
            shapes = [(self.inputs, GATES * sizes[1]), *shapes[1:], (sizes[1], GATES * sizes[1])]
        # One draw for all the weights: each further one would be compiled anew.
        noise = uniform(key, len(shapes), *map(max, zip(*shapes, strict=True)), lowest=-1)
        weights = [noise[i, :a, :b] * (6 / (a + b)) ** 0.5 for i, (a, b) in enumerate(shapes)]
        recurrent = weights.pop() if self.kind == "lstm" else None
        weights[-1] *= self.last_gain
        return Network(tuple(Layer(w, jnp.zeros(w.shape[1])) for w in weights), recurrent, self.activation)
