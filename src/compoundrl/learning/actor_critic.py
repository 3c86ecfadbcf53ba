"""PPO and REINFORCE on an environment. They differ in their loss, and in how often they use a batch."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray, PyTree

from compoundrl.core.books import Values
from compoundrl.learning.copies import EnvTerms, Seen
from compoundrl.learning.options import ReinforceOptions
from compoundrl.learning.policy import (
    MakeNetwork,
    Moments,
    NetworkPolicy,
    blank_scaler,
    magnitudes,
    masked,
    new_network,
)
from compoundrl.learning.rollouts import Transitions, described, flat
from compoundrl.nn.losses import discounted_sums, td_error
from compoundrl.nn.networks import Categorical, Gaussian, Outputs
from compoundrl.nn.training import Optimiser, Statistics, TrainState

FIRST_DEVIATION = 0.5
"""Of a new policy's continuous actions, on the scale where their bounds are −1 and 1."""
OUT_OF_BOUNDS, MASKED = 0.3, 0.01
"""The weights of the losses on such actions, of which the reward says nothing."""
LOW_LAMBDA, HIGH_LAMBDA = 0.4, 0.95
"""The actor's λ where rewards are all noise, and where they have none. The critic's is always the high one."""


class Networks(NamedTuple):
    """What is learned."""

    actor: PyTree
    critic: PyTree
    log_deviation: Array


class ActorCriticState(NamedTuple):
    """One seed in training."""

    train: TrainState
    scaler: Moments
    returns: Moments
    """The critic gives a standard score among these, so rewards may have any scale."""
    advantages: Moments


class Minibatch(NamedTuple):
    """A row for each step."""

    inputs: Array
    mask: Array | None
    chosen: Array
    log_probability: Array
    advantage: Array
    target: Array


class ActorCritic(eqx.Module):
    """Separate networks for the policy and the value. Continuous actions are Gaussian, and cut to their bounds."""

    optimiser: Optimiser
    updates: Values
    terms: EnvTerms = eqx.field(static=True)
    options: ReinforceOptions = eqx.field(static=True)
    utility: Callable[[Array], Array] = eqx.field(static=True)
    loss: Callable[[Array, Array, Array], Array] = eqx.field(static=True)
    network: MakeNetwork | None = eqx.field(static=True)

    def start(self, key: PRNGKeyArray) -> ActorCriticState:
        outputs = self.terms.actions.outputs
        actor, critic = map(
            partial(new_network, self.options, self.network, self.terms), (outputs, 1), jax.random.split(key)
        )
        networks = Networks(actor, critic, jnp.zeros((outputs, 1)))
        scaler = blank_scaler(self.terms)
        return ActorCriticState(TrainState.of(networks, self.optimiser), scaler, Moments.blank(), Moments.blank())

    def policy(self, state: ActorCriticState) -> NetworkPolicy:
        return NetworkPolicy(self.terms, state.scaler, state.train.network.actor)

    def explorer(self, state: ActorCriticState) -> tuple[NetworkPolicy, Array]:
        return self.policy(state), state.train.network.log_deviation

    def explore(self, explorer: tuple[NetworkPolicy, Array], seen: Seen, chance: Array) -> Array:
        policy, log_deviation = explorer
        chance = chance[0] if self.terms.actions.discrete else chance
        return self._distribution(policy.scores(seen), log_deviation).sample(chance)

    def update(
        self, state: ActorCriticState, batch: Transitions, key: PRNGKeyArray
    ) -> tuple[ActorCriticState, Statistics]:
        state, whole = self._prepared(state, batch)
        parts = self.options.minibatches

        def step(train: TrainState, part: Array) -> tuple[TrainState, Statistics]:
            # Every so many pairs, from all through the rollout: as mixed as a shuffle, which would cost a sort.
            minibatch = flat(jax.tree.map(lambda table: table.reshape(-1, parts, 2, *table.shape[1:])[:, part], whole))
            return train.step(self.optimiser, partial(self._loss, state, minibatch))

        train, statistics = jax.lax.scan(step, state.train, jnp.arange(self.options.passes * parts) % parts)
        return state._replace(train=train), jax.tree.map(jnp.mean, statistics) | described(batch.outcome)

    def _prepared(self, state: ActorCriticState, batch: Transitions) -> tuple[ActorCriticState, Minibatch]:
        """The state with its scales brought up to date, and the batch as the loss takes it."""
        networks, rows = state.train.network, flat(batch)
        state = state._replace(scaler=state.scaler.updated(magnitudes(rows.seen, self.terms.observations)))
        policy = self.policy(state)
        inputs = jnp.concatenate([policy.inputs(rows.seen), policy.inputs(rows.outcome.following)])
        values = state.returns.mean + state.returns.deviation * (state.returns.batches > 0) * networks.critic(inputs)
        advantages, targets = self._estimates(batch, *values.reshape(2, *batch.outcome.ended.shape))
        # Scaled by its own spread, a batch that met a rare disaster would count for less than one that did not.
        returns, spread = state.returns.updated(targets, 4), state.advantages.updated(advantages, 8)
        old = self._distribution(policy.scores(rows.seen), networks.log_deviation).log_probability(rows.chosen.T)
        scaled = advantages / spread.deviation, (targets - returns.mean) / returns.deviation
        whole = Minibatch(inputs[: len(old)], rows.seen.mask, rows.chosen, old, *scaled)
        return state._replace(returns=returns, advantages=spread), whole

    def _estimates(self, batch: Transitions, values: Array, next_values: Array) -> tuple[Array, Array]:
        """The advantages, and the critic's targets. A truncated episode is worth its next state's value."""
        options, outcome = self.options, batch.outcome
        rewards = self.utility(outcome.net_return)
        errors = td_error(values, rewards, options.discount * ~outcome.terminated, next_values)
        # Noisy later rewards drown an action's effect, and the critic is the better guide. Steady ones correct it.
        noise = jnp.minimum(rewards.var() / (errors.var() + 1e-30), 1)
        own_lambda = (
            HIGH_LAMBDA + noise * (LOW_LAMBDA - HIGH_LAMBDA) if options.gae_lambda is None else options.gae_lambda
        )
        decays = options.discount * jnp.array([own_lambda, jnp.maximum(own_lambda, HIGH_LAMBDA)])
        advantages, excess = discounted_sums(errors, decays[:, None, None] * ~outcome.ended, axis=1)
        # The partner's advantage is a control variate: it holds the same noise, and nothing of this copy's action.
        own = (advantages - advantages.mean()).reshape(-1, 2)
        shared = (own * own[:, ::-1]).mean() / ((own**2).mean() + 1e-30)
        return (own - jnp.maximum(shared, 0) * own[:, ::-1]).ravel(), (values + excess).ravel()

    def _loss(self, state: ActorCriticState, batch: Minibatch, networks: Networks) -> tuple[Array, Statistics]:
        scores = self.policy(state).read(networks.actor(batch.inputs))
        drawn = self._distribution(masked(scores, batch.mask), networks.log_deviation)
        actor = self.loss(drawn.log_probability(batch.chosen.T), batch.log_probability, batch.advantage).mean()
        critic, entropy = ((networks.critic(batch.inputs)[0] - batch.target) ** 2).mean(), drawn.entropy()
        bonus = self.options.bonus(self.terms.actions.discrete) * (1 - state.scaler.batches / self.updates) * entropy
        loss = actor + critic / 2 - bonus + self._excess(scores, batch.mask)
        return loss, {"entropy": entropy, "value_loss": critic}

    def _distribution(self, scores: Outputs, log_deviation: Array) -> Categorical | Gaussian:
        if self.terms.actions.discrete:
            return Categorical(scores)
        # Twice as quick to learn: a small bet cannot be found while exploration is wider than it.
        return Gaussian(scores, math.log(FIRST_DEVIATION) + 2 * log_deviation)

    def _excess(self, scores: Outputs, mask: Array | None) -> Values:
        """A mean far beyond a bound would never again try an action inside it. The mask is learned for `act`."""
        if not self.terms.actions.discrete:
            return OUT_OF_BOUNDS * ((scores - scores.clip(*self.terms.actions.scaled_bounds)) ** 2).sum(axis=0).mean()
        if mask is None:
            return 0.0
        forbidden = jax.nn.logsumexp(scores, axis=0) - jax.nn.logsumexp(masked(scores, mask), axis=0)
        return MASKED * forbidden.mean()
