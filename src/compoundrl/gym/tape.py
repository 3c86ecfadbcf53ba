"""A price history laid out for stepping through: its episodes, observations and actions."""

from copy import copy
from dataclasses import dataclass, make_dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from gymnasium import spaces
from numpy.typing import NDArray

from compoundrl.books.history import History, Observations
from compoundrl.books.venue import Venue
from compoundrl.core.books import Values
from compoundrl.core.errors import require
from compoundrl.data.features import LIMIT, WARM_UP, Scaler
from compoundrl.data.reading.reader import read_tradable
from compoundrl.settings.costs import Costs
from compoundrl.settings.fields import hold_to_annotations, sort_keywords
from compoundrl.settings.messages import naming_keywords
from compoundrl.settings.study import Settings

LEVELS = 5
Shared = make_dataclass("Shared", ("objective", "bet_fraction", "short", "max_leverage", "max_weight", "features"))
"""The settings of a study, beside its costs, that mean something to an environment."""


@dataclass(frozen=True, kw_only=True)
class TapeOptions:
    """The options that only an environment has."""

    levels: int | None = None
    """An action is the number of one of this many evenly spaced positions. Default: `LEVELS`."""
    continuous: bool = False
    """An action is each asset's share of its largest position, as it always is for several assets."""
    start: int = WARM_UP
    """The bar of the first decision."""
    stop: int | None = None
    """The bars from here on are never read."""
    episode_bars: int | None = None
    """An episode is this many decisions from a random bar. Default: the whole span."""

    def __post_init__(self) -> None:
        hold_to_annotations(self)


class Tape:
    """All that does not depend on an account."""

    @classmethod
    @naming_keywords
    def read(cls, prices: Any, **options: Any) -> Self:
        """The options are those of `TapeOptions`, `Costs` and `Shared`."""
        waived = {name: options.pop(name) for name in ("trust", "splits") if name in options}
        own, costs, shared = sort_keywords(options, TapeOptions, Costs, Shared)
        layout, settings = TapeOptions(**own), Settings(**costs, **shared)
        prices = read_tradable(prices, features=settings.columns, **waived)[: layout.stop]
        history = History.of(prices, settings, settings.columns)
        return cls(history, settings, layout, _scaled_by_own_past(history))

    @classmethod
    def of(cls, past: History, settings: Settings, scaler: Scaler, layout: TapeOptions) -> Self:
        """The bars that a study's agent may learn from, with the features that it will later decide on."""
        past = past.cut(slice(layout.stop))
        return cls(History.of(past.prices, settings, wanted=()), settings, layout, observations_of(past, scaler))

    def __init__(self, history: History, settings: Settings, layout: TapeOptions, observations: NDArray) -> None:
        prices, self.history, self.observations = history.prices, history, observations
        self.prices, self.settings, self.assets = prices, settings, len(prices.symbols)
        self.start, self.end = layout.start, len(prices) - 1
        self._length = _episode_length(layout, self.end)
        self.levels = levels_of(layout, settings, self.assets)
        venue, decisions = Venue.of(prices, settings), slice(self.end)
        self.venue = venue
        self.allowed = venue.tradable[decisions] & venue.listed[decisions] & history.live[decisions]
        """Whether each bar's decision may hold the asset."""
        self.frozen = venue.listed[decisions] & ~venue.tradable[decisions]
        """Whether the asset has no price at the decision's fill, and so takes no order."""
        extremes = venue.extremes() if settings.may_borrow else None
        self.extremes = extremes and [prices / venue.path[:-1] - 1 for prices in extremes]
        """The price returns from each decision's fill to the low and to the high before the next."""
        self.holdings = slice(-self.assets, None) if self.assets > 1 else -1
        """Where the holdings stand in an observation."""
        self.observation_space = spaces.Box(-LIMIT, LIMIT, self.observations.shape[1:], np.float32)
        self.least_share = -1.0 if settings.short else 0.0
        shares = spaces.Box(self.least_share, 1.0, (self.assets,), np.float32)
        self.action_space = shares if self.levels is None else spaces.Discrete(len(self.levels))

    def in_episodes(self, bars: int) -> Self:
        """The same in episodes of so many decisions, or of half of all if that is fewer."""
        tape = copy(self)
        tape._length = min(bars, -(-self._length // 2))
        return tape

    def episodes(self, rng: np.random.Generator, count: int) -> tuple[NDArray, NDArray]:
        """The first bars of `count` episodes, and the bars at which they end."""
        first = rng.integers(self.start, self.end - self._length + 1, count)
        return first, first + self._length

    def observe(self, bars: Any, shown: Values) -> NDArray[np.float32]:
        """Each asset's features at `bars`, and last the holdings, as shares of the largest position."""
        seen = self.observations.take(bars, axis=0)
        seen[..., self.holdings] = shown
        return seen


def _episode_length(layout: TapeOptions, end: int) -> int:
    require(
        WARM_UP <= layout.start < end,
        f"start is {layout.start}, with {end + 1} bars. The features need {WARM_UP} bars before it, "
        f"and a decision needs one after it. Give a start between those, or more bars.",
    )
    most = end - layout.start
    length = most if layout.episode_bars is None else layout.episode_bars
    require(1 <= length <= most, f"episode_bars is {length}. Give a whole number from 1 to {most}.")
    return length


def levels_of(layout: TapeOptions, settings: Settings, assets: int) -> NDArray[np.float64] | None:
    """The position of each action. None where actions are weights."""
    if layout.continuous or assets > 1:
        require(layout.levels is None, "Several assets, and continuous=True, take weights. Leave levels out.")
        return None
    count = LEVELS if layout.levels is None else layout.levels
    require(count >= 2, f"levels is {count}. Give 2 or more.")
    return np.linspace(settings.lowest, settings.highest, count)


def observations_of(seen: Observations, scaler: Scaler) -> NDArray[np.float32]:
    """Every bar's features in standard scores, with room for the holdings."""
    scores = scaler(seen.features[:]) * seen.live[..., None]
    return np.hstack([scores.reshape(len(seen), -1), np.zeros(seen.live.shape, np.float32)])


def _scaled_by_own_past(history: History) -> NDArray[np.float32]:
    """`observations_of`, where no bars are set aside to fit a scaler on."""
    bars, assets, count = len(history), history.assets, len(history.features.names)
    table = np.zeros((bars, assets * (count + 1)), np.float32)
    features = history.features[:]
    for asset in range(assets):
        live = history.live[:, asset]
        rows = features[live, asset].astype(float)
        so_far = pd.DataFrame(rows).expanding()
        deviation = so_far.std().to_numpy()
        scaler = Scaler(so_far.mean().to_numpy(), np.where(deviation > 0, deviation, np.inf))
        table[live, asset * count : (asset + 1) * count] = scaler(rows)
    return table
