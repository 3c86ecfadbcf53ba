"""Price files and DataFrames to `Prices`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa

from compoundrl.core.errors import InputError, require
from compoundrl.data.checks.splits import require_matched, with_answers, with_jumps
from compoundrl.data.checks.trading import before_resampling, checked_asset, real_bars, tradable
from compoundrl.data.features import user_column
from compoundrl.data.funding import Funding, with_own_funding
from compoundrl.data.fx import read_fx
from compoundrl.data.prices import Prices, counted
from compoundrl.data.reading.alignment import Clocked, in_bars, intraday_sample, joined, on_one_clock
from compoundrl.data.reading.bars import Rows, to_bars
from compoundrl.data.reading.options import ReadOptions, Request
from compoundrl.data.reading.series import FeatureFile
from compoundrl.data.reading.sheet import listed
from compoundrl.data.reading.sources import Guard, Part, parts_of, sources_of, whole_series
from compoundrl.settings.fields import sort_keywords


def read_prices(source: Any, *, features: Sequence[str] = (), **options: Any) -> Prices:
    """The prices in `source`, oldest first. Whatever cannot be read for certain raises `InputError`.

    Args:
        source: A file, a folder, "-" for standard input, an open file, a pandas, Polars or Arrow table, or
            `Prices`; or several of those, as a list or as a dict by symbol, which are joined by time.
        features: The columns, of the source or of a feature file, that a study will use. They must hold numbers.
        **options: The fields of `ReadOptions`, such as `symbols`, `start`, `end`, `bar` and `date_order`.
    """
    return read_bars(source, 2, features=features, **options)


def read_bars(
    source: Any, fewest: int, /, *, features: Sequence[str] = (), studied: Sequence[str] = (), **options: Any
) -> Prices:
    """What `read_prices` reads, if it has the `fewest` bars. Those few show little, so a study gives its symbols."""
    reading = _Reading(source, options, fewest, features=features, studied=studied)
    chosen, [first, *others] = reading.options, reading.sources
    selects = chosen.chosen().keys() & {"symbols", "start", "end", "bar", "splits", "feature_file", "funding"}
    if isinstance(first.content, Prices) and not (others or first.given or selects):
        return reading.checked(first.content)
    prices = reading.prices(reading.series(nullcontext))
    pa.default_memory_pool().release_unused()  # or Arrow would keep the room of the whole file
    return prices


def read_tradable(source: Any, *, features: Sequence[str] = (), **options: Any) -> Prices:
    """What `read_prices` reads, corrected for trading, or refused if no trader could have had it."""
    prices = read_prices(source, features=features, **options)
    return tradable(prices, features or prices.features)


def read_each(source: Any, *, features: Sequence[str] = (), **options: Any) -> dict[str, Prices | InputError]:
    """Each symbol's prices on their own bars. A symbol or a file that is refused has its refusal in their place."""
    reading = _Reading(source, options, features=features)
    found: dict[str, Prices | InputError] = {}

    @contextmanager
    def guard(name: str) -> Iterator[None]:
        try:
            yield
        except InputError as refusal:
            found[name] = refusal

    for part in reading.series(guard):
        with guard(part.symbol):
            found[part.symbol] = reading.prices([part])
    return found


class _Reading:
    """One call's sources and options."""

    def __init__(self, source: Any, options: dict[str, Any], fewest: int = 2, **known: Any) -> None:
        self.fewest = fewest
        self.options = Request(**sort_keywords(options, ReadOptions)[0], **known)
        self.sources = sources_of(source, self.options)
        self.earlier = [each.content for each in self.sources if isinstance(each.content, Prices)]
        self.feature_files: list[FeatureFile] = []
        self.funding = Funding.read(self.options.funding, self.options) if self.options.funding else None
        self.symbols: list[str] = []
        self.currency = self.options.currency or next((each.currency for each in self.earlier if each.currency), None)
        earlier_fx = (each.fx for each in self.earlier if each.currency == self.currency and each.fx is not None)
        self.fx = read_fx(self.options.fx, self.currency, self.options) if self.options.fx else next(earlier_fx, None)

    def series(self, guard: Guard) -> list[Part]:
        """The series that `--symbols` names, in its order, or else all."""
        parts = whole_series(parts_of(self.sources, guard), self.options.parts)
        self.symbols = [part.symbol for part in parts]
        self.feature_files = [FeatureFile(*each, self.options, self.symbols) for each in self.options.series_files()]
        by_name = {part.symbol.casefold(): part for part in parts} | {part.symbol: part for part in parts}
        picked = {}
        for symbol in self.options.symbols:
            with guard(symbol):
                if not (part := by_name.get(symbol) or by_name.get(symbol.casefold())):
                    raise InputError(f"--symbols names {symbol!r}, but there are only: {listed(self.symbols, 30)}.")
                picked[part.symbol] = part
        parts = list(picked.values()) if self.options.symbols else parts
        if self.funding and parts:
            self.funding = self.funding.by_asset([part.symbol for part in parts], parts[0].named)
        return parts

    def prices(self, parts: Sequence[Part]) -> Prices:
        """The prices of `parts`, in bars of the wanted length on one time axis."""
        assets = [self._asset(part) for part in parts]
        empty = [asset.prices.symbols[0] for asset in assets if not len(asset.prices)]
        require(
            len(empty) < len(assets) and not (empty and self.options.symbols),
            f"{listed(empty)} has 0 rows with a price, and at least 2 are needed. Check the export.",
        )
        several = len({part.source for part in parts}) > 1
        assets = [asset for asset in assets if len(asset.prices)]
        require_matched(self.options.splits, [asset.prices for asset in assets], self.symbols)
        bars = on_one_clock(assets, self.options.bar, several_sources=several)
        refusals = [refusal for each in self.earlier for refusal in each.refusals]
        if self.options.bar:
            refusals += before_resampling([asset.prices for asset in assets], intraday_sample(assets))
        prices = joined([with_jumps(asset) for asset in bars])
        prices = prices.noted(f"Assets without any price were left out: {listed(empty)}.") if empty else prices
        notes = dict.fromkeys(note for each in (*self.earlier, prices) for note in each.notes)
        content = parts[0].source.content
        shared = content.copy(deep=False) if isinstance(content, pd.DataFrame | pd.Series) else None
        return self.checked(replace(prices, notes=tuple(notes), refusals=tuple(refusals), shared=shared))

    def _asset(self, part: Part) -> Clocked:
        """One asset's bars with their checks made and the side files joined."""
        found, options = part.load(), part.source.options
        prices = to_bars(found, options.ticks, "negative" in options.trust) if isinstance(found, Rows) else found
        prices = replace(prices, symbols=(part.symbol,), named=part.named)
        if len(prices):
            if isinstance(found, Rows):
                prices = checked_asset(prices, options.splits, part.source.name)
            elif options.splits != "stop":
                prices = with_answers(prices, options.splits)
            if options.bar and len(prices) > 1:
                trusting = replace(prices, trusted=prices.trusted.union(options.trust))
                prices = real_bars(trusting, partial(in_bars, bar=options.bar, at_end=options.at_end), options.at_end)
            for file in self.feature_files:
                prices = file.features(prices, options.at_end)
            if self.funding:
                prices = self.funding.paid(prices, options.at_end, whole=self.fewest > 1)
            elif isinstance(found, Rows):
                prices = with_own_funding(prices, part.source.name, options.at_end, whole=self.fewest > 1)
        return Clocked(prices, options.at_end, getattr(part.table, "ahead", None))

    def checked(self, prices: Prices) -> Prices:
        """`prices` with what the caller trusts and the exchange rates, if they are enough and have the features."""
        require(
            len(prices) >= self.fewest,
            f"{listed(list(prices.symbols))} has {counted(len(prices), 'row')} with a price, and at least 2 are "
            "needed. Give a longer span.",
        )
        for feature in self.options.features:
            user_column(prices, feature)  # which refuses one that they lack
        if self.options.columns and len(self.earlier) == len(self.sources):
            prices = prices.noted(
                "--columns was not applied, since the prices were read already. Give it to read_prices."
            )
        trusted = prices.trusted.union(self.options.trust, *(each.trusted for each in self.earlier))
        unchanged = (trusted, self.currency) == (prices.trusted, prices.currency) and self.fx is prices.fx
        return prices if unchanged else replace(prices, trusted=trusted, currency=self.currency, fx=self.fx)
