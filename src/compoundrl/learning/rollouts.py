"""Collecting experience. Copies of the environment play in pairs, on common random numbers.

The two of a pair meet the same chance events and explore apart. Each alone is an ordinary rollout, and the
difference between them shows what the actions did, with most of the noise taken out.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree
from numpy.typing import NDArray

from compoundrl.core.books import Values
from compoundrl.core.compounding import RUIN
from compoundrl.learning.copies import CopiesState, EnvTerms, GymCopies, JaxCopies, Outcome, Seen
from compoundrl.learning.policy import NetworkPolicy
from compoundrl.nn.compilation import bound
from compoundrl.nn.training import Learner, Statistics

STAGGER = 256
"""First episodes are cut at times spread over so many steps, or every batch would hold one stage of an episode."""


class Transitions(NamedTuple):
    """On the axes (steps, copies)."""

    seen: Seen
    chosen: Values
    """The action's number, or on one more axis its scaled parts."""
    outcome: Outcome

    @classmethod
    def blank(cls, terms: EnvTerms, *shape: int) -> Self:
        """Zeros, for discrete actions."""
        mask = jnp.zeros((*shape, terms.actions.count), bool) if terms.masked else None
        seen, flags = Seen(jnp.zeros((*shape, len(terms.observations.counts))), mask), jnp.zeros(shape, bool)
        return cls(seen, jnp.zeros(shape, int), Outcome(jnp.zeros(shape), seen, flags, flags, flags))


class Explorer(Learner, Protocol):
    """A learner whose batches are `Transitions`."""

    def policy(self, state: PyTree) -> NetworkPolicy:
        """What has been learned so far."""

    def explorer(self, state: PyTree) -> PyTree:
        """All of the state that `explore` needs."""

    def explore(self, explorer: PyTree, seen: Seen, chance: Array) -> Array:
        """The actions that the uniform numbers `chance`, (parts, copies), pick."""


def flat(tree: PyTree) -> PyTree:
    """With the first two axes as one."""
    return jax.tree.map(lambda table: table.reshape(-1, *table.shape[2:]), tree)


def log_growth(net_return: Array) -> Array:
    """The compound reward. It keeps the digits of a tiny return, which 1 + f·R loses in float32."""
    return jnp.log1p(jnp.maximum(net_return, RUIN - 1))


def described(outcome: Outcome) -> Statistics:
    """How the rollouts went. Only the first of each pair plays its episodes out."""
    returns, ends = outcome.net_return, outcome.ended[:, ::2].mean()
    return {"growth": log_growth(returns).mean(), "mean_return": returns.mean(), "episode_ends": ends}


def _leaders(copies: int) -> NDArray[np.intp]:
    return np.arange(copies) // 2 * 2


def _first_cuts(copies: int) -> NDArray[np.intp]:
    return STAGGER - _leaders(copies) * STAGGER // copies


class Compiled(eqx.Module):
    """A learner and a pure JAX environment as one `Learner`, whose batches are the chances to explore by."""

    learner: Explorer
    env: JaxCopies
    copies: int = eqx.field(static=True)

    def start(self, key: PRNGKeyArray) -> tuple[PyTree, CopiesState]:
        keys = jax.random.split(key, self.copies + 1)
        episodes = self.env.reset(keys[_leaders(self.copies)])
        steps_left = jnp.minimum(episodes.steps_left, _first_cuts(self.copies))
        return self.learner.start(keys[-1]), episodes._replace(steps_left=steps_left)

    def update(self, both: tuple[PyTree, CopiesState], batch: Array, key: PRNGKeyArray) -> tuple[PyTree, Statistics]:
        (state, episodes), leaders = both, _leaders(self.copies)

        def step(episodes: CopiesState, drawn: tuple[Array, Array, CopiesState]) -> tuple[CopiesState, Transitions]:
            chance, keys, fresh = drawn
            chosen = self.learner.explore(self.learner.explorer(state), episodes.seen, chance)
            after, outcome = self.env.step(episodes, self.env.terms.actions.taken(chosen, jnp), keys)
            outcome = outcome._replace(ended=outcome.ended | outcome.ended[leaders])
            after = jax.vmap(lambda ended, *both: jax.tree.map(lambda *one: jnp.where(ended, *one), *both))(
                outcome.ended, fresh, after
            )
            return after, Transitions(episodes.seen, chosen.T, outcome)

        keys = jax.random.split(key, 1 + len(batch) * self.copies)
        step_keys, reset_keys = (keys[1:].reshape(len(batch), -1)[:, leaders + which] for which in range(2))
        # Resets do not depend on the policy, so they are one batch, outside the loop.
        fresh = jax.vmap(self.env.reset)(reset_keys)
        episodes, transitions = jax.lax.scan(step, episodes, (batch, step_keys, fresh))
        state, statistics = self.learner.update(state, transitions, keys[0])
        return (state, episodes), statistics


def collector(learner: Explorer, envs: GymCopies) -> Callable[[PyTree, NDArray], Transitions]:
    """From a state and one update's chances: its batch, played in Python."""
    copies = len(envs.envs)
    seen = envs.reset(_leaders(copies), _first_cuts(copies))

    def collect(state: PyTree, drawn: NDArray) -> Transitions:
        nonlocal seen
        explore, steps = bound(type(learner).explore, learner, learner.explorer(state)), []
        for chance in drawn[0]:
            chosen = np.asarray(explore(seen, chance))
            after, outcome = envs.step(envs.terms.actions.as_given(envs.terms.actions.taken(chosen, np)))
            steps.append(Transitions(seen, chosen.T, outcome))
            seen = after
        return jax.tree.map(lambda *leaves: np.array([leaves]), *steps)

    return collect
