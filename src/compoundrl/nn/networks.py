"""The one form of network (linear, multilayer, or multilayer on an LSTM), and the distributions of a policy's actions.

The first axis of a distribution's parameters is over actions, or over their parts.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from compoundrl.nn.options import Activation

Outputs: TypeAlias = Float[Array, "outputs *batch"]
"""There are too few outputs to fill a vector register, so they come first and arithmetic runs along the batch."""
GATES = 4
"""An LSTM's input, forget and output gates, and its candidate."""
FEW = 32
"""Up to this many actions, sampling is unrolled over them."""


@jax.custom_jvp
def _elu(drive: Array) -> Array:
    return jax.nn.elu(drive)


@_elu.defjvp
def _elu_in_training(drives: tuple[Array], changes: tuple[Array]) -> tuple[Array, Array]:
    """One exponential gives both the value and the derivative. JAX's own rule is several times as slow."""
    derivative = jnp.exp(jnp.minimum(drives[0], 0))
    return jnp.maximum(drives[0], 0) + (derivative - 1), derivative * changes[0]


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {"elu": _elu, "relu": jax.nn.relu, "tanh": jnp.tanh}


def uniform(key: Array, *shape: int, lowest: float = 0.0) -> Array:
    """`jax.random.uniform`'s numbers. Drawn on one axis, they compile several times as fast."""
    return jax.random.uniform(key, (math.prod(shape),), minval=lowest).reshape(shape)


class Layer(eqx.Module):
    """An affine map."""

    weight: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]

    def __call__(self, columns: Float[Array, "inputs batch"]) -> Float[Array, "outputs batch"]:
        # XLA's quick CPU product takes no transposed left factor, and the barrier stops it from making one.
        return jax.lax.optimization_barrier(self.weight.T) @ columns + self.bias[:, None]


class Network(eqx.Module):
    """Runs on one input or on any batch of them. An LSTM reads along the first axis, from a blank memory.

    Any inputs beyond those that its first layer reads are added to its first outputs, which it then learns to correct.
    """

    layers: tuple[Layer, ...]
    recurrent: Float[Array, "units gates"] | None
    """If present, the first layer feeds an LSTM's four gates."""
    activation: Activation = eqx.field(static=True)

    def __call__(self, inputs: Float[Array, "*batch features"]) -> Outputs:
        return self.run(inputs)[0]

    def run(self, inputs: Float[Array, "*batch features"]) -> tuple[Outputs, list[Array]]:
        """The outputs, and each hidden layer's pre-activations, a row for each input."""
        *hidden, last = self.layers
        count = math.prod(inputs.shape[:-1])
        (rows, offsets), drives = jnp.split(inputs.reshape(count, -1), [len(self.layers[0].weight)], axis=1), []
        if self.recurrent is not None:
            first = hidden.pop(0)
            gates = rows @ first.weight + first.bias
            rows = _lstm(self.recurrent, gates.reshape(*inputs.shape[:-1], -1)).reshape(count, -1)
        columns = rows.T
        for layer in hidden:
            drives.append(layer(columns))
            columns = ACTIVATIONS[self.activation](drives[-1])
        outputs = last(columns)
        if offsets.size:
            outputs += jnp.pad(offsets.T, ((0, len(outputs) - offsets.shape[1]), (0, 0)))
        return outputs.reshape(-1, *inputs.shape[:-1]), [drive.T for drive in drives]


def _lstm(recurrent: Array, drives: Array) -> Array:
    """`drives` are what each bar's inputs add to the gates. The forget gate starts open, to let gradients back."""

    def remember(memory: tuple[Array, Array], drive: Array) -> tuple[tuple[Array, Array], Array]:
        output, cell = memory
        write, keep, read, content = jnp.split(drive + output @ recurrent, GATES, axis=-1)
        cell = jax.nn.sigmoid(keep + 1) * cell + jax.nn.sigmoid(write) * jnp.tanh(content)
        output = jax.nn.sigmoid(read) * jnp.tanh(cell)
        return (output, cell), output

    blank = jnp.zeros((*drives.shape[1:-1], len(recurrent)), drives.dtype)
    return jax.lax.scan(remember, (blank, blank), drives)[1]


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

    @property
    def skeleton(self) -> Network:
        """A network with shapes in place of its weights, to load saved ones into."""
        return jax.eval_shape(lambda: self.build(jax.random.key(0)))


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
