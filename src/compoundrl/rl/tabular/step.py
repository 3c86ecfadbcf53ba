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
"""Up to so many actions are compared without a loop."""
FRACTIONS = 0.001, 0.99
"""A learned bet fraction stays between these, so that a total loss of the stake keeps a finite logarithm."""
LEAST_TRACE, LONGEST_TRACE = 1e-6, 4096
"""An eligibility trace ends once it has decayed to this, or after so many steps."""


class Plan(NamedTuple):
    """How to learn. A field that is None costs nothing: its code is not compiled."""

    rule: Rule
    discount: float
    step_size: Values
    step_decay: Values
    epsilon: Values
    """Its values over evenly long parts of the run."""
    steps: float
    temperature: float | None


class Traces(NamedTuple):
    """Accumulating eligibility traces, as the latest visits. A step then costs the same on a table of any size."""

    visited: Values
    """A ring of `LONGEST_TRACE` rows: a state, an action, its step size, and the share of older traces kept."""
    is_open: Values
    """Whether the episode of the latest visit goes on."""


class TableState(NamedTuple):
    """One run between two steps. Tables have the shape (states, actions), and are None where unused."""

    state: Values
    action: Values
    best: Values
    """The greedy action in `state`."""
    q: Values
    average: Values
    steps: Values
    traces: Traces | None
    visits: Values | None
    fractions: Values | None
    curvature: Values | None
    allowed: Values | None = None
    """The actions that may be chosen, if some may not."""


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
    """`table` with `value` at `place`, or with several from there along the row."""
    return lax.dynamic_update_slice(table, value.reshape(1, -1), place, allow_negative_indices=False)


def _choose(plan: Plan, learner: TableState, state: Values, uniform: Array) -> tuple[Array, Array, Array]:
    """The ε-greedy or softmax action for a `uniform` number from [0, 1); the greedy action; and its value."""
    (best, most), q, actions = _greedy(learner, state), learner.q, learner.q.shape[1]
    if plan.temperature is not None:
        values = lax.dynamic_index_in_dim(q, state, keepdims=False, allow_negative_indices=False)
        values = values if learner.allowed is None else jnp.where(learner.allowed[state], values, -jnp.inf)
        bounds = jnp.cumsum(jnp.exp((values - most) / plan.temperature))
        return jnp.sum(bounds[:-1] <= uniform * bounds[-1], dtype=INDEX), best, most
    epsilon = cell(plan.epsilon, learner.steps * (len(plan.epsilon) / plan.steps))
    # Below ε the number is still uniform, so it also says which action to explore.
    explored = jnp.minimum((uniform * (actions / epsilon)).astype(INDEX), actions - 1)
    explores = uniform < epsilon
    if learner.allowed is not None:
        explores &= cell(learner.allowed, state, explored)
    return jnp.where(explores, explored, best), best, most


def arrived(plan: Plan, learner: TableState, state: Values, uniform: Array) -> TableState:
    """The train state in `state`, with its action chosen."""
    state = jnp.asarray(state, INDEX)
    action, best, _ = _choose(plan, learner, state, uniform)
    return learner._replace(state=state, action=action, best=best)


def learn_from(plan: Plan, learner: TableState, transition: Transition, uniform: Array) -> TableState:
    """The train state after the rule's update, with the next action chosen."""
    q, pair = learner.q, (learner.state, learner.action)
    drawn, _, best_next = _choose(plan, learner, transition.next_state, uniform)
    value = cell(q, *pair)
    step = Step(
        transition.reward,
        plan.discount,
        value,
        best_next=jnp.where(transition.terminated, 0.0, best_next),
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
        steps=learner.steps + 1,
        traces=learner.traces and learner.traces._replace(is_open=jnp.logical_not(transition.ended)),
    )


def _after(earlier: Array, value: Values) -> Array:
    """`value`, once `earlier` is known. XLA copies a whole table unless its reads provably precede its write."""
    return value + 0 * earlier


def _updated(plan: Plan, learner: TableState, error: Array, trace_kept: Values | None) -> TableState:
    pair, size = (learner.state, learner.action), plan.step_size
    if learner.visits is not None:
        visits = _added(learner.visits, 1, *pair)
        learner, size = learner._replace(visits=visits), size / (1 + plan.step_decay * cell(visits, *pair))
    if learner.traces is None:
        return learner._replace(q=_added(learner.q, size * error, *pair))
    latest, (visited, is_open) = learner.steps.astype(INDEX), learner.traces
    visit = jnp.stack([*pair, size, trace_kept * is_open], dtype=float)
    visited = written(visited, visit, latest % LONGEST_TRACE, INDEX(0))

    def credit(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        q, trace, back = carry
        state, action, size, kept = (cell(visited, (latest - back) % LONGEST_TRACE, part) for part in range(4))
        return _added(q, size * trace * error, state.astype(INDEX), action.astype(INDEX)), trace * kept, back + 1

    first = learner.q, jnp.ones(()), jnp.zeros((), INDEX)
    q, _, _ = lax.while_loop(lambda carry: (carry[1] > LEAST_TRACE) & (carry[2] < LONGEST_TRACE), credit, first)
    return learner._replace(q=q, traces=Traces(visited, is_open))


def _added(table: Array, change: Values, *place: Values) -> Array:
    return written(table, cell(table, *place) + change, *place)


def _bet_learned(learner: TableState, net_return: Array) -> TableState:
    """f ← f + η·R / (1 + f·R), where η is Newton's step, so that returns of any size need no tuning."""
    if learner.fractions is None or learner.curvature is None:
        return learner
    pair = learner.state, learner.action
    fraction = cell(learner.fractions, *pair)
    # Uncapped, one early near-ruin would count for thousands of steps and freeze the fraction.
    bend = (net_return / jnp.maximum(1 + fraction * net_return, 0.5)) ** 2
    curvature = _added(learner.curvature, bend, *pair)
    moved = fraction + fraction_gradient(fraction, net_return) / (cell(curvature, *pair) + 1e-300)
    fractions = written(learner.fractions, jnp.clip(moved, *FRACTIONS), *pair)
    return learner._replace(fractions=fractions, curvature=curvature)


def _greedy(learner: TableState, state: Values) -> tuple[Array, Array]:
    """The best action in `state`, and its value. XLA's argmax would stop the loop from being one kernel."""

    def worth(action: Values) -> Array:
        value = cell(learner.q, state, action)
        return value if learner.allowed is None else jnp.where(cell(learner.allowed, state, action), value, -jnp.inf)

    def compared(action: Values, leader: tuple[Array, Array]) -> tuple[Array, Array]:
        wins = (value := worth(action)) > leader[1]
        return jnp.where(wins, action, leader[0]), jnp.where(wins, value, leader[1])

    leader, actions = (jnp.asarray(0, INDEX), worth(0)), learner.q.shape[1]
    if actions > UNROLLED:
        return lax.fori_loop(INDEX(1), INDEX(actions), compared, leader)
    for action in range(1, actions):
        leader = compared(action, leader)
    return leader
