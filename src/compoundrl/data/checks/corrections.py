"""Prices that take no fill. Their rows stay, so that positions and equity still line up with the user's file.

A copy only repeats an earlier price: a filled weekend, a fund that is valued now and then, a copied open. A bad print,
alone or in a run, is a leap away from the price and a like leap back, with ordinary bars all round.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from compoundrl.data.checks.series import (
    NEARBY,
    SAMPLE,
    Bars,
    Suspects,
    far_apart,
    once_for_each,
    trailing_mean,
    volatility,
    volatility_near,
)
from compoundrl.data.events import with_splits
from compoundrl.data.prices import Flags, Indices, Prices, Table, Values, counted, spoken

BLOCK = 256
"""Moves from which the chance of an unchanged price is measured. Each block judges the repeats in the next.

So the check looks ahead only within a file's first block, and within a run of repeated prices.
"""
MEMORY = 4
"""Blocks over which repeats are counted."""
LEAST_MOVES = 16
"""With fewer, nothing shows how a price moves when it does."""
NIL = 1e-3
"""A move of this share of the volatility is what rounding or rescaling leaves of a repeat."""
PAUSES = 20
"""The pauses over which opens are judged."""
LEAST_LEAP = 0.005
"""A smaller leap is no more than a wide spread."""
LEAP, FAR, VERY_FAR = 5, 12, 32
"""Multiples of the volatility."""
LARGE = np.log(1.4)
BURST = 5
"""The multiple of the usual volume that shows news."""
LONGEST = 60
"""The most bars in a run. A leap that lasts longer is a split or a change of unit."""
QUOTES = ("open", "high", "low", "close")


def copied_bars(bars: Bars) -> Indices:
    """The bars that repeat the close before them, where the tick size cannot explain so many repeats."""
    close, usual = bars.close, volatility(bars.close)
    if len(bars) <= LEAST_MOVES:
        return np.empty(0, np.intp)
    nil = np.abs(np.diff(close)) <= (min(NIL * usual, 1e-5) if np.isfinite(usual) else 1e-7) * close[1:]
    nil |= len(bars) <= 4 * SAMPLE and _accruing(bars.moves)
    if not len(repeats := np.flatnonzero(nil) + 1):
        return repeats
    idle, duplicate = _without_trades(bars, repeats)
    if idle.any() and len(nil) - len(repeats) >= LEAST_MOVES and not bars.is_cash_like:
        duplicate[idle] |= _too_many(np.abs(bars.moves[~nil]), (repeats - np.arange(len(repeats)) - 1)[idle])
    return repeats[duplicate]


def _accruing(moves: Values) -> Flags:
    """Between valuations a price may only accrue interest, or be deflated by it, in little equal steps."""
    equal = np.abs(np.diff(moves)) < 0.1 * np.abs(moves[1:])
    steps = (np.r_[equal, False] | np.r_[False, equal]) & (np.abs(moves) < 0.2 * np.abs(moves).mean())
    return steps & (steps.mean() > 0.4)


def _without_trades(bars: Bars, repeats: Indices) -> tuple[Flags, Flags]:
    """Which of `repeats` show no sign of a trade; and which duplicate a bar with a range, down to its volume."""
    flat, same = np.ones((2, len(repeats)), bool)
    for values in (values for name in ("open", "high", "low") if (values := bars.field(name)) is not None):
        flat &= ~(np.abs(values[repeats] / bars.close[repeats] - 1) > 1e-7)
        same &= np.abs(values[repeats] / values[repeats - 1] - 1) < 1e-7
    if (volume := bars.field("volume")) is None:
        return flat | same, np.zeros(len(repeats), bool)
    traded, again = volume[repeats] > 0, volume[repeats] == volume[repeats - 1]
    varies = np.mean(np.diff(volume[:BLOCK]) != 0) > 0.5
    return (flat | same) & (again | ~traded), same & ~flat & again & (volume[repeats] > 100) & varies


def _too_many(sizes: Values, after: Indices) -> Flags:
    """Whether each repeat, which comes `after` so many of the moves of these `sizes`, is one too many."""
    length = min(BLOCK, len(sizes))
    blocks = np.sort(sizes[: len(sizes) // length * length].reshape(-1, length), axis=1)
    block = (after // length - 1).clip(0, len(blocks) - 1)
    odds = trailing_mean(_odds_of_a_repeat(blocks), MEMORY)[block]
    start, stop = (block + 1 - MEMORY).clip(min=0) * length, np.maximum(after, length)
    lately = after.searchsorted(stop, "right") - after.searchsorted(start)
    run = after.searchsorted(after, "right") - after.searchsorted(after)
    # Quiet spells bunch repeats together, hence the wide margin and the root.
    return (lately > 12 + 6 * odds * (stop - start)) | (np.sqrt(odds / (1 + odds)) ** run < 1e-8)


def _odds_of_a_repeat(blocks: Values) -> Values:
    """Repeats for each move, given sorted sizes: a price stays about half as often as it moves by one tick."""
    length = blocks.shape[1]
    small, larger = blocks[:, length // 25], blocks[:, length // 5]
    tick = np.where(larger < 2.5 * small, small, blocks[:, 0])
    share = (blocks < 1.5 * tick[:, None]).sum(axis=1) / (length + 1)
    # Where the price has moved far, the tick is blurred. It still shows in the lack of small moves.
    return np.maximum(share / (1 - share) / 2, 4 * (small / blocks[:, length // 2]) ** 3)


def copied_opens(bars: Bars) -> Indices:
    """The bars that open at the very close before them, from a source that does so even across a pause."""
    opens = bars.field("open")
    if opens is None or not bars.prices.dated or len(bars) < 50:
        return np.empty(0, np.intp)
    gaps = np.diff(bars.prices.stamps[bars.rows]) / np.timedelta64(1, "s")
    usual = np.median(gaps[:: len(gaps) // 4096 + 1])
    pauses = np.flatnonzero(gaps > max(1.5 * usual, 4 * 3600)) + 1
    if usual > 2 * 86_400 or len(pauses) < PAUSES // 2:
        return np.empty(0, np.intp)
    plain = bars.prices.vendor.get("plain_close", bars.prices.close)[bars.rows, bars.asset]
    close = np.where(np.isnan(plain), bars.close, plain)  # Rounded adjustments would hide a copy
    opens = opens * (close / bars.close)
    # Between two daily bars lies a night, which the stamps do not show.
    suspects = np.arange(1, len(bars)) if usual > 0.9 * 86_400 else pauses

    def lately(values: Values) -> Values:
        """How often `values` equal the close before, over the latest pauses up to each."""
        counts = np.r_[0, np.cumsum(_equal(values[pauses], close[pauses - 1]))]
        span = min(PAUSES, len(pauses))
        return np.pad(counts[span:] - counts[:-span], (span, 0), "edge") / span

    # Where ticks are coarse, closes repeat too.
    copying = lately(opens) > 0.4 + 2 * lately(close)
    return suspects[_equal(opens[suspects], close[suspects - 1]) & copying[pauses.searchsorted(suspects, "right")]]


def _equal(one: Values, other: Values) -> Flags:
    return np.abs(one - other) <= 1e-7 * one


@dataclass(frozen=True)
class Excursions:
    """Pairs of leaps of one size. Places count opens and closes: bar t opens at 2t and closes at 2t + 1."""

    first: Indices
    """The place of the first price after the first leap."""
    stop: Indices
    """The same for the second."""
    size: Values
    deviations: Values
    """The size, in multiples of the volatility."""
    back: Flags
    """Whether the second leap undoes the first. Those that repeat it show how often chance makes a pair."""

    @property
    def length(self) -> Indices:
        """The bars from one leap to the other."""
        return (self.stop - self.first) // 2


def bad_prints(bars: Bars) -> tuple[Indices, Indices]:
    """The bars whose close is a bad print, and those where only the open is."""
    if not (pairs := _excursions(bars)).back.any():
        return pairs.first[:0], pairs.first[:0]
    has_opens = bars.field("open") is not None
    idle, busy = _volumes(bars, pairs)
    within_first, within_second = ((places % 2 == 1) & has_opens for places in (pairs.first, pairs.stop))
    # A real crash comes on a burst of volume, or is traded down and back between opens and closes.
    real = (busy & has_opens) | (within_first & within_second)
    bad = (pairs.size > LARGE) & (pairs.deviations > VERY_FAR) & (pairs.length <= 10) & ~real
    bad |= (pairs.size > np.log(np.where(busy, 8, 3))) & (pairs.deviations > FAR)
    bad |= idle & (pairs.deviations > LEAP)
    # One kind of fault says nothing of leaps of another kind.
    for kind in (idle, ~idle & ~real & within_first, ~idle & ~real & ~within_first):
        bad |= _habitual(pairs, kind)
    runs = _runs(pairs, bad & pairs.back)
    places = np.concatenate([runs[:0], *map(np.arange, pairs.first[runs], pairs.stop[runs])])
    closes = places[places % 2 == 1] // 2
    return closes, np.setdiff1d(places // 2, closes) if has_opens else closes[:0]


def _volumes(bars: Bars, pairs: Excursions) -> tuple[Flags, Flags]:
    """Whether nothing traded on an excursion, in a market that did beside it; and whether it began on a burst."""
    if (volume := bars.field("volume")) is None:
        return np.zeros(len(pairs.first), bool), np.zeros(len(pairs.first), bool)
    first, last = pairs.first // 2, (pairs.stop - 1) // 2
    traded = np.r_[0, np.cumsum(volume != 0)]
    beside = (volume[first - 1] > 0) | (volume.take(last + 1, mode="clip") > 0)
    before = volume.take(first[:, None] - np.arange(1, NEARBY + 1), mode="clip").mean(axis=1)
    return (traded[last + 1] == traded[first]) & beside, volume[first] > BURST * before


def _habitual(pairs: Excursions, among: Flags) -> Flags:
    """Those `among` the pairs that are like a habit of the source: leaps that it undoes far more often than repeats."""
    found = np.zeros(len(among), bool)
    for least, margin in ((LEAP, 4.0), (FAR, 1.9)):
        large = among & (pairs.deviations > least)
        back, on = (np.count_nonzero(large & side) for side in (pairs.back, ~pairs.back))
        if back - on > margin * np.sqrt(back + on):
            runs = _runs(pairs, large & pairs.back)
            as_short = pairs.length <= 2 * np.quantile(pairs.length[runs], 0.75) + 1
            found |= among & as_short & (large | (pairs.size > 0.7 * np.median(pairs.size[runs])))
    return found


def _runs(pairs: Excursions, among: Flags) -> Indices:
    """The most and shortest `among` the pairs that share no leap: the time between two runs looks like one too."""
    order = np.flatnonzero(among)[pairs.stop[among].argsort()]
    first, stop = pairs.first[order], pairs.stop[order]
    earlier, best = stop.searchsorted(first), [0]
    for before, length in zip(earlier.tolist(), (stop - first).tolist(), strict=True):
        best.append(max(best[-1], best[before] + 4 * LONGEST - length))
    chosen, count = [], len(first)
    while count:
        if best[count] > best[count - 1]:
            chosen.append(count - 1)
            count = earlier[count - 1]
        else:
            count -= 1
    return order[chosen[::-1]]


def _excursions(bars: Bars) -> Excursions:
    places, moves = _leaps(bars)
    scale = volatility_near(bars.close, places // 2)
    keep = np.abs(moves) > 0.6 * LEAP * scale
    places, moves, scale = places[keep], moves[keep], scale[keep]
    later = np.arange(len(places))[:, None] + np.arange(1, 4)
    exists, later = later < len(places), later.clip(max=len(places) - 1)
    size, scale = np.minimum(np.abs(moves[:, None]), np.abs(moves[later])), np.maximum(scale[:, None], scale[later])
    unlike = np.abs(np.abs(moves[:, None]) - np.abs(moves[later]))
    alike = exists & (unlike < np.minimum(5 * scale, 0.5 * size)) & (places[later] - places[:, None] <= 2 * LONGEST)
    one = np.flatnonzero(alike.any(axis=1))
    pair = one, alike[one].argmax(axis=1)
    back = moves[one] * moves[later[pair]] < 0
    return Excursions(places[one], places[later[pair]], size[pair], size[pair] / scale[pair], back)


def _leaps(bars: Bars) -> tuple[Indices, Values]:
    """The places that a large move leads to, in order, and those moves."""
    close, opens = bars.close, bars.field("open")
    least = max(LEAST_LEAP, 0.8 * LEAP * volatility(close)) if len(bars) > NEARBY // 2 else np.inf
    if opens is None:
        at = far_apart(close[1:], close[:-1], least) + 1
        return 2 * at + 1, np.log(close[at] / close[at - 1])
    opens = np.where(np.isnan(opens), close, opens) if np.isnan(opens).any() else opens
    gaps, bodies = far_apart(opens[1:], close[:-1], least) + 1, far_apart(close, opens, least)
    places = np.r_[2 * gaps, 2 * bodies + 1]
    moves = np.log(np.r_[opens[gaps] / close[gaps - 1], close[bodies] / opens[bodies]])
    return np.sort(places), moves[places.argsort()]


@np.errstate(all="ignore")
def without_false_bars(prices: Prices, suspects: Suspects) -> Prices:
    """`prices` with copied bars and bad prints marked stale, and the last good price in place of the latter."""
    copies, closes, opens = np.zeros((3, *prices.close.shape), bool)
    for bars in Bars.each(prices, suspects.copies & (not prices.trusts("stale"))):
        copies[bars.row(copied_bars(bars)), bars.asset] = True
    if copies.any():
        prices = _stale(_noted(prices, copies, "the price is only a copy of the one before", "stale"), copies)
    for bars in Bars.each(prices, suspects.prints & (not prices.trusts("prints"))):
        for flags, found in zip((closes, opens), bad_prints(bars), strict=True):
            flags[bars.row(found), bars.asset] = True
    printed = prices.tables()
    if closes.any():
        prices = _noted(prices, closes, "the price is a bad print, and gives way to the last good one", "prints")
        prices = _carried(_stale(prices, closes), closes)
    if opens.any():
        prices = _blanked(_noted(prices, opens, "the open is a bad print", "prints"), opens, "open", "high", "low")
    bad = closes | opens
    return with_printed(prices, printed, bad) if bad.any() else prices


def with_printed(prices: Prices, printed: Mapping[str, Table], where: Flags) -> Prices:
    """`prices`, keeping what the source `printed` for some bars. As multiples of the close, it survives rescaling."""
    kept = {
        f"printed_{name}": np.where(where, printed[name] / prices.close, prices.vendor.get(f"printed_{name}", np.nan))
        for name in QUOTES
        if name in printed
    }
    return replace(prices, vendor={**prices.vendor, **kept})


@once_for_each
def uncorrected(prices: Prices) -> Prices | None:
    """`prices` with their bad prints back in place and taking fills, or None if they had none.

    A bad print is known only by what follows it, so a gain that needs the correction needs hindsight.
    """
    if "printed_close" not in prices.vendor or not (bad := ~np.isnan(prices.vendor["printed_close"])).any():
        return None
    tables: dict[str, Any] = {
        name: np.where(bad, prices.vendor[f"printed_{name}"] * prices.close, table)
        for name, table in prices.tables().items()
        if f"printed_{name}" in prices.vendor
    }
    vendor = {role: table for role, table in prices.vendor.items() if not role.startswith("printed_")}
    if "plain_close" in vendor:
        vendor["plain_close"] = vendor["plain_close"] * tables["close"] / prices.close
    stale = None if prices.stale is None else np.where(bad, 0.0, prices.stale)
    return replace(prices, vendor=vendor, stale=stale, trusted=prices.trusted | {"prints"}, **tables)


@np.errstate(all="ignore")
def without_copied_opens(prices: Prices) -> Prices:
    """`prices` without the opens that only copy the close before a pause."""
    opens = np.zeros(prices.close.shape, bool)
    for bars in Bars.each(prices, prices.open is not None and not prices.trusts("stale")):
        opens[bars.row(copied_opens(bars)), bars.asset] = True
    if not opens.any():
        return prices
    return _blanked(_noted(prices, opens, "the open is only a copy of the close before", "stale"), opens, "open")


@once_for_each
def without_jumps(prices: Prices) -> Prices:
    """`prices` as if their jumps had not happened. Those bars fill at the close, as a jump may precede the open."""
    ratios = np.ones(prices.close.shape)
    for jump in prices.jumps:
        ratios[prices.time.searchsorted(jump.time), prices.symbols.index(jump.symbol)] = 1 / jump.ratio
    return replace(_blanked(with_splits(prices, ratios), ratios != 1, "open", "high", "low"), jumps=())


def _noted(prices: Prices, flags: Flags, finding: str, check: str) -> Prices:
    row, asset = divmod(int(flags.argmax()), flags.shape[1])
    assets = int(flags.any(axis=0).sum())
    whose = f" of {prices.symbols[asset]}" * (len(prices.symbols) > 1) + f" and {assets - 1} more" * (assets > 1)
    return prices.noted(
        f"On {counted(int(flags.sum()), 'bar')}{whose}, the first at {spoken(prices.time[row])}, {finding}. "
        f"Orders wait for the next real price. --trust {check} fills them there."
    )


def _stale(prices: Prices, flags: Flags) -> Prices:
    """A stale bar is marked at its close, since a copied open is older still."""
    stale = flags if prices.stale is None else flags | (prices.stale == 1)
    opens = None if prices.open is None else np.where(flags, prices.close, prices.open)
    return replace(prices, stale=stale.astype(float), open=opens)


def _carried(prices: Prices, bad: Flags) -> Prices:
    """`prices` with the `bad` bars, and the copies of them, flat at the last good close."""
    rows = np.arange(len(prices))[:, None]
    last_good, last_bad = (np.maximum.accumulate(np.where(flags, rows, 0)) for flags in (prices.fillable, bad))
    carried = (last_bad > last_good) & ~np.isnan(prices.close)
    close, vendor = np.take_along_axis(prices.close, last_good, axis=0), dict(prices.vendor)
    tables = {name: np.where(carried, close, table) for name, table in prices.tables().items() if name in QUOTES}
    if (plain := vendor.get("plain_close")) is not None:
        vendor["plain_close"] = np.where(carried, np.take_along_axis(plain, last_good, axis=0), plain)
    moved = {
        (prices.time[min(row + step, len(prices) - 1)], prices.symbols[asset])
        for row, asset in np.argwhere(carried)
        for step in (0, 1)
    }
    jumps = tuple(jump for jump in prices.jumps if (jump.time, jump.symbol) not in moved)
    return replace(prices, vendor=vendor, jumps=jumps, **tables)  # type: ignore[arg-type]


def _blanked(prices: Prices, flags: Flags, *fields: str) -> Prices:
    tables = {name: np.where(flags, np.nan, table) for name, table in prices.tables().items() if name in fields}
    return replace(prices, **tables)  # type: ignore[arg-type]
