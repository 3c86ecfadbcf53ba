"""The assets that some sources offer, and the symbols that they go by."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.core.errors import InputError, require
from compoundrl.data.prices import Prices
from compoundrl.data.reading.join import PARTS
from compoundrl.data.reading.listing import Listing, list_assets
from compoundrl.data.reading.options import ReadOptions
from compoundrl.data.reading.roles import chosen_columns
from compoundrl.data.reading.span import in_span
from compoundrl.data.reading.tables.load import is_path, load_sheet
from compoundrl.data.reading.tables.sheet import listed
from compoundrl.data.reading.tables.timeline import Timeline, read_timeline
from compoundrl.data.reading.vocabulary import VALUE_NAMES

SUFFIXES = re.compile(r"(\.(csv|tsv|txt|dat|prn|xls[xmb]?|ods|parquet|pq|gz|bz2|xz|zst|zip))+$", re.I)


@dataclass(frozen=True)
class Offer:
    """One source's prices of one asset."""

    symbol: str
    source: str
    named: bool
    """Whether the data or the caller states the symbol."""
    fresh: bool
    """False for `Prices`, whose splits and oddities were dealt with when they were read."""
    load: Callable[[], Prices]


def offers_of(sources: Sequence[tuple[str, Any]], options: ReadOptions, features: Sequence[str]) -> list[Offer]:
    """What `sources`, each with the symbol that the caller gives it, offer of the assets and span that are wanted."""
    tables = [_table(source, options) for _, source in sources]
    _check_row_counts(tables)
    stems, offers = _stems([source for _, source in sources]), []
    for number, ((given, source), table) in enumerate(zip(sources, tables, strict=True)):
        fresh = isinstance(table, Timeline)
        name = table.sheet.source if isinstance(table, Timeline) else "The table of prices"
        listings = _listings(table, in_span(table.time, options, name), options, features)
        require(not given or len(listings) == 1, f"The source for {given} holds {len(listings)} assets. Give it one.")
        stem, stated = (stems[number], False) if number in stems else _origin(source, number, len(sources))
        for listing in listings:
            symbol = "" if len(listings) == 1 and listing.symbol.lower() in VALUE_NAMES else listing.symbol
            named = bool(given) or stated or (bool(symbol) and (fresh or source.named))
            offers.append(Offer(given or symbol or stem, name, named, fresh, listing.load))
    offers = _selected(offers, options.symbols)
    twice = [symbol for symbol, count in Counter(offer.symbol for offer in offers).items() if count > 1]
    require(not twice, f"{listed(twice)} is given twice. Give each asset once. {PARTS}")
    return offers


def _table(source: Any, options: ReadOptions) -> Prices | Timeline:
    if isinstance(source, Prices):
        return source
    if isinstance(source, pd.Series):
        source = source.to_frame("close" if source.name is None else source.name)
    sheet = load_sheet(source, options)
    return read_timeline(sheet, chosen_columns(sheet, options.columns), options)


def _check_row_counts(tables: Sequence[Prices | Timeline]) -> None:
    timeless = {len(each.time): each.sheet.source for each in tables if isinstance(each, Timeline) and not each.columns}
    require(
        len(timeless) < 2,
        f"{listed([f'{source} ({rows:,} rows)' for rows, source in timeless.items()])} have no times and differ in "
        "length, so nothing says which rows belong together. Give each a column of times.",
    )


def _stems(sources: Sequence[Any]) -> dict[int, str]:
    """The symbol of each file whose data names none: its name, after its folder's if that tells them apart."""
    paths = {
        number: Path(SUFFIXES.sub("", os.fsencode(Path(source).absolute()).decode(errors="replace")))
        for number, source in enumerate(sources)
        if is_path(source) and str(source) != "-"
    }
    uses = Counter(path.name for path in set(paths.values()))
    return {
        number: f"{path.parent.name}/{path.name}" if uses[path.name] > 1 else path.name or "asset"
        for number, path in paths.items()
    }


def _origin(source: Any, number: int, count: int) -> tuple[str, bool]:
    """The symbol of any other source whose data names none, and whether it was stated once, before `to_frame`."""
    if isinstance(source, pd.DataFrame) and (origin := source.attrs.get("compoundrl")):
        return origin["symbol"], origin["named"]
    return "asset" if count == 1 else f"asset{number + 1}", False


def _listings(
    table: Prices | Timeline, keep: NDArray[np.bool_], options: ReadOptions, features: Sequence[str]
) -> list[Listing]:
    if isinstance(table, Timeline):
        return list_assets(table, keep, options, features)
    return [Listing(symbol, partial(_one_of, table, keep, asset)) for asset, symbol in enumerate(table.symbols)]


def _one_of(prices: Prices, keep: NDArray[np.bool_], asset: int) -> Prices:
    rows = keep & ~np.isnan(prices.close[:, asset])
    return replace(prices.taken(rows, slice(asset, asset + 1)), notes=(), counts={} if asset else prices.counts)


def _selected(offers: list[Offer], symbols: Sequence[str]) -> list[Offer]:
    picked = []
    for symbol in dict.fromkeys(symbols):
        found = [offer for offer in offers if offer.symbol == symbol]
        found = found or [offer for offer in offers if offer.symbol.casefold() == symbol.casefold()]
        if not found:
            known = listed([offer.symbol for offer in offers], 30)
            raise InputError(f"--symbols names {symbol!r}, but there are only: {known}.")
        picked += found
    return picked or offers
