"""The blog's trader and its variants, whose seeds train on the first half of a market and trade the second."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PRNGKeyArray, PyTree
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from compoundrl.books.history import History
from compoundrl.core import books
from compoundrl.core.compounding import reward
from compoundrl.core.objective import Reward
from compoundrl.core.rewards import risk_free_discount
from compoundrl.data.features import Columns, Scaler
from compoundrl.data.prices import Prices
from compoundrl.experiments.settings import BlogSettings
from compoundrl.nn.compilation import compiled, stacked
from compoundrl.nn.networks import Architecture, Network, Outputs, uniform
from compoundrl.nn.options import Activation
from compoundrl.nn.training import Learner, dead_share, stuck_on, train, windows
from compoundrl.rl.prices.fitting import Recipe, volatility_of
from compoundrl.rl.prices.learners import DQN_HEAD, DQNAgent, ExactGradient, LevelDQN, Reinforce
from compoundrl.rl.prices.levels import Episodes, Levels, Rollouts, sample
from compoundrl.rl.prices.trading import POLICY, LevelPolicy
from compoundrl.settings.costs import Costs
from compoundrl.settings.study import Settings

RISK_FREE_RATE = 0.024
EPISODE = 250
"""Bars in an episode."""
WORKING, UNTRAINED = "The working set-up", "Untrained"
REMEDIES: dict[str, tuple[Any, str, str]] = {
    "state": ("returns", "Returns for a state", "Prices for a state"),
    "reward": ("compound", "The compound reward", "The original reward"),
    "learning_rate": (1e-3, "Learning rate 0.001", "The original learning rate"),
    "discount": (0.9, "Discount 0.9", "The post's discount"),
    "rollouts": (4, "A baseline", "No baseline"),
    "actions": ("levels", "Positions for actions", "Units for actions"),
}
"""By field: its value in the working set-up, and the names of the variants that add it and that take it away."""
ACTIONS = ("sell", "hold", "buy")
LAGS = 16
"""Returns in the window that takes the place of prices."""
RISE, FALL = (65.0, 70.0, 75.0), (80.0, 70.0, 60.0)
ROUND = 64
"""Episodes between the points of a training curve."""
GROUP = 16
"""Episodes traded in one compiled call."""
PATHS = np.array([RISE, FALL]).T
RETURNS = PATHS[2] / PATHS[1] - 1
UPDATES = 512


@dataclass(frozen=True)
class Variant:
    """A trader. The defaults are the post's."""

    name: str
    activation: Activation
    widths: tuple[int, ...]
    learning_rate: float
    reward: Reward
    parent: str | None = None
    """The variant that this one changes."""
    state: Literal["prices", "returns"] = "prices"
    network: Literal["mlp", "lstm"] = "mlp"
    discount: float | None = None
    """None is the post's, from the risk-free rate and the length of a bar."""
    rollouts: int = 1
    actions: Literal["units", "levels"] = "units"
    learner: Literal["reinforce", "exact", "dqn"] = "reinforce"

    def but(self, name: str, **change: Any) -> "Variant":
        """The variant called `name` that makes `change` to this one."""
        return replace(self, name=name, parent=self.name, **change)


def variants_of(settings: BlogSettings) -> list[Variant]:
    """The first set-up with each remedy alone, then the working one without each, then other changes to that."""
    own = ("activation", "widths", "learning_rate", "reward")
    faithful = all(getattr(settings, name) == getattr(BlogSettings, name) for name in own)
    post = Variant("The post's set-up" if faithful else "Your set-up", *(getattr(settings, name) for name in own))
    working = replace(post, name=WORKING, **{field: value for field, (value, _, _) in REMEDIES.items()})
    lstm, hasty = working.but("An LSTM on returns", network="lstm"), working.but("Learning rate 0.1", learning_rate=0.1)
    return [
        post,
        post.but(UNTRAINED, learning_rate=0.0),
        post.but("An LSTM on prices, the post's remedy", network="lstm"),
        *(post.but(name, **{field: value}) for field, (value, name, _) in REMEDIES.items()),
        working,
        working.but("The working set-up, untrained", learning_rate=0.0),
        *(working.but(name, **{field: getattr(post, field)}) for field, (_, _, name) in REMEDIES.items()),
        working.but("A second layer of 3 units", widths=(*post.widths[:1], 3)),
        hasty,
        hasty.but("ReLU at that rate", activation="relu"),
        lstm,
        lstm.but("That LSTM on prices", state="prices"),
        working.but("The exact gradient", learner="exact"),
        working.but("Double DQN", learner="dqn"),
    ]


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
        head = DQN_HEAD if variant.learner == "dqn" else POLICY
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
        return ExactGradient(recipe, levels)
    if variant.learner == "dqn":
        return LevelDQN(recipe, levels, discount, DQNAgent.target_rate)
    return Reinforce(recipe, Inventory() if variant.actions == "units" else levels, variant.rollouts, discount)


class Inventory(eqx.Module):
    """The blog's actions: buy, sell or hold one unit, against cash and inventory.

    An episode starts in cash. A purchase that the cash cannot pay for, or a sale of nothing, is a hold.
    """

    units: int = eqx.field(static=True, default=4)
    """How many units the starting cash buys at an episode's first price."""

    def scores(self, outputs: Outputs, held: Array) -> Array:
        """The network's outputs are the logits, whatever is held."""
        return jnp.broadcast_to(outputs[:, None], (len(outputs), *held.shape))

    def roll_out(self, outputs: Outputs, episodes: Episodes, key: PRNGKeyArray, rollouts: int) -> Rollouts:
        """Sample the policy `rollouts` times on each episode."""
        chosen = sample(outputs[:, None], uniform(key, rollouts, *episodes.returns.shape))
        return Rollouts(jnp.zeros_like(chosen), chosen, self.execute(chosen, episodes)[1])

    def execute(self, chosen: Array, episodes: Episodes) -> tuple[Array, Array]:
        """The positions and equity's factors that the actions `chosen`, (rollouts, bars, episodes), lead to."""

        def trade(account: tuple, bar: tuple) -> tuple[tuple, tuple[Array, Array]]:
            units, unit_share, holding = account
            action, price_return, fee = bar
            wanted = units + action - ACTIONS.index("hold")
            units = jnp.where((wanted >= 0) & (wanted * unit_share <= 1 + 1e-5), wanted, units)
            position = jnp.minimum(units * unit_share, 1)
            factor, holding = books.step(holding, position, price_return, fee, total=books.alone)
            return (units, books.drifted(unit_share, price_return, factor), holding), (position, factor)

        none = jnp.zeros_like(chosen[:, 0])
        bars = chosen.swapaxes(0, 1), episodes.returns, episodes.fee
        positions, factors = jax.lax.scan(trade, (none, none + 1 / self.units, none), bars)[1]
        return positions.swapaxes(0, 1), factors.swapaxes(0, 1)


def seeing_prices(history: History, prices: Prices) -> History:
    """`history` with the post's state: high, low and price. The close stands in for what is missing."""
    close = history.close
    tables = [close if one is None else np.where(np.isnan(one), close, one) for one in (prices.high, prices.low)]
    return _seeing(history, ("high", "low", "price"), np.hstack([*tables, close]))


def seeing_returns(history: History) -> History:
    """`history` with the last `LAGS` log returns for a state."""
    returns = np.pad(np.diff(np.log(history.close[:, 0])), (LAGS, 0))
    return _seeing(history, tuple(f"lag_{lag}" for lag in range(LAGS)), sliding_window_view(returns, LAGS)[:, ::-1])


def _seeing(history: History, names: tuple[str, ...], table: NDArray) -> History:
    none = history.features.built_in[..., :0]
    own = Columns.of([column[:, None] for column in table.T], len(table), 1)
    return replace(history, features=replace(history.features, names=names, built_in=none, own=own))


class RMSProp(eqx.Module):
    """The post's optimiser, at a constant rate. The rate is traced, so variants share a compilation."""

    rate: float

    def init(self, network: Network) -> PyTree:
        return optax.rmsprop(self.rate).init(network)

    def update(self, gradient: Network, state: PyTree, network: Network) -> tuple[PyTree, PyTree]:
        return optax.rmsprop(self.rate, eps=1e-10).update(gradient, state)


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


class OneBet(Inventory):
    """Stay in cash (0), or buy with all of it (1) for this bar alone."""

    def execute(self, chosen: Array, episodes: Episodes) -> tuple[Array, Array]:
        return chosen, books.growth(chosen, episodes.returns, total=books.alone)


def seventy(network: str, seeds: int, seed: int) -> dict[str, Any]:
    """The post's example: a price of 70 in a rise from 65 to 75, and in a fall from 80 to 60.

    Gives how often the seeds of a `network` buy at 70 in each, and their log growth. The trader sees two prices, and
    may buy only at the second, for one bar. If it could buy at 65, its inventory would be its memory.
    """
    features = ((PATHS[:2] - PATHS[:2].mean()) / PATHS[:2].std())[..., None].astype(np.float32)
    both = Episodes(features, np.array([0 * RETURNS, RETURNS], np.float32), None, None, None)
    batches = jax.tree.map(lambda table: np.broadcast_to(table, (UPDATES, *table.shape)), both)
    architecture = Architecture(network, 1, BlogSettings.widths, 2, BlogSettings.activation)
    recipe = Recipe(architecture, RMSProp(3e-3), "compound", np.float32(RETURNS.std()))
    [(states, _)] = train(Reinforce(recipe, OneBet(), 8, 0.0, 0.1), lambda _: batches, 1, seeds, seed, together=True)
    buys = np.asarray(_buys(stacked(states).network, features))
    growth = reward(books.growth(buys, RETURNS, total=books.alone), "compound", np)
    return {"buys_in_rise": buys[:, 0].mean(), "buys_in_fall": buys[:, 1].mean(), "growth": growth.mean()}


def best_growth() -> float:
    """Log growth a visit of the trader that buys in the rise alone."""
    return float(np.log1p(np.maximum(RETURNS, 0)).mean())


@compiled
def _buys(networks: Network, features: Array) -> Array:
    return jax.vmap(lambda network: network(features)[:, -1].argmax(axis=0))(networks)
