"""What a learner leaves: a network with all that it needs to read observations, or a table."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree
from numpy.typing import NDArray

from compoundrl.core.books import Values
from compoundrl.core.errors import require
from compoundrl.learning.copies import EnvTerms, Seen
from compoundrl.learning.spaces import ObservationSpace
from compoundrl.nn.compilation import Closed
from compoundrl.nn.networks import Architecture, Outputs
from compoundrl.nn.options import NetworkOptions

MakeNetwork: TypeAlias = Callable[[int, int, PRNGKeyArray], Any]
"""From the numbers of inputs and outputs and a key: an Equinox module that maps one vector to another."""
LIMIT = 5.0
"""Inputs are clipped at this many standard deviations."""
FORBIDDEN = -1e9
"""The score of a masked action. It is finite, or the entropy would be 0 times infinity."""
BEND, MARGIN = 0.2, 0.002
"""Over what distance a scaled action bends towards a bound that is ruin, and how far short of it it stops."""
BIAS = 0.3
"""A new network's hidden biases are spread over plus and minus this."""
SPANS, SQUARE_SPANS, PRODUCT_SPANS, ACTION_SPANS, CLOCK_SPANS = (1, 2, 4, 12, 40, 200), (4, 20), (20,), (1, 12), (40,)
"""What a memory holds. They are part of a saved run's format."""


class Moments(NamedTuple):
    """A running mean and variance."""

    mean: Array
    variance: Array
    batches: Array

    @classmethod
    def blank(cls, *shape: int) -> Self:
        return cls(jnp.zeros(shape), jnp.ones(shape), jnp.zeros(()))

    def updated(self, values: Array) -> Self:
        """With a batch of `values`, on their first axis."""
        share = 1 / (self.batches + 1)
        shift = values.mean(axis=0) - self.mean
        variance = (1 - share) * (self.variance + share * shift**2) + share * values.var(axis=0)
        return type(self)(self.mean + share * shift, variance, self.batches + 1)

    @property
    def deviation(self) -> Array:
        """Never so small that rounding errors would pass for a signal."""
        return jnp.sqrt(self.variance) + 1e-5 * abs(self.mean) + 1e-12


def magnitudes(seen: Seen, observations: ObservationSpace) -> Array:
    """The continuous columns, as they are near 0 and as logarithms far out, since wealth spans many magnitudes.

    One that is never negative is also given as a logarithm throughout, in which small stakes differ as large ones do.
    Any memory comes last.
    """
    rows = seen.rows.clip(-1e38, 1e38)
    continuous, positive = rows[:, np.equal(observations.counts, 0)], rows[:, np.array(observations.positive, int)]
    columns = [jnp.sign(continuous) * jnp.log1p(abs(continuous)), jnp.log(abs(positive) + 1e-3)]
    return jnp.hstack(columns if seen.memory is None else [*columns, seen.memory])


def blank_scaler(terms: EnvTerms) -> Moments:
    """The moments of `magnitudes`, before any."""
    return Moments.blank(terms.observations.counts.count(0) + len(terms.observations.positive) + len(_spans(terms)))


def blank_memory(terms: EnvTerms, copies: int) -> NDArray | None:
    """At an episode's start."""
    return np.zeros((copies, len(_spans(terms))), np.float32) if terms.memory else None


def input_count(terms: EnvTerms) -> int:
    """Of a network."""
    return terms.observations.inputs + len(_spans(terms))


def _spans(terms: EnvTerms) -> NDArray[np.float32]:
    """The steps that each column of the memory averages over, in the order of `NetworkPolicy.remembered`."""
    inputs, parts = terms.observations.inputs, len(terms.actions.low)
    signals = (SPANS, inputs), (SQUARE_SPANS, inputs), (PRODUCT_SPANS, inputs), (ACTION_SPANS, parts), (CLOCK_SPANS, 1)
    return np.concatenate([np.repeat(spans, count * terms.memory) for spans, count in signals], dtype=np.float32)


def masked(scores: Outputs, mask: Array | None) -> Outputs:
    """`scores`, (actions, batch), in which those that `mask`, (batch, actions), forbids can never be the best."""
    return scores if mask is None else jnp.where(mask.T, scores, FORBIDDEN)


class NetworkPolicy(eqx.Module):
    """Its scores are each discrete action's logit or advantage, or the means of a continuous one's scaled parts."""

    terms: EnvTerms = eqx.field(static=True)
    scaler: Moments
    network: PyTree
    edges: Array | None = None
    """As (2, parts, 1): the low and high bounds of a continuous action at which ruin has come."""

    def scores(self, seen: Seen) -> Outputs:
        return self.kept(self.outputs(self.inputs(seen), seen.mask))

    def outputs(self, inputs: Array, mask: Array | None) -> Outputs:
        """The scores before they are `kept`."""
        return masked(self.read(self.network(inputs)), mask)

    def kept(self, outputs: Outputs) -> Outputs:
        """Within the bounds. Towards one of the `edges` they bend, as a softplus does, and never reach it."""
        if self.terms.actions.discrete:
            return outputs
        low, high = bounds = np.array(self.terms.actions.scaled_bounds)
        if self.edges is None:
            return outputs.clip(low, high)
        ends = jnp.where(self.edges, bounds, 0)  # a bound may be infinite
        bends = BEND * self.edges * jax.nn.softplus(jnp.stack([ends[0] - outputs, outputs - ends[1]]) / BEND)
        return (outputs + bends[0] - bends[1]).clip(low + MARGIN * self.edges[0], high - MARGIN * self.edges[1])

    def in_range(self, outputs: Outputs) -> Outputs:
        """Cut to where they still move the action."""
        low, high = self.terms.actions.scaled_bounds
        beyond = (0, 0) if self.edges is None else 4 * BEND * self.edges
        return outputs.clip(low - beyond[0], high + beyond[1])

    def inputs(self, seen: Seen) -> Array:
        """The standard scores of the observation's `magnitudes`, each discrete column one-hot, and any memory's."""
        observations, rows = self.terms.observations, seen.rows
        scores = ((magnitudes(seen, observations) - self.scaler.mean) / self.scaler.deviation).clip(-LIMIT, LIMIT)
        columns = enumerate(zip(observations.counts, observations.starts, strict=True))
        marks = [rows[:, column, None] == start + np.arange(count) for column, (count, start) in columns if count]
        present = scores.shape[1] - len(_spans(self.terms))
        return jnp.concatenate([scores[:, :present], *marks, scores[:, present:]], axis=-1)

    def remembered(self, seen: Seen, chosen: Array) -> Array | None:
        """The memory for the next step, after the action `chosen`, a number or (parts, batch). None without one.

        It is exponential means over several spans of time: of the inputs; of their squares and their products with
        the step before's, which show volatility and persistence; of the actions; and of 1, which is a clock. Nothing
        in it is learned, so no gradient has to pass through time. Rewards stay out, since `act` is not given them.
        """
        if seen.memory is None:
            return None
        count, actions = self.terms.observations.inputs, self.terms.actions
        inputs, before = self.inputs(seen)[:, :count], seen.memory[:, :count]
        taken = actions.taken(chosen, jnp).reshape(len(inputs), -1) if actions.discrete else chosen.T
        signals = [
            *[inputs] * len(SPANS),
            *[inputs**2 - 1] * len(SQUARE_SPANS),
            *[inputs * before] * len(PRODUCT_SPANS),
            *[taken] * len(ACTION_SPANS),
            jnp.ones((len(inputs), len(CLOCK_SPANS))),
        ]
        return seen.memory + (jnp.hstack(signals) - seen.memory) / _spans(self.terms)

    def read(self, outputs: Outputs) -> Outputs:
        """The scores in the network's outputs.

        Discrete actions are often stakes in order, each too noisy to learn alone. So two further outputs add a
        slope and a curvature across the actions, which all of them teach. Unordered actions lose nothing.
        """
        actions = self.terms.actions
        if actions.outputs == actions.count:
            return outputs[: actions.count]
        places = np.linspace(-1, 1, actions.count, dtype=np.float32)[:, None]
        slope, curvature = outputs[actions.count : actions.outputs]
        return outputs[: actions.count] / 2 + 3 * (slope * places + curvature * (places**2 - 0.5))


class TablePolicy(eqx.Module):
    """Action values, with an axis for each part of the observation, for any steps left, and for the actions."""

    terms: EnvTerms = eqx.field(static=True)
    values: Values

    def scores(self, seen: Seen) -> Outputs:
        places = seen.rows.astype(int) - np.array(self.terms.observations.starts)
        return masked(self.values[*places.T].T, seen.mask)

    def remembered(self, seen: Seen, chosen: Array) -> None:
        """A table has no memory."""


class OwnNetwork(eqx.Module):
    """A user's network, called as ours are."""

    module: Closed

    def __call__(self, inputs: Array) -> Outputs:
        return jax.vmap(self.module.opened())(inputs).reshape(len(inputs), -1).T


def new_network(options: NetworkOptions, own: MakeNetwork | None, terms: EnvTerms, outputs: int, key: Array) -> PyTree:
    """Ours as `options` describe it, or the user's `own`."""
    inputs = input_count(terms)
    if own is None:
        ours = Architecture("mlp", inputs, options.widths, outputs, options.activation).build(key)
        # Without biases every unit would bend at the mean input, and if that never varied, a ReLU would never learn.
        biases = [jnp.linspace(-BIAS, BIAS, width + 1)[1:] for width in options.widths]
        return eqx.tree_at(lambda one: [layer.bias for layer in one.layers[:-1]], ours, biases)
    network = OwnNetwork(Closed.of(own(inputs, outputs, key)))
    given = jax.eval_shape(lambda: network(jnp.zeros((1, inputs)))).shape[0]
    require(given == outputs, f"The network was asked for {outputs} outputs and gives {given}. Use its arguments.")
    return network
