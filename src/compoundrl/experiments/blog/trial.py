"""One variant on one market: many seeds train on the first half of the bars and trade the second."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import equinox as eqx
import numpy as np
import optax
from jaxtyping import Array, PyTree
from numpy.typing import NDArray

from compoundrl.agents.deep import dqn
from compoundrl.agents.deep.episodes import Episodes
from compoundrl.agents.deep.exact import Exact
from compoundrl.agents.deep.fitting import volatility_of
from compoundrl.agents.deep.levels import Levels
from compoundrl.agents.deep.recipe import Recipe
from compoundrl.agents.deep.reinforce import Reinforce
from compoundrl.agents.deep.trading import POLICY, LevelPolicy
from compoundrl.core.objective import reward
from compoundrl.core.rewards import risk_free_discount
from compoundrl.data.prices import Prices
from compoundrl.data.scaler import Scaler
from compoundrl.experiments.blog.inventory import ACTIONS, Inventory
from compoundrl.experiments.blog.states import seeing_prices, seeing_returns
from compoundrl.experiments.blog.variants import EPISODE, RISK_FREE_RATE, Variant
from compoundrl.markets.history import History
from compoundrl.nn.compilation import compiled
from compoundrl.nn.diagnostics import dead_share, stuck_on
from compoundrl.nn.networks import Architecture, Network
from compoundrl.nn.training import Learner, train, windows
from compoundrl.settings.costs import Costs
from compoundrl.settings.study import Settings

ROUND = 64
"""Episodes between the points of a training curve."""
GROUP = 16
"""Episodes traded in one compiled call."""


@dataclass(frozen=True)
class Dataset:
    """A market, as each kind of state shows it."""

    seen: dict[str, History]
    split: int
    """The first bar out of sample."""
    discount: float
    """The post's, for this length of bar; for one minute where the bars have no times."""
    growth: Callable[[NDArray], float]
    """Log growth a bar, after fees, of positions, (bars, 1), on the bars out of sample."""

    @classmethod
    def of(cls, prices: Prices, costs: Costs) -> Self:
        """The dataset that `prices` make."""
        history, split = History.of(prices, costs, wanted=()), len(prices) // 2

        def growth(positions: NDArray) -> float:
            return float(reward(1 + history.cut(slice(split, None)).net_returns(positions), "compound", np).mean())

        seen = {"prices": seeing_prices(history, prices), "returns": seeing_returns(history)}
        return cls(seen, split, risk_free_discount(RISK_FREE_RATE, prices.bar_seconds or 60), growth)


@dataclass(frozen=True)
class Trial:
    """What came of a variant."""

    growth: list[float]
    """By seed: log growth a bar, out of sample."""
    curves: dict[str, list[float]]
    dead_units: float
    stuck_seeds: int
    """Seeds that took one action on nearly every bar out of sample."""


class RMSProp(eqx.Module):
    """The post's optimiser, at a constant rate. The rate is traced, so variants share a compilation."""

    rate: float

    def init(self, network: Network) -> PyTree:
        return optax.rmsprop(self.rate).init(network)

    def update(self, gradient: Network, state: PyTree, network: Network) -> tuple[PyTree, PyTree]:
        return optax.rmsprop(self.rate, eps=1e-10).update(gradient, state)


def try_variant(variant: Variant, dataset: Dataset, episodes: int, seeds: int, seed: int) -> Trial:
    """Train `seeds` seeds of `variant` for `episodes` episodes each, one update an episode, and trade them."""
    history = dataset.seen[variant.state]
    past = history.past(dataset.split)
    scaler, levels, volatility = past.scaler(), Levels.of(Settings()), volatility_of(past, 1.0)

    def draw(rng: np.random.Generator) -> Episodes:
        return Episodes.at(past, scaler, windows(rng, len(past), ROUND, EPISODE, 1))

    learner = _learner(variant, len(past.features.names), levels, volatility, variant.discount or dataset.discount)
    curves: dict[str, list[float]] = defaultdict(list)
    rounds = -(-episodes // ROUND) if variant.learning_rate else 1
    for states, statistics in train(learner, draw, rounds, seeds, seed, together=True):
        networks = [state.network for state in states]
        for name, by_seed in statistics.items():
            curves[name].append(float(by_seed.mean()))
    if variant.actions == "units":
        positions, decisions = _trade_units(networks, history, scaler, dataset.split)
    else:
        head = dqn.HEAD if variant.learner == "dqn" else POLICY
        traders = (LevelPolicy([network], head, levels, scaler, volatility, EPISODE) for network in networks)
        positions = decisions = np.array([trader.positions(history, dataset.split, 0.0) for trader in traders])
    sample = Episodes.at(past, scaler, windows(np.random.default_rng(seed), len(past), 1, EPISODE, GROUP)[0])
    return Trial(
        [dataset.growth(one) for one in positions],
        dict(curves),
        float(np.mean([dead_share(network, sample.features) for network in networks])),
        sum(stuck_on(one) is not None for one in decisions),
    )


def _learner(variant: Variant, inputs: int, levels: Levels, volatility: np.float32, discount: float) -> Learner:
    architecture = Architecture(
        variant.network, inputs, variant.widths, len(ACTIONS), variant.activation, last_gain=1.0
    )
    recipe = Recipe(architecture, RMSProp(variant.learning_rate), variant.reward, volatility)
    if variant.learner == "exact":
        return Exact(recipe, levels)
    if variant.learner == "dqn":
        return dqn.DQN(recipe, levels, discount, dqn.DQNAgent.target_rate)
    return Reinforce(recipe, Inventory() if variant.actions == "units" else levels, variant.rollouts, discount)


def _trade_units(networks: list[Network], history: History, scaler: Scaler, start: int) -> NDArray[np.float64]:
    """The positions and the actions from `start` on, each (seeds, bars, 1). Episodes begin in cash, as in training."""
    layout, groups = np.arange(GROUP * EPISODE).reshape(GROUP, EPISODE).T, []
    for first in range(start, len(history), layout.size):
        episodes = Episodes.at(history, scaler, np.minimum(first + layout, len(history) - 1))
        chosen = np.array([_likeliest(network, episodes.features) for network in networks], np.float32)
        groups.append(np.array([_execute(chosen, episodes)[0], chosen]).swapaxes(2, 3).reshape(2, len(networks), -1))
    return np.concatenate(groups, axis=2, dtype=np.float64)[:, :, : len(history) - start, None]


@compiled
def _likeliest(network: Network, features: Array) -> Array:
    return network(features).argmax(axis=0)


_execute: Callable[..., tuple[Array, Array]] = compiled(Inventory().execute)
"""Apart from the network, so that it compiles once for all variants."""
