"""The assets that some sources offer, and the symbols that they go by."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.core.errors import require
from compoundrl.data.listing import Listing, list_assets
from compoundrl.data.options import ReadOptions
from compoundrl.data.parts import series_paths
from compoundrl.data.prices import Prices
from compoundrl.data.roles import chosen_columns
from compoundrl.data.span import in_span, outside_span
from compoundrl.data.tables.load import is_path, load_sheet
from compoundrl.data.tables.sheet import listed
from compoundrl.data.tables.timeline import Timeline, read_timeline
from compoundrl.data.vocabulary import VALUE_NAMES

SUFFIXES = re.compile(r"(\.(csv|tsv|txt|dat|prn|xls[xmb]?|ods|parquet|pq|gz|bz2|xz|zst|zip))+$", re.I)


@dataclass(frozen=True)
class Offer:
    """One source's prices of one asset."""

    source: str
    named: bool
    """Whether the data or the caller states the symbol."""
    fresh: bool
    """False for `Prices`, whose splits and oddities were dealt with when they were read."""
    load: Callable[[], Prices]


def offers_by_symbol(
    sources: Sequence[tuple[str, Any]], options: ReadOptions, features: Sequence[str]
) -> dict[str, list[Offer]]:
    """What `sources`, each with the symbol that the caller gives it, offer of the assets and span that are wanted."""
    tables = [_table(source, options) for _, source in sources]
    _check_row_counts(tables)
    paths = _paths([source for _, source in sources], tables)
    stems = _stems(paths)
    keeps = [in_span(table.time, options) for table in tables]
    within = {paths.get(number, number) for number, keep in enumerate(keeps) if keep.any() or not len(keep)}
    offers: dict[str, list[Offer]] = defaultdict(list)
    for number, ((given, source), table, keep) in enumerate(zip(sources, tables, keeps, strict=True)):
        fresh = isinstance(table, Timeline)
        name = table.sheet.source if isinstance(table, Timeline) else "The table of prices"
        if paths.get(number, number) not in within:
            raise outside_span(table.time, name)
        if fresh and not keep.any():
            continue  # Other parts of its series lie within the span.
        listings = _listings(table, keep, options, features)
        require(not given or len(listings) == 1, f"The source for {given} holds {len(listings)} assets. Give it one.")
        stem, stated = (stems[number], False) if number in stems else _origin(source, number, len(sources))
        for listing in listings:
            symbol = "" if len(listings) == 1 and listing.symbol.lower() in VALUE_NAMES else listing.symbol
            named = bool(given) or stated or (bool(symbol) and (fresh or source.named))
            offers[given or symbol or stem].append(Offer(name, named, fresh, listing.load))
    return _selected(offers, options.symbols)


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


def _paths(sources: Sequence[Any], tables: Sequence[Prices | Timeline]) -> dict[int, Path]:
    """The path, without suffixes, of each source that is a file. The parts of one series share theirs."""
    paths = {
        number: Path(SUFFIXES.sub("", os.fsencode(Path(source).absolute()).decode(errors="replace")))
        for number, source in enumerate(sources)
        if is_path(source) and str(source) != "-"
    }
    series = series_paths({path: tables[number].time for number, path in paths.items()})
    return {number: series.get(path, path) for number, path in paths.items()}


def _stems(paths: Mapping[int, Path]) -> dict[int, str]:
    """The symbol of each file whose data names none: its name, after its folder's if that tells them apart."""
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


def _selected(offers: dict[str, list[Offer]], symbols: Sequence[str]) -> dict[str, list[Offer]]:
    picked: dict[str, list[Offer]] = {}
    for symbol in symbols:
        found = [symbol] if symbol in offers else [each for each in offers if each.casefold() == symbol.casefold()]
        require(found, f"--symbols names {symbol!r}, but there are only: {listed(list(offers), 30)}.")
        picked |= {each: offers[each] for each in found}
    return picked or offers
