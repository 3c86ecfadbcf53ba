"""The loop of training on an environment, from one point of the curves to the next."""

from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree
from numpy.typing import NDArray

from compoundrl.devices import training_platform
from compoundrl.learning.copies import JaxCopies
from compoundrl.learning.exact import Exact, OwnBatches, require_continuous
from compoundrl.learning.policy import NetworkPolicy
from compoundrl.learning.problems import Task
from compoundrl.learning.rollouts import Compiled, Explorer, Transitions, by_form, collector
from compoundrl.learning.run import Run
from compoundrl.learning.steps import Packed, SteadyState
from compoundrl.nn.compilation import SOONER, compiled, on_platform, stacked, unstacked
from compoundrl.nn.training import Statistics, as_key
from compoundrl.progress import checkpoint
from compoundrl.settings.study import Settings

POINTS, GROWTH = 50, 1.15
"""The curves' points are a fiftieth of a run apart. Early on, where most changes, each is this much later."""
Round: TypeAlias = Callable[[list[PyTree], int], list[tuple[PyTree, Statistics]]]
"""From each seed's state and a number of updates: its state after them, and the sums of their statistics."""
_for_training = partial(compiled, xla_cpu_prefer_vector_width=512, xla_backend_optimization_level=1, **SOONER)
_once = partial(compiled, xla_backend_optimization_level=0, **SOONER)


def training(
    learner: Explorer, problem: Task, updates: int, settings: Settings, start: Run | None
) -> Generator[tuple[int, list[PyTree], dict[str, NDArray]]]:
    """At each point of the curves: the updates so far, each seed's state, and by seed the statistics since the last."""
    before = [updates_of(start)] if start else []  # a run that goes on must not meet the same luck again
    entropies = [[settings.seed, index, 1, *before] for index in range(settings.seeds)]
    generators = [np.random.default_rng([*entropy, 1]) for entropy in entropies]
    states = [_first_state(learner, start, index, _key_data(rng)) for index, rng in enumerate(generators)]
    with ExitStack() as stack:
        if problem.jax_env is None:
            training_platform(1)  # a GPU that was asked for must be there
            sets = (problem.copies(learner.options.environments, one, index) for index, one in enumerate(entropies))
            play = _in_python(learner, [stack.enter_context(closing(envs)) for envs in sets], generators)
        elif isinstance(learner, Exact):
            require_continuous(learner, states[0], _key_data(np.random.default_rng(0)))
            play = _in_jax(learner, OwnBatches(), generators)
        else:
            play = _in_jax(learner, Compiled(JaxCopies.of(problem.jax_env, learner.terms)), generators)
        for last, done in pairwise(_points(updates)):
            checkpoint(last / updates)
            states, sums = map(list, zip(*play(states, done - last), strict=True))
            statistics = {name: np.array([one[name] for one in sums]) / (done - last) for name in sums[0]}
            for index in np.flatnonzero(statistics["ruin"] * (not learner.terms.points)):
                if states[index].caution.ruins is None:
                    states[index] = _armed(learner, states[index], _key_data(generators[index]))
            yield done, states, statistics
        if isinstance(learner, Exact):  # the policy may have reached states that its first steps did not
            require_continuous(learner, states[0], _key_data(np.random.default_rng(1)))


def policy_of(learner: Explorer, state: PyTree) -> NetworkPolicy:
    """What has been learned so far."""
    (scaler, edges), network = _on_host((state.mean[0], state.caution.edges)), state.mean[1]
    return NetworkPolicy(learner.terms, scaler, network.opened(np.asarray(network.vector)), edges)


def kept_of(state: PyTree) -> dict[str, NDArray]:
    """What a later run goes on from, by name. A replay buffer is too large, and a user's optimiser has its own plan."""
    return {
        name: np.asarray(leaf)
        for path, leaf in jax.tree.leaves_with_path(state)
        if not (name := _name(path)).startswith("replay")
        and (isinstance(state.train.optimiser, SteadyState) or not name.startswith("train.optimiser"))
    }


def updates_of(run: Run) -> int:
    """Those that it has had."""
    policy: Any = run.policies[0]
    return int(run.training[0]["scaler.batches"] if run.training else policy.scaler.batches)


def _first_state(learner: Explorer, start: Run | None, index: int, key_data: NDArray) -> PyTree:
    if start is None:
        return _start(learner, None, key_data)
    index %= len(start.policies)
    state, kept = _start(learner, start.policies[index], key_data), start.training[index] if start.training else {}
    if "caution.ruins.price" in kept and not learner.terms.points:
        state = _armed(learner, state, key_data)
    if not kept.get("caution.breach_square"):  # it had no drawdown limit, whose weight would hold back a new one
        kept = {name: leaf for name, leaf in kept.items() if name != "caution.weight"}
    # What depends on the size of a JAX environment's state begins anew in another.
    shapes = {_name(path): leaf.shape for path, leaf in jax.tree.leaves_with_path(state)}
    kept = {name: leaf for name, leaf in kept.items() if leaf.shape == shapes.get(name)}
    return jax.tree.map_with_path(lambda path, leaf: kept.get(_name(path), leaf), state)


def _name(path: tuple) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def _points(updates: int) -> list[int]:
    points = [0]
    while (last := points[-1]) < updates:
        points.append(min(max(min(int(last * GROWTH), last + updates // POINTS), last + 1), updates))
    return points


def _in_python(learner: Explorer, sets: list, generators: list) -> Round:
    collectors = [collector(learner, envs, rng) for envs, rng in zip(sets, generators, strict=True)]
    programs = by_form(_update)

    def play(state: PyTree, collect: Callable[[PyTree], Transitions], rng: Any, updates: int) -> tuple[PyTree, dict]:
        total = 0
        for _ in range(updates):
            state, statistics = programs(state)(learner, state, collect(state), _key_data(rng))
            total += np.asarray(statistics.vector)
        return state, statistics.opened(total)

    return lambda states, updates: [play(*one, updates) for one in zip(states, collectors, generators, strict=True)]


def _in_jax(learner: Explorer, env: Compiled | OwnBatches, generators: list) -> Round:
    playing = [_begin(learner, env, _key_data(rng)) for rng in generators]
    on_gpu, programs = training_platform(len(generators)) == "gpu", by_form(_round)

    def play(states: list[PyTree], updates: int) -> list[tuple[PyTree, Statistics]]:
        if on_gpu and any(state.caution.ruins for state in states):  # a batch has one form
            states = [one if one.caution.ruins else _armed(learner, one, _key_data(generators[0])) for one in states]
        work = list(zip(states, playing, map(_key_data, generators), strict=True))
        if on_gpu:
            with on_platform("gpu"):
                results = unstacked(_on_host(_rounds_together(learner, env, np.int32(updates), *stacked(work))))
        else:
            results = [programs(one[0])(learner, env, np.int32(updates), *one) for one in work]
        playing[:] = [result[1] for result in results]
        return [(state, sums.opened(np.asarray(sums.vector))) for state, _, sums in results]

    return play


def _one_round(
    learner: Explorer, env: Compiled, updates: Array, state: PyTree, playing: PyTree, key_data: Any
) -> tuple:
    @jax.jit  # so that it is traced once
    def update(index: Array, state: PyTree, playing: PyTree) -> tuple[PyTree, PyTree, Packed]:
        keys = jax.random.split(jax.random.fold_in(as_key(key_data), index))
        playing, batch = env.collect(learner, state, playing, keys[0])
        state, statistics = learner.update(state, batch, keys[1])
        return state, playing, Packed.of(statistics)

    def summed(index: Array, so_far: tuple) -> tuple:
        *after, statistics = update(index, *so_far[:2])
        return *after, jax.tree.map(jnp.add, so_far[2], statistics)

    zeros = jax.tree.map(jnp.zeros_like, update.eval_shape(updates, state, playing)[2])
    return jax.lax.fori_loop(np.int32(0), updates, summed, (state, playing, zeros))


@_for_training
def _update(learner: Explorer, state: PyTree, batch: Transitions, key_data: Any) -> tuple[PyTree, Packed]:
    state, statistics = learner.update(state, batch, as_key(key_data))
    return state, Packed.of(statistics)


_round = _for_training(_one_round)
_rounds_together = _for_training(jax.vmap(_one_round, (None, None, None, 0, 0, 0)))
_start = _once(lambda learner, policy, key: learner.start(as_key(key), policy))
_begin = _once(lambda learner, env, key: env.start(learner, as_key(key)))
_armed = _once(lambda learner, state, key: state._replace(caution=learner.payoff.armed(state.caution, as_key(key))))


def _on_host(tree: PyTree) -> PyTree:
    return jax.tree.map(np.asarray, tree)


def _key_data(rng: np.random.Generator) -> NDArray[np.uint32]:
    return rng.integers(2**32, size=2, dtype=np.uint32)
