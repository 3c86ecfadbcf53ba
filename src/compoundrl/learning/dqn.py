"""Double DQN on an environment, with a duelling network and a replay buffer."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from compoundrl.core.books import Values
from compoundrl.learning.copies import EnvTerms, Seen
from compoundrl.learning.options import DQNOptions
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
from compoundrl.nn.losses import td_error
from compoundrl.nn.networks import Categorical, Network, uniform
from compoundrl.nn.training import Optimiser, Statistics, TrainState

MOST_NUMBERS = 2**26
"""The replay buffer is shorter than asked if its observations would be more numbers than this."""


class DQNState(NamedTuple):
    """One seed in training."""

    train: TrainState
    scaler: Moments
    rewards: Moments
    replay: Transitions
    """A ring of batches, on a first axis."""

    @property
    def unit(self) -> Array:
        """Of values: the rewards' root mean square, so that rewards may have any scale."""
        return jnp.hypot(self.rewards.mean, self.rewards.deviation)


class Sample(NamedTuple):
    """Transitions as the loss takes them, a row for each."""

    inputs: Array
    chosen: Array
    reward: Array
    discount: Array
    next_inputs: Array
    next_mask: Array | None


class DQN(eqx.Module):
    """The network's last output is the state's value, and the others give each action's advantage.

    The loss is the squared error: Huber's would discount rare disasters, which decide growth.
    """

    optimiser: Optimiser
    updates: Values
    terms: EnvTerms = eqx.field(static=True)
    options: DQNOptions = eqx.field(static=True)
    utility: Callable[[Array], Array] = eqx.field(static=True)
    loss: Callable[[Array], Array] = eqx.field(static=True)
    network: MakeNetwork | None = eqx.field(static=True)

    def start(self, key: PRNGKeyArray) -> DQNState:
        options, columns = self.options, len(self.terms.observations.counts)
        network = new_network(options, self.network, self.terms, self.terms.actions.outputs + 1, key)
        batch = options.rollout_steps * options.environments
        batches = max(min(options.memory, MOST_NUMBERS // (columns + self.terms.actions.count)) // batch, 1)
        replay = Transitions.blank(self.terms, batches, batch)
        train = TrainState.of(network, self.optimiser)._replace(target=network)
        return DQNState(train, blank_scaler(self.terms), Moments.blank(), replay)

    def policy(self, state: DQNState) -> NetworkPolicy:
        return NetworkPolicy(self.terms, state.scaler, state.train.network)

    def explorer(self, state: DQNState) -> tuple[NetworkPolicy, Array]:
        return self.policy(state), state.scaler.batches

    def explore(self, explorer: tuple[NetworkPolicy, Array], seen: Seen, chance: Array) -> Array:
        policy, done = explorer
        epsilon, scores = jnp.maximum(1 - 3 * done / self.updates, self.options.epsilon), policy.scores(seen)
        allowed = Categorical(masked(jnp.zeros_like(scores), seen.mask))
        random_action = allowed.sample(jnp.minimum(chance[0] / epsilon, 1 - 1e-6))
        return jnp.where(chance[0] < epsilon, random_action, scores.argmax(axis=0))

    def update(self, state: DQNState, batch: Transitions, key: PRNGKeyArray) -> tuple[DQNState, Statistics]:
        options, rows, done = self.options, flat(batch), state.scaler.batches.astype(int)
        batches, size = state.replay.chosen.shape
        replay = jax.tree.map(lambda ring, new: ring.at[done % batches].set(new), state.replay, rows)
        scaler = state.scaler.updated(magnitudes(rows.seen, self.terms.observations))
        state = DQNState(state.train, scaler, state.rewards.updated(self.utility(rows.outcome.net_return)), replay)

        def step(train: TrainState, sample: Sample) -> tuple[TrainState, Statistics]:
            train, statistics = train.step(self.optimiser, partial(self._loss, state, sample, train.target))
            return train.tracked(options.target_rate), statistics

        # All the minibatches are drawn and scaled at once: in the loop, small operations cost more than they compute.
        chances = uniform(key, options.gradient_steps * options.batch)
        places = (chances * jnp.minimum(done + 1, batches) * size).astype(int)
        samples = self._prepared(state, jax.tree.map(lambda table: table[places], flat(replay)))
        samples = jax.tree.map(lambda table: table.reshape(-1, options.batch, *table.shape[1:]), samples)
        train, statistics = jax.lax.scan(step, state.train, samples)
        return state._replace(train=train), jax.tree.map(jnp.mean, statistics) | described(batch.outcome)

    def _prepared(self, state: DQNState, drawn: Transitions) -> Sample:
        outcome, inputs = drawn.outcome, self.policy(state).inputs
        reward, discount = self.utility(outcome.net_return) / state.unit, self.options.discount * ~outcome.terminated
        following = outcome.following
        return Sample(inputs(drawn.seen), drawn.chosen, reward, discount, inputs(following), following.mask)

    def _loss(self, state: DQNState, sample: Sample, target: Network, network: Network) -> tuple[Array, Statistics]:
        scores = masked(self._values(state, network, sample.next_inputs), sample.next_mask)
        best = scores == scores.max(axis=0)  # several times as quick as argmax
        next_value = self._values(state, target, sample.next_inputs).mean(axis=0, where=best)
        values = self._values(state, network, sample.inputs)
        value = values.sum(axis=0, where=jnp.arange(len(values))[:, None] == sample.chosen)
        errors = td_error(value, sample.reward, sample.discount, next_value)
        return self.loss(errors).mean(), {"value": value.mean() * state.unit}

    def _values(self, state: DQNState, network: Network, inputs: Array) -> Array:
        outputs = network(inputs)
        advantages = self.policy(state).read(outputs)
        # A value sums many rewards, and would take a network long to reach in units of one.
        return 10 * outputs[-1] + advantages - advantages.mean(axis=0)
