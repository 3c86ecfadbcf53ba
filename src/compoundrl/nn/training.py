"""Training: the one loop, the one optimiser step, and the signs that it went wrong.

The loop is rounds of compiled updates on batches that the host draws. A round's batches have one shape however long
the file is, so a learner compiles once for all folds and files, and memory does not grow with the data. Progress is
reported, and Ctrl-C is heard, between rounds.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol, Self, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree
from numpy.typing import NDArray

from compoundrl.core.books import Values
from compoundrl.devices import training_platform
from compoundrl.nn.compilation import SOONER, compiled, on_platform, stacked, unstacked
from compoundrl.nn.networks import ACTIVATIONS, GATES, Network
from compoundrl.progress import checkpoint

Statistics: TypeAlias = dict[str, Array]
# XLA leaves half of a 512-bit register unused unless asked. Its higher levels only make these slower to compile.
_for_training = partial(compiled, xla_cpu_prefer_vector_width=512, xla_backend_optimization_level=1)
Loss: TypeAlias = Callable[[PyTree], tuple[Array, Statistics]]
Optimiser: TypeAlias = Any
"""An `optax.GradientTransformation`, or an `Adam`."""
RAMP = 0.25
"""The share of training over which pruning sets in. No feature helps a new policy until it stops churning."""
FLAT = 1e-3
"""A unit whose derivative is below this on every bar passes no gradient on."""
DEAD, STUCK = 0.5, 0.99
"""The share of dead units, and of bars with one decision, from which an agent is called dead, and stuck."""


class Learner(Protocol):
    """An Equinox module. Its leaves are traced, and a change to one of its static fields recompiles."""

    def start(self, key: PRNGKeyArray) -> PyTree:
        """One seed's state before training: arrays only, such as a `TrainState`."""

    def update(self, state: PyTree, batch: PyTree, key: PRNGKeyArray) -> tuple[PyTree, Statistics]:
        """The state after learning from one batch, and scalars that describe the update."""


def train(
    learner: Learner,
    draw: Callable[[np.random.Generator], PyTree],
    rounds: int,
    seeds: int,
    seed: int,
    together: bool = False,
    suits_gpu: bool = False,
) -> Iterator[tuple[list[PyTree], dict[str, NDArray]]]:
    """After each round, every seed's state, and by seed the mean of the updates' statistics.

    `draw` gives one seed's batches for one round, stacked on a first axis of updates. With `together` the seeds
    are one batch, as they always are on a GPU, to which many go if their work `suits_gpu`.
    """
    platform = training_platform(seeds if suits_gpu else 1)
    generators = [np.random.default_rng([seed, index]) for index in range(seeds)]
    states = _on_host([_start(learner, _key_data(generator)) for generator in generators])
    for done in range(rounds):
        checkpoint(done / rounds)
        work = [(state, draw(rng), _key_data(rng)) for state, rng in zip(states, generators, strict=True)]
        if together or platform == "gpu":
            with on_platform(platform):
                results = unstacked(_on_host(_rounds_together(learner, *stacked(work))))
        else:
            results = _on_host([_round(learner, *one) for one in work])
        states = [state for state, _ in results]
        yield states, {name: by_update.mean(axis=1) for name, by_update in stacked([one for _, one in results]).items()}


def windows(rng: np.random.Generator, bars: int, updates: int, length: int, count: int) -> NDArray[np.intp]:
    """Bar numbers, (updates, length, count), of random windows. They wrap, so all bars weigh the same."""
    return (rng.integers(bars, size=(updates, 1, count)) + np.arange(length)[:, None]) % bars


def _on_host(tree: PyTree) -> PyTree:
    """As `jax.device_get`, in a third of its time, which tells when rounds are short."""
    return jax.tree.map(np.asarray, tree)


def _key_data(rng: np.random.Generator) -> NDArray[np.uint32]:
    # Keys are made inside compiled code: each JAX operation outside it would be compiled on its own.
    return rng.integers(2**32, size=2, dtype=np.uint32)


def as_key(key_data: Any) -> PRNGKeyArray:
    """Inside compiled code, the keys of pairs of 32-bit numbers, whatever generator the host has chosen."""
    return jax.random.wrap_key_data(key_data, impl="threefry2x32")


@partial(compiled, xla_backend_optimization_level=0, **SOONER)  # it runs once, so only compiling takes time
def _start(learner: Learner, key_data: Any) -> PyTree:
    return learner.start(as_key(key_data))


def _one_round(learner: Learner, state: PyTree, batches: PyTree, key_data: Any) -> tuple[PyTree, Statistics]:
    updates = len(jax.tree.leaves(batches)[0])
    keys = jax.random.split(as_key(key_data), updates)
    return jax.lax.scan(lambda state, one: learner.update(state, *one), state, (batches, keys))


_round = _for_training(_one_round)
_rounds_together = _for_training(jax.vmap(_one_round, (None, 0, 0, 0)))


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


@compiled
def dead_share(network: Network, inputs: Values) -> Array:
    """The share of units, in the worst hidden layer, that no bar of `inputs` can move. Gates do not count."""
    derivative = jax.grad(lambda drive: ACTIVATIONS[network.activation](drive).sum())
    return jnp.array([0.0, *((derivative(drive) < FLAT).all(axis=0).mean() for drive in network.run(inputs)[1])]).max()


def stuck_on(decisions: NDArray) -> float | None:
    """The decision that nearly all of `decisions` are, if there is one."""
    values, counts = np.unique(decisions, return_counts=True)
    return float(values[counts.argmax()]) if counts.max() >= STUCK * decisions.size else None


def findings(curves: Mapping[str, Sequence[float]], positions: NDArray) -> list[str]:
    """What went wrong, from the training `curves` and the `positions` taken on training bars."""
    found = []
    noise = np.asarray(curves["gradient_variance"])
    if not np.isfinite([*curves["loss"], *noise]).all():
        return ["Training diverged: the loss stopped being a number. Lower --learning-rate."]
    if noise[-1] > 1e3 * noise[0] > 0:
        found.append("Training is diverging: the gradient's variance grew over 1,000-fold. Lower --learning-rate.")
    if (dead := curves["dead_units"][-1]) >= DEAD:
        found.append(
            f"The network is dead: {dead:.0%} of a hidden layer's units respond to no input. "
            "Lower --learning-rate, or use --activation elu."
        )
    if (position := stuck_on(positions)) is not None:
        found.append(
            f"The agent is stuck on one action: it held the position {position:.2f} on nearly every training "
            "bar. That is right only if nothing in them can be predicted."
        )
    return found
