"""Steps that weigh a rare disaster in full.

Whatever is divided by a scale that it has just raised counts for less than it should. With a short memory, as Adam's,
a batch that met a disaster moves the weights little further than any other, and they settle near what is best for the
median step. So every scale here is a mean over much of the run, and a gradient's weight is settled before it is seen.
The step is short, so that all batches count alike, and the policy is the mean of the weights along the way.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree
from numpy.typing import NDArray

from compoundrl.core.books import Values
from compoundrl.nn.training import Optimiser

MOMENTUM = 0.7
BOOST, BOOSTED = 35.0, 100
"""While gradients agree, the step is up to this many times longer. That falls as 1 / √(1 + steps / `BOOSTED`)."""
SURPRISE = 1.5
"""A value that raises a mean square more than this many times is scaled down, as the first ones must be."""
AVERAGING = 10
"""The power of the `long_mean` that makes a policy. A lower one is less noisy, and slower to forget a bad start."""


def long_mean(mean: PyTree, new: PyTree, count: Values, power: Values = 2) -> PyTree:
    """The mean after `count` earlier values, of which the n-th weighs as n ** (`power` − 1)."""
    share = power / (count + power)
    return jax.tree.map(lambda old, one: old + share * (one - old), mean, new)


def foreseen(before: Array, after: Array) -> Array:
    """The mean square to scale a value by: the one from `before` it, unless it is a surprise."""
    return jnp.maximum(before, after / SURPRISE)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Packed:
    """A tree of arrays as one vector. For a small network, an operation on each array costs more than it computes."""

    vector: Array
    structure: Any = field(metadata={"static": True})
    shapes: tuple[tuple[int, ...], ...] = field(metadata={"static": True})

    @classmethod
    def of(cls, tree: PyTree) -> Self:
        leaves, structure = jax.tree.flatten(tree)
        return cls(jnp.concatenate(list(map(jnp.ravel, leaves))), structure, tuple(map(jnp.shape, leaves)))

    def opened(self, vector: NDArray | None = None) -> PyTree:
        """The tree again, or the like of it from a NumPy `vector`."""
        sizes = list(map(math.prod, self.shapes))
        parts: Sequence[Values]
        if vector is None:
            parts = jax.lax.split(self.vector, sizes)
        else:
            parts = [vector[end - size : end] for size, end in zip(sizes, accumulate(sizes), strict=True)]
        return self.structure.unflatten(part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=True))


class Networks(NamedTuple):
    """What a learner with a critic learns."""

    actor: Packed
    critic: Packed


class SteadyState(NamedTuple):
    """Of `Steady`."""

    taken: Array
    momentum: PyTree
    """Of the gradients after scaling, as in LaProp (Ziyin et al. 2020), so that later scales cannot touch one."""
    squares: PyTree
    agreement: PyTree
    """For each network, the share of the gradient's square that is signal."""


class Steady(eqx.Module):
    """Adam with a second moment that hardly forgets, for `Packed` networks. It is called as Optax's optimisers are.

    A step that is short enough for noise is slow to follow a clear signal, so it is longer while gradients agree.
    """

    rates: PyTree
    """At the start: one, or one for each network."""
    steps: Values
    """The step at which they reach 0."""

    def init(self, networks: PyTree) -> SteadyState:
        zeros = jax.tree.map(jnp.zeros_like, networks)
        return SteadyState(jnp.zeros(()), zeros, zeros, jax.tree.map(lambda _: jnp.zeros(()), self.rates))

    def update(self, gradient: PyTree, state: SteadyState, networks: PyTree) -> tuple[PyTree, SteadyState]:
        squares = long_mean(state.squares, jax.tree.map(jnp.square, gradient), state.taken)
        sizes = jax.tree.map(lambda *both: jnp.sqrt(foreseen(*both) + 1e-20), state.squares, squares)
        fall, boost = jnp.maximum(1 - state.taken / self.steps, 0), BOOST * jax.lax.rsqrt(1 + state.taken / BOOSTED)
        boosts = jax.tree.map(lambda agreement: 1 + boost * agreement.clip(0, 1), state.agreement)

        def pushed(boost: Array, *vectors: Packed) -> Packed:
            return jax.tree.map(lambda old, new, size: MOMENTUM * old + (1 - MOMENTUM) * boost * new / size, *vectors)

        def agreeing(boost: Array, old: Packed, new: Packed, size: Packed) -> Array:
            return new.vector @ (old.vector * size.vector) / boost / (size.vector @ size.vector)

        momentum, latest = (jax.tree.map(one, boosts, state.momentum, gradient, sizes) for one in (pushed, agreeing))
        steps = jax.tree.map(lambda rate, one: replace(one, vector=-rate * fall * one.vector), self.rates, momentum)
        return steps, SteadyState(
            state.taken + 1, momentum, squares, long_mean(state.agreement, latest, state.taken, 4)
        )


class OwnOptimiser(eqx.Module):
    """A user's optimiser, which sees the layers of `Packed` networks."""

    optimiser: Optimiser = eqx.field(static=True)

    def init(self, networks: PyTree) -> PyTree:
        return self.optimiser.init(_opened(networks))

    def update(self, gradient: PyTree, state: PyTree, networks: PyTree) -> tuple[PyTree, PyTree]:
        steps, state = self.optimiser.update(_opened(gradient), state, _opened(networks))
        return jax.tree.map(lambda _, step: Packed.of(step), networks, steps, is_leaf=_is_packed), state


def _opened(networks: PyTree) -> PyTree:
    return jax.tree.map(Packed.opened, networks, is_leaf=_is_packed)


def _is_packed(part: Any) -> bool:
    return isinstance(part, Packed)
