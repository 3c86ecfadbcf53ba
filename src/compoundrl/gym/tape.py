"""A price history laid out for stepping through, and one step of the books on it."""

import math
from dataclasses import fields
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from gymnasium import spaces
from numpy.typing import NDArray

from compoundrl.core import books
from compoundrl.core.errors import InputError, require
from compoundrl.core.settings import Costs, Settings
from compoundrl.data.features import WARM_UP
from compoundrl.data.reader import read_prices
from compoundrl.data.scaler import LIMIT, Scaler
from compoundrl.markets.history import History
from compoundrl.markets.venue import Venue

LEVELS = 5
SETTINGS = (
    *(cost.name for cost in fields(Costs)),
    *("objective", "bet_fraction", "short", "max_leverage", "max_weight", "features"),
)
"""The settings of a study that mean something to an environment."""


class Tape:
    """Decisions are made at the closes of the bars from `start`; the bars from `stop` on are never read.

    An action is the number of one of `levels` evenly spaced positions. With `continuous`, or several assets,
    it is each asset's share of its largest position. An episode is the whole span, or `episode_bars`
    decisions from a random bar.
    """

    def __init__(
        self,
        prices: Any,
        *,
        levels: int | None = None,
        continuous: bool = False,
        start: int = WARM_UP,
        stop: int | None = None,
        episode_bars: int | None = None,
        **options: Any,
    ) -> None:
        for name in options:
            known = ", ".join(("levels", "continuous", "start", "stop", "episode_bars", *SETTINGS))
            require(name in SETTINGS, f"There is no option {name!r}. Choose from: {known}.")
        self.settings = settings = Settings(**options)
        self.prices = prices = read_prices(prices, features=settings.features)[:stop]
        self.assets, self.start, self.episode_bars = len(prices.symbols), start, episode_bars
        self.end = len(prices) - 1
        self._check_span()
        self.history = history = History.of(prices, settings, settings.features)
        venue = Venue.of(prices, settings)
        self.tradable, self.listed = venue.tradable, venue.listed
        self.has_gaps = not (self.tradable.all() and self.listed.all() and history.live[start:].all())
        self.has_interest = venue.cash is not None
        self.observations = _observations(history)
        self.observation_space = spaces.Box(-LIMIT, LIMIT, self.observations.shape[1:], np.float32)
        self.levels = self._levels(levels, continuous or self.assets > 1)
        self.least_share = -1.0 if settings.short else 0.0
        shares = spaces.Box(self.least_share, 1.0, (self.assets,), np.float32)
        self.action_space = shares if self.levels is None else spaces.Discrete(len(self.levels))

    def episodes(self, rng: np.random.Generator, count: int) -> tuple[NDArray, NDArray]:
        """The first bars of `count` episodes, and the bars at which they end."""
        length = self.episode_bars or self.end - self.start
        first = rng.integers(self.start, self.end - length + 1, count)
        return first, first + length

    def orders(self, bars: Any, holding: NDArray, actions: Any) -> NDArray[np.float64]:
        """What continuous `actions` ask for. Beyond the limits they are clipped, then scaled down.

        An asset without a price takes no order, which is NaN, and its holding counts against the limit.
        """
        shares, shape = np.asarray(actions, float), (*np.shape(bars), self.assets)
        if shares.size != math.prod(shape) or not np.isfinite(shares).all():
            raise InputError(f"The action is {actions}. Give finite numbers of the shape {shape}.")
        wanted = shares.reshape(shape).clip(self.least_share, 1.0) * self.settings.highest
        if not self.has_gaps:
            return wanted / np.maximum(books.over_assets(np.abs(wanted)) / self.settings.gross_limit, 1.0)
        tradable, listed = self.tradable[bars], self.listed[bars]
        wanted *= tradable & listed & self.history.live[bars]
        frozen = listed & ~tradable
        room = (self.settings.gross_limit - books.over_assets(np.abs(holding) * frozen)).clip(min=1e-300)
        return np.where(frozen, np.nan, wanted * room / np.maximum(books.over_assets(np.abs(wanted)), room))

    def step(self, bars: Any, holding: NDArray, position: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Equity's factor, the holding at the next fill, and the holding that the next observation shows."""
        history = self.history
        if self.has_gaps:
            position = np.where(np.isnan(position), holding, position)
        earned = books.interest(position, history.cash[bars], history.borrowing[bars]) if self.has_interest else 0.0
        factor, holding = books.step(holding, position, history.returns[bars], history.fee[bars], earned)
        # The holding at the next fill would give away a price that comes after the next decision.
        moved = history.since_fill[bars + 1]
        shown = books.drift(position, moved) / self.settings.highest
        return factor[..., 0], holding, shown.clip(-LIMIT, LIMIT)

    def observe(self, bars: Any, shown: books.Values) -> NDArray[np.float32]:
        """Each asset's features at `bars`, and last the holdings, as shares of the largest position."""
        seen = self.observations.take(bars, axis=0)
        seen[..., -self.assets :] = shown
        return seen

    def _check_span(self) -> None:
        require(
            isinstance(self.start, Integral) and WARM_UP <= self.start < self.end,
            f"start is {self.start}, with {self.end + 1} bars. The features need {WARM_UP} bars before it, "
            f"and a decision needs one after it. Give a start between those, or more bars.",
        )
        most, length = self.end - self.start, self.episode_bars
        require(
            length is None or (isinstance(length, Integral) and 1 <= length <= most),
            f"episode_bars is {length}. Give a whole number from 1 to {most}.",
        )

    def _levels(self, count: int | None, continuous: bool) -> NDArray[np.float64] | None:
        if continuous:
            require(count is None, "Several assets, and continuous=True, take weights. Leave levels out.")
            return None
        count = LEVELS if count is None else count
        require(isinstance(count, Integral) and count >= 2, f"levels is {count}. Give 2 or more.")
        return np.linspace(self.settings.lowest, self.settings.highest, count)


def _observations(history: History) -> NDArray[np.float32]:
    """Every bar's features, each scaled by its own past alone, with room for the holdings."""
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
