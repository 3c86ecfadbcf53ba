"""What the longs of a perpetual paid in each bar, from an exchange's file or from a column of the prices."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from compoundrl.core.errors import InputError, require
from compoundrl.data.prices import Prices, counted, spoken, stamps_of
from compoundrl.data.reading.clock import DAY, HOUR, Stamps, are_dates, spans
from compoundrl.data.reading.numbers import unit_in_name
from compoundrl.data.reading.options import ReadOptions
from compoundrl.data.reading.series import frame_of, side_tables
from compoundrl.data.reading.sheet import listed
from compoundrl.data.reading.times import Timeline
from compoundrl.data.reading.vocabulary import VALUE_NAMES, key, role_of

RATES = ("relativefunding", "realizedrate", "realfunding", "interest1h", "funding", "interest8h", "费率")
"""Parts of the names of rates, the best first. Kraken's plain rate is money a contract, and OKX's is a forecast."""
NO_RATES = "timestamp|time$|interval|hours|period|next|predict|price"
SYMBOLS = "(info)?(symbol|ticker|contracts?|coin|market|pair|instid|instrument(id|name)?|asset|合约)"
QUOTED_FOR = {"24h|daily": DAY, r"(?<!\d)1h": HOUR, r"(?<!\d)8h": 8 * HOUR, "annual|apr$": 365 * DAY}
"""Names of rates that are for a period of their own, however often they are paid."""
FILLERS = r"perp(etual)?|swap|futures?|info|last|rates?|.*funding.*|\d+[hm]|pct|percent|fraction|bps"
"""The words of a name that do not say which market it is."""
USUAL = 8 * HOUR
"""Between payments, where too few show it."""
MOST_A_DAY, MOST_AT_ONCE = 0.025, 0.25
"""The standard 0.01% in eight hours is 3% a day if it is taken for a fraction. Exchanges cap a payment near 4%."""
MOST_MISSING = 0.005
"""The share of its payments that a file may lack, as after an exchange's outages."""
RECENT = 50
"""Bars that are enough to show their length."""


@dataclass(frozen=True)
class Funding:
    """A file's rates by the time of their payment, for each market that it names, or for none."""

    name: str
    markets: dict[str, pd.Series]

    @classmethod
    def read(cls, given: str, options: ReadOptions) -> Self:
        """From the path of a file or a folder, or a table's text."""
        name, parts = "--funding" if "\n" in given else given, defaultdict(list)
        for file, line in side_tables(given, options):
            for market, rates in _columns(line.in_own_zone(), file, name):
                parts[market].append(rates)
        require(parts, f"{name} has no rate. Give rows such as 2024-01-31 08:00,0.0001.")
        return cls(name, {market: pd.concat(each) for market, each in parts.items()})

    def by_asset(self, symbols: Sequence[str], named: bool) -> Self:
        """The same with the assets' `symbols` for its markets. Prices that are not `named` may be of any market."""
        if len(symbols) == len(self.markets) == 1 and (not named or "" in self.markets):
            return replace(self, markets={symbols[0]: next(iter(self.markets.values()))})
        require(
            "" not in self.markets,
            f"{self.name} does not say which of {listed(list(symbols))} its rates are for. Call their column by the "
            "asset's symbol, or add a column of symbols.",
        )
        likeness = np.array([[_likeness(symbol, market) for market in self.markets] for symbol in symbols])
        # Spot BTCUSDC beside the perpetual BTCUSDT is like its funding, but not the most like.
        likeness[likeness < likeness.max(axis=0, initial=0)] = 0
        found = {}
        for symbol, row in zip(symbols, likeness, strict=True):
            best = [market for market, score in zip(self.markets, row, strict=True) if 0 < score == row.max()]
            require(len(best) < 2, f"{self.name} has {listed(best)}, which may each be {symbol}. Keep one of them.")
            if best:
                found[symbol] = self.markets[best[0]]
        require(
            found,
            f"{self.name} has rates for {listed(list(self.markets))}, and the prices are of {listed(list(symbols))}. "
            "Name them alike.",
        )
        return replace(self, markets=found)

    def paid(self, prices: Prices, at_end: bool, whole: bool) -> Prices:
        """One asset's `prices` with the sum of the rates that fell due in each bar. See `_in_bars` for `whole`."""
        if (rates := self.markets.get(prices.symbols[0])) is None:
            own = with_own_funding(prices, "The prices", at_end, whole)
            note = f"{self.name} has no rates for it, so it pays no funding."
            return own if "funding" in own.events else own.noted(note)
        require(prices.dated, f"{self.name} is joined by time, but the prices have row numbers. Give them dates.")
        stamps = _on_the_hour(rates)
        by_day = are_dates(stamps) and (len(set(stamps)) > 1 or not rates.index.tz)
        if bool(rates.index.tz) != bool(prices.time.tz) and not (by_day or are_dates(prices.stamps)):
            require(
                prices.time.tz and not ((stamps - np.datetime64(0, "s")) % _pace(np.unique(stamps)).min()).any(),
                f"Of {self.name} and the prices, only one has a time zone. Name the other's with --timezone FILE=ZONE.",
            )
            prices = prices.noted(f"The times of {self.name} were taken as UTC. --timezone FILE=ZONE names another.")
        once = pd.DataFrame({"time": stamps + DAY * by_day, "rate": rates.to_numpy()}).drop_duplicates()
        for time in once["time"][once["time"].duplicated()]:
            raise InputError(f"{self.name} has two rates for {prices.symbols[0]} at {spoken(time)}. Keep one.")
        once = once.sort_values("time")
        stamps, paid, title = once["time"].to_numpy(), once["rate"].to_numpy(), str(rates.name)
        pace = _pace(stamps, DAY if by_day else USUAL)
        paid = paid * _share_paid(key(title), pace)
        return _in_bars(prices, stamps, paid, pace, f"{self.name}, column {title!r},", at_end, whole)


def with_own_funding(prices: Prices, source: str, at_end: bool, whole: bool) -> Prices:
    """One asset's `prices` once their column of funding, if any, has passed the checks of a file of it."""
    if "funding" not in prices.events or not prices.dated:
        return prices
    rates = prices.events["funding"][:, 0]
    stamps = spans(prices.stamps, at_end)[1][stated := ~np.isnan(rates)]
    if len(stamps) < 2 or len(prices) < 4 or (np.diff(stamps) <= np.timedelta64(0)).any():
        return prices
    title = prices.read_from.get("funding", "funding")
    return _in_bars(prices, stamps, rates[stated], _pace(stamps), f"{source}, column {title},", at_end, whole)


def with_last_payment(known: Prices, later: Prices, options: ReadOptions) -> Prices:
    """`known` prices with their last bar's funding read again, since `later` ones need not have that bar.

    The payment at its very end may not have been in the file of its own day.
    """
    if not options.funding or options.bar or "funding" not in known.events or later.stamps[-1] <= known.stamps[-1]:
        return known
    file = Funding.read(options.funding, options).by_asset(known.symbols, known.named)
    table = known.events["funding"].copy()
    start, end = (times[-1] for times in spans(known.stamps, options.at_end))
    for asset in np.flatnonzero(~np.isnan(known.close[-1]) & np.isin(known.symbols, list(file.markets))):
        recent = file.paid(known.taken(slice(-RECENT, None), [int(asset)]), options.at_end, whole=False)
        if not np.isnan(last := recent.events["funding"][-1, 0]):
            table[-1, asset] = last
            continue
        # A file that stops short of its own last bar's end holds a payment that the one before it lacked.
        stamps = _on_the_hour(file.markets[known.symbols[asset]])
        is_short = stamps.max() < later.stamps[-1] + (end - known.stamps[-1])
        require(
            are_dates(stamps) or not (start < stamps.min() <= end and is_short),
            f"{file.name} has only some of the payments of {spoken(known.time[-1])}, the journal's last bar, so one "
            "might be lost. Give a file that reaches back to that bar's start.",
        )
    return replace(known, events={**known.events, "funding": table})


def _on_the_hour(rates: pd.Series) -> Stamps:
    """Exchanges stamp a payment when it is booked, a moment off the hour at which it was due."""
    stamps = stamps_of(rates.index).astype("M8[us]")
    hours = stamps_of(pd.DatetimeIndex(stamps).round("h"))
    return np.where(abs(stamps - hours) <= np.timedelta64(2, "m"), hours, stamps)


def _columns(line: Timeline, file: str, name: str) -> Iterator[tuple[str, pd.Series]]:
    """Each market in one file, with its rates as fractions."""
    columns = [replace(each, name=f"{each.symbol} {each.name}".strip()) for each in line.sheet.columns]
    unused = [index for index, each in enumerate(columns) if re.search(NO_RATES, key(each.name))]
    table = frame_of(replace(line, sheet=replace(line.sheet, columns=tuple(columns)), columns=(*line.columns, *unused)))
    numbers = table.select_dtypes(float)
    if {"open", "high", "low", "close"} <= set(numbers) and not numbers[["high", "low", "close"]].any(axis=None):
        numbers = numbers[["open"]].set_axis(["funding"], axis=1)  # freqtrade keeps its rates as the opens of candles
    named = next(filter(None, ([each for each in numbers if word in key(each)] for word in RATES)), [])
    names = sorted((each for each in named if not _market(each)[0]), key=len)[:1] or named or list(numbers)
    require(
        names and not (len(names) > 1 and "close" in map(key, names)),
        f"{name} has no column of funding rates among its numbers: {listed(list(numbers)) or 'none'}. Call it funding.",
    )
    units = {each.name: unit_in_name(each) for each in columns}
    labels = [table[each] for each in table if each not in numbers and re.fullmatch(SYMBOLS, key(each))]
    for column in names:
        rates = numbers[column] * units.get(column, 1)
        is_ticker = column.isupper() and role_of(column)[0] == "" and key(column) not in VALUE_NAMES
        if labels:
            require(len(names) == 1, f"{name} has the rates {listed(names)}. Call the one that was paid funding.")
            groups = list(rates.groupby(labels[0].to_numpy()))
        elif len(names) > 1 or is_ticker or _market(column)[1]:
            groups = [(column, rates)]
        else:
            # The files of one market differ in their months.
            coin, quote = _market(file)
            groups = [(f"{coin}{quote.split()[0]}".upper() if quote else "", rates)]
        yield from ((market, each.dropna()) for market, each in groups if each.notna().any())


def _share_paid(title: str, pace: np.ndarray) -> np.ndarray | float:
    """How much of a rate with this `title` each payment is."""
    if "relative" in title:  # Kraken's is for an hour, though it had a row for every four until 2022
        return np.where(pace <= 4 * HOUR, pace / HOUR, 1)
    is_rate = any(word in title for word in (*RATES, "rate"))
    return next((pace / period for words, period in QUOTED_FOR.items() if is_rate and re.search(words, title)), 1)


def _market(name: str) -> tuple[str, str]:
    """The coin and the quote currency, if any, in a name such as BTC/USDT:USDT, PF_XBTUSD or BTC-PERPETUAL."""
    words = [word for word in re.split(r"^p[fi]_|\.p$|[\W_]+", name.lower()) if not re.fullmatch(FILLERS, word)]
    plain = " ".join(words).strip().replace("xbt", "btc").removesuffix("perp")
    found = re.search(r"(\w+?) ?(usd[tc]?)(?: \2)?\b(.*)", plain)
    return (found[1], found[2] + found[3]) if found else (key(plain), "")


def _likeness(symbol: str, market: str) -> int:
    ours, theirs = _market(symbol), _market(market)
    return (key(symbol) == key(market)) + (ours == theirs) + (ours[0] == theirs[0])


def _pace(stamps: Stamps, usual: np.timedelta64 = USUAL) -> np.ndarray:
    """The time that each payment is for. Exchanges change it, so the gaps on either side of each one tell."""
    gaps = pd.Series(np.diff(stamps) / HOUR)
    if gaps.nunique() < 2:
        return np.full(len(stamps), stamps[1] - stamps[0] if len(gaps) else usual)
    before, after = (side.shift().rolling(3, 1).quantile(0.5, "lower") for side in (gaps, gaps[::-1]))
    hours = np.fmin(gaps, np.fmax(before, after.sort_index())).to_numpy()
    return (np.r_[hours[0], hours] * 3600e6).round().astype("m8[us]")


def _in_bars(
    prices: Prices, stamps: Stamps, paid: np.ndarray, pace: np.ndarray, where: str, at_end: bool, whole: bool
) -> Prices:
    """`prices` with what was `paid` in each bar, 0 where nothing was due, and NaN where that is not known.

    The `whole` history of a study must have all of it. Later prices may reach beyond the payments, since a journal
    has those of its old bars, and refuses a new bar without any.
    """
    _check_rates(stamps, paid, pace, where)
    starts, ends = spans(prices.stamps, at_end)
    if len(prices) < 4 and starts[0] == ends[0]:  # too few rows to show how long a bar is
        return replace(prices, events={**prices.events, "funding": np.nan * prices.close})
    due = (stamps > starts[0]) & (stamps <= ends[-1])
    sums = np.bincount(np.searchsorted(ends, stamps[due]), paid[due], len(prices)).astype(float)
    # Rows of zeros between payments need not go on after the last one.
    step = np.maximum(pace, min(np.median(_pace(stamps[paid != 0])), USUAL)) if 0 < np.mean(paid != 0) < 0.5 else pace
    first, last = stamps[0] - step[0], stamps[-1] + step[-1]
    # The payment at the very end of the last bar may be yet to come, and so may all of a bar that is still running.
    now = np.datetime64("now")
    ended = np.r_[ends[:-1] >= last, last < (starts[-1] if whole else min(ends[-1], now))]
    unknown = starts < first
    for hole in np.flatnonzero(np.diff(stamps) > 1.5 * step[1:]):
        unknown |= (ends >= stamps[hole] + step[hole + 1]) & (starts < stamps[hole + 1] - step[hole + 1])
    # Nothing is held before the first bar's close.
    lacking = (unknown | ended) & (np.arange(len(prices)) > 0 if whole else True)
    holes = np.count_nonzero(np.diff(lacking.astype(int), prepend=0) > 0)
    missing = np.sum((ends - starts)[lacking]) + holes * np.median(step)
    few = missing <= MOST_MISSING * (stamps[-1] - stamps[0]) and not ended.any()
    if lacking.any() and (whole or few):
        span = f"{spoken(prices.time[lacking.argmax()])} to {spoken(prices.time[lacking][-1])}"
        lack = f"{where} lacks the funding of {prices.symbols[0]} on {counted(int(lacking.sum()), 'bar')}, from {span}."
        require(
            few,
            f"{lack} Add those payments, with 0 where none was due, or leave the bars out with --start, --end or "
            "--symbols.",
        )
        prices = prices.noted(lack)
    return replace(prices, events={**prices.events, "funding": np.where(lacking & ~few, np.nan, sums)[:, None]})


def _check_rates(stamps: Stamps, paid: np.ndarray, pace: np.ndarray, where: str) -> None:
    """Refuse what no exchange charges: percent or money taken for fractions, or one payment on many rows."""
    if "fraction" in where.rpartition(", column ")[2].lower() or not paid.any():
        return
    made = paid != 0
    daily = np.quantile(abs(paid[made]), 0.75) * made.sum() / max(pace.sum() / DAY, USUAL / DAY)
    worst = abs(paid).argmax()
    require(
        daily <= MOST_A_DAY and abs(paid[worst]) <= MOST_AT_ONCE * max(1, pace[worst] / DAY),
        f"{where} has rates of up to {paid[worst]:g}, at {spoken(pd.Timestamp(stamps[worst]))}, which as fractions "
        f"would cost {paid[worst]:.0%} of a position at once. Give the rate as a share of the position, as Kraken's "
        "relativeFundingRate is. If these are percent, or truly fractions, call the column 'funding (percent)' or "
        "'funding (fraction)'.",
    )
    # Were equal rates chance, some change would follow hard on another.
    waits = np.diff(stamps[1:][np.diff(paid) != 0])
    is_repeated = len(waits) >= 10 and made.mean() > 0.9 and max(4 * HOUR, 2 * pace.max()) <= waits.min() <= USUAL
    require(
        not is_repeated,
        f"{where} repeats each rate on the rows between two payments, so it would be paid many times over. Keep it "
        "on the row of its payment alone. If each row has its own share, call the column 'funding (fraction)'; if "
        "the asset is no perpetual, give --columns funding=none.",
    )
