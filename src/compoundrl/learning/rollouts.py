"""Collecting experience. Copies of the environment play in groups, on common random numbers.

The members of a group meet the same chance events and explore apart. Each alone is an ordinary rollout, and the
differences between them show what the actions did, with most of the noise taken out.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree
from numpy.typing import NDArray

from compoundrl.core.books import Values
from compoundrl.core.compounding import RUIN
from compoundrl.learning.copies import CopiesState, EnvTerms, JaxCopies, Outcome, PythonCopies, Seen
from compoundrl.learning.luck import mirrored
from compoundrl.learning.options import LearnerOptions
from compoundrl.learning.policy import NetworkPolicy, blank_memory
from compoundrl.learning.risk import Payoff
from compoundrl.learning.steps import Packed
from compoundrl.nn.compilation import compiled, repeated
from compoundrl.nn.networks import uniform
from compoundrl.nn.training import Statistics

STAGGER = 256
"""First episodes are cut at times spread over so many steps, or every batch would hold one stage of an episode."""


class Transitions(NamedTuple):
    """On the axes (steps, copies)."""

    seen: Seen
    chosen: Values
    """The action's number, or on one more axis its scaled parts."""
    outcome: Outcome
    chance: Values = None
    """The uniform numbers that it was picked by, on one more axis."""


class Explorer(Protocol):
    """A learner on an environment. Its state has a `scaler`, a `caution`, and the `mean` scaler and network."""

    @property
    def terms(self) -> EnvTerms: ...

    @property
    def options(self) -> LearnerOptions: ...

    @property
    def payoff(self) -> Payoff: ...

    @property
    def group(self) -> int:
        """How many copies meet the same luck."""

    def start(self, key: PRNGKeyArray, policy: NetworkPolicy | None) -> PyTree:
        """One seed's state before training, with this `policy` or a new one."""

    def update(self, state: PyTree, batch: Transitions, key: PRNGKeyArray) -> tuple[PyTree, Statistics]:
        """The state after learning from one batch, and scalars that describe the update."""

    def explorer(self, state: PyTree) -> tuple:
        """All of the state that `explore` needs, beginning with the policy."""

    def explore(self, explorer: PyTree, seen: Seen, chance: Array) -> Array:
        """The actions that the uniform numbers `chance`, (parts, copies), pick."""


def flat(tree: PyTree) -> PyTree:
    """With the first two axes as one."""
    return jax.tree.map(lambda table: table.reshape(table.shape[0] * table.shape[1], *table.shape[2:]), tree)


def either(which: Array, chosen: PyTree, other: PyTree) -> PyTree:
    """For each copy, on the first axis, `chosen` where `which` holds."""
    return jax.vmap(lambda one, *both: jax.tree.map(partial(jnp.where, one), *both))(which, chosen, other)


def log_growth(net_return: Array) -> Array:
    """The compound reward. It keeps the digits of a tiny return, which 1 + f·R loses in float32."""
    return jnp.log1p(jnp.maximum(net_return, RUIN - 1))


def described(outcome: Outcome, group: int = 1) -> Statistics:
    """How the rollouts went, as means over their steps. Only the first of a group plays its episodes out."""
    returns, played = outcome.net_return, True if outcome.played is None else outcome.played
    share = jnp.maximum(jnp.mean(played), 1e-9)
    growth = jnp.where(outcome.ruined, -jnp.inf, log_growth(returns))
    means = {"growth": growth, "mean_return": returns, "ruin": outcome.ruined}
    return {
        name: one.mean() / share
        for name, one in (means | {"episode_ends": (outcome.ended & played)[:, ::group]}).items()
    }


def _leaders(learner: Explorer) -> NDArray[np.intp]:
    return np.arange(learner.options.environments) // learner.group * learner.group


def _first_cuts(learner: Explorer) -> NDArray[np.intp]:
    copies, twins = learner.options.environments, 2 * learner.group
    return STAGGER - np.arange(copies) // twins * twins * STAGGER // copies


def _chances_shape(learner: Explorer) -> tuple[int, int, int]:
    actions, options = learner.terms.actions, learner.options
    return options.rollout_steps, 1 if actions.discrete else actions.count, options.environments


def _act(learner: Explorer, explorer: PyTree, seen: Seen, chance: Array) -> tuple[Array, Array, Array | None]:
    """What is chosen, as the learner and as the environment take it, and the memory after it."""
    chosen = learner.explore(explorer, seen, chance)
    return chosen.T, learner.terms.actions.taken(chosen, jnp), explorer[0].remembered(seen, chosen)


def _recorded(
    seen: Seen, chosen: Values, outcome: Outcome, chance: Values, memory: Values
) -> tuple[Transitions, Values]:
    """A step, and the memory with which the next begins."""
    if memory is None:
        return Transitions(seen, chosen, outcome, chance.T), None
    outcome = outcome._replace(following=outcome.following._replace(memory=memory))
    return Transitions(seen, chosen, outcome, chance.T), memory * ~outcome.ended[:, None]


class Compiled(eqx.Module):
    """The collection of batches from a pure JAX environment, inside compiled code."""

    env: JaxCopies
    is_mirrored: bool = eqx.field(static=True, default=True)

    def start(self, learner: Explorer, key: PRNGKeyArray) -> tuple[CopiesState, Values]:
        episodes = self.env.reset(jnp.repeat(self._keys(key, learner, 1), learner.group))
        steps_left = jnp.minimum(episodes.steps_left, _first_cuts(learner))
        return episodes._replace(steps_left=steps_left), blank_memory(learner.terms, len(steps_left))

    def collect(
        self, learner: Explorer, state: PyTree, playing: tuple[CopiesState, Values], key: PRNGKeyArray
    ) -> tuple[tuple[CopiesState, Values], Transitions]:
        group, explorer, shape = learner.group, learner.explorer(state), _chances_shape(learner)

        def step(playing: tuple[CopiesState, Values], drawn: tuple) -> tuple[tuple[CopiesState, Values], Transitions]:
            (episodes, memory), (chance, keys, fresh) = playing, drawn
            seen = episodes.seen._replace(memory=memory)
            chosen, actions, memory = _act(learner, explorer, seen, chance)
            after, outcome = self.env.step(episodes, actions, keys)
            cut = outcome.ended[::group] | outcome.ruined.reshape(-1, group).any(axis=1)
            outcome = outcome._replace(ended=outcome.ended | jnp.repeat(cut, group))
            transition, memory = _recorded(seen, chosen, outcome, chance, memory)
            return (either(outcome.ended, fresh, after), memory), transition

        keys = jax.random.split(key)
        step_keys, reset_keys = self._keys(keys[1], learner, 2 * shape[0]).reshape(2, -1)
        # Resets do not depend on the policy, so they are one batch, outside the loop.
        by_copy = jax.tree.map(
            lambda table: jnp.repeat(table, group, axis=0).reshape(*shape[::2], *table.shape[1:]),
            (step_keys, self.env.reset(reset_keys)),
        )
        return jax.lax.scan(step, playing, (uniform(keys[0], *shape), *by_copy))

    def _keys(self, key: PRNGKeyArray, learner: Explorer, steps: int) -> PRNGKeyArray:
        """For each group at each step, on one axis. Twin groups have one key, which the second mirrors."""
        groups = np.tile(np.arange(learner.options.environments // learner.group), steps)
        is_mirror, keys = groups % 2 == 1, jax.random.split(key, len(groups))
        twinned = mirrored(keys[np.arange(len(groups)) - is_mirror], is_mirror)
        return twinned if self.is_mirrored and self._takes(twinned[:1]) else keys

    def _takes(self, keys: PRNGKeyArray) -> bool:
        """`jax.random.poisson`, for one, takes only JAX's own keys. Any other fault shows again when given those."""
        env, actions = self.env, self.env.terms.actions

        def play(keys: PRNGKeyArray) -> CopiesState:
            first, chosen = env.reset(keys), jnp.zeros(1, int) if actions.discrete else jnp.zeros((actions.count, 1))
            return either(jnp.ones(1, bool), first, env.step(first, actions.taken(chosen, jnp), keys)[0])

        try:
            jax.eval_shape(play, keys)
        except Exception:
            return False
        return True


def by_form(function: Callable[..., Any]) -> Callable[[PyTree], Callable[..., Any]]:
    """A compiled function's program for a learner's state, whose form changes only at the first ruin."""
    programs = repeated(function), repeated(function)
    return lambda state: programs[state.caution.ruins is None]


def collector(learner: Explorer, envs: PythonCopies, rng: np.random.Generator) -> Callable[[PyTree], Transitions]:
    """From a state: its next batch, played in Python."""
    seen = envs.reset(_leaders(learner), _first_cuts(learner), mirrored=True)
    seen = seen._replace(memory=blank_memory(learner.terms, len(envs)))
    explorers, acts = by_form(_explorer), by_form(_act_in_python)
    bare = jax.tree.map(lambda _: None, learner)  # each array that is passed takes time, and acting needs none

    def collect(state: PyTree) -> Transitions:
        nonlocal seen
        explorer, act, steps = explorers(state)(learner, state), acts(state), []
        for chance in rng.random(_chances_shape(learner), np.float32):
            chosen, actions, memory = jax.tree.map(np.array, act(bare, explorer, seen, chance))
            after, outcome = envs.step(envs.terms.actions.as_given(actions))
            transition, memory = _recorded(seen, chosen, outcome, chance, memory)
            steps.append(transition)
            seen = Seen(after.rows, after.mask, memory)
        return jax.tree.map(lambda *leaves: np.array(leaves), *steps)

    return collect


_explorer = compiled(lambda learner, state: Packed.of(learner.explorer(state)))
_act_in_python = compiled(lambda learner, explorer, *step: _act(learner, explorer.opened(), *step))
