"""Algorithm 1 of the paper, with the objective and the update rule as arguments, as one compiled loop on an MDP."""

from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array
from numpy.typing import ArrayLike, NDArray

from compoundrl.core.books import Values
from compoundrl.core.compounding import reward
from compoundrl.core.errors import require
from compoundrl.core.updates import WorstCase
from compoundrl.markets.mdp import ReturnMDP
from compoundrl.nn.compilation import compiled
from compoundrl.progress import checkpoint
from compoundrl.rl.tabular.learned import Learned, StartValues, evaluated_in, validated
from compoundrl.rl.tabular.options import Options
from compoundrl.rl.tabular.planning import Planner
from compoundrl.rl.tabular.safety import Allowed, allowed_in, reward_until_ruin
from compoundrl.rl.tabular.step import INDEX, Plan, TableState, Transition, arrived, cell, learn_from

LOW_BITS = 2**32 - 1
REPLAYS = 16
"""With a finite horizon, the most steps at which each transition is learned again."""
in_float64 = partial(compiled, x64=True)  # small steps vanish in float32
CHUNK = 20_000_000
"""Steps, over all runs, between two chances to hear Ctrl-C."""
BUDGET, TOTAL_BUDGET = 10**7, 2 * 10**8
"""The most steps that are taken unasked, in a run and over all runs. A horizon's replays leave a tenth."""


def q_learning(mdp: ReturnMDP, bet_fraction: float = 1.0, discount: float = 0.9, **options: Any) -> Learned:
    """Algorithm 1, or with `rule=` any of its relatives. The keywords are the fields of `Options`."""
    require(
        isinstance(mdp, ReturnMDP),
        f"q_learning needs a ReturnMDP, not {type(mdp).__name__}. For an environment, use compoundrl.gym.learn.",
    )
    chosen = Options.of({"bet_fraction": bet_fraction, "discount": discount, **options})
    allowed = allowed_in(mdp, chosen.first_fraction, chosen.objective, chosen.aversion)
    if discount == 1 and chosen.is_discounted and not mdp.horizon:
        # This refuses values that do not exist.
        Planner.of(mdp, chosen.first_fraction, 1, chosen.objective).best(allowed.actions)
    budget = None if "steps" in options else min(BUDGET, TOTAL_BUDGET // chosen.runs) // (10 if mdp.horizon else 1)
    return validated(chosen, partial(_train, mdp, allowed), budget)


def _train(mdp: ReturnMDP, allowed: Allowed, options: Options) -> tuple[Learned, StartValues | None]:
    rewards, shape = reward_until_ruin(mdp.factors(options.first_fraction), options.objective), allowed.actions.shape
    ruinous = mdp.surviving(options.first_fraction, options.objective) < mdp.probabilities
    mask = None if allowed.actions.all() else allowed.actions.reshape(-1, mdp.actions)
    snapshots, chunk = options.snapshot_steps(), max(CHUNK // options.runs, 1)
    with jax.enable_x64(True):  # once, and not at each call for each run
        plan, dynamics = jax.device_put(
            (options.plan(mdp.horizon), Dynamics.of(mdp, rewards, ruinous)), jax.devices("cpu")[0]
        )
    firsts = options.first_states(shape, _initial(options, rewards, mdp.horizon))
    runs = tuple(
        begin(plan, dynamics, first._replace(allowed=mask), rng.integers(2**64, dtype=np.uint64))
        for first, rng in firsts
    )
    history, ruins = np.empty((len(snapshots), options.runs, *shape)), np.empty((len(snapshots), options.runs))
    for done in range(0, options.steps, chunk):
        checkpoint(done / options.steps)
        # The way to each snapshot is a stretch. Those outside the chunk are empty, so that one shape serves all.
        stretches, ahead = np.diff(snapshots.clip(done, done + chunk), prepend=done), snapshots > done
        runs, kept = zip(*(advance(plan, dynamics, run, stretches) for run in runs), strict=True)
        tables, counts = zip(*kept, strict=True)
        history[ahead] = np.stack(tables, axis=1).reshape(history.shape)[ahead]
        ruins[ahead] = np.stack(counts, axis=1)[ahead]
    history[..., mdp.terminal, :] = 0
    learned = Learned.of(options, history, ruins, [run.learner for run in runs], allowed.notes)
    return learned, evaluated_in(mdp, options, learned) if options.is_validated else None


def _initial(options: Options, rewards: NDArray, horizon: int | None) -> ArrayLike:
    if options.initial is not None:
        return options.initial
    steps_that_count = horizon or (1 / (1 - options.discount) if options.discount < 1 else len(rewards))
    return max(rewards.max(), 0.0) * steps_that_count if isinstance(options.rule, WorstCase) else 0.0


class Dynamics(NamedTuple):
    """An MDP laid out for Walker's alias method, which draws any outcome in one look-up.

    Each state and action has a column for each outcome, and one of them is drawn evenly. It gives its own
    outcome with some chance, and else its alias. `returns`, `rewards` and `ruinous` hold those two, by column.
    """

    columns: Values
    """A row for each: that chance in 2³², and the two next states. Side by side, they cost one cache miss."""
    returns: Values
    rewards: Values
    ruinous: Values | None
    terminal: Values | None
    starts: Values
    outcomes: Values
    time_limit: Values | None
    stride: Values | None
    """With a finite horizon the table has a row for each step and state, numbered step × stride + state."""

    @classmethod
    def of(cls, mdp: ReturnMDP, rewards: NDArray, ruinous: NDArray[np.bool_]) -> Self:
        """The layout of `mdp`, whose outcomes earn `rewards` or are `ruinous`."""
        kept, alias = _alias_tables(mdp.probabilities.reshape(-1, mdp.outcomes))
        own = np.broadcast_to(np.arange(mdp.outcomes), alias.shape)
        order = np.stack([own, alias], axis=-1).reshape(mdp.states, mdp.actions, -1)
        next_states, returns, rewards, ruins = (
            np.take_along_axis(table, order, -1).ravel() for table in (mdp.next_states, mdp.returns, rewards, ruinous)
        )
        columns = np.column_stack([(kept.ravel() * (LOW_BITS + 1)).clip(0, LOW_BITS), next_states.reshape(-1, 2)])
        return cls(
            columns.astype(INDEX),
            returns,
            rewards,
            ruins if ruins.any() else None,
            mdp.terminal if mdp.terminal.any() else None,
            mdp.starts.astype(INDEX),
            INDEX(mdp.outcomes),
            mdp.time_limit,
            INDEX(mdp.states) if mdp.horizon else None,
        )


class RandomState(NamedTuple):
    """The generator's state and one step's draw. Kept in the run, or XLA would repeat the draw at each use."""

    counter: Values
    bits: Values
    """The low half draws the outcome, and the high half the action."""

    @property
    def uniform(self) -> Array:
        """For the choice of action, in [0, 1)."""
        return (self.bits >> 32).astype(int) / (LOW_BITS + 1)


class LoopState(NamedTuple):
    """One run between two steps."""

    learner: TableState
    random: RandomState
    age: Values
    """The steps that its episode has lasted."""
    ruins: Values


@in_float64
def begin(plan: Plan, dynamics: Dynamics, learner: TableState, counter: Values) -> LoopState:
    """A run in its first state, with its first action chosen."""
    random = _draw(counter)
    learner = arrived(plan, learner, _start(dynamics, random), random.uniform)
    return LoopState(learner, _draw(random.counter), jnp.int64(0), jnp.int64(0))


@in_float64
def advance(plan: Plan, dynamics: Dynamics, run: LoopState, stretches: Array) -> tuple[LoopState, tuple[Array, Array]]:
    """The run after stretches of so many steps, and its Q table and its count of ruins after each."""

    def stretch(run: LoopState, steps: Array) -> tuple[LoopState, tuple[Array, Array]]:
        run = lax.fori_loop(0, steps, lambda _, run: _step(plan, dynamics, run), run)
        return run, (run.learner.q, run.ruins)

    return lax.scan(stretch, run, stretches)


def _step(plan: Plan, dynamics: Dynamics, run: LoopState) -> LoopState:
    learner, random = run.learner, run.random
    outcomes, stride = dynamics.outcomes, INDEX(0) if dynamics.stride is None else dynamics.stride
    first_row = run.age.astype(INDEX) * stride
    drawn = (random.bits & LOW_BITS) * outcomes  # its high half is the column, and its low half the place in that
    pair = (learner.state - first_row) * learner.q.shape[1] + learner.action
    column = pair * outcomes + (drawn >> 32).astype(INDEX)
    kept, own, alias = (cell(dynamics.columns, column, part) for part in range(3))
    aliased = drawn.astype(INDEX) >= kept
    next_state = jnp.where(aliased, alias, own)
    net_return, earned = (cell(table, 2 * column + aliased) for table in (dynamics.returns, dynamics.rewards))
    if learner.fractions is not None:
        earned = reward(1 + cell(learner.fractions, learner.state, learner.action) * net_return, "compound", jnp)
    ruined = False if dynamics.ruinous is None else cell(dynamics.ruinous, 2 * column + aliased)
    terminated = ruined | (False if dynamics.terminal is None else cell(dynamics.terminal, next_state))
    ended = terminated | (False if dynamics.time_limit is None else run.age + 1 >= dynamics.time_limit)
    if dynamics.stride is not None:
        learner = _replayed(plan, run, dynamics.stride, Transition(earned, net_return, next_state, terminated, True, 0))
        terminated, next_state = ended, first_row + stride + next_state
    resumed = jnp.where(ended, _start(dynamics, random), next_state)
    transition = Transition(earned, net_return, next_state, terminated, ended, resumed)
    learner = learn_from(plan, learner, transition, random.uniform)
    return LoopState(learner, _draw(random.counter), jnp.where(ended, 0, run.age + 1), run.ruins + ruined)


def _replayed(plan: Plan, run: LoopState, stride: Values, transition: Transition) -> TableState:
    """The tables after learning from `transition` as if it had come at other steps, whose dynamics are the same.

    Without this, each step's table would see a small share of the experience, and the first only the start.
    """
    learner, horizon = run.learner, len(run.learner.q) // stride.astype(int)
    uniform = (_mixed(run.random.bits) >> 32).astype(int) / (LOW_BITS + 1)
    state, first = learner.state % stride, (uniform**4 * horizon).astype(int)  # early steps weigh most in the result

    def replay(offset: Array, tables: TableState) -> TableState:
        step = (first + offset) % horizon
        row = step.astype(INDEX) * stride
        moved = transition._replace(
            next_state=row + stride + transition.next_state, terminated=transition.terminated | (step + 1 == horizon)
        )
        tables = tables._replace(state=row + state, action=learner.action, best=learner.best, steps=learner.steps)
        return learn_from(plan, tables, moved, run.random.uniform)

    tables = lax.fori_loop(0, jnp.minimum(horizon, REPLAYS), replay, learner._replace(traces=None))
    return learner._replace(q=tables.q, visits=tables.visits, fractions=tables.fractions, curvature=tables.curvature)


def _start(dynamics: Dynamics, random: RandomState) -> Array:
    return cell(dynamics.starts, (((_mixed(~random.counter) >> 32) * len(dynamics.starts)) >> 32).astype(INDEX))


def _draw(counter: Array) -> RandomState:
    """The next draw, by SplitMix64. One call of JAX's generator here would take as long as fifty steps."""
    counter = counter + np.uint64(0x9E3779B97F4A7C15)
    return RandomState(counter, _mixed(counter))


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
