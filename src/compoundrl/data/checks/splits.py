"""Splits and changes of unit that prices were not adjusted for, and the large moves that are traded as real.

Each sign of a move is weighed by how likely it is under a split and under a real return, and the logs add up. Rates,
centres and widths are rounded from 1,620 splits and 6,170 real moves of US shares; docs/checks.md tests them.
"""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from fractions import Fraction

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from compoundrl.core.errors import InputError, require
from compoundrl.core.notes import Note
from compoundrl.data.checks.answers import Answer, answers_of
from compoundrl.data.checks.corrections import LARGE, LONGEST
from compoundrl.data.checks.series import NEARBY, Bars, far_apart, volatility, volatility_near
from compoundrl.data.events import rescaled, with_splits
from compoundrl.data.prices import Indices, Jump, Prices, Values, counted, spoken

SPLITS = (
    {2: 8e-5, 1.5: 4e-5}
    | dict.fromkeys((3, 4, 5, 10), 1.2e-5)
    | dict.fromkeys((2.5, 6, 7, 8, 9, 12, 15, 20, 25, 30, 40, 50), 1e-6)
    | dict.fromkeys((1 / old for old in (2, 3, 4, 5, 6, 8, 10, 15, 20)), 1e-5)
    | dict.fromkeys((1 / old for old in (1.5, 2.5, 7, 9, 12, 14, 16, 25, 30, 35, 40, 50, 60, 75, 80, 200)), 2e-6)
)
"""How often a day a share has each number of new shares for an old one."""
UNITS = dict.fromkeys((100, 1e3, 1e4, 1e-2, 1e-3, 1e-4), 1e-5)
ODD_UNITS, ODD_FROM = 1e-6, np.log(5)
"""The same for each unit of log ratio, as with a new currency, and the least such ratio."""
RATIOS, RATES = np.array([*(SPLITS | UNITS).items()]).T
SMALLEST = np.log(1.3)
ADJUSTED, BARE = 2.0, 1.5
"""The log odds against a split in prices that claim to be adjusted, and in closes alone, which mostly are."""
THIRD = 3.0
"""More still against 3 for 2 in closes alone. A fall by a third is the commonest crash, and ends as calmly."""
HOPELESS = -6.0
"""Log odds from the ratio alone that no other sign makes up for."""


SURE = 0.7
"""The log odds of a split at which one asset stops a run."""
ANSWERABLE = np.log(1.2)
"""The least move that an answer can mean, unless it states the ratio."""
SHOWN = 3
SPIKE = np.log(1.02)
"""The smallest move that is suspect when the next one undoes it."""
FAR, VERY_FAR = 8, 18
"""Multiples of the volatility, for a large move and for a spike."""


@np.errstate(all="ignore")
def with_answers(prices: Prices, splits: str, first: int = 0) -> Prices:
    """`prices` adjusted where `splits` says so, from row `first` on. Its unanswered doubts are its only jumps."""
    close = prices.close[:, 0]
    is_quiet = len(prices.symbols) == 1 and "=" not in splits and prices.stale is None and not prices.jumps
    if is_quiet and not np.isnan(close).any() and not len(far_apart(close[1:], close[:-1], SMALLEST)):
        return prices  # As for nearly every asset of a wide table
    replies = [each for bars in Bars.each(prices) for each in _replies(bars, splits, first)]
    if replies or prices.jumps:
        prices = replace(prices, jumps=tuple(jump for jump, reply in replies if reply == "stop"))
    adjusted = [jump for jump, reply in replies if reply not in ("stop", "accept")]
    return _adjusted(prices, adjusted) if adjusted else prices


def settled(prices: Prices, splits: str, first: int | np.intp = 0) -> Prices:
    """Prices to decide on, with the answers applied from row `first` on, or a refusal of the doubts that are left.

    A few recent bars cannot show that one of them follows a split. Beside the known ones they can.
    """
    found = with_answers(_adjusted_again(prices), splits, int(first))
    # A longer bar blurs a move within it, so the doubts of the source's own bars stand.
    blurred = [jump for jump in prices.jumps if jump.split and jump.time not in prices.time]
    blurred = [jump for jump in blurred if prices.time.searchsorted(jump.time) > first]
    refusal = unanswered(replace(found, jumps=(*found.jumps, *blurred)))
    require(not refusal, refusal)
    return found


def doubts(prices: Prices) -> list[Jump]:
    """The moves that need an answer. Many assets have more chances to look split, so one move must be sure."""
    found = [jump for jump in prices.jumps if jump.split]
    return found if any(jump.odds > SURE + np.log(len(prices.symbols)) / 2 for jump in found) else []


def unanswered(prices: Prices) -> str:
    """The refusal of all doubts at once, with the answers to paste, or nothing."""
    if not (found := doubts(prices)):
        return ""
    moves = "; ".join(
        f"{jump.symbol} moves to {jump.ratio:.3g} times its price at {spoken(jump.time)}, which looks like "
        f"{_terms(jump)} that it was not adjusted for"
        for jump in sorted(found, key=lambda jump: -jump.odds)[:SHOWN]
    )
    # A lone asset is named after its file, and the next file may have another name.
    named = prices.named or len(prices.symbols) > 1
    events = [
        (jump.symbol * (named and "," not in jump.symbol), spoken(jump.time).removeprefix("row ")) for jump in found
    ]
    adjust, accept = (
        shlex.quote(",".join(str(Answer(*event, reply)) for event in events)) for reply in ("adjust", "accept")
    )
    more = f"; and {counted(len(found) - SHOWN, 'more move')} like these" * (len(found) > SHOWN)
    if len(found) == 1:
        choice = f"Give --splits {adjust} to scale the earlier prices, or --splits {accept} if the move was real."
    else:
        choice = f"Give --splits {adjust} to scale the earlier prices, with accept in place of adjust for a real move."
    return f"{moves}{more}. {choice} --splits adjust or --splits accept answers all, and =3:2 states a ratio."


def require_matched(splits: str, assets: Sequence[Prices], symbols: Sequence[str]) -> None:
    """Refuse an answer that was mistyped. The single `assets` have had theirs applied, and are among the `symbols`."""
    for answer in (each for each in answers_of(splits) if not each.optional):
        require(
            any(map(answer.is_about, symbols)),
            f"--splits {answer} names no symbol of these prices, which has {', '.join(symbols[:30])}. Correct it.",
        )
        about = [bars for asset in assets for bars in Bars.each(asset, answer.is_about(asset.symbols[0]))]
        if not answer.time or (not answer.symbol and len(assets) < len(symbols)):
            continue
        spans = ((*_span(bars, answer), len(bars)) for bars in about)
        is_reached = any(stop > 1 and first < count for first, stop, count in spans)
        if is_reached and not any(_has_event(bars, answer) for bars in about):
            others = [f"{bars.symbol}@{bars.time(bar)}" for bars in about for bar in _large_moves(bars)]
            raise InputError(
                f"--splits {answer} matches no move: the price makes no such jump there. Give the first bar after the "
                f"move, or leave the answer out. Large moves: {', '.join(others[:10]) or 'none'}."
            )


def _replies(bars: Bars, splits: str, first: int) -> list[tuple[Jump, str]]:
    """Each move that looks like a split or that an answer names, as a split, with the reply that holds for it."""
    answers = [each for each in answers_of(splits) if each.is_about(bars.symbol)]
    rest = next((each for each in reversed(answers) if not each.time), Answer("", "", "stop"))
    named = {bar: each for each in answers if each.time for bar in _moves_named(bars, each).tolist()}
    at = np.array(sorted({*named, *(() if rest.reply == "accept" else _large_moves(bars).tolist())}), np.intp)
    if not len(at := at[bars.row(at) >= first]):
        return []
    ratios, odds = _weighed(bars, at)
    # Whoever asks for adjustment has said that the prices need it.
    odds = odds - _discounts(bars, ratios) if rest.reply == "stop" else odds
    replies = []
    for index in np.flatnonzero((odds > 0) | np.isin(at, list(named))):
        bar, answer = at[index], named.get(at[index], rest)
        ratio = ratios[index] if np.isnan(answer.ratio) else answer.ratio
        figures = map(float, (bars.close[bar] / bars.close[bar - 1], ratio, odds[index]))
        replies.append((Jump(bars.prices.time[bars.row(bar)], bars.symbol, *figures), answer.reply))
    return replies


def _span(bars: Bars, answer: Answer) -> tuple[int, int]:
    """The first of the bars that an answer's time means, and the one after the last. A date means its whole day."""
    when, time = answer.when, bars.prices.time[bars.rows]
    require(
        isinstance(when, int) != bars.prices.dated,
        f"--splits has {answer}, but these prices have {'dates' if bars.prices.dated else 'row numbers'}. Give one.",
    )
    if isinstance(when, int):
        return time.searchsorted(when), time.searchsorted(when, "right")
    start = pd.Timestamp(when)
    start = start.tz_convert(time.tz) if start.tz else start.tz_localize(time.tz)
    length = pd.Timedelta(seconds=1) if isinstance(when, datetime) else pd.Timedelta(days=1)
    first, stop = int(np.count_nonzero(time < start)), int(np.count_nonzero(time < start + length))
    is_within = first == stop > 0 and (start - time[first - 1]).total_seconds() < (bars.prices.bar_seconds or 0)
    return first - is_within, stop


def _moves_named(bars: Bars, answer: Answer) -> Indices:
    """The bar of the largest move at an answer's time, if it can mean that move. A stated split is not the user's."""
    first, stop = _span(bars, answer)
    at = np.arange(max(first, 1), stop)
    if not len(at) or not np.isnan(_stated(bars)[at]).all():
        return at[:0]
    bar = at[[np.abs(bars.moves[at - 1]).argmax()]]
    move = bars.moves[bar - 1]
    return bar[np.abs(move) > ANSWERABLE if np.isnan(answer.ratio) else np.abs(move + np.log(answer.ratio)) < abs(move)]


def _stated(bars: Bars) -> np.ndarray:
    splits = bars.prices.events.get("split")
    return np.full(len(bars), np.nan) if splits is None else splits[bars.rows, bars.asset]


def _has_event(bars: Bars, answer: Answer) -> bool:
    is_split = answer.reply != "accept" and not np.isnan(_stated(bars)[slice(*_span(bars, answer))]).all()
    return is_split or len(_moves_named(bars, answer)) > 0


def _adjusted(prices: Prices, splits: Sequence[Jump]) -> Prices:
    ratios = np.ones(prices.close.shape)
    for split in splits:
        ratios[prices.time.searchsorted(split.time), prices.symbols.index(split.symbol)] = split.split
        text = f"Prices before {spoken(split.time)} were adjusted for {_terms(split)}."
        prices = prices.noted(Note(text, kind="adjusted split"))
    return with_splits(prices, ratios)


@np.errstate(all="ignore")
def _adjusted_again(prices: Prices) -> Prices:
    """`prices` without the gaps of splits that were settled once, which a later file has brought back."""
    if "split" not in prices.events:
        return prices
    changes = np.log(prices.events["split"])
    moves = np.log(pd.DataFrame(prices.close).ffill()).diff().to_numpy()
    shown = (np.abs(changes) > ANSWERABLE) & (np.abs(moves + changes) < np.abs(moves) / 2)
    return rescaled(prices, np.where(shown, changes, 0)) if shown.any() else prices


def _terms(jump: Jump) -> str:
    ratio = jump.split or 1.0
    size = max(ratio, 1 / ratio)
    whole = Fraction(size).limit_denominator(10)
    new, old = (whole.as_integer_ratio() if abs(whole - size) < 1e-9 else (size, 1))[:: 1 if ratio > 1 else -1]
    return f"a {'change of unit or a ' * (size > 99)}split of {new:.6g} for {old:.6g}"


@np.errstate(all="ignore")
def with_jumps(prices: Prices) -> Prices:
    """One asset's prices, with its jumps from close to close listed and noted."""
    close = prices.close[:, 0]
    usual = volatility(close)
    large, spike = max(LARGE, FAR * usual), max(SPIKE, VERY_FAR * usual)
    bars = far_apart(close[1:], close[:-1], min(large, spike)) + 1
    if not len(bars) and not prices.jumps:
        return prices
    before, move, after = np.diff(np.log(close.take(bars + np.arange(-2, 2)[:, None], mode="clip")), axis=0)
    is_undone = np.minimum(np.abs(move + before), np.abs(move + after)) < 0.25 * np.abs(move)
    bars = bars[(np.abs(move) >= large) | is_undone]
    ratios = (close[bars] / close[bars - 1]).tolist()
    symbol, times = prices.symbols[0], prices.time
    found = {time: Jump(time, symbol, ratio) for time, ratio in zip(times[bars], ratios, strict=True)}
    splits = (jump for jump in prices.jumps if jump.split and jump.symbol == symbol)
    found |= {jump.time: jump for jump in splits if times[0] < jump.time <= times[-1]}
    jumps = tuple(found[time] for time in sorted(found))
    prices = replace(prices, jumps=jumps)
    if not jumps:
        return prices
    largest = max(jumps, key=lambda jump: abs(np.log(jump.ratio)))
    more = f" and {counted(len(jumps) - 1, 'smaller one')}" * (len(jumps) > 1)
    text = f"The jump of {largest.ratio - 1:+.0%} at {spoken(largest.time)}{more} may be a split or a bad print."
    # What a jump did to a run is told with the run. The largest leads a panel's.
    return prices.noted(Note(text, 1e-6 * np.log(largest.ratio), "jumps"))


def _large_moves(bars: Bars) -> Indices:
    """The bars after a large move that lasts, and for which the source states no split."""
    at = far_apart(bars.close[1:], bars.close[:-1], SMALLEST) + 1
    if len(at) and "split" in bars.prices.events:
        at = at[np.isnan(bars.prices.events["split"][bars.row(at), bars.asset])]
    lasting: list[int] = []
    for bar in at.tolist():
        move = bars.moves[bar - 1]
        recent = (each for each in lasting[:-4:-1] if bar - each <= LONGEST)
        undone = next((each for each in recent if abs(bars.moves[each - 1] + move) < min(abs(move) / 4, 0.3)), None)
        lasting = [*lasting, bar] if undone is None else [each for each in lasting if each != undone]
    return np.array(lasting, np.intp)


@np.errstate(all="ignore")
def _weighed(bars: Bars, at: Indices) -> tuple[Values, Values]:
    """The likeliest split at each of the bars `at`, as new shares for an old one, and its log odds if unadjusted."""
    close, opens, days = bars.close, bars.field("open"), 252 / bars.per_year
    move = np.log(close[at] / close[at - 1])
    gap = move * np.nan if opens is None else np.log(opens[at] / close[at - 1])
    gapped = np.abs(gap - move) < 0.75 * np.abs(gap)
    # A split falls between two days, so shorter bars are judged by a day's volatility.
    usual = volatility_near(close, at) / np.sqrt(min(days, 1))
    size = np.where(gapped, gap, move)
    width = np.maximum(np.nan_to_num(usual, posinf=0.02) * np.where(gapped, 0.55, 1.0), 0.003)
    errors = (size[:, None] + np.log(RATIOS)) / width[:, None]
    each = RATES * np.exp(_log_density(errors, 0, 1)) / width[:, None] * (np.abs(errors) < 6)
    odd = ODD_UNITS * (np.abs(size) > ODD_FROM)
    ratios = np.where(each.max(axis=1) > odd, RATIOS[each.argmax(axis=1)], np.exp(-size))
    # Real returns have the tail of Student's t with 3 degrees of freedom, but even the calmest share can fail.
    real = np.maximum(usual, 0.01) ** 3 / size**4 * np.where(gapped, 0.25, 0.5)
    odds = np.nan_to_num(np.log(max(days, 1) * (each.sum(axis=1) + odd) / real), nan=-np.inf)
    odds += HOPELESS * (~gapped & (np.abs(gap) > 1e-7))  # It traded all the way from its open
    for index in np.flatnonzero(odds > HOPELESS) if days < 2 else ():
        odds[index] += _signs(bars, at[index], np.log(ratios[index]), usual[index], max(round(1 / days), 1))
    return ratios, odds


def _discounts(bars: Bars, ratios: Values) -> Values:
    """What the chance that the source is adjusted takes off the log odds of splits by these `ratios`."""
    prices, close = bars.prices, bars.close
    named = bool(prices.read_from.keys() & {"adj_close", "returns"})
    bare = bars.field("open") is None and bars.field("volume") is None
    # Yahoo adjusts even its plain closes, and is known by their single precision.
    like_yahoo = np.allclose(close.astype(np.float32), close, 1e-10, 0) and (close != close.round(7)).mean() > 0.5
    claimed = named or like_yahoo or "split" in prices.vendor
    if not bare:
        return np.full(len(ratios), ADJUSTED * claimed)
    # Nothing contradicts adjusted closes alone, so a fall in them is believed. A steep rise would flatter.
    plain = prices.vendor.get("plain_close")
    believed = named and (plain is None or not np.array_equal(plain, prices.close, equal_nan=True))
    fall = np.inf if believed else BARE + ADJUSTED * claimed + THIRD * (ratios == 1.5)
    return np.select([(ratios > 1) & (ratios < 99), ratios < 0.4], [fall, BARE * claimed], BARE)


def _signs(bars: Bars, bar: int, shares: float, usual: float, day: int) -> float:
    """The log odds from the `day` rows after a move and from the next days. A split multiplies shares by e^`shares`."""
    start = bar - min(NEARBY, (bar - 1) // day) * day

    def over_before(values: Values, first: int, last: int, floor: float = 0.0, average: Callable = np.median) -> float:
        """The log of the level from `first` to `last` days after the move, over that before it."""
        after, before = _by_day(values[bar + first * day : bar + last * day], day), _by_day(values[start:bar], day)
        return np.log((average(after) + floor) / (average(before) + floor)) if len(after) and len(before) else np.nan

    # The days after a split are ordinary ones, so that their law has no heavy tail.
    calm = over_before(np.abs(np.r_[0, bars.moves]), 1, 6, usual / 4, np.mean)
    odds: list = [max(-(((calm - 0.15) / 0.45) ** 2) / 2 - 0.12 - _log_density(calm, 0.4, 0.55), HOPELESS / 2)]
    if (high := bars.field("high")) is not None and (low := bars.field("low")) is not None:
        extent = over_before(np.log(high / low), 0, 1, usual / 4)
        odds.append(_log_density(extent, 0.4, 0.5) - _log_density(extent, 1.0, 0.6))
    if (volume := bars.field("volume")) is not None:
        # A crash comes on a burst of volume. A split moves it for good by its ratio, unless the vendor has adjusted it.
        volumes = np.array([over_before(volume, 0, 1), over_before(volume, 5, NEARBY)])
        known, shifts = np.isfinite(volumes), np.array([[0], [shares]])
        wide = 1 if shares > 0 else 1.6  # Reverse splits and leaps are those of thinly traded shares
        split = _log_density(volumes, shifts + np.array([0.3, 0]), wide * np.array([0.7, 0.5]))[:, known].sum(axis=1)
        real = _log_density(volumes, [3 if shares > 0 else 4, 0.4], wide * np.array([0.85, 0.7]))[known].sum()
        odds.append(np.log(np.exp(split).mean()) - real)
    return float(np.nansum(odds))


def _by_day(values: Values, day: int) -> Values:
    """The known sums of each `day` rows, or of all where there are fewer, at a day's rate."""
    day_rows = min(day, max(len(values), 1))
    sums = values[: len(values) // day_rows * day_rows].reshape(-1, day_rows).sum(axis=1) * day / day_rows
    return sums[np.isfinite(sums)]


def _log_density(value: ArrayLike, centre: ArrayLike, width: ArrayLike) -> Values:
    """That of Student's t with 4 degrees of freedom, so that one wild sign decides nothing."""
    return np.log(np.divide(0.375, width)) - 2.5 * np.log1p(np.square(np.subtract(value, centre) / width) / 4)
