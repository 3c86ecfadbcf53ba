"""One asset's own bars, and the measures of their moves that several checks share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache, wraps
from typing import Self, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.data.prices import YEAR, Flags, Indices, Prices, Values, spoken

Found = TypeVar("Found")
NEARBY = 32
"""Moves on each side of a bar that show its volatility."""
ENOUGH = 8
"""Fewer moves than this show no volatility."""
SAMPLE = 16_384
"""Bars that are enough for a statistic, however long the file."""
WINDOW = 256
"""Bars that are judged together, so that wild times do not drown the calm ones, nor a long file a short fault."""
CHUNK = 1 << 16


@dataclass(frozen=True)
class Bars:
    """The bars on which one asset has a price."""

    prices: Prices
    asset: int
    rows: Indices | slice

    @classmethod
    def each(cls, prices: Prices, among: Flags | bool = True) -> Iterator[Self]:
        """Those of each asset `among` all that has two or more, without the stale ones."""
        assets = np.flatnonzero(np.broadcast_to(among, len(prices.symbols))).tolist()
        for asset, fillable in zip(assets, prices.fillable.T[assets] if assets else (), strict=True):
            if np.count_nonzero(fillable) > 1:
                yield cls(prices, asset, slice(None) if fillable.all() else np.flatnonzero(fillable))

    def __len__(self) -> int:
        return len(self.close)

    def field(self, name: str) -> Values | None:
        """The opens, say, if this asset has any."""
        if (table := getattr(self.prices, name)) is None:
            return None
        values = table[self.rows, self.asset]
        return None if np.isnan(values[0]) and np.isnan(values).all() else values

    @cached_property
    def close(self) -> Values:
        """The closes."""
        return np.ascontiguousarray(self.prices.close[self.rows, self.asset])

    @cached_property
    def moves(self) -> Values:
        """The log return from each close to the next."""
        return np.log(self.close[1:] / self.close[:-1])

    @property
    def symbol(self) -> str:
        """The asset's name."""
        return self.prices.symbols[self.asset]

    @cached_property
    def sample(self) -> tuple[Indices, Values]:
        """Windows of bars from all over, and the log return from each of those bars to the next."""
        at = windows(len(self) - 1)
        return at, np.log(self.close[at + 1] / self.close[at])

    @cached_property
    def per_year(self) -> float:
        """How many of these bars make a year. Numbered rows are taken for trading days."""
        if not self.prices.bars_per_year:
            return 252
        first, last = self.prices.stamps[self.rows][[0, -1]]
        return (len(self) - 1) / max((last - first) / YEAR.to_timedelta64(), 1e-12)

    @property
    def is_cash_like(self) -> bool:
        """Whether its falls, or its rises, add up to next to nothing. Interest is easy to foretell, and not to time."""
        moves = self.sample[1]
        return min(moves.clip(min=0).mean(), -moves.clip(max=0).mean()) * self.per_year < 0.02

    def row(self, bars: Indices) -> Indices:
        """The rows of `prices` that some of these bars are on."""
        return bars if isinstance(self.rows, slice) else self.rows[bars]

    def time(self, bar: int) -> str:
        """A bar's time, for a sentence."""
        return str(spoken(self.prices.time[self.row(np.array([bar]))[0]]))


def once_for_each(measure: Callable[[Prices], Found]) -> Callable[[Prices], Found]:
    """`measure`, remembered for as long as the prices live. A grid of strategies asks once for each of them."""
    known: WeakKeyDictionary[Prices, Found] = WeakKeyDictionary()

    @wraps(measure)
    def remembered(prices: Prices) -> Found:
        if prices not in known:
            known[prices] = measure(prices)
        return known[prices]

    return remembered


@lru_cache(maxsize=64)
def windows(count: int, most: int = SAMPLE) -> Indices:
    """(windows, WINDOW): runs of indices below `count`, evenly spread, that cover all of them or `most`."""
    length = min(WINDOW, count)
    starts = np.linspace(0, count - length, min(-(-count // length), max(most // length, 1)))
    return starts.astype(np.intp)[:, None] + np.arange(length)


def far_apart(after: Values, before: Values, least: float) -> Indices:
    """Where the logs of the two differ by `least` or more. Chunks stay in the processor's cache."""
    found, factor = [np.empty(0, np.intp)], np.exp(least)
    for start in range(0, len(after), CHUNK):
        ratio = after[start : start + CHUNK] / before[start : start + CHUNK]
        if not (ratio.max() < factor and ratio.min() > 1 / factor):
            found.append(start + np.flatnonzero((ratio >= factor) | (ratio <= 1 / factor)))
    return np.concatenate(found)


def volatility(close: Values) -> float:
    """The deviation of log returns, from the median size of those that are not 0. Jumps do not sway it."""
    step = len(close) // 2048 + 1
    sizes = np.abs(np.log(close[1::step] / close[:-1:step]))
    return float(_deviations(sizes[None])[0]) if len(sizes) else np.inf


def volatility_near(close: Values, bars: Indices, first: int = -NEARBY, last: int = NEARBY) -> Values:
    """The same for each of `bars`, from the closes that lie `first` to `last` bars after it."""
    near = close.take(bars[:, None] + np.arange(first, last + 1), mode="clip")
    return _deviations(np.abs(np.log(near[:, 1:] / near[:, :-1])))


def _deviations(sizes: Values) -> Values:
    sizes = np.sort(sizes, axis=1)
    # In deflated prices a repeat is a little move.
    moving = (sizes > np.maximum(1e-7, 0.04 * sizes[:, [3 * sizes.shape[1] // 4]])).sum(axis=1)
    middle = np.minimum(sizes.shape[1] - (moving + 1) // 2, sizes.shape[1] - 1)
    return np.where(moving >= ENOUGH, 1.4826 * sizes[np.arange(len(sizes)), middle], np.inf)


def is_rounded(values: Values, decimals: int) -> bool:
    """Whether `values` have at most so many decimals, but for the noise of single precision."""
    scaled = values[:: len(values) // 4096 + 1] * 10.0**decimals
    return not (np.abs(scaled - np.round(scaled)) > np.minimum(1.2e-7 * np.abs(scaled), 0.1)).any()


def trailing_mean(values: NDArray, span: int) -> Values:
    """The mean of the latest `span` values, at each."""
    return np.convolve(values, np.ones(span))[: len(values)] / np.arange(1, len(values) + 1).clip(max=span)


@dataclass(frozen=True)
class Suspects:
    """For each check, the assets that show a loose sign of what it looks for. The others are spared its time."""

    copies: Flags
    prints: Flags
    synthetic: Flags
    wild: Flags

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, prices: Prices) -> Self:
        """The suspects among `prices`. Blanks break up patterns, so an asset with any is examined."""
        close = prices.close
        moves = _returns(close[1:], close[:-1])
        known = np.full(close.shape[1], len(moves))
        if np.isnan(moves).any():
            moves = _returns(close[1:], pd.DataFrame(close[:-1]).ffill().to_numpy())
            known -= _count(np.isnan(moves))
        sizes = np.abs(moves)
        usual = np.fmax(sizes, 0).sum(axis=0, dtype=float) / known
        least = np.maximum(4.5 * usual, 0.004).astype(np.float32)
        nil, leaps = sizes <= np.clip(2e-3 * usual, 3e-7, 1.1e-5).astype(np.float32), sizes > least
        leaps = leaps | (prices.open is not None and np.abs(_returns(prices.open[1:], close[1:])) > least)
        has_range, has_blanks = prices.open is not None or prices.high is not None, known < len(moves)
        patterned = len(moves) <= 4 * SAMPLE and _is_patterned(moves, sizes) | _goes_on(close[::5])
        return cls(
            copies=(_count(nil) > (0 if has_range else 8)) | (nil[1:] & nil[:-1]).any(axis=0) | has_blanks | patterned,
            prints=(_count(leaps) > (0 if has_range else 5)) | (sizes > 0.25).any(axis=0),
            synthetic=has_blanks | patterned | (has_range or len(moves) > 4 * SAMPLE),
            wild=usual > 0.015,
        )


def _returns(after: Values, before: Values) -> np.ndarray:
    return np.divide(after, before, out=np.empty(after.shape, np.float32), casting="same_kind") - 1


def _count(flags: Flags) -> np.ndarray:
    return flags.sum(axis=0, dtype=np.int32)


def _goes_on(close: Values) -> Flags:
    rising = close[1:] > close[:-1]
    return _count(rising[1:] == rising[:-1]) > 0.57 * (len(rising) - 1)


def _is_patterned(moves: np.ndarray, sizes: np.ndarray) -> Flags:
    """Whether moves keep or change their direction far more often than not, anywhere, or are often equal."""
    rising = moves > 0
    kept = rising[1:] == rising[:-1]
    each = kept[: len(kept) // WINDOW * WINDOW].reshape(-1, WINDOW, kept.shape[1]).sum(axis=1, dtype=np.int32) / WINDOW
    equal = _count(np.abs(moves[1:] - moves[:-1]) < 0.04 * sizes[1:])
    return (np.abs(_count(kept) / len(kept) - 0.5) > 0.04) | (each > 0.62).any(axis=0) | (equal > 0.025 * len(kept))
