"""Between an agent's targets and the books: a schedule for trading, and a size for each bar's risk."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.books.history import Observations
from compoundrl.books.rates import DAILY
from compoundrl.core.errors import require
from compoundrl.data.prices import YEAR, Prices, Table, stamps_of
from compoundrl.settings.fields import flag
from compoundrl.settings.study import SCHEDULE, Settings

WEIGHTS = 0.5 ** (np.arange(120) / 30)
"""Of each past bar's squared return in the forecast of variance, the latest first."""
PERIODS = {"h": ("h", 1), "d": ("D", 1), "w": ("D", 7), "mo": ("M", 1), "q": ("M", 3), "y": ("Y", 1)}
STANDING = "pacing/standing"


def check_times(prices: Prices, settings: Settings) -> None:
    """Refuse what row numbers cannot serve."""
    require(prices.dated or not settings.rebalance, "--rebalance needs dates, but the times are row numbers.")
    for name in ("target_volatility", "max_turnover"):
        require(
            prices.dated or settings.bars_per_year or not getattr(settings, name),
            f"{flag(name)} needs to know how long a year is, but the times are row numbers. Give --bars-per-year.",
        )


def paced(
    targets: Table, seen: Observations, start: int, settings: Settings, state: dict[str, NDArray] | None = None
) -> Table:
    """The orders that `--rebalance` and `--target-volatility` make of the `targets` from bar `start` on.

    Each bar's depends on the bars up to its own. `state` carries the standing targets into the next call;
    while it is empty, the first bar trades whatever the schedule.
    """
    if not (settings.rebalance or settings.target_volatility):
        return targets
    check_times(seen.prices, settings)
    state, bars = {} if state is None else state, slice(start, start + len(targets))
    is_first, before = STANDING not in state, state.get(STANDING, np.zeros(seen.assets))
    standing = standing_targets(before, targets, seen.live[bars])
    state[STANDING] = standing[-1]
    with np.errstate(divide="ignore"):
        scale = (
            settings.target_volatility / forecast(standing, seen, start, settings) if settings.target_volatility else 1
        )
        most = settings.gross_limit / abs(standing).sum(axis=1)
        if settings.clip_weights or seen.assets == 1:
            most = np.minimum(most, settings.highest / abs(standing).max(axis=1))
    orders = standing * np.nan_to_num(np.minimum(scale, most), posinf=0)[:, None]
    return on_schedule(orders, seen.time, start, settings, is_first, ~seen.live[bars] & seen.live[np.r_[bars] - 1])


def standing_targets(before: NDArray, orders: Table, live: NDArray[np.bool_]) -> Table:
    """Each asset's latest of `orders`, or else its target from `before` them; 0 where it cannot be held."""
    return pd.DataFrame(np.vstack([before, orders])).ffill().to_numpy()[1:] * live


def on_schedule(
    orders: Table, time: pd.Index, start: int, settings: Settings, is_first: bool = True, ended: NDArray | bool = False
) -> Table:
    """`orders` at the first close of each period of `--rebalance`, and at any bar for an asset that has `ended`."""
    if not settings.rebalance:
        return orders
    return np.where(is_due(time, start, settings, is_first)[: len(orders), None] | ended, orders, np.nan)


def is_due(time: pd.Index, start: int, settings: Settings, is_first: bool) -> NDArray[np.bool_]:
    """Whether each bar from `start` on may trade. The first of a run always may."""
    if not settings.rebalance:
        return np.ones(len(time) - start, bool)
    periods = periods_of(time[max(start - 1, 0) :], settings.rebalance)
    found = (np.diff(periods, prepend=periods[0]) > 0)[start - len(time) :]
    found[0] |= is_first
    return found


def periods_of(time: pd.Index, length: str) -> NDArray[np.int64]:
    """The number of the calendar period that each time is in, for a `length` such as 1w or 3mo."""
    [(count, name)] = SCHEDULE.findall(length)
    unit, units = PERIODS[name]
    counts = stamps_of(time).astype(f"datetime64[{unit}]").astype(np.int64) + 3 * (units == 7)  # weeks from Monday
    return counts // (units * int(count))


def next_period(time: pd.Index, length: str) -> pd.Timestamp:
    """When the period after that of the last `time` begins."""
    [(count, name)] = SCHEDULE.findall(length)
    unit, units = PERIODS[name]
    start = (periods_of(time[-1:], length) + 1) * units * int(count) - 3 * (units == 7)
    return pd.Timestamp(start.astype(f"datetime64[{unit}]")[0])


def forecast(weights: Table, seen: Observations, start: int, settings: Settings) -> NDArray[np.float64]:
    """The yearly volatility that each bar's `weights` would have had over the bars up to it."""
    lags, bars = len(WEIGHTS), np.arange(start, start + len(weights))
    listed, past = np.isnan(seen.prices.close).argmin(axis=0), np.arange(start - lags - 1, bars[-1] + 1)
    close = seen.close[past.clip(min=0)]
    returns = (close[1:] / close[:-1] - 1) * (past[:-1, None] >= listed)
    # An asset with a short past has had zeros before it, which must not count as calm.
    known = (bars[:, None] - listed).clip(1, lags)
    weights = weights / np.sqrt(np.cumsum(WEIGHTS)[known - 1])
    variance = sum(
        weight * np.einsum("ba,ba->b", weights, returns[lags - lag :][: len(bars)]) ** 2
        for lag, weight in enumerate(WEIGHTS)
    )
    return np.sqrt(variance * bars_per_year(seen.time, bars, settings))


def bars_per_year(time: pd.Index, bars: NDArray, settings: Settings) -> NDArray[np.float64]:
    """As the 52 weeks up to each bar show it. Rows without dates are trading days, unless `settings` say otherwise."""
    if settings.bars_per_year or not isinstance(time, pd.DatetimeIndex):
        return np.full(len(bars), settings.bars_per_year or DAILY, float)
    stamps = stamps_of(time)
    earlier = stamps.searchsorted(stamps[bars] - np.timedelta64(364, "D"), "right").clip(min=1) - 1
    return (bars - earlier) / np.maximum((stamps[bars] - stamps[earlier]) / YEAR.to_timedelta64(), 1e-12)
