"""Moves that look like an unadjusted split or a bad print."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from compoundrl.core.errors import InputError
from compoundrl.data.prices import Jump, Prices, counted, spoken

TOLERANCE = 0.03
"""How near to a usual ratio a split's gap lies."""
LARGE = 1.4
"""Just below the smallest usual split, 3 to 2."""
SPIKE = 1.02
"""The smallest move that counts as a bad print when the next one undoes it."""
FAR, VERY_FAR = 6, 15
"""Multiples of the volatility, for a large move and for a spike."""
NEARBY = 100
ENOUGH = 8
"""Fewer returns than this show no volatility."""
CHUNK = 1 << 16


def _moves(after: NDArray[np.float64], before: NDArray[np.float64], least: float) -> NDArray[np.intp]:
    """Where one is at least `least` times the other. Chunks stay in the processor's cache."""
    found = [np.empty(0, np.intp)]
    for start in range(0, len(after), CHUNK):
        ratio = after[start : start + CHUNK] / before[start : start + CHUNK]
        if not (ratio.max() < least and ratio.min() > 1 / least):
            found.append(start + np.flatnonzero((ratio >= least) | (ratio <= 1 / least)))
    return np.concatenate(found)


def _volatility(close: NDArray[np.float64], first: int = 0, last: int | None = None) -> float:
    """The deviation of returns, from the mean size of all but the very largest."""
    close = close[max(first, 0) : last]
    step = len(close) // 10_000 + 1
    sizes = np.sort(np.abs(np.log(close[1::step]) - np.log(close[:-1:step])))
    return 1.25 * float(sizes[: -2 - len(sizes) // 100].mean()) if len(sizes) >= ENOUGH else np.inf


def _undone(move: NDArray, other: NDArray) -> NDArray[np.bool_]:
    return np.abs(move + other) < 0.25 * np.abs(move)


def _returns_into(close: NDArray[np.float64], bars: NDArray[np.intp]) -> NDArray[np.float64]:
    """The log return into each of `bars`, and 0 beyond the ends."""
    return np.log(close.take(bars, mode="clip")) - np.log(close.take(bars - 1, mode="clip"))


@np.errstate(all="ignore")
def with_jumps(prices: Prices) -> Prices:
    """One asset's prices, with its jumps from close to close listed and noted."""
    close = prices.close[:, 0]
    volatility = _volatility(close)
    large, spike = max(np.log(LARGE), FAR * volatility), max(np.log(SPIKE), VERY_FAR * volatility)
    bars = _moves(close[1:], close[:-1], np.exp(min(large, spike))) + 1
    before, move, after = (_returns_into(close, bars + shift) for shift in (-1, 0, 1))
    bars = bars[(np.abs(move) >= large) | _undone(move, after) | _undone(move, before)]
    ratios = (close[bars] / close[bars - 1]).tolist()
    jumps = tuple(Jump(time, prices.symbols[0], ratio) for time, ratio in zip(prices.time[bars], ratios, strict=True))
    prices = _note_stray_opens(replace(prices, jumps=jumps), min(large, spike))
    if not jumps:
        return prices
    shown = ", ".join(f"{jump.ratio - 1:+.0%} at {spoken(jump.time)}" for jump in jumps[:3])
    return prices.noted(
        f"{counted(len(jumps), 'jump')} in the close may be an unadjusted split or a bad print, and "
        f"{'is' if len(jumps) == 1 else 'are'} traded as real: {shown}{', ...' if len(jumps) > 3 else '.'}"
    )


def _note_stray_opens(prices: Prices, far: float) -> Prices:
    """Orders fill at opens, so a bad one makes or loses money even though the closes are right."""
    if prices.open is None:
        return prices
    opens, close = prices.open[:, 0], prices.close[:, 0]
    bars = _moves(opens[1:], close[:-1], np.exp(far)) + 1
    bars = bars[_undone(np.log(opens[bars] / close[bars - 1]), np.log(close[bars] / opens[bars]))]
    if not len(bars):
        return prices
    return prices.noted(
        f"The open lies far from the closes on both sides on {counted(len(bars), 'bar')}, the first at "
        f"{spoken(prices.time[bars[0]])}, and may be a bad print. --columns open=none fills at closes."
    )


@np.errstate(all="ignore")
def without_splits(prices: Prices, choice: str, source: str) -> Prices:
    """One asset's prices, once `choice` (stop, adjust or accept) is applied to its unadjusted splits."""
    if prices.open is None or "adj_close" in prices.read_from or choice == "accept":
        return prices
    if not (splits := _splits(prices.open[:, 0], prices.close[:, 0])):
        return prices
    factor = np.ones((len(prices), 1))
    for bar, ratio in splits:
        terms = "3 for 2" if ratio == 1.5 else "2 for 3" if ratio == 1 / 1.5 else ""
        terms = terms or (f"{ratio:.0f} for 1" if ratio > 1 else f"1 for {1 / ratio:.0f}")
        when = spoken(prices.time[bar])
        if choice == "stop":
            raise InputError(
                f"{source}: {prices.symbols[0] if prices.named else 'the price'} opens at {prices.open[bar, 0]:g} "
                f"at {when} after a close of {prices.close[bar - 1, 0]:g}, which looks like an unadjusted "
                f"split of {terms}. Give --splits adjust to scale the earlier prices, --splits accept to trade the "
                "gap as a real return, or a file with adjusted closes."
            )
        factor[:bar] *= ratio
        prices = prices.noted(f"Prices before {when} were adjusted for a split of {terms}.")
    tables = {name: table for name, table in prices.tables().items() if name != "spread"}
    scaled = {name: table * factor if name == "volume" else table / factor for name, table in tables.items()}
    return replace(prices, **scaled)  # type: ignore[arg-type]


def _splits(opens: NDArray[np.float64], close: NDArray[np.float64]) -> list[tuple[int, float]]:
    """The bars that open after a split, and how many new shares each gave for an old one."""
    bars = _moves(opens[1:], close[:-1], LARGE) + 1
    gap = np.log(opens[bars]) - np.log(close[bars - 1])
    size = np.exp(np.abs(gap))
    usual = np.where(size < 1.75, 1.5, np.round(size))
    near = np.minimum(np.abs(size / usual - 1), np.abs(usual / size - 1)) <= TOLERANCE
    others = (
        _returns_into(close, bars - 1),
        np.log(close[bars] / opens[bars]),
        _returns_into(close, bars + 1),
    )
    lone = ~np.any([_undone(gap, other) for other in others], axis=0)
    likely = near & lone & (np.abs(gap) > FAR * _volatility(close) / 2)
    return [
        (int(bar), float(ratio if move < 0 else 1 / ratio))
        for bar, move, ratio in zip(bars[likely], gap[likely], usual[likely], strict=True)
        if abs(move) > FAR * _volatility(close, bar - NEARBY, bar + NEARBY)
    ]
