"""What a learner is paid: the utility of each return, less a price on the chance of ruin and on a drawdown's.

Ruin is worse than any gain, so no fixed penalty is enough, and it may be too rare to learn from as it comes. So ruins
are kept, a small network learns from them where ruin is likely, and every step pays for that likelihood. The price
rises for as long as ruins come that a neighbouring action would have avoided.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from compoundrl.core.books import Values
from compoundrl.core.compounding import RUIN
from compoundrl.core.kelly import drawdown_excess
from compoundrl.learning.copies import EnvTerms, Outcome, Seen
from compoundrl.learning.policy import input_count
from compoundrl.learning.steps import Packed, Steady, long_mean
from compoundrl.nn.networks import Architecture, uniform
from compoundrl.nn.training import Statistics, TrainState

KEPT, ADDED, DRAWN = 1024, 16, 64
"""The steps that a sample holds, that a batch offers it, and that the network takes from it in one update."""
FIRST_PRICE, CHEAPEST, DEAREST, RISE, FALL = 2.0, 0.5, 100.0, 1.7, 100.0
"""Once ruin is seen to be avoidable, its price rises by a factor at each such ruin, and falls by one over a run."""
PAIRS = 0.3
"""The weight of pairs in the network's loss. On shared luck a few of them show a slope that counts alone would not."""
FEW = 24
"""Until so many ruins, it is too early to say that none can be avoided."""
ALARM = 0.1
"""The share of a run for which an alarm lasts."""
LIKELIER = 0.5
"""The least difference in the log of ruin's chance that is taken for more than the network's noise."""


class Sample(NamedTuple):
    """Rows drawn evenly from all that were offered: a reservoir."""

    rows: Array
    offered: Array

    def offering(self, rows: Array, wanted: Array, chances: Array) -> Self:
        numbers = self.offered + jnp.cumsum(wanted) - 1
        places = jnp.where(numbers < len(self.rows), numbers, chances * (numbers + 1)).astype(int)
        kept = self.rows.at[jnp.where(wanted, places, len(self.rows))].set(rows, mode="drop")
        return type(self)(kept, self.offered + wanted.sum())

    def drawn(self, chances: Array) -> Array:
        return self.rows[(chances * jnp.minimum(self.offered, len(self.rows))).astype(int)]


class Ruins(NamedTuple):
    """All that is known of ruin. It is made at the first, so that a problem without any pays nothing for it."""

    train: TrainState
    """Its output is the log of how much likelier ruin is at a step than at the mean step."""
    ruined: Sample
    played: Sample
    pairs: Sample
    """A ruin, and beside it a step of the same group that was spared."""
    price: Array
    """In units of the reward's root mean square."""
    alarm: Array
    """The updates left for which a learner looks far and wide, since the policy's own action has been ruined."""
    together: Array
    """How many ruins were of a whole group at once."""
    edges: Array | None
    """As `NetworkPolicy.edges`."""

    @property
    def is_shared(self) -> Array:
        """Whether a group's members do meet the same luck."""
        return 5 * self.together > self.ruined.offered

    @property
    def is_in_doubt(self) -> Array:
        """Whether ruins have been too few to show if any action avoids them."""
        return (self.price == 0) & (self.ruined.offered < FEW) & ((self.ruined.offered > 0) | (self.edges is None))


class Caution(NamedTuple):
    """One seed's state."""

    square: Array
    """The mean square of the reward."""
    weight: Array
    """From 0 to 1: the drawdown limit's share of the reward, which is its Lagrange multiplier."""
    breach_square: Array
    ruins: Ruins | None = None

    @property
    def unit(self) -> Array:
        """Of rewards, so that they may have any scale."""
        return jnp.sqrt(self.square) + 1e-15

    @property
    def edges(self) -> Array | None:
        return self.ruins and self.ruins.edges


class Played(NamedTuple):
    """A row for each step, group by group. An action is a discrete one's number, or a continuous one's scaled parts."""

    inputs: Array
    chosen: Array
    greedy: Array
    """The action without exploration."""
    is_scout: Values
    """Where the action was picked with no regard for the policy."""


class Payoff(eqx.Module):
    """The rules of payment."""

    updates: Values
    aversion: Values
    """A drawdown limit's λ, or None. The limit holds if E (1 + f·R) ** −λ ≤ 1, as in `core.kelly.drawdown_scale`."""
    terms: EnvTerms = eqx.field(static=True)
    utility: Callable[[Array], Array] = eqx.field(static=True)

    def start(self) -> Caution:
        weight = 0.0 if self.aversion is None else jnp.maximum(1 - 1 / self.aversion, 0) / 2  # right for small bets
        return Caution(jnp.zeros(()), jnp.zeros(()) + weight, jnp.zeros(()))

    def armed(self, caution: Caution, key: PRNGKeyArray) -> Caution:
        """After the first ruin."""
        actions = self.terms.actions
        columns = input_count(self.terms) + actions.count + actions.discrete
        train = TrainState.of(Packed.of(Architecture("mlp", columns, (16,), 1, "elu").build(key)), self._optimiser)
        sample = Sample(jnp.zeros((min(KEPT, 2**22 // columns), columns)), jnp.zeros(()))
        pairs = sample._replace(rows=jnp.tile(sample.rows, 2))
        edges = None if actions.discrete else jnp.zeros((2, actions.count, 1), bool)
        alarm = jnp.float32(ALARM * self.updates)
        return caution._replace(ruins=Ruins(train, sample, sample, pairs, jnp.zeros(()), alarm, jnp.zeros(()), edges))

    def rewards(self, caution: Caution, inputs: Array, chosen: Array, outcome: Outcome) -> Array:
        rewards = self._earned(caution, outcome)
        if (ruins := caution.ruins) is None:
            return rewards
        # Doubled, since a network that has seen few ruins fades far more slowly than their chance does.
        return rewards - ruins.price * caution.unit * jax.nn.softplus(2 * self._log_odds(ruins, inputs, chosen)) / 2

    def refuges(self, ruins: Ruins, played: Played, key: PRNGKeyArray) -> tuple[Array, Array]:
        """For each step a random action, and in an alarm how much safer it is than the policy's.

        Where ruin is as likely all around an action, no slope shows the way out.
        """
        others = self._random_actions(played, key)
        own, other = (self._log_odds(ruins, played.inputs, one) for one in (played.greedy, others))
        saved = jax.nn.softplus(own - LIKELIER) - jax.nn.softplus(other)
        return others, jnp.maximum(saved, 0) * (ruins.price > 0) * (ruins.alarm > 0)

    def updated(
        self, caution: Caution, count: Array, played: Played, outcome: Outcome, group: int, key: PRNGKeyArray
    ) -> tuple[Caution, Statistics]:
        """After a batch, the `count`-th."""
        square = long_mean(caution.square, (self._earned(caution, outcome) ** 2).mean(), count)
        caution, statistics = caution._replace(square=square), {"policy_ruin": outcome.ruined.mean()}
        if self.aversion is not None:
            breach = jnp.where(outcome.ruined | played.is_scout, 0, self._breach(outcome.net_return)).mean()
            square = long_mean(caution.breach_square, breach**2, count)
            weight = caution.weight + 0.1 * breach * jax.lax.rsqrt((square + 1e-30) * (count + 10))
            caution = caution._replace(weight=weight.clip(0, 1), breach_square=square)
            statistics |= {"drawdown_weight": caution.weight, "drawdown_breach": breach}
        if caution.ruins is not None:
            ruins, statistics["policy_ruin"] = self._learned(caution.ruins, played, outcome.ruined, group, key)
            caution = caution._replace(ruins=ruins)
        return caution, statistics

    def _earned(self, caution: Caution, outcome: Outcome) -> Array:
        rewards = self.utility(outcome.net_return)
        if self.aversion is not None:
            rewards += caution.weight * (-self._breach(outcome.net_return) - rewards)
        if self.terms.points:
            return rewards
        # Ruin is priced apart. Here it is only no better than any other step, so that it swamps no scale.
        return jnp.where(outcome.ruined, jnp.where(outcome.ruined, 0, rewards).min(), rewards)

    def _breach(self, net_return: Array) -> Array:
        """((1 + f·R) ** −λ − 1) / λ. It levels off early, so that its square fits in float32."""
        return drawdown_excess(net_return, self.aversion, jnp, most=-math.log(RUIN)) / self.aversion

    def _learned(self, ruins: Ruins, played: Played, ruined: Array, group: int, key: Array) -> tuple[Ruins, Array]:
        """With the share of steps at which the policy itself was ruined, as far as the network can tell."""
        actions, edges = self.terms.actions, ruins.edges
        is_mixed = jnp.repeat(~ruined.reshape(-1, group).all(axis=1), group)
        if edges is not None:
            # A bound is often ruin in itself, as a stake of nothing on a horse is. Keeping off it is the whole remedy.
            low, high = actions.scaled_bounds
            on_edge = jnp.stack([low >= played.chosen.T, high <= played.chosen.T]) & ruined
            edges, ruined = edges | on_edge.any(axis=-1, keepdims=True), ruined & ~on_edge.any(axis=(0, 1))

        ruins = ruins._replace(together=ruins.together + (ruined & ~is_mixed).sum() * (group > 1))
        ruins = self._fitted(ruins, played, ruined, ruined & is_mixed, group, key)
        greedy, chosen = (self._log_odds(ruins, played.inputs, one) for one in (played.greedy, played.chosen))
        if actions.discrete:
            near = own = ruined & (played.chosen == played.greedy)
        else:
            near = ruined & ~played.is_scout
            own = near & (greedy > chosen - LIKELIER)
        # Where luck is not shared, a spared neighbour proves nothing, and the network must know of a safer action.
        other = self._log_odds(ruins, played.inputs, self._random_actions(played, jax.random.fold_in(key, 2)))
        avoidable = (
            ruined
            & is_mixed
            & (ruins.is_shared | (chosen - other > LIKELIER + 4 * jax.lax.rsqrt(ruins.ruined.offered)))
        )
        # Probes find the edge of ruin before the policy does, so only there can the price safely be tried lower.
        fall = 1 if actions.discrete else jnp.where(ruins.alarm > 0, 1, FALL ** (-1 / self.updates))
        price = ruins.price * jnp.where((near & avoidable).any(), RISE, fall)
        price = price.clip(jnp.where(avoidable.any(), FIRST_PRICE, CHEAPEST * (ruins.price > 0)), DEAREST)
        alarm = jnp.where(own.any(), ALARM * self.updates, ruins.alarm - 1)
        return ruins._replace(price=price, alarm=alarm, edges=edges), own.mean()

    def _fitted(self, ruins: Ruins, played: Played, ruined: Array, alone: Array, group: int, key: Array) -> Ruins:
        """With the batch in the samples, and a step of the network. Those ruined `alone` had a neighbour spared."""

        def features(rows: Array) -> Array:
            return self._features(played.inputs[rows], played.chosen[rows])

        chances = uniform(key, 4, ADDED + DRAWN)
        losses, pairs = (jnp.nonzero(which, size=ADDED, fill_value=-1)[0] for which in (ruined, alone))
        spared = pairs // group * group + ruined.reshape(-1, group).argmin(axis=1)[pairs // group]
        some = (chances[3, :ADDED] * len(ruined)).astype(int)
        samples = (
            ruins.ruined.offering(features(losses), losses >= 0, chances[0, :ADDED]),
            ruins.played.offering(features(some), some >= 0, chances[1, :ADDED]),
            ruins.pairs.offering(jnp.hstack([features(pairs), features(spared)]), pairs >= 0, chances[2, :ADDED]),
        )
        drawn = jnp.hstack([sample.drawn(chance[ADDED:]) for sample, chance in zip(samples, chances, strict=False)])
        weights = (samples[0].offered > 0) * jnp.array([1, PAIRS * ((samples[2].offered > 0) & ruins.is_shared)])
        train, _ = ruins.train.step(self._optimiser, partial(_told_apart, drawn.reshape(4 * DRAWN, -1), weights))
        return ruins._replace(train=train, ruined=samples[0], played=samples[1], pairs=samples[2])

    def _random_actions(self, played: Played, key: PRNGKeyArray) -> Array:
        actions, chances = self.terms.actions, uniform(key, *played.greedy.shape)
        return (chances * actions.count).astype(int) if actions.discrete else 2 * chances - 1

    def _log_odds(self, ruins: Ruins, inputs: Array, chosen: Array) -> Array:
        return ruins.train.network.opened()(self._features(inputs, chosen))[0]

    def _features(self, inputs: Array, chosen: Array) -> Array:
        actions = self.terms.actions
        if not actions.discrete:
            return jnp.hstack([inputs, 3 * chosen])
        return jnp.hstack([inputs, jax.nn.one_hot(chosen, actions.count), 6 * chosen[:, None] / actions.count - 3])

    @property
    def _optimiser(self) -> Steady:
        return Steady(0.006, 2 * self.updates)


def as_pause(outcome: Outcome, seen: Seen, terms: EnvTerms) -> Outcome:
    """A ruin as a step that leads back to where it began. If it ended all costs too, it could be a way to flee them."""
    if terms.points:
        return outcome
    following = jax.tree.map(partial(jnp.where, outcome.ruined[:, None]), seen, outcome.following)
    return outcome._replace(following=following, terminated=outcome.terminated & ~outcome.ruined)


def _told_apart(rows: Array, weights: Array, network: Packed) -> tuple[Array, Statistics]:
    """The logistic losses of telling a ruin from any step, and from its spared neighbour. `rows` come in fours."""
    ruin, other, alone, spared = network.opened()(rows)[0].reshape(-1, 4).T
    losses = jnp.stack([jax.nn.softplus(-ruin) + jax.nn.softplus(other), jax.nn.softplus(spared - alone)])
    return weights @ losses.mean(axis=1), {}
