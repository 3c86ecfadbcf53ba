"""Prices that only repeat an earlier one: a filled weekend, a fund that is valued now and then, a copied open."""

import numpy as np

from compoundrl.data.checks.series import SAMPLE, Bars, Flags, Indices, Values, trailing_mean, volatility

BLOCK = 256
"""Moves from which the chance of an unchanged price is measured. Each block judges the repeats in the next."""
MEMORY = 4
"""Blocks over which repeats are counted."""
LEAST_MOVES = 16
"""With fewer, nothing shows how a price moves when it does."""
NIL = 1e-3
"""A move of this share of the volatility is what rounding or rescaling leaves of a repeat."""
PAUSES = 20
"""The pauses over which opens are judged."""


def copied_bars(bars: Bars) -> Indices:
    """The bars that repeat the close before them, where the tick size cannot explain so many repeats."""
    close, usual = bars.close, volatility(bars.close)
    if len(bars) <= LEAST_MOVES:
        return np.empty(0, np.intp)
    nil = np.abs(np.diff(close)) <= (min(NIL * usual, 1e-5) if np.isfinite(usual) else 1e-7) * close[1:]
    nil |= len(bars) <= 4 * SAMPLE and _accruing(bars.moves)
    repeats = np.flatnonzero(nil) + 1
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
    close = bars.prices.traded_close[bars.rows, bars.asset]  # Rounded adjustments would hide a copy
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
