"""Double DQN on an environment, with a duelling network and a replay buffer."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from compoundrl.core.books import Values
from compoundrl.learning.copies import EnvTerms, Outcome, Seen
from compoundrl.learning.options import DQNOptions
from compoundrl.learning.policy import (
    MakeNetwork,
    Moments,
    NetworkPolicy,
    blank_memory,
    blank_scaler,
    input_count,
    magnitudes,
    masked,
    new_network,
)
from compoundrl.learning.risk import Caution, Payoff, Played, as_pause
from compoundrl.learning.rollouts import Transitions, described, flat
from compoundrl.learning.steps import AVERAGING, Packed, Steady, long_mean
from compoundrl.nn.losses import td_error
from compoundrl.nn.networks import Categorical, uniform
from compoundrl.nn.training import Optimiser, Statistics, TrainState

MOST_NUMBERS = 2**26
"""The replay buffer is shorter than asked if its observations would be more numbers than this."""


class Replay(NamedTuple):
    """A ring of batches, on a first axis."""

    batches: Transitions
    added: Array


class DQNState(NamedTuple):
    """One seed in training."""

    train: TrainState
    scaler: Moments
    mean: tuple[Moments, Packed]
    """The scaler and the network, averaged over the run."""
    caution: Caution
    replay: Replay


class Sample(NamedTuple):
    """Transitions as the loss takes them, a row for each."""

    inputs: Array
    chosen: Array
    reward: Array
    discount: Array
    next_inputs: Array
    next_mask: Array | None
    played: Array


class DQN(eqx.Module):
    """The network's last output is the state's value, and the others give each action's advantage.

    The loss is the squared error: Huber's would discount rare disasters, which decide growth.
    """

    optimiser: Optimiser
    payoff: Payoff
    terms: EnvTerms = eqx.field(static=True)
    options: DQNOptions = eqx.field(static=True)
    loss: Callable[[Array], Array] = eqx.field(static=True)
    network: MakeNetwork | None = eqx.field(static=True)

    @staticmethod
    def own_optimiser(rate: Values, steps: Values) -> Steady:
        return Steady(rate, steps)

    @property
    def group(self) -> int:
        """Pairs show whether a ruin could have been avoided."""
        return self.options.group(2)

    def start(self, key: PRNGKeyArray, policy: NetworkPolicy | None) -> DQNState:
        terms, size = self.terms, self.options.batch_steps
        network = new_network(self.options, self.network, terms, terms.actions.outputs + 1, key)
        scaler, network = (policy.scaler, policy.network) if policy else (blank_scaler(terms), network)
        train = TrainState.of(Packed.of(network), self.optimiser)
        mask = jnp.zeros((size, terms.actions.count), bool) if terms.masked else None
        seen = Seen(jnp.zeros((size, len(terms.observations.counts))), mask, blank_memory(terms, size))
        batch = Transitions(seen, jnp.zeros(size, int), Outcome(jnp.zeros(size), seen, *[jnp.zeros(size, bool)] * 4))
        count = max(min(self.options.replay, MOST_NUMBERS // (input_count(terms) + terms.actions.count)) // size, 1)
        replay = Replay(jax.tree.map(lambda table: jnp.broadcast_to(table, (count, *table.shape)), batch), jnp.int32(0))
        return DQNState(
            train._replace(target=train.network), scaler, (scaler, train.network), self.payoff.start(), replay
        )

    def explorer(self, state: DQNState) -> tuple[NetworkPolicy, Array]:
        epsilon = jnp.maximum(1 - 3 * state.scaler.batches / self.payoff.updates, self.options.epsilon)
        return NetworkPolicy(self.terms, state.scaler, state.train.network.opened()), epsilon

    def explore(self, explorer: tuple[NetworkPolicy, Array], seen: Seen, chance: Array) -> Array:
        policy, epsilon = explorer
        allowed = Categorical(masked(jnp.zeros((self.terms.actions.count, len(seen.rows))), seen.mask))
        random_action = allowed.sample(jnp.minimum(chance[0] / epsilon, 1 - 1e-6))
        return jnp.where(chance[0] < epsilon, random_action, policy.scores(seen).argmax(axis=0))

    def update(self, state: DQNState, batch: Transitions, key: PRNGKeyArray) -> tuple[DQNState, Statistics]:
        options, rows, count, (ring, added) = self.options, flat(batch), state.scaler.batches, state.replay
        outcome = as_pause(rows.outcome, rows.seen, self.terms)
        outcome = outcome._replace(played=jnp.ones_like(outcome.ended) if outcome.played is None else outcome.played)
        batches, size = ring.chosen.shape
        rows = Transitions(rows.seen, rows.chosen, outcome)
        ring = jax.tree.map(lambda table, new: table.at[added % batches].set(new), ring, rows)
        state = state._replace(scaler=state.scaler.updated(magnitudes(rows.seen, self.terms.observations)))
        policy = self.explorer(state)[0]
        played = Played(policy.inputs(rows.seen), rows.chosen, policy.scores(rows.seen).argmax(axis=0), False)
        caution, risks = self.payoff.updated(
            state.caution, count, played, outcome, self.group, jax.random.fold_in(key, 1)
        )

        def step(train: TrainState, sample: Sample) -> tuple[TrainState, Statistics]:
            train, statistics = train.step(self.optimiser, partial(self._loss, policy, sample, train.target))
            return train.tracked(options.target_rate), statistics

        # All the minibatches are drawn and scaled at once: in the loop, small operations cost more than they compute.
        chances = uniform(key, options.gradient_steps * options.batch)
        places = (chances * jnp.minimum(added + 1, batches) * size).astype(int)
        samples = self._prepared(policy, caution, jax.tree.map(lambda table: table[places], flat(ring)))
        samples = jax.tree.map(lambda table: table.reshape(-1, options.batch, *table.shape[1:]), samples)
        train, statistics = jax.lax.scan(step, state.train, samples)
        statistics = jax.tree.map(jnp.mean, statistics) | described(batch.outcome, self.group) | risks
        mean = long_mean(state.mean, (state.scaler, train.network), count, AVERAGING)
        state = DQNState(train, state.scaler, mean, caution, Replay(ring, added + 1))
        return state, statistics | {"value": statistics["value"] * caution.unit}

    def _prepared(self, policy: NetworkPolicy, caution: Caution, drawn: Transitions) -> Sample:
        outcome, inputs, following = drawn.outcome, policy.inputs(drawn.seen), drawn.outcome.following
        reward = self.payoff.rewards(caution, inputs, drawn.chosen, outcome) / caution.unit
        discount = self.options.discount * ~outcome.terminated
        return Sample(inputs, drawn.chosen, reward, discount, policy.inputs(following), following.mask, outcome.played)

    def _loss(self, policy: NetworkPolicy, sample: Sample, target: Packed, network: Packed) -> tuple[Array, Statistics]:
        scores = masked(policy.read(network.opened()(sample.next_inputs)), sample.next_mask)
        # Several times as quick as argmax. XLA may compute the two sides apart, so they need not round alike.
        best = jnp.isclose(scores, scores.max(axis=0), rtol=1e-6, atol=1e-6)
        next_value = self._values(policy, target, sample.next_inputs).mean(axis=0, where=best)
        values = self._values(policy, network, sample.inputs)
        value = values.sum(axis=0, where=jnp.arange(len(values))[:, None] == sample.chosen)
        errors = td_error(value, sample.reward, sample.discount, next_value)
        return (self.loss(errors) * sample.played).mean(), {"value": value.mean()}

    def _values(self, policy: NetworkPolicy, network: Packed, inputs: Array) -> Array:
        outputs = network.opened()(inputs)
        advantages = policy.read(outputs)
        # A value sums many rewards, and would take a network long to reach in units of one.
        return 10 * outputs[-1] + advantages - advantages.mean(axis=0)
