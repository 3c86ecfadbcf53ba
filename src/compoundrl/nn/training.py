"""The one training loop: rounds of compiled updates on batches that the host draws.

A round's batches have one shape however long the file is, so a learner compiles once for all folds and
files, and memory does not grow with the data. Progress is reported, and Ctrl-C is heard, between rounds.
"""

from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeAlias

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree
from numpy.typing import NDArray

from compoundrl.nn.compilation import compiled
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
) -> Iterator[tuple[list[PyTree], dict[str, NDArray]]]:
    """After each round, every seed's state, and by seed the mean of the updates' statistics.

    `draw` gives one seed's batches for one round, stacked on a first axis of updates. With `together` the seeds
    are one batch, which is quicker where one alone leaves the device idle.
    """
    generators = [np.random.default_rng([seed, index]) for index in range(seeds)]
    states = [_start(learner, _key_data(generator)) for generator in generators]
    for done in range(rounds):
        checkpoint(done / rounds)
        work = [(state, draw(rng), _key_data(rng)) for state, rng in zip(states, generators, strict=True)]
        if together:
            results = unstacked(jax.device_get(_rounds_together(learner, *stacked(work))))
        else:
            results = jax.device_get([_round(learner, *one) for one in work])
        states = [state for state, _ in results]
        yield states, {name: by_update.mean(axis=1) for name, by_update in stacked([one for _, one in results]).items()}


def windows(rng: np.random.Generator, bars: int, updates: int, length: int, count: int) -> NDArray[np.intp]:
    """Bar numbers, (updates, length, count), of random windows. They wrap, so all bars weigh the same."""
    return (rng.integers(bars, size=(updates, 1, count)) + np.arange(length)[:, None]) % bars


def _key_data(rng: np.random.Generator) -> NDArray[np.uint32]:
    # Keys are made inside compiled code: each JAX operation outside it would be compiled on its own.
    return rng.integers(2**32, size=2, dtype=np.uint32)


@compiled
def _start(learner: Learner, key_data: Any) -> PyTree:
    return learner.start(jax.random.wrap_key_data(key_data, impl="threefry2x32"))


def _one_round(learner: Learner, state: PyTree, batches: PyTree, key_data: Any) -> tuple[PyTree, Statistics]:
    updates = len(jax.tree.leaves(batches)[0])
    keys = jax.random.split(jax.random.wrap_key_data(key_data, impl="threefry2x32"), updates)
    return jax.lax.scan(lambda state, one: learner.update(state, *one), state, (batches, keys))


_round = compiled(_one_round)
_rounds_together = compiled(jax.vmap(_one_round, (None, 0, 0, 0)))
