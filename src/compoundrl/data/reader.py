"""Price files and DataFrames to `Prices`."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from compoundrl.core.errors import InputError, require
from compoundrl.data.join import check_bar_lengths, joined
from compoundrl.data.jumps import with_jumps
from compoundrl.data.listing import Listing, list_assets
from compoundrl.data.options import ReadOptions
from compoundrl.data.prices import Prices, counted
from compoundrl.data.resample import check_phases, resampled
from compoundrl.data.roles import is_wanted
from compoundrl.data.span import in_span
from compoundrl.data.tables.load import is_path, load_sheet
from compoundrl.data.tables.sheet import listed

SUFFIXES = re.compile(r"(\.(csv|tsv|txt|dat|prn|xls[xmb]?|ods|parquet|pq|gz|bz2|xz|zst|zip))+$", re.I)


@dataclass(frozen=True)
class _Offer:
    """An asset that a source offers, under the symbol that it will have."""

    symbol: str
    named: bool
    source: int
    listing: Listing


def read_prices(source: Any, *, features: Sequence[str] = (), **options: Any) -> Prices:
    """The prices in `source`, oldest first. Whatever cannot be read for certain raises `InputError`.

    Args:
        source: A path, "-" for standard input, an open file, a DataFrame, a Series or `Prices`; or several of
            those, as a list or as a dict by symbol, which are joined by time.
        features: The source's own columns that a study will use. They must exist and hold numbers.
        **options: The fields of `ReadOptions`, such as `symbols`, `start`, `end`, `bar` and `date_order`.
    """
    chosen, features = _options(options), _names(features)
    sources = _sources(source)
    first = sources[0][1]
    if len(sources) == 1 and isinstance(first, Prices) and not sources[0][0] and not _selects(chosen):
        return _checked(first, features)
    offers = _selected(_offers(sources, chosen, features), chosen.symbols)
    assets = [replace(offer.listing.load(), symbols=(offer.symbol,), named=offer.named) for offer in offers]
    if chosen.bar is not None and len(assets) > 1:
        check_phases(assets, chosen.bar)
    assets = [_in_bars(asset, chosen) for asset in assets]
    priced = [asset for asset in assets if len(asset)]
    empty = [asset.symbols[0] for asset in assets if not len(asset)]
    if not priced or (empty and chosen.symbols):
        raise InputError(f"{listed(empty)} has 0 rows with a price, and at least 2 are needed. Check the export.")
    if len({offer.source for offer in offers}) > 1 and chosen.bar is None:
        check_bar_lengths(priced)
    prices = joined(priced)
    if empty:
        prices = prices.noted(f"Assets without any price were left out: {listed(empty)}.")
    earlier = [each for _, each in sources if isinstance(each, Prices)]
    shared = [each.copy(deep=False) for _, each in sources if isinstance(each, pd.DataFrame | pd.Series)]
    notes = dict.fromkeys((*(note for each in earlier for note in each.notes), *prices.notes))
    return _checked(replace(prices, notes=tuple(notes), shared=shared if len(priced) == 1 else None), features)


def _names(names: Any) -> tuple[str, ...]:
    """A list of names from a list, from text with commas, or from a dict by role."""
    if isinstance(names, Mapping):
        return tuple(f"{role}={name}" for role, name in names.items())
    parts = names.split(",") if isinstance(names, str) else () if names is None else map(str, names)
    return tuple(part.strip() for part in parts if part.strip())


def _options(given: dict[str, Any]) -> ReadOptions:
    known = [field.name for field in fields(ReadOptions)]
    unknown = [name for name in given if name not in known]
    require(not unknown, f"There is no reading option {listed(unknown)}. Choose from: {', '.join(known)}.")
    lists: dict[str, Any] = {name: _names(given.get(name)) for name in ("symbols", "columns")}
    return ReadOptions(**given | lists)


def _selects(options: ReadOptions) -> bool:
    return bool(options.symbols) or any(value is not None for value in (options.start, options.end, options.bar))


def _sources(source: Any) -> list[tuple[str, Any]]:
    """Each source, with the symbol that the caller gives it."""
    if isinstance(source, Mapping):
        sources = [(str(symbol), each) for symbol, each in source.items()]
    else:
        sources = [("", each) for each in (source if isinstance(source, list | tuple) else [source])]
    require(sources, "No prices were given. Give a file or a DataFrame.")
    return sources


def _offers(sources: list[tuple[str, Any]], options: ReadOptions, features: Sequence[str]) -> list[_Offer]:
    stems = [_stem(source, number if len(sources) > 1 else None) for number, (_, source) in enumerate(sources)]
    offers = []
    for number, (given, source) in enumerate(sources):
        listings = _listings(source, options, features)
        require(
            not given or len(listings) == 1,
            f"The source for {given} holds {len(listings)} assets. Give it one.",
        )
        stem, stated = stems[number]
        if stems.count(stems[number]) > 1 and is_path(source):
            stem = f"{Path(source).absolute().parent.name}/{stem}"
        for listing in listings:
            # Files of a date and a value often name that value alike.
            generic = len(listings) == 1 and listing.symbol.lower() in (
                "value",
                "rate",
                "index",
                "level",
                "0",
            )
            symbol = given or ("" if generic else listing.symbol)
            named = bool(symbol) and (bool(given) or not isinstance(source, Prices) or source.named)
            offers.append(_Offer(symbol or stem, named or stated, number, listing))
    return offers


def _stem(source: Any, number: int | None) -> tuple[str, bool]:
    """The symbol of a source whose data names none, and whether it was stated once, before `to_frame`."""
    if is_path(source) and str(source) != "-":
        return SUFFIXES.sub("", Path(source).name) or "asset", False
    if isinstance(source, pd.DataFrame) and (origin := source.attrs.get("compoundrl")):
        return origin["symbol"], origin["named"]
    return "asset" if number is None else f"asset{number + 1}", False


def _listings(source: Any, options: ReadOptions, features: Sequence[str]) -> list[Listing]:
    if isinstance(source, Prices):
        keep = in_span(source.time, options, "The table of prices")
        return [Listing(symbol, partial(_one_of, source, keep, index)) for index, symbol in enumerate(source.symbols)]
    if isinstance(source, pd.Series):
        source = source.to_frame("close" if source.name is None else source.name)
    return list_assets(load_sheet(source, options), options, features)


def _one_of(prices: Prices, keep: np.ndarray, asset: int) -> Prices:
    rows = keep & ~np.isnan(prices.close[:, asset])
    return replace(prices.taken(rows, slice(asset, asset + 1)), notes=(), counts={} if asset else prices.counts)


def _selected(offers: list[_Offer], symbols: Sequence[str]) -> list[_Offer]:
    if symbols:
        picked = []
        for symbol in dict.fromkeys(symbols):
            found = [offer for offer in offers if offer.symbol == symbol]
            found = found or [offer for offer in offers if offer.symbol.casefold() == symbol.casefold()]
            require(
                found,
                f"--symbols names {symbol!r}, but there are only: {listed([o.symbol for o in offers], 30)}.",
            )
            picked += found
        offers = picked
    twice = [symbol for symbol, count in Counter(offer.symbol for offer in offers).items() if count > 1]
    require(
        not twice,
        f"{listed(twice)} is given twice. Give each asset once; to join parts of one series, put them in "
        "one file, where headers and rows may repeat.",
    )
    return offers


def _in_bars(prices: Prices, options: ReadOptions) -> Prices:
    if not len(prices):
        return prices
    return with_jumps(prices if options.bar is None else resampled(prices, options.bar))


def _checked(prices: Prices, features: Sequence[str]) -> Prices:
    require(
        len(prices) >= 2,
        f"{listed(list(prices.symbols))} has {counted(len(prices), 'row')} with a price, and at least 2 are "
        "needed. Give a longer span.",
    )
    names = [*prices.columns, *prices.tables()]
    for feature in features:
        require(
            any(is_wanted(name, [feature]) for name in names),
            f"--features names {feature!r}, which is no column of these prices. Choose from: {listed(names, 30)}.",
        )
    return prices
