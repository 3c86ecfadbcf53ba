"""What an agent sees at a bar's close: causal, and the same whatever the price's unit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.core.errors import require
from compoundrl.data.prices import Prices, Table

WARM_UP = 16
"""Bars that an asset needs before its features mean anything."""
RETURN_HALF_LIVES = (1, 3, 8, 20, 50, 125, 320, 800, 2000, 8000)
VOLATILITY_HALF_LIVES = (2, 6, 20, 60, 250, 1000)
LEAST_VOLATILITY = 1e-8
"""Keeps the features of a flat price finite."""
UNIT, PADDING = 60, 0.05
"""The half-life of the volatility in which a bar is measured, and the share of that which is added to each."""
DAY, SLOTS = 86_400, 48
BLOCK = 100_000
"""Bars times assets whose features are computed at a time."""
Kind: TypeAlias = Literal["return", "volatility", "bar", "day", "half_day", "week", "own"]
CYCLES: dict[Kind, int] = {"day": DAY, "half_day": DAY // 2, "week": 7 * DAY}
BUILT_IN: dict[str, tuple[Kind, int]] = {
    "return": ("return", 0),
    **{f"return_{bars}": ("return", bars) for bars in RETURN_HALF_LIVES},
    **{f"volatility_{bars}": ("volatility", bars) for bars in VOLATILITY_HALF_LIVES},
    **dict.fromkeys(("gap", "range", "close_in_range", "volume", "spread"), ("bar", 0)),
    **{f"{cycle}_{wave}": (cycle, 0) for cycle in CYCLES for wave in ("sin", "cos")},
}
"""Each built-in feature's kind, and its half-life in bars."""


@dataclass(frozen=True)
class Columns:
    """The user's columns, in which a blank repeats the value before it. Index it for (..., assets, columns).

    They can be most of a study's memory, so they are not copied. Their scale is unknown, so float32 could erase them.
    """

    tables: tuple[Table, ...]
    latest: tuple[NDArray | None, ...]
    """For a table with blanks, the row of each cell's value."""
    rows: slice
    shape: tuple[int, int, int]

    @classmethod
    def of(cls, tables: Sequence[Table], bars: int, assets: int) -> Self:
        """Of `tables` that have so many `bars` and `assets`."""
        rows = np.arange(bars, dtype=np.min_scalar_type(bars))[:, None]
        known = map(np.isfinite, tables)
        latest = tuple(None if one.all() else np.maximum.accumulate(rows * one) for one in known)
        return cls(tuple(tables), latest, slice(0, bars), (bars, assets, len(tables)))

    def __getitem__(self, bars: Any) -> NDArray[np.float64]:
        found = np.empty((len(self.tables), *np.broadcast_to(0, self.shape[:2])[bars].shape))
        for place in range(len(found)):
            found[place] = self.column(place, bars)
        return np.moveaxis(found, 0, -1)

    def column(self, place: int, bars: Any = slice(None)) -> Table:
        """One of them, with NaN before its first value."""
        table, latest = self.tables[place], self.latest[place]
        if latest is None:
            return table[self.rows][bars]
        assets = np.broadcast_to(np.arange(self.shape[1]), self.shape[:2])
        found = table[latest[self.rows][bars], assets[bars]]
        return np.where(np.isinf(found), np.nan, found)

    def cut(self, bars: slice) -> Self:
        """The same over a slice of the bars."""
        rows = range(self.rows.stop)[self.rows][bars]
        return replace(self, rows=slice(rows.start, rows.stop, rows.step), shape=(len(rows), *self.shape[1:]))


@dataclass(frozen=True)
class Features:
    """Every bar's features. Index it with bars for an array of shape (..., assets, features)."""

    names: tuple[str, ...]
    built_in: NDArray[np.float32]
    own: Columns
    """They come last."""
    slot: NDArray[np.uint8]
    """The half hour of the day of each bar; 0 without times of day."""
    weekday: NDArray[np.uint8]

    def __len__(self) -> int:
        return len(self.built_in)

    def __getitem__(self, bars: Any) -> NDArray[np.floating]:
        if not self.own.shape[-1]:
            return self.built_in[bars]
        return np.concatenate([self.built_in[bars], self.own[bars]], axis=-1)

    def of_kind(self, *kinds: Kind) -> NDArray[np.bool_]:
        """Which features are of these kinds. The user's columns are `own`, whatever they are called."""
        return np.array([kind in kinds for kind, _ in self._described], bool)

    @property
    def half_lives(self) -> NDArray[np.int64]:
        """Of each feature that is a moving average, in bars; else 0."""
        return np.array([bars for _, bars in self._described], int)

    def volatility(self, bars: Any, half_life: float) -> NDArray[np.float64]:
        """(bars, assets): the moving root mean square return whose half-life is nearest to this. 0 for a flat price."""
        nearest = min(VOLATILITY_HALF_LIVES, key=lambda one: abs(np.log(one / half_life)))
        padded, unit = (
            np.exp(self.built_in[bars, :, self.names.index(f"volatility_{one}")], dtype=np.float64)
            for one in (nearest, UNIT)
        )
        found = padded - PADDING * unit / (1 + PADDING)
        return found * (found > 2 * LEAST_VOLATILITY)

    def plain_returns(self, bars: Any) -> NDArray[np.float32]:
        """(bars, assets, averages): the return features before they were divided by volatility, quickest first."""
        units = {one: self.volatility(bars, one).astype(np.float32) for one in (UNIT, 250, 1000)}
        places = np.flatnonzero(self.of_kind("return"))
        return self.built_in[bars][..., places] * np.dstack([units[_unit(one)] for one in self.half_lives[places]])

    @property
    def _described(self) -> list[tuple[Kind, int]]:
        built_in = self.built_in.shape[-1]
        return [BUILT_IN[name] if place < built_in else ("own", 0) for place, name in enumerate(self.names)]

    def without_own(self) -> Self:
        """The built-in features alone."""
        return replace(
            self,
            names=self.names[: self.built_in.shape[-1]],
            own=Columns((), (), self.own.rows, (*self.own.shape[:2], 0)),
        )

    def cut(self, bars: slice) -> Self:
        """The same features over a slice of the bars."""
        arrays = {name: getattr(self, name)[bars] for name in ("built_in", "slot", "weekday")}
        return replace(self, own=self.own.cut(bars), **arrays)


def compute_features(prices: Prices, own: Sequence[str] = (), wanted: Sequence[str] | None = None) -> Features:
    """The features of `prices` with the user's columns `own`; a saved policy asks for its `wanted` names.

    An asset's features come from its own bars alone. On a bar where it has no price they repeat the last
    ones, and before its first price they are 0.
    """
    columns = dict(user_column(prices, name) for name in own)
    seconds = prices.stamps.astype("datetime64[s]").astype(np.int64) if prices.dated else None
    names = _available(prices) if wanted is None else list(wanted[: len(wanted) - len(own)])
    missing = [name for name in names if name not in _available(prices)]
    require(
        not missing,
        f"The policy was trained on the features {', '.join(missing)}, which these prices lack the columns or "
        "time stamps for. Give a file with the same columns as the study's.",
    )
    place = {name: index for index, name in enumerate(names)}
    built_in = np.zeros((len(prices), len(prices.symbols), len(names)), np.float32)
    size = max(BLOCK // max(len(prices), 1), 1)
    for first in range(0, len(prices.symbols) if names else 0, size):
        assets = slice(first, first + size)
        for name, values in _on_own_bars({name: table[:, assets] for name, table in prices.tables().items()}):
            if name in place:
                built_in[:, assets, place[name]] = values
    slot = weekday = np.zeros(len(prices), np.uint8)
    if seconds is not None and names:
        slot = (seconds % DAY // (DAY // SLOTS)).astype(np.uint8) if "day_sin" in place else slot
        weekday = ((seconds // DAY + 3) % 7).astype(np.uint8)  # 1970 began on a Thursday
        for name, values in _calendar(seconds):
            if name in place:
                built_in[:, :, place[name]] = values[:, None]
    return Features((*names, *columns), built_in, Columns.of([*columns.values()], *prices.close.shape), slot, weekday)


def _available(prices: Prices) -> list[str]:
    names = [name for name, (kind, _) in BUILT_IN.items() if kind in ("return", "volatility")]
    if prices.open is not None:
        names += ["gap"]
    if prices.high is not None and prices.low is not None:
        names += ["range", "close_in_range"]
    names += [name for name in ("volume", "spread") if getattr(prices, name) is not None]
    if prices.bar_seconds is not None and prices.bar_seconds < 0.9 * DAY:
        names += ["day_sin", "day_cos", "half_day_sin", "half_day_cos"]
    if prices.dated:
        names += ["week_sin", "week_cos"]
    return names


def user_column(prices: Prices, name: str) -> tuple[str, Table]:
    """The user's column `name`, in any letter case, as the prices call it and have it."""
    tables = dict(prices.columns) | prices.tables()
    found = [name] if name in tables else [key for key in tables if key.casefold() == name.strip().casefold()]
    require(
        found,
        f"--features, --forecast or --universe names {name!r}, which is no numeric column of these prices. "
        f"Choose from: {', '.join([*tables][:30])}.",
    )
    return found[0], tables[found[0]]


def _average(values: NDArray, half_life: float, *, from_zero: bool = False) -> NDArray:
    """The exponentially weighted mean so far; `from_zero` starts it at the first value, which is 0."""
    return pd.DataFrame(values, copy=False).ewm(halflife=half_life, adjust=not from_zero).mean().to_numpy()


def _unit(half_life: int) -> int:
    """The half-life of the volatility by which an average of returns is divided."""
    return next((longer for longer in (UNIT, 250) if longer >= half_life), 1000)


def _on_own_bars(tables: dict[str, Table]) -> Iterator[tuple[str, NDArray]]:
    """The features of `tables`, for which each asset's priced bars are first moved together."""
    priced = ~np.isnan(tables["close"])
    if priced.all():
        yield from _of_bars({name: np.asfortranarray(table) for name, table in tables.items()})
        return
    order, latest = np.argsort(~priced, axis=0, kind="stable"), np.cumsum(priced, axis=0) - 1
    packed = {name: np.asfortranarray(np.take_along_axis(table, order, axis=0)) for name, table in tables.items()}
    cells = latest + len(priced) * np.arange(priced.shape[1])
    for name, values in _of_bars(packed):
        yield name, np.where(latest < 0, 0, values.ravel("F").take(cells))


def _of_bars(series: dict[str, Table]) -> Iterator[tuple[str, NDArray]]:
    log_close = np.log(series["close"])
    returns = np.diff(log_close, axis=0, prepend=log_close[:1])
    squares = returns**2
    volatility = {bars: np.sqrt(_average(squares, bars)) + LEAST_VOLATILITY for bars in VOLATILITY_HALF_LIVES}
    unit = volatility[UNIT]
    for bars, values in volatility.items():
        # A few unchanged prices would send a short average towards zero, and its logarithm far away.
        yield f"volatility_{bars}", np.log(values + PADDING * unit)
    yield "return", returns / unit
    for bars in RETURN_HALF_LIVES:
        decay = 0.5 ** (1 / bars)
        scale = np.sqrt((1 + decay) / (1 - decay))  # unit variance on a random walk
        yield f"return_{bars}", _average(returns, bars, from_zero=True) * scale / volatility[_unit(bars)]
    if "open" in series:
        gap = np.nan_to_num(np.log(series["open"]) - (log_close - returns))
        yield "gap", np.clip(gap / unit, -10, 10)
    if "high" in series and "low" in series:
        high, low = np.log(series["high"]), np.log(series["low"])
        width = np.nan_to_num(np.abs(high - low))
        yield "range", np.log1p(np.minimum(width / unit, 50))
        place = np.nan_to_num(2 * log_close - high - low) / (width + LEAST_VOLATILITY)
        yield "close_in_range", np.clip(place, -1, 1)
    if "volume" in series:
        volume = np.where(series["volume"] >= 0, series["volume"], np.nan)
        usual = _average(volume, 60)
        share = np.divide(volume, usual, out=np.ones_like(volume), where=(usual > 0) & (volume >= 0))
        yield "volume", np.log((share + 0.1) / 1.1)
    if "spread" in series:
        yield "spread", np.log1p(np.minimum(np.nan_to_num(series["spread"]) / unit, 50))


def _calendar(seconds: NDArray[np.int64]) -> Iterator[tuple[str, NDArray]]:
    for name, period in CYCLES.items():
        angle = (seconds % period).astype(np.float32) * np.float32(2 * np.pi / period)
        yield f"{name}_sin", np.sin(angle)
        yield f"{name}_cos", np.cos(angle)


LIMIT = 8.0
"""Standard scores are cut here, so that one wild value cannot dominate a fit or a decision."""


@dataclass(frozen=True)
class Scaler:
    """Each feature's mean and sample deviation in training."""

    mean: NDArray[np.float64]
    deviation: NDArray[np.float64]
    """Infinite for a feature that never varied, which then stays 0 whatever it does later."""

    @classmethod
    def fit(cls, rows: NDArray[np.floating]) -> Self:
        """From training rows of shape (rows, features), in which NaN is a missing value."""
        missing, values = np.isnan(rows), rows.astype(np.float64)
        count = len(rows) - (missing.sum(axis=0) if missing.any() else 0)
        values[missing] = 0
        mean = values.sum(axis=0) / np.maximum(count, 1)
        values -= mean
        values[missing] = 0
        deviation = np.sqrt(np.einsum("rf,rf->f", values, values) / np.maximum(count - 1, 1))
        return cls(mean, np.where(deviation > 1e-13 * np.abs(mean), deviation, np.inf))

    def __call__(self, features: NDArray[np.floating]) -> NDArray[np.float32]:
        """Standard scores; a missing value scores 0."""
        scores = features - self.mean.astype(features.dtype)
        scores /= self.deviation.astype(features.dtype)
        scores[np.isnan(scores)] = 0
        return np.clip(scores, -LIMIT, LIMIT, out=scores).astype(np.float32, copy=False)

    def tensors(self) -> dict[str, NDArray]:
        """The scaler as a fit stores it."""
        return {"scaler/mean": self.mean, "scaler/deviation": self.deviation}

    @classmethod
    def restore(cls, tensors: Mapping[str, NDArray]) -> Self:
        """The scaler that `tensors` stored."""
        return cls(tensors["scaler/mean"], tensors["scaler/deviation"])
