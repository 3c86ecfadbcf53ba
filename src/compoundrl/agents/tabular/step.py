"""One step of any tabular learner: choose an action, and learn from what came of it.

Everything here is scalar work on one run. Tables are read and written through `cell` and `written`, which
XLA turns into single loads and stores; a gather or a scatter would stop it from making the loop one kernel.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from compoundrl.core.books import Values
from compoundrl.core.updates import Rule, Sarsa, Step, fraction_gradient

INDEX = np.uint32
"""The type of states and actions. XLA clamps every index, and an unsigned one needs only its upper bound."""
UNROLLED = 6
"""Up to so many actions are compared one by one, which is quicker than XLA's argmax."""
FRACTIONS = 0.001, 0.99
"""A learned bet fraction stays between these, so that a total loss of the stake keeps a finite logarithm."""


class Plan(NamedTuple):
    """How to learn. A field that is None costs nothing: its code is not compiled."""

    rule: Rule
    discount: float
    step_size: Values
    step_decay: float | None
    epsilon: float
    temperature: float | None


class TrainState(NamedTuple):
    """One run between two steps. Tables have the shape (states, actions), and are None where unused."""

    state: Values
    action: Values
    best: Values
    """The greedy action in `state`."""
    q: Values
    average: Values
    visits: Values | None
    traces: Values | None
    fractions: Values | None
    curvature: Values | None


class Transition(NamedTuple):
    """What came of the action."""

    reward: Values
    net_return: Values
    next_state: Values
    terminated: Values
    ended: Values
    """Whether the episode is over, terminated or only cut short."""
    resumed: Values
    """The state to act in next: `next_state`, or the next episode's first."""


def cell(table: Array, *place: Values) -> Array:
    """`table[place]`."""
    place = tuple(jnp.asarray(index, INDEX) for index in place)
    return lax.dynamic_slice(table, place, (1,) * table.ndim, allow_negative_indices=False).reshape(())


def written(table: Array, value: Array, *place: Values) -> Array:
    """`table` with `value` at `place`."""
    return lax.dynamic_update_slice(table, value.reshape(1, 1), place, allow_negative_indices=False)


def _choose(plan: Plan, q: Array, state: Values, uniform: Array) -> Array:
    """The ε-greedy or softmax action for a `uniform` number from [0, 1)."""
    (best, most), actions = _greedy(q, state), q.shape[1]
    if plan.temperature is not None:
        bounds = jnp.cumsum(jnp.exp((_row(q, state) - most) / plan.temperature))
        return jnp.sum(bounds[:-1] <= uniform * bounds[-1], dtype=INDEX)
    # Below ε the number is still uniform, so it also says which action to explore.
    explored = jnp.minimum((uniform * (actions / plan.epsilon)).astype(INDEX), actions - 1)
    return jnp.where(uniform < plan.epsilon, explored, best)


def arrived(plan: Plan, learner: TrainState, state: Values, uniform: Array) -> TrainState:
    """The train state in `state`, with its action chosen."""
    state = jnp.asarray(state, INDEX)
    action = _choose(plan, learner.q, state, uniform)
    return learner._replace(state=state, action=action, best=_greedy(learner.q, state)[0])


def learn_from(plan: Plan, learner: TrainState, transition: Transition, uniform: Array) -> TrainState:
    """The train state after the rule's update, with the next action chosen."""
    q, pair = learner.q, (learner.state, learner.action)
    drawn = _choose(plan, q, transition.next_state, uniform)
    value = cell(q, *pair)
    step = Step(
        transition.reward,
        plan.discount,
        value,
        best_next=jnp.where(transition.terminated, 0.0, _greedy(q, transition.next_state)[1]),
        chosen_next=jnp.where(transition.terminated, 0.0, cell(q, transition.next_state, drawn)),
        greedy=learner.action == learner.best,
        average=learner.average,
    )
    update = plan.rule.update(step)
    average = learner.average + update.average_change
    learner = _updated(plan, learner, _after(average, update.error), update.trace_kept)
    learner = _bet_learned(learner, _after(cell(learner.q, *pair), transition.net_return))
    # Algorithm 1 chooses from the updated table. Sarsa must take the action that its update assumed.
    learner = arrived(plan, learner, transition.resumed, uniform)
    return learner._replace(
        action=jnp.where(transition.ended, learner.action, drawn) if isinstance(plan.rule, Sarsa) else learner.action,
        average=average,
        traces=None if learner.traces is None else jnp.where(transition.ended, 0.0, learner.traces),
    )


def _after(earlier: Array, value: Values) -> Array:
    """`value`, once `earlier` is known. XLA copies a whole table unless its reads provably precede its write."""
    return value + 0 * earlier


def _updated(plan: Plan, learner: TrainState, error: Array, trace_kept: Values | None) -> TrainState:
    pair, size = (learner.state, learner.action), plan.step_size
    if plan.step_decay is not None and learner.visits is not None:
        visits = written(learner.visits, cell(learner.visits, *pair) + 1, *pair)
        learner = learner._replace(visits=visits)
        size = size / (1 + plan.step_decay * (cell(visits, *pair) if trace_kept is None else visits))
    if trace_kept is None:
        return learner._replace(q=written(learner.q, cell(learner.q, *pair) + size * error, *pair))
    traces = trace_kept * learner.traces
    traces = written(traces, cell(traces, *pair) + 1, *pair)
    return learner._replace(q=learner.q + size * error * traces, traces=traces)


def _bet_learned(learner: TrainState, net_return: Array) -> TrainState:
    """f ← f + η·R / (1 + f·R), where η is Newton's step, so that returns of any size need no tuning."""
    if learner.fractions is None or learner.curvature is None:
        return learner
    pair = learner.state, learner.action
    fraction = cell(learner.fractions, *pair)
    # Uncapped, one early near-ruin would count for thousands of steps and freeze the fraction.
    bend = (net_return / jnp.maximum(1 + fraction * net_return, 0.5)) ** 2
    curvature = written(learner.curvature, cell(learner.curvature, *pair) + bend, *pair)
    moved = fraction + fraction_gradient(fraction, net_return) / (cell(curvature, *pair) + 1e-300)
    fractions = written(learner.fractions, jnp.clip(moved, *FRACTIONS), *pair)
    return learner._replace(fractions=fractions, curvature=curvature)


def _row(q: Array, state: Values) -> Array:
    return lax.dynamic_index_in_dim(q, state, keepdims=False, allow_negative_indices=False)


def _greedy(q: Array, state: Values) -> tuple[Array, Array]:
    """The best action in `state`, and its value."""
    if q.shape[1] > UNROLLED:
        values = _row(q, state)
        return lax.argmax(values, 0, INDEX), values.max()
    best, most = jnp.asarray(0, INDEX), cell(q, state, 0)
    for action in range(1, q.shape[1]):
        wins = (value := cell(q, state, action)) > most
        best, most = jnp.where(wins, action, best), jnp.where(wins, value, most)
    return best, most
