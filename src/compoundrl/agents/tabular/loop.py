"""The compiled loop in which every tabular rule plays a return-based MDP."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array
from numpy.typing import NDArray

from compoundrl.agents.tabular.step import INDEX, Memory, Outcome, Plan, arrived, cell, learn_from
from compoundrl.core.books import Values
from compoundrl.core.objective import reward
from compoundrl.markets.mdp import ReturnMDP
from compoundrl.nn.compilation import keep_compiled_code
from compoundrl.nn.pytrees import stacked, unstacked

LOW = 2**32 - 1


class World(NamedTuple):
    """An MDP laid out for Walker's alias method, which draws any outcome in one look-up.

    Each state and action has a column for each outcome, and one of them is drawn evenly. It gives its own
    outcome with some chance, and else its alias. `returns` and `rewards` hold those two, column after column.
    """

    columns: Values
    """A row for each: that chance in 2³², and the two next states. Side by side, they cost one cache miss."""
    returns: Values
    rewards: Values
    terminal: Values | None
    starts: Values
    horizon: Values | None

    @classmethod
    def of(cls, mdp: ReturnMDP, rewards: NDArray) -> Self:
        """The layout of `mdp`, whose outcomes earn `rewards`."""
        kept, alias = _alias_tables(mdp.probabilities.reshape(-1, mdp.outcomes))
        own = np.broadcast_to(np.arange(mdp.outcomes), alias.shape)
        order = np.stack([own, alias], axis=-1).reshape(mdp.states, mdp.actions, -1)
        next_states, returns, rewards = (
            np.take_along_axis(table, order, -1).ravel() for table in (mdp.next_states, mdp.returns, rewards)
        )
        columns = np.column_stack([(kept.ravel() * (LOW + 1)).clip(0, LOW), next_states.reshape(-1, 2)])
        return cls(
            columns.astype(INDEX),
            returns,
            rewards,
            mdp.terminal if mdp.terminal.any() else None,
            mdp.starts.astype(INDEX),
            mdp.time_limit,
        )


class Luck(NamedTuple):
    """The generator's state and one step's draw. Kept in the run, or XLA would repeat the draw at each use."""

    counter: Values
    bits: Values
    """The low half draws the outcome, and the high half the action."""

    @property
    def chance(self) -> Array:
        """For the choice of action, in [0, 1)."""
        return (self.bits >> 32).astype(int) / (LOW + 1)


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
    luck = _draw(counter)
    memory = arrived(plan, memory, _start(world, luck), luck.chance)
    return Run(memory, _draw(luck.counter), jnp.int64(0))


def player(
    plan: Plan, world: World, runs: list[Run], stretches: NDArray
) -> Callable[[list[Run], NDArray], list[tuple[Run, Array]]]:
    """The quicker way to play every run for stretches of so many steps. Each gives its Q table after each.

    XLA compiles a loop that touches little memory into one kernel, which nothing beats. Any other loop, as
    with traces or many actions, pays for a call per operation, and then the runs had better share that cost.
    """
    alone = _play.lower(plan, world, runs[0], stretches).compile()
    if len(runs) == 1 or "xla_cpu_small_call" in (alone.as_text() or ""):
        return lambda runs, stretches: [alone(plan, world, run, stretches) for run in runs]

    def together(runs: list[Run], stretches: NDArray) -> list[tuple[Run, Array]]:
        return unstacked(jax.device_get(_play_together(plan, world, stacked(runs), stretches)))

    return together


@jax.jit
def _play(plan: Plan, world: World, run: Run, stretches: Array) -> tuple[Run, Array]:
    def stretch(run: Run, steps: Array) -> tuple[Run, Array]:
        run = lax.fori_loop(0, steps, lambda _, run: _step(plan, world, run), run)
        return run, run.memory.q

    return lax.scan(stretch, run, stretches)


_play_together = jax.jit(jax.vmap(_play, (None, None, 0, None)))


def _step(plan: Plan, world: World, run: Run) -> Run:
    memory, luck = run.memory, run.luck
    outcomes = len(world.columns) // memory.q.size
    drawn = (luck.bits & LOW) * outcomes  # its high half is the column, and its low half the place in that
    column = (memory.state * memory.q.shape[1] + memory.action) * outcomes + (drawn >> 32).astype(INDEX)
    kept, own, alias = (cell(world.columns, column, part) for part in range(3))
    aliased = drawn.astype(INDEX) >= kept
    next_state = jnp.where(aliased, alias, own)
    net_return, earned = (cell(table, 2 * column + aliased) for table in (world.returns, world.rewards))
    if memory.fractions is not None:
        earned = reward(1 + cell(memory.fractions, memory.state, memory.action) * net_return, "compound", jnp)
    terminated = False if world.terminal is None else cell(world.terminal, next_state)
    ended = terminated | (False if world.horizon is None else run.age + 1 >= world.horizon)
    resumed = jnp.where(ended, _start(world, luck), next_state)
    memory = learn_from(plan, memory, Outcome(earned, net_return, next_state, terminated, ended, resumed), luck.chance)
    return Run(memory, _draw(luck.counter), jnp.where(ended, 0, run.age + 1))


def _start(world: World, luck: Luck) -> Array:
    return cell(world.starts, (((_mixed(~luck.counter) >> 32) * len(world.starts)) >> 32).astype(INDEX))


def _draw(counter: Array) -> Luck:
    """The next draw, by SplitMix64. JAX's own generator would cost more than the rest of a step."""
    counter = counter + np.uint64(0x9E3779B97F4A7C15)
    return Luck(counter, _mixed(counter))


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
