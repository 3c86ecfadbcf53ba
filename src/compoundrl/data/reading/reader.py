"""Price files and DataFrames to `Prices`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from compoundrl.core.errors import require
from compoundrl.data.checks.asset import checked_asset
from compoundrl.data.checks.jumps import with_jumps
from compoundrl.data.checks.trading import tradable
from compoundrl.data.prices import Prices, counted
from compoundrl.data.reading.join import check_bar_lengths, joined
from compoundrl.data.reading.offers import Offer, offers_of
from compoundrl.data.reading.options import ReadOptions
from compoundrl.data.reading.resample import check_phases, resampled
from compoundrl.data.reading.roles import is_wanted
from compoundrl.data.reading.tables.sheet import listed
from compoundrl.settings.fields import sort_keywords


def read_prices(source: Any, *, features: Sequence[str] = (), **options: Any) -> Prices:
    """The prices in `source`, oldest first. Whatever cannot be read for certain raises `InputError`.

    Args:
        source: A path, "-" for standard input, an open file, a DataFrame, a Series or `Prices`; or several of
            those, as a list or as a dict by symbol, which are joined by time.
        features: The source's own columns that a study will use. They must exist and hold numbers.
        **options: The fields of `ReadOptions`, such as `symbols`, `start`, `end`, `bar` and `date_order`.
    """
    chosen = ReadOptions(**sort_keywords(options, ReadOptions)[0])
    features = features.split(",") if isinstance(features, str) else () if features is None else features
    features = [name for each in features if (name := str(each).strip())]
    sources = _sources(source)
    earlier = [each for _, each in sources if isinstance(each, Prices)]
    if len(earlier) == len(sources) == 1 and not sources[0][0] and not _selects(chosen):
        prices = earlier[0]
    else:
        assets = [_asset(offer, chosen) for offer in offers_of(sources, chosen, features)]
        prices = _joined(assets, chosen, several_sources=len(sources) > 1)
        frames = [each.copy(deep=False) for _, each in sources if isinstance(each, pd.DataFrame | pd.Series)]
        notes = dict.fromkeys((*(note for each in earlier for note in each.notes), *prices.notes))
        prices = replace(prices, notes=tuple(notes), shared=frames if len(prices.symbols) == 1 else None)
    if chosen.columns and len(earlier) == len(sources):
        prices = prices.noted("--columns was not applied, since the prices were read already. Give it to read_prices.")
    if trusted := frozenset(chosen.trust).union(*(each.trusted for each in earlier)) - prices.trusted:
        prices = replace(prices, trusted=prices.trusted | trusted)
    return _checked(prices, features)


def read_tradable(source: Any, *, features: Sequence[str] = (), **options: Any) -> Prices:
    """What `read_prices` reads, corrected for trading, or refused if no trader could have had it."""
    return tradable(read_prices(source, features=features, **options), features)


def _sources(source: Any) -> list[tuple[str, Any]]:
    """Each source, with the symbol that the caller gives it."""
    if isinstance(source, Mapping):
        sources = [(str(symbol), each) for symbol, each in source.items()]
    else:
        sources = [("", each) for each in (source if isinstance(source, list | tuple) else [source])]
    require(sources, "No prices were given. Give a file or a DataFrame.")
    return sources


def _selects(options: ReadOptions) -> bool:
    return bool(options.symbols) or any(value is not None for value in (options.start, options.end, options.bar))


def _asset(offer: Offer, options: ReadOptions) -> Prices:
    """One asset's prices, with its splits settled and its oddities noted."""
    prices = replace(offer.load(), symbols=(offer.symbol,), named=offer.named)
    return checked_asset(prices, options.splits, offer.source) if offer.fresh else prices


def _joined(assets: Sequence[Prices], options: ReadOptions, *, several_sources: bool) -> Prices:
    """The `assets` that have prices, in bars of the wanted length on one time axis."""
    empty = [asset.symbols[0] for asset in assets if not len(asset)]
    assets = [asset for asset in assets if len(asset)]
    require(
        assets and not (empty and options.symbols),
        f"{listed(empty)} has 0 rows with a price, and at least 2 are needed. Check the export.",
    )
    if options.bar is not None:
        check_phases(assets, options.bar)
        assets = [resampled(asset, options.bar) for asset in assets]
    elif several_sources and len(assets) > 1:
        check_bar_lengths(assets)
    prices = joined([with_jumps(asset) for asset in assets])
    return prices.noted(f"Assets without any price were left out: {listed(empty)}.") if empty else prices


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
