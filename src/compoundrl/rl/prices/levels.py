"""Position levels, what each move between them earns, and a policy's rollouts on batches of training episodes.

A portfolio's assets lie side by side, each as an episode of its own.
"""

from typing import NamedTuple, Protocol, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from numpy.typing import ArrayLike, NDArray

from compoundrl.books.history import History, Observations
from compoundrl.core import books
from compoundrl.core.books import Total, Values, alone, interest
from compoundrl.data.features import SLOTS, Features, Scaler
from compoundrl.nn.networks import Categorical, Outputs, uniform
from compoundrl.rl.prices.options import level_positions
from compoundrl.settings.study import Settings

HOURS = 3 * np.eye(24, dtype=np.float32)
"""Row h marks the hour h. Sines of the time of day cannot single out an hour without many more weights."""
POLICY_OUTPUTS = 3
FIRMNESS = 40
"""A new policy's precision: it strays from its aim by about a sixth of the range of positions."""
BEYOND = 0.3
"""How far past the levels a new policy may aim, as a share of their range, so that its band lets it reach them."""
CONCENTRATION = 5
"""The highest level is at most so many equal shares of the gross limit, or the lowest would be too coarse."""


def count_inputs(seen: Observations) -> int:
    """A network sees the features, a mark for each hour of an intraday file, and one for each asset of several."""
    return (
        len(seen.features.names)
        + len(HOURS) * bool(seen.features.of_kind("day").any())
        + seen.assets * (seen.assets > 1)
    )


def network_inputs(features: Features, scaler: Scaler, bars: NDArray[np.intp]) -> NDArray[np.float32]:
    """The inputs at `bars`, whose last axis has each asset in turn, on one more axis."""
    parts = [scaler(features[bars])]
    *shape, assets, _ = parts[0].shape
    if features.of_kind("day").any():
        parts.append(HOURS[features.slot[bars] // (SLOTS // len(HOURS))][..., None, :].repeat(assets, axis=-2))
    if assets > 1:
        parts.append(np.broadcast_to(np.eye(assets, dtype=np.float32), (*shape, assets, assets)))
    return np.concatenate(parts, axis=-1).reshape(*shape[:-1], shape[-1] * assets, -1)


class Episodes(NamedTuple):
    """What was seen at each bar and what came of its decision, with axes (..., bars, episodes)."""

    features: Values
    """Standardised, on one more axis."""
    returns: Values
    fee: Values
    cash: Values
    """None where no interest is paid, which spares training the arithmetic."""
    borrowing: Values
    shorting: Values = None
    live: Values = None
    """1 where a portfolio may hold the asset."""

    @classmethod
    def at(cls, history: History, scaler: Scaler, bars: NDArray[np.intp], interest_paid: bool = False) -> Self:
        """The episodes whose bar numbers are `bars`."""

        def column(table: NDArray) -> NDArray[np.float32]:
            by_asset = np.broadcast_to(table, history.returns.shape)[bars]
            return by_asset.reshape(*bars.shape[:-1], -1).astype(np.float32)

        rates = (column(table) if interest_paid else None for table in history.interest)
        features = network_inputs(history.features, scaler, bars)
        live = column(history.live) if history.assets > 1 else None
        return cls(features, column(history.returns), column(history.fee), *rates)._replace(live=live)

    def earned(self, position: Values, total: Total = alone) -> Values:
        """The interest on `position`, whose last axes are (bars, episodes)."""
        return 0.0 if self.cash is None else interest(position, self.cash, self.borrowing, total, self.shorting)


class Rollouts(NamedTuple):
    """Several rollouts of each episode."""

    held: Float[Array, "rollouts bars episodes"]
    """The state before each action."""
    chosen: Float[Array, "rollouts bars episodes"]
    factors: Float[Array, "rollouts bars episodes"]
    """What each action multiplied equity by."""


class Actions(Protocol):
    """What a policy can do. Prices do not depend on it, so the network has run before any action is taken."""

    def scores(self, outputs: Outputs, held: Array) -> Array:
        """Each action's logit, on a new first axis."""

    def roll_out(self, outputs: Outputs, episodes: Episodes, key: PRNGKeyArray, rollouts: int) -> Rollouts:
        """Sample the policy `rollouts` times on each episode."""


def sample(scores: Array, chance: Array) -> Array:
    """The action that each uniform number `chance` picks, as a float, since states are levels' numbers."""
    return Categorical(scores).sample(chance).astype(scores.dtype)


def likelihood(actions: Actions, outputs: Outputs, held: Array, chosen: Array) -> tuple[Array, Array]:
    """The log probability of each `chosen` action from the state `held`, and the policy's mean entropy."""
    # With bars and episodes as one long axis, a CPU takes a third less time.
    outputs, held, picks = (table.reshape(len(table), -1) for table in (outputs, held, chosen))
    policy = Categorical(actions.scores(outputs, held))
    return policy.log_probability(picks).reshape(chosen.shape), policy.entropy()


def leave_one_out(values: Array) -> Array:
    """Each rollout's values less the mean of the others', which met the same prices. A lone rollout's stay.

    Most of a return is the market's doing, and this removes it. No rollout's baseline depends on its own
    actions, so the gradient stays unbiased.
    """
    rollouts = len(values)
    return values if rollouts == 1 else (values - values.mean(axis=0)) * rollouts / (rollouts - 1)


class Levels(eqx.Module):
    """The positions that an agent chooses from. The state is the number of the level that it holds.

    In a portfolio one network chooses a level for each asset, and together they shrink to the gross limit.
    """

    positions: books.Values
    prior: books.Values
    """Where a new policy aims, from 0 at the lowest level to 1 at the highest."""
    band: books.Values
    """Half the width of a new policy's no-trade band, on the same scale."""
    gross: books.Values = np.inf
    assets: int = eqx.field(static=True, default=1)

    @classmethod
    def of(
        cls,
        settings: Settings,
        count: int | None = None,
        cost: float = 0.0,
        assets: int = 1,
        shares: ArrayLike = (1, 1),
    ) -> Self:
        """`cost` is the fee over the deviation of a bar's return: the dearer a trade, the wider the band starts.

        `shares` are the `survivable` ones.
        """
        positions = level_positions(settings, count, shares)
        positions *= min(CONCENTRATION * settings.gross_limit / assets / settings.highest, 1.0)
        start = 0.0 if settings.short else min(settings.highest, 1.0) / 2 / assets
        prior = np.interp(start, positions, np.linspace(0, 1, len(positions)))
        band = np.clip(1.3 * cost**0.5, 0.02, 0.5)
        return cls(positions, np.float32(prior), np.float32(band), settings.gross_limit * float(np.min(shares)), assets)

    def __len__(self) -> int:
        return len(self.positions)

    def scores(self, outputs: Outputs, held: Array) -> Array:
        """The logits of each level, on a new first axis, from the levels `held` (..., bars, episodes).

        The network gives an aim, the half width of a band round it, and a firmness. The likeliest move stays
        put inside the band, and otherwise goes to its edge, as the best policy under proportional fees does.
        """
        # All three are bounded, so that no policy gets too sure of itself to learn.
        aim, band, firmness = 2 * jnp.tanh(outputs[:POLICY_OUTPUTS] / 2)
        aim, band, firmness = self.prior + aim, self.band * jnp.exp(band), FIRMNESS * jnp.exp(firmness)
        places = jnp.linspace(0, 1, len(self)).reshape(-1, *[1] * held.ndim)
        return firmness * (places * (aim - places / 2) - band * jnp.abs(places - held / (len(self) - 1)))

    def aiming_at(self, position: NDArray) -> NDArray:
        """The first output with which a policy aims at `position`, or no farther than `BEYOND` past the levels."""
        ends = np.diff(self.positions)[[0, -1]] * BEYOND * (len(self) - 1)
        known = [self.positions[0] - ends[0], *self.positions, self.positions[-1] + ends[1]]
        place = np.interp(position, known, [-BEYOND, *np.linspace(0, 1, len(self)), 1 + BEYOND])
        return 2 * np.arctanh((place - self.prior) / 2)

    def every(self, ndim: int) -> Array:
        """Every level's number, on the first of `ndim` axes."""
        return jnp.arange(len(self), dtype=jnp.float32).reshape(-1, *[1] * (ndim - 1))

    def total(self, values: Array) -> Array:
        """For each asset on the last axis, the sum over its portfolio."""
        if self.assets == 1:
            return values
        return values.reshape(*values.shape[:-1], -1, self.assets).sum(axis=-1).repeat(self.assets, axis=-1)

    def limited(self, positions: Array) -> Array:
        """Each portfolio shrunk to the gross limit."""
        return positions / jnp.maximum(self.total(abs(positions)) / self.gross, 1) if self.assets > 1 else positions

    def nearest(self, holdings: Array) -> Array:
        """The number of the level that is nearest to each holding."""
        return (holdings[..., None] > (self.positions[1:] + self.positions[:-1]) / 2).sum(axis=-1)

    def factors(self, episodes: Episodes, before: Array, position: Array) -> Array:
        """Equity's factor for moving to `position` from what the position `before` has drifted to.

        Both broadcast against (bars, episodes). Nothing has drifted before an episode's first bar.
        """
        previous = jax.tree.map(lambda bars: jnp.pad(bars[:-1], ((1, 0), (0, 0))), episodes._replace(features=None))
        grown = books.growth(before, previous.returns, previous.earned(before, self.total), self.total)
        holding = books.drifted(before, previous.returns, grown)
        earned = episodes.earned(position, self.total)
        return books.step(holding, position, episodes.returns, episodes.fee, earned, self.total)[0]

    def roll_out(self, outputs: Outputs, episodes: Episodes, key: PRNGKeyArray, rollouts: int) -> Rollouts:
        """Sample the policy `rollouts` times on each episode, from a random level that the rollouts share."""
        bars, count = episodes.returns.shape
        chance = uniform(key, bars + 1, rollouts, count)
        first = jnp.broadcast_to(jnp.floor(chance[0, 0] * len(self)), (rollouts, count))

        def position(levels: Array, live: Array | None) -> Array:
            return self.limited(self.positions[levels.astype(int)] * (1 if live is None else live))

        def move(held: Array, bar: tuple[Array, Array, Array | None]) -> tuple[Array, tuple[Array, Array]]:
            chosen = sample(self.scores(bar[0], held), bar[1])
            after = chosen if self.assets == 1 else self.nearest(position(chosen, bar[2])).astype(held.dtype)
            return after, (held, chosen)

        by_bar = outputs.swapaxes(0, 1), chance[1:], episodes.live
        held, chosen = (table.swapaxes(0, 1) for table in jax.lax.scan(move, first, by_bar)[1])
        path = position(jnp.concatenate([first[:, None], chosen], axis=1), jax.tree.map(_with_first, episodes.live))
        return Rollouts(held, chosen, self.factors(episodes, path[:, :-1], path[:, 1:]))


def _with_first(bars: Array) -> Array:
    return jnp.concatenate([bars[:1], bars])
