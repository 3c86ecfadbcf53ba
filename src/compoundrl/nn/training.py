"""The one training loop: rounds of compiled updates on batches that the host draws.

A round's batches have one shape however long the file is, so a learner compiles once for all folds and
files, and memory does not grow with the data. Progress is reported, and Ctrl-C is heard, between rounds.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Protocol, TypeAlias

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree
from numpy.typing import NDArray

from compoundrl.devices import training_platform
from compoundrl.nn.compilation import compiled, on_platform
from compoundrl.nn.pytrees import stacked, unstacked
from compoundrl.progress import checkpoint

Statistics: TypeAlias = dict[str, Array]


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
    collect: Callable[[int, PyTree, PyTree], PyTree] = lambda index, state, drawn: drawn,
) -> Iterator[tuple[list[PyTree], dict[str, NDArray]]]:
    """After each round, every seed's state, and by seed the mean of the updates' statistics.

    `draw` gives one seed's batches for one round, stacked on a first axis of updates. With `together` the seeds
    are one batch, as they always are on a GPU, to which many go if their work `suits_gpu`. Where batches depend
    on the policy, `collect` makes them from a seed's index, its state and what was drawn.
    """
    platform = training_platform(seeds if suits_gpu else 1)
    generators = [np.random.default_rng([seed, index]) for index in range(seeds)]
    states = _on_host([_start(learner, _key_data(generator)) for generator in generators])
    for done in range(rounds):
        checkpoint(done / rounds)
        work = [(states[i], collect(i, states[i], draw(rng)), _key_data(rng)) for i, rng in enumerate(generators)]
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


@partial(compiled, xla_backend_optimization_level=0)  # it runs once, so only compiling takes time
def _start(learner: Learner, key_data: Any) -> PyTree:
    return learner.start(as_key(key_data))


def _one_round(learner: Learner, state: PyTree, batches: PyTree, key_data: Any) -> tuple[PyTree, Statistics]:
    updates = len(jax.tree.leaves(batches)[0])
    keys = jax.random.split(as_key(key_data), updates)
    return jax.lax.scan(lambda state, one: learner.update(state, *one), state, (batches, keys))


# XLA leaves half of a 512-bit register unused unless asked. Its higher levels only make these slower to compile.
_for_training = partial(compiled, xla_cpu_prefer_vector_width=512, xla_backend_optimization_level=1)
_round = _for_training(_one_round)
_rounds_together = _for_training(jax.vmap(_one_round, (None, 0, 0, 0)))
