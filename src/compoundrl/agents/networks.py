"""The networks of the agents on position levels: linear, multilayer, or multilayer on an LSTM."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from compoundrl.core.books import Values
from compoundrl.core.learning import Activation

Inputs: TypeAlias = Float[Array, "bars episodes features"]
Outputs: TypeAlias = Float[Array, "outputs bars episodes"]
Memory: TypeAlias = tuple[Values, Values] | None
"""An LSTM's output and cell, (episodes, units) each."""
GATES = 4


@jax.custom_jvp
def _elu(values: Array) -> Array:
    return jnp.where(values > 0, values, jnp.exp(jnp.minimum(values, 0)) - 1)


# jax.nn.elu goes through expm1 and computes it again for the slope, which the result already gives.
_elu.defjvps(lambda tangent, result, _: tangent * (jnp.minimum(result, 0) + 1))
ACTIVATIONS = {"elu": _elu, "relu": jax.nn.relu, "tanh": jnp.tanh}


class Layer(eqx.Module):
    """An affine map of rows."""

    weight: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]

    def __call__(self, rows: Array) -> Array:
        return rows @ self.weight + self.bias


class Network(eqx.Module):
    """Runs over all bars of all episodes in one batch. Only an LSTM's recurrence goes bar by bar."""

    layers: tuple[Layer, ...]
    recurrent: Float[Array, "units gates"] | None
    """If present, the first layer feeds an LSTM's four gates."""
    activation: Activation = eqx.field(static=True)

    def __call__(self, inputs: Inputs) -> Outputs:
        """The outputs of episodes that start with a blank memory."""
        return self.run(inputs, self.blank(inputs.shape[1]))[0]

    def blank(self, episodes: int) -> Memory:
        """The memory before any bar."""
        if self.recurrent is None:
            return None
        zeros = np.zeros((episodes, len(self.recurrent)), np.float32)
        return zeros, zeros

    def run(self, inputs: Inputs, memory: Memory) -> tuple[Outputs, Memory, list[Array]]:
        """The outputs, the memory after the last bar, and what went into each layer of activations."""
        bars, episodes, _ = inputs.shape
        rows = self.layers[0](inputs.reshape(bars * episodes, -1))
        later = self.layers[1:]
        if self.recurrent is not None:
            memory, remembered = jax.lax.scan(
                partial(_remember, self.recurrent), memory, rows.reshape(bars, episodes, -1)
            )
            rows, later = later[0](remembered.reshape(bars * episodes, -1)), later[1:]
        drives = []
        for layer in later:
            drives.append(rows)
            rows = layer(ACTIVATIONS[self.activation](rows))
        return rows.T.reshape(-1, bars, episodes), memory, drives


def _remember(recurrent: Array, memory: Memory, drive: Array) -> tuple[Memory, Array]:
    assert memory is not None
    output, cell = memory
    write, keep, read, content = jnp.split(drive + output @ recurrent, GATES, axis=-1)
    # The 1 makes a new network remember more than it forgets, so that gradients reach back.
    cell = _gate(keep + 1) * cell + _gate(write) * jnp.tanh(content)
    output = _gate(read) * jnp.tanh(cell)
    return (output, cell), output


def _gate(drive: Array) -> Array:
    return 0.5 + 0.5 * jnp.tanh(drive / 2)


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
        noise = jax.random.uniform(key, (len(shapes), *map(max, zip(*shapes, strict=True))), minval=-1)
        weights = [noise[i, :a, :b] * (6 / (a + b)) ** 0.5 for i, (a, b) in enumerate(shapes)]
        recurrent = weights.pop() if self.kind == "lstm" else None
        weights[-1] *= self.last_gain
        return Network(tuple(Layer(w, jnp.zeros(w.shape[1])) for w in weights), recurrent, self.activation)
