"""The signals that are made of the user's columns. Each forecasts an asset's next return in units of its volatility.

There is one for each column's ranks and one for its levels, one for the user's own forecast, and one for all that is
not linear. Where such a raw signal flickers, its lasting part and the rest are two signals.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from compoundrl.books.history import Observations
from compoundrl.data.prices import Table
from compoundrl.portfolio import risk
from compoundrl.settings.study import Settings
from compoundrl.strategies.pool.member import FEW_ASSETS
from compoundrl.strategies.signals import scores

CONSTANT, FORECAST, NONLINEAR, COLUMNS = range(4)
"""The raw signals, in order. From `COLUMNS` on come each column's ranks, and then each one's levels."""
CELLS = 400_000
"""Bars times assets times columns that are worked on at a time."""


class Signals(NamedTuple):
    """At some bars, as (bars, signals, assets)."""

    values: NDArray[np.float32]
    """Of the signals at `places`. The others are 0."""
    places: NDArray[np.intp]
    raw: NDArray[np.float32]
    shapes: NDArray[np.float32]
    columns: NDArray[np.float64]
    """As the user gave them, with NaN where an asset cannot be held."""
    forecast: Table
    """The user's, in volatilities. NaN for none."""
    volatility: Table


@dataclass(frozen=True)
class Transform:
    """From columns to signals, by what the bars so far have shown. Sums run over those bars."""

    moments: NDArray
    """Of the columns: see `scores.Moments`."""
    level: NDArray
    """The sum of the user's forecast in volatilities, of its square, and of 1."""
    raw_lagged: NDArray
    """(2, lags, raw signals): each times itself so many bars before, and times itself."""
    interactions: NDArray
    """The coefficient of each product of two shapes."""

    def __call__(self, seen: Observations, bars: slice, settings: Settings) -> Signals:
        """The signals at `bars`."""
        gains, decays = self._filters
        noisy = np.flatnonzero(gains < 1)
        first = max(bars.start - scores.FILTER_BARS, 0) if len(noisy) else bars.start
        raw, *rest = self._raw(seen, slice(first, bars.stop), settings)
        lasting = scores.filtered(raw[:, noisy], gains[noisy], decays[noisy])[bars.start - first :]
        values = raw = raw[bars.start - first :]
        if len(noisy):
            lasting *= seen.live[bars, None]
            values = np.concatenate([raw, raw[:, noisy] - lasting], axis=1)
            values[:, noisy] = lasting
        places = np.r_[0, 1 : 2 * len(gains) - 1 : 2, 2 * noisy]
        return Signals(values, places, raw, *(one[bars.start - first :] for one in rest))

    def chunks(self, bars: slice, seen: Observations) -> Iterator[slice]:
        """Slices that cover `bars`. With a filter each also goes through the bars before it, so it is no shorter."""
        least = scores.FILTER_BARS if (self._filters[0] < 1).any() else 16
        size = max(CELLS // (seen.assets * seen.features.own.shape[-1]), least)
        return (slice(first, min(first + size, bars.stop)) for first in range(bars.start, bars.stop, size))

    @cached_property
    def _filters(self) -> tuple[NDArray, NDArray]:
        return scores.kalman_filters(self.raw_lagged)

    def _raw(self, seen: Observations, bars: slice, settings: Settings) -> tuple[NDArray, ...]:
        """The fields of `Signals` from `raw` on."""
        live, volatility, moments = seen.live[bars], risk.volatility(seen, bars), scores.Moments(self.moments)
        places = column_names(seen, settings)
        columns = np.empty((len(live), len(places), seen.assets))
        for at, place in enumerate(places.values()):
            columns[:, at] = seen.features.own.column(place, bars)
        np.copyto(columns, np.nan, where=~live[:, None])
        ranks, counts = scores.ranks(columns), live.sum(axis=1).clip(min=1)[:, None, None]
        # A size or a ratio is only compared across assets, if there are enough of them and they differ in it.
        is_common = self.raw_lagged[1, 0, COLUMNS : COLUMNS + len(places)] == 0
        has_level = moments.is_signed | is_common | (np.count_nonzero(self.moments[0].any(axis=0)) < FEW_ASSETS)
        levels = moments.levels(columns) * has_level[:, None]
        common = (levels.sum(axis=-1, keepdims=True) / counts).astype(np.float32) * live[:, None]
        shapes = scores.shapes(ranks + common, live)
        nonlinear = np.einsum("bsa,bsa->ba", self.interactions.astype(np.float32) @ shapes, shapes)
        given = [at for at, name in enumerate(places) if is_forecast(name, settings)]
        forecast = (columns[:, given[0]] if given else np.nan) / volatility
        total, squares, count = self.level
        # The forecast's mean level is left to the members, which hold the market's premium already.
        mean, most = total / max(count, 1), 5 * np.sqrt(squares / count) if squares else np.inf
        firsts = np.stack([live, np.nan_to_num(forecast.clip(-most, most) - mean), nonlinear], axis=1)
        return np.concatenate([firsts, ranks, levels], axis=1, dtype=np.float32), shapes, columns, forecast, volatility


def column_names(seen: Observations, settings: Settings) -> dict[str, int]:
    """The user's columns that are signals, with their places among the features' own. The universe is none."""
    own = seen.features.names[len(seen.features.names) - seen.features.own.shape[-1] :]
    return {name: place for place, name in enumerate(own) if name.casefold() != (settings.universe or "").casefold()}


def is_forecast(name: str, settings: Settings) -> bool:
    """Whether `--forecast` names this column."""
    return name.casefold() == (settings.forecast or "").strip().casefold()


def by_signal(raw: Any) -> NDArray:
    """A value for each signal, given one for each raw one: the constant, then each other's lasting part and rest."""
    return np.repeat(raw, 2)[1:]
