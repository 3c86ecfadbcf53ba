"""PPO and REINFORCE on an environment. They differ in their loss, and in how often they use a batch."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from compoundrl.core.books import Values
from compoundrl.learning.copies import EnvTerms, Outcome, Seen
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
from compoundrl.learning.probes import Width, directions, reaches
from compoundrl.learning.risk import Caution, Payoff, Played, as_pause
from compoundrl.learning.rollouts import Transitions, described, flat
from compoundrl.learning.steps import AVERAGING, Networks, Packed, Steady, foreseen, long_mean
from compoundrl.nn.losses import discounted_sums, td_error
from compoundrl.nn.networks import Categorical, Gaussian, Outputs
from compoundrl.nn.training import Optimiser, Statistics, TrainState

DEVIATION = 0.5
"""The loss takes a probe for a normal action of this deviation, so that PPO's clip does not shrink with its width."""
OUT_OF_BOUNDS, REFUGE = 0.3, 3.0
"""The weights of the pulls back within an action's bounds, and towards an action that is safer from ruin."""
LOW_LAMBDA, HIGH_LAMBDA = 0.3, 0.95
"""The actor's λ where rewards are all noise, and where they have none. The critic's is always the high one."""
VALUE_UNIT, CRITIC_RATE = 4.0, 0.5
"""The critic's output is in at most so many of the reward's units, and fewer where values differ little, or its
jitter would hide their slope. Its step size is this share of the actor's."""
BARRIER = 0.05
"""The weight of log(entropy), in the reward's units. A policy that settled before the first disaster would otherwise
try nothing else in any later one, and never see what that had saved."""
DRIFT = 0.1
"""A group whose policy's actions have drifted apart by d widths is noisier, and counts 1 / (1 + `DRIFT` · d²)."""


class Scales(NamedTuple):
    """Long means of squares."""

    advantage: Array
    reward: Array
    error: Array
    within: Array
    """Of the critic's misses within a group, over the width."""
    between: Array
    value: Array
    """Of the values about their mean, in the reward's units."""


class ActorCriticState(NamedTuple):
    """One seed in training."""

    train: TrainState
    scaler: Moments
    mean: tuple[Moments, Packed]
    """The scaler and the actor, averaged over the run."""
    caution: Caution
    width: Width
    level: Array
    """The mean value, which the critic leaves out."""
    scales: Scales
    exposure: Array
    """For each part of a continuous action, the two long means of the regression in `_without_drift`."""


class Minibatch(NamedTuple):
    """A row for each step."""

    inputs: Array
    mask: Array | None
    chosen: Array
    log_probability: Array
    advantage: Array
    target: Array
    weight: Array
    refuge: tuple[Array, Array] | None


class ActorCritic(eqx.Module):
    """Separate networks for the policy and the value. Both learn chiefly from the differences within a group."""

    optimiser: Optimiser
    payoff: Payoff
    terms: EnvTerms = eqx.field(static=True)
    options: ReinforceOptions = eqx.field(static=True)
    loss: Callable[[Array, Array, Array], Array] = eqx.field(static=True)
    network: MakeNetwork | None = eqx.field(static=True)

    @staticmethod
    def own_optimiser(rate: Values, steps: Values) -> Steady:
        return Steady(Networks(rate, CRITIC_RATE * rate), steps)

    @property
    def group(self) -> int:
        actions = self.terms.actions
        return self.options.group(2 if actions.discrete else actions.count + 1)

    @property
    def _places(self) -> Values:
        return np.arange(self.options.environments) % self.group / self.group

    def start(self, key: PRNGKeyArray, policy: NetworkPolicy | None) -> ActorCriticState:
        build, zero = partial(new_network, self.options, self.network, self.terms), jnp.zeros(())
        actor, critic = map(build, (self.terms.actions.outputs, 1), jax.random.split(key))
        scaler, actor = (policy.scaler, policy.network) if policy else (blank_scaler(self.terms), actor)
        train = TrainState.of(Networks(Packed.of(actor), Packed.of(critic)), self.optimiser)
        scales = Scales(*[zero] * len(Scales._fields))._replace(value=zero + (VALUE_UNIT - 1) ** 2)
        mean, exposure = (scaler, train.network.actor), jnp.zeros((2, self.terms.actions.count))
        return ActorCriticState(train, scaler, mean, self.payoff.start(), Width.first(), zero, scales, exposure)

    def explorer(self, state: ActorCriticState) -> tuple[NetworkPolicy, Array, Values]:
        policy = NetworkPolicy(self.terms, state.scaler, state.train.network.actor.opened(), state.caution.edges)
        return policy, state.width.now, self._scouts(state)

    def explore(self, explorer: tuple[NetworkPolicy, Array, Values], seen: Seen, chance: Array) -> Array:
        policy, width, scouts = explorer
        outputs = policy.outputs(policy.inputs(seen), seen.mask)
        if scouts is not None:  # a group of them spreads evenly, so that one is spared if any can be
            chance = jnp.where(scouts, (self._common(chance) * self.group + self._places) % 1, chance)
        if self.terms.actions.discrete:
            outputs = outputs if scouts is None else masked(jnp.where(scouts, 0, outputs), seen.mask)
            return Categorical(outputs).sample(chance[0])
        outputs = policy.in_range(outputs) + reaches(width, len(seen.rows), self.group) * directions(chance, self.group)
        # Scouts go a little beyond the bounds, so that they try those too.
        return policy.kept(outputs if scouts is None else jnp.where(scouts, 2.2 * chance - 1.1, outputs))

    def update(
        self, state: ActorCriticState, batch: Transitions, key: PRNGKeyArray
    ) -> tuple[ActorCriticState, Statistics]:
        count, parts = state.scaler.batches, self.options.minibatches
        state, whole, risks = self._prepared(state, batch, key)
        together = math.gcd(2 * self.group, self.options.batch_steps // parts)  # twin groups, whose luck cancels

        def step(train: TrainState, part: Array) -> tuple[TrainState, Statistics]:
            # Every so many groups, from all through the rollout: as mixed as a shuffle, which would cost a sort.
            tables = jax.tree.map(lambda table: table.reshape(-1, parts, together, *table.shape[1:])[:, part], whole)
            return train.step(self.optimiser, partial(self._loss, state, flat(tables)))

        train, statistics = jax.lax.scan(step, state.train, jnp.arange(self.options.passes * parts) % parts)
        # The scaler is averaged too. It drifts, and the weights of each moment made up for that moment's.
        mean = long_mean(state.mean, (state.scaler, train.network.actor), count, AVERAGING)
        statistics = jax.tree.map(jnp.mean, statistics) | described(batch.outcome, self.group) | risks
        return state._replace(train=train, mean=mean), statistics

    def _scouts(self, state: ActorCriticState) -> Array | None:
        """In an alarm a group in four acts at random, or three while in doubt. They teach only where ruin lies."""
        if state.caution.ruins is None:
            return None
        groups = np.arange(self.options.environments) // self.group
        turn = groups if groups[-1] >= 2 else state.scaler.batches + 0 * groups
        return jnp.where(state.caution.ruins.is_in_doubt, turn % 4 > 0, turn % 4 == 2) & (state.caution.ruins.alarm > 0)

    def _prepared(
        self, state: ActorCriticState, batch: Transitions, key: PRNGKeyArray
    ) -> tuple[ActorCriticState, Minibatch, Statistics]:
        """The state with its scales brought up to date, and the batch as the loss takes it."""
        discrete, group, count, rows = self.terms.actions.discrete, self.group, state.scaler.batches, flat(batch)
        shape, scouts = batch.outcome.ended.shape, self._scouts(state)
        is_scout = np.False_ if scouts is None else jnp.tile(scouts, shape[0])
        state = state._replace(scaler=state.scaler.updated(magnitudes(rows.seen, self.terms.observations)))
        policy, outcome = self.explorer(state)[0], as_pause(rows.outcome, rows.seen, self.terms)
        inputs = policy.inputs(rows.seen)
        outputs = policy.outputs(inputs, rows.seen.mask)
        played = Played(inputs, rows.chosen, outputs.argmax(axis=0) if discrete else policy.kept(outputs).T, is_scout)
        caution, risks = self.payoff.updated(state.caution, count, played, outcome, group, key)
        state = state._replace(caution=caution)

        weight, chosen = jnp.ones(len(inputs)) * ~is_scout, rows.chosen
        if not discrete:
            drift = jnp.repeat(played.greedy.reshape(-1, group, len(outputs)).var(axis=1).mean(axis=1), group)
            weight /= 1 + DRIFT * drift / jnp.tile(reaches(state.width.now, shape[1], group), shape[0]) ** 2
            chosen = outputs.T + DEVIATION * flat(directions(batch.chance.mT, group).mT)
        before = state.scales.advantage
        state, advantages, targets = self._estimates(state, played, policy.inputs(outcome.following), outcome, weight)
        unit = jnp.sqrt(foreseen(before, state.scales.advantage)) + 1e-15
        if not discrete:
            is_wary = caution.ruins is not None and caution.ruins.price > 0
            width = state.width.updated(advantages.reshape(shape), unit, group, count, self.payoff.updates, is_wary)
            state = state._replace(width=width)
        refuge = caution.ruins and self.payoff.refuges(caution.ruins, played, jax.random.fold_in(key, 1))
        old = self._distribution(outputs).log_probability(chosen.T)
        return state, Minibatch(inputs, rows.seen.mask, chosen, old, advantages / unit, targets, weight, refuge), risks

    def _estimates(
        self, state: ActorCriticState, played: Played, next_inputs: Array, outcome: Outcome, weight: Array
    ) -> tuple[ActorCriticState, Array, Array]:
        """The advantages, and the critic's targets. A truncated episode is worth its next state's value."""
        options, group, count, width = self.options, self.group, state.scaler.batches - 1, state.width.now
        rewards = self.payoff.rewards(state.caution, played.inputs, played.chosen, outcome)
        both = self._values(state, state.train.network, jnp.concatenate([played.inputs, next_inputs]))
        (values, next_values), discounts = both.reshape(2, -1), options.discount * ~outcome.terminated
        errors = td_error(values, rewards - state.level * (1 - discounts), discounts, next_values)
        errors = errors if outcome.played is None else errors * outcome.played

        # Noisy later rewards drown an action's effect, and the critic is the better guide. Steady ones correct it.
        reward, error = long_mean(state.scales[1:3], (rewards.var(), errors.var()), count)
        own: Values = HIGH_LAMBDA + jnp.minimum(reward / (error + 1e-30), 1) * (LOW_LAMBDA - HIGH_LAMBDA)
        own = own if options.gae_lambda is None else options.gae_lambda
        decays = options.discount * jnp.array([own, jnp.maximum(own, HIGH_LAMBDA)])[:, None] * ~outcome.ended
        if not self.terms.actions.discrete:
            state, errors = self._without_drift(state, played.greedy, errors, weight)
        errors, decays = (table.reshape(*table.shape[:-1], options.rollout_steps, -1) for table in (errors, decays))
        advantages, misses = discounted_sums(errors, decays, axis=1).reshape(2, -1)

        within, between = long_mean(state.scales[3:5], self._spreads(misses, weight, width), count, 8)
        # The rest of the group is a control variate, as far as it holds the same luck.
        shared = (1 - within * width**2 / (between + 1e-30)).clip(0, 1) * (group > 1)
        advantages -= advantages.mean()
        others = (group * self._common(advantages) - advantages) / max(group - 1, 1)
        advantages = weight * (advantages - shared * (group - 1) / (group - shared) * others) / width
        advantage = long_mean(state.scales.advantage, (advantages**2).mean(), count)
        value = long_mean(state.scales.value, (values / state.caution.unit).var(), count + 20, 4)  # from its first
        scales = Scales(advantage, reward, error, within, between, value)
        shift = (values + misses).mean() / jnp.minimum(count + 1, 4)
        return state._replace(level=state.level + shift, scales=scales), advantages, values + misses - shift

    def _without_drift(
        self, state: ActorCriticState, greedy: Array, errors: Array, weight: Array
    ) -> tuple[ActorCriticState, Array]:
        """A member that has drifted to a larger position gets more of its group's luck, whatever it then tries.

        That share is a control variate. Its slope is earlier batches', since a batch's own would explain a disaster
        away. The mean error is no luck, but the critic's to learn.
        """
        luck = self._common(errors)
        exposures = (greedy.T - self._common(greedy.T)) * (luck - luck.mean())
        products = (jnp.stack([exposures * (errors - luck), exposures**2]) * weight / state.width.now**2).mean(axis=-1)
        slopes = state.exposure[0] / (state.exposure[1] + 1e-30) / len(exposures)
        exposure = long_mean(state.exposure, products, state.scaler.batches - 1, 8)
        return state._replace(exposure=exposure), errors - slopes @ exposures

    def _loss(self, state: ActorCriticState, batch: Minibatch, networks: Networks) -> tuple[Array, Statistics]:
        policy = NetworkPolicy(self.terms, state.scaler, networks.actor.opened(), state.caution.edges)
        outputs = policy.outputs(batch.inputs, batch.mask)
        drawn = self._distribution(outputs)
        actor = self.loss(drawn.log_probability(batch.chosen.T), batch.log_probability, batch.advantage).mean()
        if self.terms.actions.discrete:
            entropy = drawn.entropy()
            barrier = BARRIER * state.caution.unit * jax.lax.rsqrt(state.scales.advantage + 1e-30)
            bonus = self.options.bonus * (1 - state.scaler.batches / self.payoff.updates)
            actor -= bonus * (entropy + barrier.clip(max=100) * jnp.log(entropy + 1e-12))
        else:
            entropy = len(outputs) * jnp.log(2 * state.width.now)  # of even steps within the width
            # The slope beyond a bound is the bound's, and would push the output out for ever.
            actor += OUT_OF_BOUNDS * ((outputs - policy.in_range(outputs)) ** 2).sum(axis=0).mean()
        if batch.refuge:
            likelihoods = drawn.log_probability(batch.refuge[0].T)
            actor -= REFUGE * jnp.where(likelihoods > -1e6, batch.refuge[1] * likelihoods, 0).mean()  # unless masked
        # Generalised least squares: the luck that a group shares is in its mean miss, which therefore counts little.
        misses = self._values(state, networks, batch.inputs) - batch.target
        spreads, scales = self._spreads(misses, batch.weight, state.width.now), state.scales
        floor = 1e-6 * (scales.within + scales.between) + 1e-30
        critic = (
            (self.group - 1) * spreads[0] / (scales.within + floor) + spreads[1] / (scales.between + floor)
        ) / self.group
        return actor + critic / 2, {"entropy": entropy, "value_loss": critic}

    def _values(self, state: ActorCriticState, networks: Networks, inputs: Array) -> Array:
        unit = jnp.minimum(1 + jnp.sqrt(state.scales.value), VALUE_UNIT) * state.caution.unit
        return unit * networks.critic.opened()(inputs)[0]

    def _common(self, values: Array) -> Array:
        """At each step, its group's mean."""
        return jnp.repeat(values.reshape(*values.shape[:-1], -1, self.group).mean(axis=-1), self.group, axis=-1)

    def _spreads(self, misses: Array, weight: Array, width: Array) -> tuple[Array, Array]:
        """The mean squares within groups, over the width's, and between them, as in an analysis of variance."""
        group, common = self.group, self._common(misses)
        within = (weight * (misses - common) ** 2).mean() * group / max(group - 1, 1)
        return within / width**2, group * ((weight > 0) * common**2).mean()

    def _distribution(self, outputs: Outputs) -> Categorical | Gaussian:
        if self.terms.actions.discrete:
            return Categorical(outputs)
        return Gaussian(outputs, jnp.full((len(outputs), 1), math.log(DEVIATION)))
