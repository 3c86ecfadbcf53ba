"""Four learners on position levels: the exact policy gradient, REINFORCE, PPO and double DQN."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from numpy.typing import NDArray

from compoundrl.books.history import History
from compoundrl.core import books
from compoundrl.core.errors import require
from compoundrl.core.rewards import discounted
from compoundrl.nn.losses import clipped_surrogate, policy_gradient, td_error
from compoundrl.nn.networks import Network, Outputs, uniform
from compoundrl.nn.training import Statistics, TrainState
from compoundrl.rl.prices.fitting import OnLevels, Recipe, RecipeLearner
from compoundrl.rl.prices.levels import Actions, Episodes, Levels, leave_one_out, likelihood
from compoundrl.rl.prices.options import PolicyOptions, SamplingOptions
from compoundrl.rl.prices.trading import POLICY, Head
from compoundrl.settings.fields import check, check_positive, check_ranges
from compoundrl.settings.study import Settings
from compoundrl.strategies.agent import Fit

CRITIC_WEIGHT = 0.01


class ExactGradient(RecipeLearner):
    """Climbs the expected reward of episodes that start on a random level.

    An action changes nothing but the position. So a policy is a matrix of moves P[t] at each bar, the chance of
    each level follows as d[t] = d[t−1]·P[t], and the expected reward is a sum that can be differentiated.
    """

    levels: Levels
    entropy_bonus: float = eqx.field(static=True, default=0.0)

    def update(self, state: TrainState, batch: Episodes, key: PRNGKeyArray) -> tuple[TrainState, Statistics]:
        """One step on `batch`."""
        return state.step(self.recipe.optimiser, partial(self.loss, episodes=batch))

    def loss(self, network: Network, episodes: Episodes) -> tuple[Array, Statistics]:
        """Minus the expected reward a bar. Tables have the axes (bars, to, from, episodes)."""
        positions = self.levels.positions[:, None, None]
        factors = self.levels.factors(episodes, positions, positions[:, None])
        rewards = jnp.moveaxis(self.recipe.rewards(factors), 2, 0)
        outputs = network(episodes.features)
        held, moves, logs, entropy = self._follow(jax.lax.stop_gradient(outputs))
        paid, gradient = _policy_gradient(held, moves, rewards - self.entropy_bonus * logs)
        scores = self.levels.scores(outputs, self.levels.every(3))
        surrogate = (scores * jnp.moveaxis(gradient, 0, 2)).sum()
        loss = -(paid + (surrogate - jax.lax.stop_gradient(surrogate))) / episodes.returns.size
        mean_reward = paid / episodes.returns.size - self.entropy_bonus * entropy.mean()
        return loss, {"mean_reward": mean_reward * self.recipe.volatility, "entropy": entropy.mean()}

    def _follow(self, outputs: Outputs) -> tuple[Array, Array, Array, Array]:
        """By bar: the chance of holding each level, that of each move, its logarithm, and the entropy."""

        def forward(held: Array, bar: Array) -> tuple[Array, tuple[Array, Array, Array, Array]]:
            logs = jax.nn.log_softmax(self.levels.scores(bar, self.levels.every(2)), axis=0)
            moves = jnp.exp(logs)
            return (moves * held).sum(axis=1), (held, moves, logs, -((moves * logs).sum(axis=0) * held).sum(axis=0))

        anywhere = jnp.full((len(self.levels), outputs.shape[-1]), 1 / len(self.levels))
        return jax.lax.scan(forward, anywhere, outputs.swapaxes(0, 1))[1]


def _policy_gradient(held: Array, moves: Array, rewards: Array) -> tuple[Array, Array]:
    """The episodes' expected total reward, and its gradient by each move's score.

    By the policy gradient theorem that is the move's chance times its advantage. Differentiating the recursion
    instead makes a whole study take half as long again.
    """

    def backward(later: Array, bar: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        held, moves, rewards = bar
        worth = rewards + later[:, None]
        value = (moves * worth).sum(axis=0)
        return value, held * moves * (worth - value)

    value, gradient = jax.lax.scan(backward, jnp.zeros_like(held[0]), (held, moves, rewards), reverse=True)
    return (held[0] * value).sum(), gradient


@dataclass(frozen=True, kw_only=True)
class ExactAgent(PolicyOptions, OnLevels):
    """The exact policy gradient on one asset."""

    called = "exact"

    def learner(self, recipe: Recipe, levels: Levels) -> ExactGradient:
        self.require_one_bar_reward()
        return ExactGradient(recipe, levels, self.entropy_bonus)


class Reinforce(RecipeLearner):
    """REINFORCE (Williams 1992): make each sampled action likelier by the return that followed it.

    It learns at the end of each batch of episodes. With one rollout of each it has no baseline.
    """

    actions: Actions
    rollouts: int = eqx.field(static=True)
    discount: float = eqx.field(static=True)
    entropy_bonus: float = eqx.field(static=True, default=0.0)

    def update(self, state: TrainState, batch: Episodes, key: PRNGKeyArray) -> tuple[TrainState, Statistics]:
        """Roll out on `batch`, and take one step."""
        return state.step(self.recipe.optimiser, partial(self.loss, episodes=batch, key=key))

    def loss(self, network: Network, episodes: Episodes, key: PRNGKeyArray) -> tuple[Array, Statistics]:
        """A loss whose gradient is minus a sampled policy gradient."""
        outputs = network(episodes.features)
        sampled = self.actions.roll_out(jax.lax.stop_gradient(outputs), episodes, key, self.rollouts)
        rewards = self.recipe.rewards(sampled.factors)
        returns = discounted(leave_one_out(rewards), self.discount, jnp)
        logs, entropy = likelihood(self.actions, outputs, sampled.held, sampled.chosen)
        loss = policy_gradient(logs, logs, returns).mean() - self.entropy_bonus * entropy
        return loss, {"mean_reward": rewards.mean() * self.recipe.volatility, "entropy": entropy}


@dataclass(frozen=True, kw_only=True)
class ReinforceAgent(SamplingOptions, OnLevels):
    """Sampled policy gradients."""

    called = "reinforce"

    def learner(self, recipe: Recipe, levels: Levels) -> Reinforce:
        return Reinforce(recipe, levels, self.rollouts, self.discount, self.entropy_bonus)


class Experience(NamedTuple):
    """What the policy did, with axes (rollouts, bars, episodes), and how that turned out."""

    held: Array
    chosen: Array
    logs: Array
    """The log probability that each action had."""
    advantages: Array
    returns: Array


class PPO(RecipeLearner):
    """Proximal policy optimisation (Schulman and others 2017), with generalised advantage estimates.

    It rolls out on a batch, then takes several steps on it, none far from the policy that sampled it.
    """

    levels: Levels
    options: "PPOAgent" = eqx.field(static=True)

    def update(self, state: TrainState, batch: Episodes, key: PRNGKeyArray) -> tuple[TrainState, Statistics]:
        """Roll out on `batch` and learn from it. Minibatches hold whole episodes, as a memory needs."""
        rollout_key, order_key = jax.random.split(key)
        experience, mean_reward = self._experience(state.network, batch, rollout_key)

        def step(state: TrainState, part: Array) -> tuple[TrainState, Statistics]:
            if self.options.minibatches == 1:
                loss = partial(self._loss, features=batch.features, old=experience)
            else:
                old = jax.tree.map(lambda table: table[..., part], experience)
                loss = partial(self._loss, features=batch.features[:, part], old=old)
            return state.step(self.recipe.optimiser, loss)

        orders = jnp.argsort(uniform(order_key, self.options.passes, batch.returns.shape[1]))
        state, statistics = jax.lax.scan(
            step, state, orders.reshape(self.options.passes * self.options.minibatches, -1)
        )
        # Only the first step's batch is independent of the one before, as the gradient's variance assumes.
        return state, {name: values[0] for name, values in statistics.items()} | {"mean_reward": mean_reward}

    def value(self, outputs: Outputs, held: Array) -> Array:
        """The critic's estimate of the discounted rewards to come, from the levels `held`."""
        *_, lowest, slope = outputs
        return lowest + slope * held / (len(self.levels) - 1)

    def _experience(self, network: Network, episodes: Episodes, key: PRNGKeyArray) -> tuple[Experience, Array]:
        outputs = network(episodes.features)
        held, chosen, factors = self.levels.roll_out(outputs, episodes, key, self.options.rollouts)
        rewards, values = self.recipe.rewards(factors), self.value(outputs, held)
        # An episode is cut short, not ended, so its last bar stands in for the one after.
        later = (
            jnp.concatenate([table[:, 1:], last[:, -1:]], axis=1)
            for table, last in ((outputs, outputs), (held, chosen))
        )
        following = self.value(*later)
        td_errors = td_error(values, rewards, self.options.discount, following)
        advantages = discounted(td_errors, self.options.discount * self.options.gae_lambda, jnp)
        logs = likelihood(self.levels, outputs, held, chosen)[0]
        experience = Experience(held, chosen, logs, leave_one_out(advantages), advantages + values)
        return experience, rewards.mean() * self.recipe.volatility

    def _loss(self, network: Network, features: Array, old: Experience) -> tuple[Array, Statistics]:
        outputs = network(features)
        logs, entropy = likelihood(self.levels, outputs, old.held, old.chosen)
        actor = clipped_surrogate(logs, old.logs, old.advantages, self.options.clip).mean()
        # A holding's worth is learned between rollouts on the same prices, or it would get the credit for good times.
        usual = old.held.mean(axis=0) * (len(old.held) > 1)
        shared = self.value(outputs, usual) - self.value(outputs, 0 * usual)
        values = self.value(outputs, old.held) - shared + jax.lax.stop_gradient(shared)
        error = ((values - old.returns) ** 2).mean()
        return CRITIC_WEIGHT * error + actor - self.options.entropy_bonus * entropy, {"entropy": entropy}


@dataclass(frozen=True, kw_only=True)
class PPOAgent(SamplingOptions, OnLevels):
    """Proximal policy optimisation."""

    called, head = "ppo", replace(POLICY, outputs=POLICY.outputs + 2)
    """The critic shares the policy's network, and has its last two outputs."""

    passes: int = 2
    """Epochs on each batch."""
    minibatches: int = 1
    """Parts that a batch's episodes are split into, with one step on each."""
    clip: float = 0.2
    """The fraction by which an action's probability may change on one batch."""
    gae_lambda: float = 0.95
    """How far sampled rewards (1) are trusted over the critic (0)."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, passes=(1, 32), minibatches=(1, 1024), gae_lambda=(0, 1))
        check_positive(self, clip=1)
        divides = self.batch % self.minibatches == 0
        check(self, "minibatches", divides, f"a number that divides --batch, which is {self.batch}")

    def learner(self, recipe: Recipe, levels: Levels) -> PPO:
        return PPO(recipe, levels, self)


def level_values(levels: Levels, outputs: Outputs, volatility: Array) -> Array:
    """The value of each level once its fee is paid, (levels, bars, episodes), as a parabola in the position.

    Log growth is close to w·mean − w²·variance / 2, so the curvature's natural unit is half the volatility.
    """
    share = (levels.positions / levels.positions[-1])[:, None, None]
    in_cash, slope, bend = outputs
    return in_cash + share * (0.2 * slope - share * volatility / 2 * jnp.exp(jnp.minimum(bend, 10)))


def _q_values(levels: Levels, outputs: Outputs, fee: Array, volatility: Array) -> Array:
    """The fee is known, so it is subtracted, not learned."""
    positions = levels.positions[:, None, None]
    return level_values(levels, outputs, volatility)[:, None] + _fees(positions[:, None], positions, fee, volatility)


def _fees(position: Array, holding: Array, fee: Array, volatility: Array) -> Array:
    """The reward of trading from `holding` to `position`. It takes log(1 − fee) to be −fee."""
    return (books.after_fees(jnp.abs(position - holding), fee, books.alone) - 1) * (1 / volatility)


def _parabola(levels: Levels, mean: NDArray, variance: NDArray, volatility: float) -> list[NDArray]:
    """The outputs whose `level_values` are one bar's growth."""
    deviation = volatility / levels.positions[-1]
    return [np.zeros(()), mean / deviation / 0.2, np.log(variance / deviation**2)]


DQN_HEAD = Head(3, _q_values, _parabola)


class LevelDQN(RecipeLearner):
    """Double DQN (van Hasselt, Guez and Silver 2016): the paper's Q-learning with a network for its table.

    The learning network picks the next move, and the slow target network values it. A price-taker knows what every
    position would have earned. So the history is the replay buffer, no action is explored, and each bar teaches the
    value of every level at once.
    """

    levels: Levels
    discount: float = eqx.field(static=True)
    target_rate: float = eqx.field(static=True)

    def start(self, key: PRNGKeyArray) -> TrainState:
        """A new network, which is its own target."""
        state = super().start(key)
        return state._replace(target=state.network)

    def update(self, state: TrainState, batch: Episodes, key: PRNGKeyArray) -> tuple[TrainState, Statistics]:
        """One step towards the targets of `batch`."""
        slow = state.target(batch.features)
        state, statistics = state.step(self.recipe.optimiser, partial(self._loss, episodes=batch, slow=slow))
        return state.tracked(self.target_rate), statistics

    def _loss(self, network: Network, episodes: Episodes, slow: Outputs) -> tuple[Array, Statistics]:
        outputs = network(episodes.features)
        targets = self._targets(episodes, jax.lax.stop_gradient(outputs), slow)
        errors = level_values(self.levels, outputs[:, :-1], self.recipe.volatility) - targets
        return _squared(errors, self.levels.positions), {}

    def _targets(self, episodes: Episodes, outputs: Outputs, slow: Outputs) -> Array:
        """What each level was worth on each bar but the last: its reward, and the next bar's best move."""
        volatility, positions = self.recipe.volatility, self.levels.positions[:, None, None]
        grown = books.growth(positions, episodes.returns, episodes.earned(positions), books.alone)
        holdings, grown = books.drifted(positions, episodes.returns, grown)[:, :-1], grown[:, :-1]

        def better(best: tuple[Array, Array], level: tuple[Array, ...]) -> tuple[tuple[Array, Array], None]:
            """Taken level by level, the table of all trades is never written to memory."""
            (highest, found), (position, value, slow_value) = best, level
            fees = _fees(position, holdings, episodes.fee[1:], volatility)
            score = value + fees
            return (jnp.maximum(highest, score), jnp.where(score > highest, slow_value + fees, found)), None

        values = (level_values(self.levels, one[:, 1:], volatility) for one in (outputs, slow))
        none = jnp.full_like(holdings, -jnp.inf), jnp.zeros_like(holdings)
        onward = jax.lax.scan(better, none, (self.levels.positions, *values))[0][1]
        return self.recipe.rewards(grown) + self.discount * onward * (grown > 0)  # ruin ends an episode


def _squared(errors: Array, positions: Array) -> Array:
    """The squared errors, weighed by what they do to a decision.

    The lowest level's error shifts every value alike, and counts little. The bend in the errors across levels
    sizes the bet but is far smaller than the market's noise, so it is counted on a scale of its own.
    """
    levels, middle = np.eye(len(errors), dtype=np.float32), len(errors) // 2
    share = (positions[middle] - positions[0]) / (positions[-1] - positions[0])
    differences = levels - levels[0]
    contrasts = jnp.vstack([levels[0], differences[middle] - share * differences[-1], differences])
    squares = (jnp.matmul(contrasts, errors.reshape(len(errors), -1), precision="highest") ** 2).mean(axis=1)
    lowest, bend = squares[:2]
    return squares[2:].mean() + 0.1 * lowest + 0.003 * bend / jax.lax.stop_gradient(bend + 1e-10)


@dataclass(frozen=True, kw_only=True)
class DQNAgent(OnLevels):
    """Double DQN."""

    called, head = "dqn", DQN_HEAD

    discount: float = 0.95
    """What a reward one bar later is worth, as a fraction."""
    target_rate: float = 0.1
    """The share of the way that the target network moves to the learning one at each update."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.network != "lstm",
            "--agent dqn has no LSTM. Use --network mlp or linear, or give the LSTM to exact, reinforce or ppo.",
        )
        check(self, "discount", 0 <= self.discount < 1, "a fraction below 1, at which values have no limit")
        check_positive(self, target_rate=1)
        self.require_one_bar_reward()

    def learner(self, recipe: Recipe, levels: Levels) -> LevelDQN:
        return LevelDQN(recipe, levels, self.discount, self.target_rate)

    def fit(self, past: History, settings: Settings, seed: int) -> Fit:
        """Learn from `past`."""
        require(
            past.assets == 1,
            f"--agent dqn trades one asset, and these prices have {past.assets}. Choose one with --symbols, "
            "or use --agent ppo or reinforce.",
        )
        return super().fit(past, settings, seed)
