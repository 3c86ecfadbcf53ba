"""The checks in their order: of each asset as it is read, and of all before any trade on them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from compoundrl.core.errors import InputError, require
from compoundrl.data.checks.corrections import uncorrected, with_printed, without_copied_opens, without_false_bars
from compoundrl.data.checks.lags import early_stamps, lag
from compoundrl.data.checks.leaks import early_volume, leak, to_search
from compoundrl.data.checks.series import Bars, Suspects, is_rounded
from compoundrl.data.checks.splits import unanswered, with_answers
from compoundrl.data.checks.synthetic import indicator, is_named_as_a_level, level, synthetic
from compoundrl.data.events import with_events
from compoundrl.data.prices import Indices, Prices, Refusal, counted, spoken

SLACK = 1e-3
"""Rounding may put a close this far outside its bar's range."""
STRAYS = 5
"""The most rows at either end that are taken for mistyped when they lie far from the rest."""
DAY = np.timedelta64(1, "D")


@np.errstate(all="ignore")
def checked_asset(prices: Prices, splits: str, source: str) -> Prices:
    """One asset's bars, oldest first, with their `vendor` columns applied, splits settled and oddities noted."""
    prices = with_events(_with_spread(_without_foreign_range(prices), source))
    prices = with_answers(prices, splits)
    return replace(prices, notes=prices.notes + notes) if (notes := tuple(_oddities(prices))) else prices


def _oddities(prices: Prices) -> Iterator[str]:
    """A sentence for each oddity that bears on a result."""
    if len(bars := np.union1d(*_outside(prices))):
        yield (
            f"The close lies outside the low and the high on {counted(len(bars), 'bar')}, the first at "
            f"{spoken(prices.time[bars[0]])}. Check those prices, and which column is which."
        )
    if prices.open is not None and (count := int(np.count_nonzero(np.isnan(prices.open)))):
        yield f"There is no open on {counted(count, 'bar')}, where orders fill at the close."
    if not prices.dated or len(prices) < 10:
        return
    # One mistyped year stretches the span, from which the number of bars a year is taken. A gap over a quarter of the
    # span holds one of its fifths, so no pass over all the bars is needed.
    stamps = prices.stamps
    span = stamps[-1] - stamps[0]
    bars = np.searchsorted(stamps, stamps[0] + span // 5 * np.arange(1, 5)).clip(1, len(stamps) - 1)
    if (gaps := stamps[bars] - stamps[bars - 1]).max() >= max(span / 4, 300 * DAY):
        before, after = prices.time[bars[gaps.argmax()] + np.array([-1, 0])]
        yield (
            f"There is no price from {spoken(before)} to {spoken(after)}, and figures per year count that time. Check "
            "those dates, or choose a span with --start and --end."
        )


def _without_foreign_range(prices: Prices) -> Prices:
    """`prices` without open, high and low if the close keeps to one side of them, as when it alone was adjusted."""
    above, below = map(len, _outside(prices))
    if max(above, below) < max(0.2 * len(prices), 20, 20 * min(above, below)):
        return prices
    return replace(prices, open=None, high=None, low=None).noted(
        f"Open, high and low were left out: the close lies {'above' if above > below else 'below'} them on "
        f"{counted(max(above, below), 'bar')}, as if only one of them was adjusted. Orders fill at the next close."
    )


def _outside(prices: Prices) -> tuple[Indices, Indices]:
    """The bars that close above their high, and those that close below their low."""
    if prices.high is None or prices.low is None:
        return np.empty(0, np.intp), np.empty(0, np.intp)
    high, low, close = prices.high[:, 0], prices.low[:, 0], prices.close[:, 0]
    above, below = np.flatnonzero(close > high), np.flatnonzero(close < low)
    return above[close[above] > high[above] * (1 + SLACK)], below[close[below] < low[below] * (1 - SLACK)]


def _with_spread(prices: Prices, source: str) -> Prices:
    """`prices` with a spread in points, or in the unit of the price, as a share of the price."""
    stated = prices.vendor.get("spread_points")
    if stated is None or prices.spread is not None or not (stated > 0).any():
        return prices
    close, point, unit = prices.traded_close, 1.0, "the unit of the price"
    quoted = close if "plain_close" in prices.vendor or prices.open is None else np.r_[close, prices.open]
    decimals = next((count for count in range(9) if is_rounded(quoted[:, 0], count)), None)
    if is_rounded(stated[:, 0], 0):
        require(
            decimals is not None,
            f"{source} has a spread in points, but its prices are not rounded to a point, so its size is unknown. "
            "Give the prices as they were quoted, or --columns spread_points=none and half of the spread in --fee-bps.",
        )
        point = 10.0 ** -(decimals or 0)
        unit = f"points of {point:.{decimals}f}"
    spread = np.where(stated >= 0, stated * point / close, np.nan)
    if not np.nanmedian(spread) < 0.2:
        return prices.noted("The spread column is too wide for a spread of these prices, and is not charged.")
    return replace(prices, spread=spread).noted(
        f"The spread was taken in {unit}, about {1e4 * np.nanmean(spread):.3g} basis points, and half of it is charged "
        "on each trade. --columns spread_points=none ignores it."
    )


def corrected(prices: Prices) -> Prices:
    """`prices` with no fill at a copied price or a bad print. No row is dropped."""
    return examined(prices, ())[0]


def real_bars(prices: Prices, resample: Callable[[Prices], Prices], at_end: bool) -> Prices:
    """One asset's rows that take a fill, for once they are resampled nothing shows which those were.

    Each keeps what its longer bar would have been with the bad prints. A bar of nothing else stays, and is stale.
    """
    prices = corrected(prices)
    kept = prices.fillable[:, 0]
    if printed := uncorrected(prices):
        longer = resample(printed)
        bar = (longer.stamps.searchsorted(prices.stamps, "left" if at_end else "right") - 1).clip(min=0)
        bad = np.isin(bar, bar[~np.isnan(prices.vendor["printed_close"][:, 0])])
        prices = with_printed(prices, longer.taken(bar).tables(), bad[:, None])
        kept = kept | (bad & ~np.isin(bar, bar[kept]))
    if prices.stale is None:
        return prices
    prices = prices.taken(kept)
    return replace(prices, stale=None) if prices.fillable.all() else prices


def before_resampling(assets: Sequence[Prices], together: Prices | None) -> Iterator[Refusal]:
    """What is wrong with the bars of single `assets`, and with their clocks. Ticks and quotes have their own ways."""
    for asset in assets:
        for bars in Bars.each(asset, asset.open is not None):
            if reason := synthetic(bars):
                yield Refusal("synthetic", frozenset(asset.symbols), reason)
    if together and (reason := lag(together)):
        yield Refusal("lag", frozenset(together.symbols), reason)


def tradable(prices: Prices, features: Sequence[str] = ()) -> Prices:
    """`prices` corrected, or refused if no trader could have had them or seen these `features`."""
    prices, refusals = examined(prices, features)
    if refusal := next(refusals, ""):
        raise InputError(refusal)
    return prices


def examined(prices: Prices, features: Sequence[str]) -> tuple[Prices, Iterator[str]]:
    """`prices` corrected; and each reason not to trade them, with its place and remedy, found when it is asked for."""
    splits = filter(None, [unanswered(prices)])
    if prices.trusts("all"):
        return prices, splits
    suspects = Suspects.of(prices)
    mended = without_false_bars(prices, suspects)
    final = without_copied_opens(mended)
    # Opens that were copied still tell how the bars were made.
    made = _of_each_asset(mended, suspects if mended is prices else Suspects.of(mended))
    earlier = (
        one.reason for one in prices.refusals if not prices.trusts(one.check) and one.symbols <= set(prices.symbols)
    )
    return final, filter(None, chain([_mistyped(prices)], splits, earlier, made, _of_timing(final, features)))


def _mistyped(prices: Prices) -> str:
    """Which row has a date that seems mistyped, or nothing. It would stretch the years that figures and interest count.

    Sorting has put such a row at one end, beyond a pause that is longer than the rest or than 300 days. Any break
    before a row in the future will do, since only simulated prices run on past today, and they do so evenly.
    """
    stamps, count = prices.stamps, len(prices)
    if not prices.dated or count < 4 * STRAYS or prices.trusts("dates"):
        return ""
    far = np.clip(stamps[-STRAYS - 1] - stamps[STRAYS], 14 * DAY, 300 * DAY)
    future = int(stamps.searchsorted(np.datetime64("now") + DAY))
    first, last = ([(row, step, far) for row in range(count)[::step][:STRAYS]] for step in (1, -1))
    for row, inwards, least in ([(future, -1, 5 * DAY)] if STRAYS < future < count else []) + last + first:
        pause, inner = abs(stamps[row] - stamps[row + inwards]), stamps[row + inwards :: inwards][:250]
        if pause >= least and pause > 2 * abs(np.diff(inner)).max():
            place = f"{pause // DAY:,} days {'after' if inwards < 0 else 'before'} {spoken(prices.time[row + inwards])}"
            return (
                f"{prices.symbols[np.isnan(prices.close[row]).argmin()]} has a row at {spoken(prices.time[row])}, "
                f"{'in the future and ' if row >= future else ''}{place} with none between, so its date may be "
                "mistyped. Correct it, leave it out with --start or --end, or give --trust dates if it is right."
            )
    return ""


def _of_each_asset(prices: Prices, suspects: Suspects) -> Iterator[str]:
    if not prices.trusts("level"):
        named = np.array([is_named_as_a_level(symbol) for symbol in prices.symbols])
        yield from map(level, Bars.each(prices, suspects.wild | named))
        yield indicator(prices)
    if not prices.trusts("synthetic"):
        yield from map(synthetic, Bars.each(prices, suspects.synthetic | (prices.stale is not None)))


def _of_timing(prices: Prices, features: Sequence[str]) -> Iterator[str]:
    wanted = {name.strip().casefold() for name in features if not prices.trusts("leak")}
    for name, table in (prices.tables() | dict(prices.columns)).items():
        if name.casefold() in wanted:
            yield from (leak(bars, name, table[:, bars.asset]) for bars in Bars.each(prices, to_search(prices, table)))
    if prices.volume is not None and not prices.trusts("leak"):  # A column out of step shows in any asset
        yield from map(early_volume, islice(Bars.each(prices), 2))
    if not prices.trusts("lag"):
        yield lag(prices) or early_stamps(prices)
