"""The compiled loop in which every tabular rule plays a return-based MDP."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import itemgetter
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, PyTree
from numpy.typing import NDArray

from compoundrl.agents.compilation import keep_compiled_code
from compoundrl.agents.tabular_step import Memory, Outcome, Plan, arrived, cell, learn_from
from compoundrl.core.books import Values
from compoundrl.core.objective import reward
from compoundrl.markets.mdp import ReturnMDP

LOW = 2**32 - 1


class World(NamedTuple):
    """An MDP laid out for Walker's alias method, which draws any outcome in one look-up.

    A column is drawn evenly; it gives its own outcome with the chance `kept`, and else its alias. The other
    tables have the shape (states, actions, 2·outcomes): each column's own outcome, then its alias.
    """

    kept: Values
    next_states: Values
    returns: Values
    rewards: Values
    terminal: Values | None
    starts: Values
    horizon: int | None

    @classmethod
    def of(cls, mdp: ReturnMDP, rewards: NDArray) -> Self:
        """The layout of `mdp`, whose outcomes earn `rewards`."""
        kept, alias = _alias_tables(mdp.probabilities.reshape(-1, mdp.outcomes))
        own = np.broadcast_to(np.arange(mdp.outcomes), alias.shape)
        order = np.stack([own, alias], axis=-1).reshape(mdp.states, mdp.actions, -1)
        next_states, returns, rewards = (
            np.take_along_axis(table, order, -1) for table in (mdp.next_states, mdp.returns, rewards)
        )
        terminal = mdp.terminal if mdp.terminal.any() else None
        return cls(
            kept.reshape(mdp.probabilities.shape),
            next_states,
            returns,
            rewards,
            terminal,
            mdp.starts,
            mdp.horizon,
        )


class Luck(NamedTuple):
    """The generator's state and one step's draws. Kept in the run, or XLA would repeat them at each use."""

    counter: Values
    chance: Values
    """For the choice of action, in [0, 1)."""
    column: Values
    share: Values
    """The alias table's column, and where in it the draw fell."""


class Run(NamedTuple):
    """One run between two steps."""

    memory: Memory
    luck: Luck
    age: Values
    """The steps that its episode has lasted."""


@contextmanager
def scalar_work() -> Iterator[None]:
    """float64 on the CPU, for this thread only: small steps vanish in float32, and a GPU gains nothing."""
    keep_compiled_code()
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        yield


@jax.jit
def begin(plan: Plan, world: World, memory: Memory, counter: Values) -> Run:
    """A run in its first state, with its first action chosen."""
    luck = _draw(world, counter)
    memory = arrived(plan, memory, _start(world, luck), luck.chance)
    return Run(memory, _draw(world, luck.counter), jnp.int64(0))


def player(plan: Plan, world: World, runs: list[Run]) -> Callable[[list[Run], int], list[Run]]:
    """The quicker way to advance every run by a number of steps.

    XLA compiles a loop that touches little memory into one kernel, which nothing beats. Any other loop, as
    with traces or many actions, pays for a call per operation, and then the runs had better share that cost.
    """
    alone = _play.lower(plan, world, runs[0], 0).compile()
    if len(runs) == 1 or "xla_cpu_small_call" in (alone.as_text() or ""):
        return lambda runs, steps: [alone(plan, world, run, steps) for run in runs]

    def together(runs: list[Run], steps: int) -> list[Run]:
        played = jax.device_get(_play_together(plan, world, stacked(runs), steps))
        return [jax.tree.map(itemgetter(index), played) for index in range(len(runs))]

    return together


def stacked(trees: Sequence[PyTree]) -> PyTree:
    """The trees as one, with a first axis over them."""
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


@jax.jit
def _play(plan: Plan, world: World, run: Run, steps: int) -> Run:
    return lax.fori_loop(0, steps, lambda _, run: _step(plan, world, run), run)


_play_together = jax.jit(jax.vmap(_play, (None, None, 0, None)))


def _step(plan: Plan, world: World, run: Run) -> Run:
    memory, luck = run.memory, run.luck
    pair = memory.state, memory.action
    place = *pair, 2 * luck.column + (luck.share >= cell(world.kept, *pair, luck.column))
    next_state, net_return, earned = (cell(t, *place) for t in (world.next_states, world.returns, world.rewards))
    if memory.fractions is not None:
        earned = reward(1 + cell(memory.fractions, *pair) * net_return, "compound", jnp)
    terminated = False if world.terminal is None else cell(world.terminal, next_state)
    ended = terminated | (False if world.horizon is None else run.age + 1 >= world.horizon)
    resumed = jnp.where(ended, _start(world, luck), next_state)
    memory = learn_from(plan, memory, Outcome(earned, net_return, next_state, terminated, ended, resumed), luck.chance)
    return Run(memory, _draw(world, luck.counter), jnp.where(ended, 0, run.age + 1))


def _start(world: World, luck: Luck) -> Array:
    return cell(world.starts, (((_mixed(~luck.counter) >> 32) * len(world.starts)) >> 32).astype(int))


def _draw(world: World, counter: Array) -> Luck:
    """The next draws, by SplitMix64. JAX's own generator would cost more than the rest of a step."""
    counter = counter + np.uint64(0x9E3779B97F4A7C15)
    bits = _mixed(counter)
    place = (bits & LOW).astype(int) * world.kept.shape[-1]
    return Luck(counter, (bits >> 32).astype(int) / (LOW + 1), place >> 32, (place & LOW) / (LOW + 1))


def _mixed(bits: Array) -> Array:
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)


def _alias_tables(probabilities: NDArray) -> tuple[NDArray, NDArray]:
    """For every row at once: the emptiest open column is filled from the fullest, until all are level."""
    rows, outcomes = np.arange(len(probabilities)), probabilities.shape[1]
    level = probabilities * outcomes
    kept, alias = np.ones_like(level), np.tile(np.arange(outcomes), (len(level), 1))
    for _ in range(outcomes - 1):
        emptiest = np.nanargmin(level, axis=1)
        kept[rows, emptiest], level[rows, emptiest] = level[rows, emptiest], np.nan
        alias[rows, emptiest] = fullest = np.nanargmax(level, axis=1)
        level[rows, fullest] -= 1 - kept[rows, emptiest]
    return kept, alias
