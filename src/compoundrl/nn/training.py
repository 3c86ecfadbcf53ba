"""The one training loop: rounds of compiled updates on batches that the host draws.

A round's batches have one shape however long the file is, so a learner compiles once for all folds and
files, and memory does not grow with the data. Progress is reported, and Ctrl-C is heard, between rounds.
"""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from threading import Lock
from typing import Any, Protocol, TypeAlias

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree
from numpy.typing import NDArray

from compoundrl.nn.compilation import in_float32, keep_compiled_code
from compoundrl.nn.pytrees import unstacked
from compoundrl.progress import checkpoint

Statistics: TypeAlias = dict[str, Array]
_FIRST_CALL = Lock()
"""Folds start together. Without it each thread would trace and compile the same code."""


class Learner(Protocol):
    """An Equinox module. Its arrays are traced; all else in it is static, and a change there recompiles."""

    def start(self, key: PRNGKeyArray) -> PyTree:
        """One seed's state before training: arrays only, such as weights and the optimiser's moments."""

    def update(self, state: PyTree, batch: PyTree, key: PRNGKeyArray) -> tuple[PyTree, Statistics]:
        """The state after learning from one batch, and scalars that describe the update."""


def train(
    learner: Learner, draw: Callable[[np.random.Generator], PyTree], rounds: int, seeds: int, seed: int
) -> Iterator[tuple[list[PyTree], dict[str, float]]]:
    """After each round, every seed's state and the mean of the updates' statistics.

    `draw` gives one seed's batches for one round, stacked on a first axis of updates.
    """
    keep_compiled_code()
    generators = [np.random.default_rng([seed, index]) for index in range(seeds)]
    with _FIRST_CALL:
        states = [_start(learner, _key_data(generator)) for generator in generators]
    for done in range(rounds):
        checkpoint(done / rounds)
        work = [(state, draw(rng), _key_data(rng)) for state, rng in zip(states, generators, strict=True)]
        if jax.default_backend() == "cpu":
            with nullcontext() if done else _FIRST_CALL:
                results = [_round(learner, *work[0])]
            results += [_round(learner, *one) for one in work[1:]]
        else:  # one seed leaves most of an accelerator idle
            results = unstacked(_rounds_together(learner, work))
        states = [state for state, _ in results]
        statistics = jax.device_get([described for _, described in results])
        yield states, {name: float(np.mean([one[name] for one in statistics])) for name in statistics[0]}


def windows(rng: np.random.Generator, bars: int, updates: int, length: int, count: int) -> NDArray[np.intp]:
    """Bar numbers, (updates, length, count), of random windows. They wrap, so all bars weigh the same."""
    return (rng.integers(bars, size=(updates, 1, count)) + np.arange(length)[:, None]) % bars


def _key_data(rng: np.random.Generator) -> NDArray[np.uint32]:
    # Keys are made inside compiled code: each JAX operation outside it would be compiled on its own.
    return rng.integers(2**32, size=2, dtype=np.uint32)


@in_float32
@eqx.filter_jit
def _start(learner: Learner, key_data: Any) -> PyTree:
    return learner.start(jax.random.wrap_key_data(key_data, impl="threefry2x32"))


def _one_round(learner: Learner, state: PyTree, batches: PyTree, key_data: Any) -> tuple[PyTree, Statistics]:
    updates = len(jax.tree.leaves(batches)[0])
    keys = jax.random.split(jax.random.wrap_key_data(key_data, impl="threefry2x32"), updates)
    return jax.lax.scan(lambda state, one: learner.update(state, *one), state, (batches, keys))


_round = in_float32(eqx.filter_jit(_one_round))


@in_float32
@eqx.filter_jit
def _rounds_together(learner: Learner, work: list[Any]) -> tuple[PyTree, Statistics]:
    return jax.vmap(partial(_one_round, learner))(*jax.tree.map(lambda *leaves: jax.numpy.stack(leaves), *work))
