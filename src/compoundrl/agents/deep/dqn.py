"""Double DQN (van Hasselt, Guez and Silver 2016): the paper's Q-learning with a network for its table.

A price-taker knows what every position would have earned. So the history is the replay buffer, no action is
explored, and each bar teaches the value of every level at once.
"""

from dataclasses import dataclass
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from numpy.typing import NDArray

from compoundrl.agents.agent import Fit, State
from compoundrl.agents.deep.episodes import Episodes
from compoundrl.agents.deep.fitting import fit_on_levels, require_one_bar_reward
from compoundrl.agents.deep.levels import Levels
from compoundrl.agents.deep.options import DeepOptions
from compoundrl.agents.deep.recipe import Recipe
from compoundrl.agents.deep.trading import Head, LevelPolicy
from compoundrl.core import books
from compoundrl.core.errors import require
from compoundrl.markets.history import History, Observations
from compoundrl.nn.networks import Network, Outputs
from compoundrl.nn.optimiser import TrainState
from compoundrl.nn.training import Statistics
from compoundrl.settings.fields import check, check_positive
from compoundrl.settings.study import Settings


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


HEAD = Head(3, _q_values)


class DQN(eqx.Module):
    """The learning network picks the next move, and the slow target network values it."""

    recipe: Recipe
    levels: Levels
    discount: float = eqx.field(static=True)
    target_rate: float = eqx.field(static=True)

    def start(self, key: PRNGKeyArray) -> TrainState:
        """A new network, which is its own target."""
        state = self.recipe.start(key)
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
class DQNAgent(DeepOptions):
    """Double DQN."""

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
        require_one_bar_reward("dqn", self)

    def fit(self, past: History, settings: Settings, seed: int) -> Fit:
        """Learn from `past`."""
        require(
            past.assets == 1,
            f"--agent dqn trades one asset, and these prices have {past.assets}. Choose one with --symbols, "
            "or use --agent ppo or reinforce.",
        )
        learner = partial(DQN, discount=self.discount, target_rate=self.target_rate)
        return fit_on_levels("dqn", self, learner, HEAD, past, settings, seed)

    def decide(
        self, fit: Fit, seen: Observations, start: int, holding: NDArray, settings: Settings, state: State
    ) -> NDArray:
        """Positions from bar `start` on."""
        return LevelPolicy.restore(fit, HEAD, self, settings, seen.assets).positions(seen, start, holding)
