"""Double DQN (van Hasselt, Guez and Silver 2016): the paper's Q-learning with a network for its table.

A price-taker knows what every position would have earned. So the history is the replay buffer, no action is
explored, and each bar teaches the value of every level at once.
"""

from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from compoundrl.agents.agent import Fit
from compoundrl.agents.descent import Trainee
from compoundrl.agents.episodes import Episodes
from compoundrl.agents.level_fitting import fit_on_levels, require_one_bar_reward
from compoundrl.agents.level_trading import Head, at_best, decide_on_levels
from compoundrl.agents.levels import Levels
from compoundrl.agents.networks import Network, Outputs, apart
from compoundrl.agents.practice import Practice
from compoundrl.agents.training import Statistics
from compoundrl.core import books
from compoundrl.core.errors import require
from compoundrl.core.settings import Settings
from compoundrl.markets.history import History


def level_values(levels: Levels, outputs: Outputs, volatility: Array) -> Array:
    """The value of each level once its fee is paid, (levels, bars, episodes), as a parabola in the position.

    Log growth is close to w·mean − w²·variance / 2, so the curvature's natural unit is half the volatility.
    """
    share = (levels.positions / levels.positions[-1])[:, None, None]
    in_cash, slope, bend = apart(outputs)
    return in_cash + share * (0.2 * slope - share * volatility / 2 * jnp.exp(jnp.minimum(bend, 10)))


def _q_values(levels: Levels, outputs: Outputs, fee: Array, volatility: Array) -> Array:
    """The fee is known, so it is subtracted, not learned."""
    positions = levels.positions[:, None, None]
    return level_values(levels, outputs, volatility)[:, None] + _fees(levels, positions, fee, volatility)


def _fees(levels: Levels, holdings: Array, fee: Array, volatility: Array) -> Array:
    """The reward of each trade, (to, from, bars, episodes). A fee is about its own logarithm."""
    traded = jnp.abs(levels.positions[:, None, None, None] - holdings)
    return (books.after_fees(traded, fee, books.alone) - 1) / volatility


HEAD = Head(3, _q_values)


class DQN(eqx.Module):
    """The learning network picks the next move, and the slow target network values it."""

    practice: Practice
    levels: Levels
    target_rate: float = eqx.field(static=True)

    def start(self, key: PRNGKeyArray) -> Trainee:
        """A new network, which is its own target."""
        trainee = self.practice.start(key)
        return trainee._replace(target=trainee.network)

    def update(self, state: Trainee, batch: Episodes, key: PRNGKeyArray) -> tuple[Trainee, Statistics]:
        """One step towards the targets of `batch`."""
        assert state.target is not None
        slow = level_values(self.levels, state.target(batch.features), self.practice.volatility)[:, 1:]
        state, statistics = self.practice.descent.step(state, partial(self._loss, episodes=batch, slow=slow))
        target = jax.tree.map(lambda old, new: old + self.target_rate * (new - old), state.target, state.network)
        return state._replace(target=target), statistics

    def _loss(self, network: Network, episodes: Episodes, slow: Array) -> tuple[Array, Statistics]:
        volatility, positions = self.practice.volatility, self.levels.positions[:, None, None]
        values = level_values(self.levels, network(episodes.features), volatility)
        grown = books.growth(positions, episodes.returns, episodes.earned(positions), books.alone)
        holdings = books.drifted(positions, episodes.returns, grown)[:, :-1]
        fees = _fees(self.levels, holdings, episodes.fee[1:], volatility)
        following = jax.lax.stop_gradient(values[:, None, 1:])
        onward = at_best(following + fees, slow[:, None] + fees) * (grown[:, :-1] > 0)  # ruin ends an episode
        rewards = self.practice.rewards(grown[:, :-1])
        errors = values[:, :-1] - (rewards + self.practice.discount * onward)
        return _squared(errors, self.levels.positions), {}


def _squared(errors: Array, positions: Array) -> Array:
    """The squared errors, weighed by what they do to a decision.

    The lowest level's error shifts every value alike, and counts little. The bend in the errors across levels
    sizes the bet but is far smaller than the market's noise, so it is counted on a scale of its own.
    """
    middle = len(errors) // 2
    share = (positions[middle] - positions[0]) / (positions[-1] - positions[0])
    differences = errors - errors[0]
    bend = ((differences[middle] - share * differences[-1]) ** 2).mean()
    relative_bend = bend / jax.lax.stop_gradient(bend + 1e-10)
    return (differences**2).mean() + 0.1 * (errors[0] ** 2).mean() + 0.003 * relative_bend


def _learner(practice: Practice, levels: Levels, settings: Settings) -> DQN:
    return DQN(practice, levels, settings.target_rate)


def fit(past: History, settings: Settings, seed: int) -> Fit:
    """Learn from `past`."""
    require(
        settings.network != "lstm",
        "--agent dqn has no LSTM. Use --network mlp or linear, or give the LSTM to exact, reinforce or ppo.",
    )
    require(
        settings.discount < 1,
        "--discount is 1, at which dqn's values have no limit. Give less, such as 0.95.",
    )
    require_one_bar_reward("dqn", settings)
    return fit_on_levels("dqn", _learner, HEAD, past, settings, seed)


decide = partial(decide_on_levels, HEAD)
