"""The files and frames that the caller gives, and the series that they hold from --start to --end.

A series may come in parts, from several files. Each is parsed only if it is asked for.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.core.errors import InputError, require
from compoundrl.data.prices import Prices, spoken, stamps_of
from compoundrl.data.reading.bars import CLOSES, Rows, end_to_end
from compoundrl.data.reading.clock import DAY, zone_called
from compoundrl.data.reading.columns import chosen_columns
from compoundrl.data.reading.files import is_path, zip_members
from compoundrl.data.reading.listing import Listing
from compoundrl.data.reading.options import ReadOptions, Request
from compoundrl.data.reading.sheet import listed
from compoundrl.data.reading.tables import load_sheet, stacked
from compoundrl.data.reading.times import Timeline, read_timeline
from compoundrl.data.reading.vocabulary import PATTERNS, VALUE_NAMES, bare
from compoundrl.storage.folder import path_of

Guard = Callable[[str], AbstractContextManager[object]]
"""Stands round the work on the file or symbol that it is given, and may set its refusal aside."""
FAR = 4
"""Deviations by which the price may move from one part to the next."""


@dataclass(frozen=True, eq=False)
class Source:
    """One file, frame or `Prices`."""

    content: Any
    name: str
    """For messages."""
    symbol: str
    """The caller's, or else the one that its data takes if it names none."""
    given: bool
    """Whether the caller states the symbol."""
    options: Request


def sources_of(source: Any, options: Request) -> list[Source]:
    """Each source in `source`, and each file in its folders."""
    pairs = source.items() if isinstance(source, Mapping) else [("", source)]
    contents = [(str(symbol), content) for symbol, each in pairs for content in _unfolded(each)]
    require(contents, "No prices were given. Give a file or a DataFrame.")
    paths = {n: bare(each) for n, (_, each) in enumerate(contents) if is_path(each) and str(each) != "-"}
    uses = Counter(path.name for path in set(paths.values()))
    side_files = [options.fx, options.funding, *(file for _, file in options.series_files())]
    sources, known = [], [name for file in side_files if file for name in names_of(file)]
    for number, (given, content) in enumerate(contents):
        symbol = "asset" if len(contents) == 1 else f"asset{number + 1}"
        if path := paths.get(number):
            symbol = f"{path.parent.name}/{path.name}" if uses[path.name] > 1 else path.name or symbol
        elif isinstance(content, pd.DataFrame) and (origin := content.attrs.get("compoundrl")):
            symbol, given = origin["symbol"], given or origin["symbol"] * origin["named"]
        names = [given or symbol, *(names_of(content) if path else ())]
        name = str(content) if path else "The table of prices" if isinstance(content, Prices) else names[0]
        sources.append(Source(content, name, names[0], bool(given), options.of(names)))
        known += names
    unknown = sorted(options.files_named() - set(known))
    require(
        not unknown, f"--timezone or --stamps names {listed(list(map(repr, unknown)))}, which is none of the files."
    )
    return sources


def names_of(path: Any) -> list[str]:
    """What an option may call a file."""
    return [str(path), Path(path).name, bare(path).name, str(Path(path).parent), bare(path).parent.name]


def _unfolded(source: Any) -> list[Any]:
    """`source`, or the tables in it if it is a list or a folder."""
    if isinstance(source, list | tuple):
        return [table for each in source for table in _unfolded(each)]
    if not is_path(source):
        return [source]
    if not os.path.isdir(path := path_of(source)):  # noqa: PTH112 (a Path raises on a name that is too long)
        tables = _tables(zip_members(path)) if path.suffix.lower() == ".zip" else []
        return tables if len(tables) > 1 else [source]
    files = [file for file in sorted(path.rglob("*")) if file.is_file()]
    tables = _tables({file.relative_to(path).as_posix(): file for file in files})
    require(tables, f"The folder {source} holds no CSV, JSON, Parquet, Feather or Excel file. Give one that does.")
    return _unfolded(tables)


def _tables(files: Mapping[str, Any]) -> list[Any]:
    """Those of the `files`, by name, that hold tables. Text beside CSV files is about them."""
    names = [
        name for name in files if re.search(PATTERNS["suffix"], name) and not re.search(PATTERNS["no_table"], name)
    ]
    has_csv = any(name.lower().endswith(".csv") for name in names)
    texts = [name for name in names if has_csv and name.lower().endswith(".txt")]
    return [files[name] for name in names if name not in texts or re.search(PATTERNS["event_table"], name[:-4])]


@dataclass(frozen=True, eq=False)
class Part:
    """One source's prices of one asset."""

    symbol: str
    named: bool
    """Whether the data or the caller states the symbol."""
    source: Source
    table: Timeline | Prices
    load: Callable[[], Rows | Prices]


def parts_of(sources: Sequence[Source], guard: Guard) -> list[Part]:
    """What `sources` hold of the span that is wanted."""
    tables = _timelines(sources, guard)
    keeps = {source: _in_span(table.time, source.options) for source, table in tables.items()}
    parts = []
    # Of a series in parts, some may lie outside the span.
    for source in [source for source in keeps if keeps[source].any()] or tables:
        table, keep = tables[source], keeps[source]
        with guard(source.name):
            require(
                keep.any(),
                f"{source.name} has 0 rows between --start and --end: it runs from {spoken(table.time.min())} to "
                f"{spoken(table.time.max())}. Choose a span within that.",
            )
            parts += _parts(source, table, keep)
    return parts


def _timelines(sources: Sequence[Source], guard: Guard) -> dict[Source, Timeline | Prices]:
    sheets, lines = {}, {}
    read = {source: source.content for source in sources if isinstance(source.content, Prices)}
    for source in (source for source in sources if source not in read):
        with guard(source.name):
            sheets[source] = load_sheet(source.content, source.options)
    for source, sheet in stacked(sheets, lambda source: (source.options, source.given)).items():
        with guard(source.name):
            lines[source] = read_timeline(sheet, chosen_columns(sheet, source.options.columns), source.options)
    timeless = {len(line.time): line.sheet.source for line in lines.values() if not line.columns}
    require(
        len(timeless) < 2,
        f"{listed([f'{source} ({rows:,} rows)' for rows, source in timeless.items()])} have no times and differ in "
        "length, so nothing says which rows belong together. Give each a column of times.",
    )
    # A zone in a header leaves the times as they are written, until they meet others that differ.
    if len({line.zone or getattr(line.time, "tz", None) for line in lines.values()} - {None}) > 1:
        lines = {source: line.in_own_zone() for source, line in lines.items()}
    tables = read | lines
    return {each: tables[each] for each in sources if each in tables}


def _parts(source: Source, table: Timeline | Prices, keep: NDArray[np.bool_]) -> list[Part]:
    loads: dict[str, Callable[[], Rows | Prices]]
    if isinstance(table, Timeline):
        listing = Listing(table := table.kept(keep), source.options)
        loads = {symbol: partial(listing.rows, symbol) for symbol in listing.symbols}
    else:
        loads = {symbol: partial(_one_of, table, keep, asset) for asset, symbol in enumerate(table.symbols)}
    require(
        not source.given or len(loads) == 1, f"The source for {source.symbol} holds {len(loads)} assets. Give it one."
    )
    if len(loads) == 1 and (source.given or next(iter(loads)).lower() in VALUE_NAMES):
        return [Part(source.symbol, source.given, source, table, *loads.values())]
    return [Part(symbol, getattr(table, "named", True), source, table, load) for symbol, load in loads.items()]


def _one_of(prices: Prices, keep: NDArray[np.bool_], asset: int) -> Prices:
    rows = keep & ~np.isnan(prices.close[:, asset])
    return replace(prices.taken(rows, slice(asset, asset + 1)), notes=(), counts={} if asset else prices.counts)


def _in_span(time: pd.Index, options: ReadOptions) -> NDArray[np.bool_]:
    """Which of the times lie from the start to the end, both included."""
    keep = np.ones(len(time), bool)
    if options.start is not None:
        keep &= time >= _bound(options.start, "--start", time, options.zone)
    if options.end is not None:
        keep &= time <= _bound(options.end, "--end", time, options.zone)
    return keep


def _bound(value: str, option: str, time: pd.Index, zone: str) -> pd.Timestamp | int:
    text = value.strip()
    if not isinstance(time, pd.DatetimeIndex):
        require(re.fullmatch(r"-?\d{1,18}", text), f"{option} is {text!r}, but the times are row numbers. Give one.")
        return int(text)
    with suppress(ValueError, KeyError):
        if re.fullmatch(r"\d{4}(-\d\d){0,2}|\d{8}", text):
            bound = pd.Period(text).to_timestamp(how=option.removeprefix("--"))
        else:
            bound = pd.to_datetime(text, format="ISO8601")
        if bound is not pd.NaT:
            return bound if time.tz and bound.tz else bound.tz_localize(time.tz and zone_called(zone or "UTC"))
    raise InputError(f"{option} is {text!r}, which is no time. Write it as 2020-01-31 or 2020-01-31T09:30.")


def whole_series(parts: Sequence[Part], choice: str | None) -> list[Part]:
    """The `parts` of each series as one. `choice` is join or separate, for files that name no symbol."""
    loose = [each for each in parts if not each.named and isinstance(each.table, Timeline) and each.table.dated]
    families = defaultdict(list)
    for part in _in_order(loose) if len(loose) > 1 else ():
        families[_family(part)].append(part)
    if len(families) == len(loose) and (choice == "join" or _follow_on(loose)):
        families = defaultdict(list, {"": _in_order(loose)})
    symbols: dict[Part, str] = {}
    for name, family in families.items():
        if len(family) > 1 and (choice == "join" if choice else _are_parts(family, alike=bool(name))):
            symbols |= dict.fromkeys(family, name or family[0].symbol)
    series = defaultdict(list)
    for part in parts:
        series[symbols.get(part, part.symbol)].append(part)
    return [
        replace(some[0], symbol=symbol, load=partial(_joined, some)) if some[1:] else some[0]
        for symbol, some in series.items()
    ]


def _family(part: Part) -> str:
    """A file's name without the period that it covers, or its folder's if that is all that it says."""
    return re.sub(PATTERNS["period"], "", part.symbol).strip("-_. /") or bare(part.source.name).parent.name


def _in_order(parts: Sequence[Part]) -> list[Part]:
    return sorted(parts, key=lambda part: stamps_of(part.table.time).min())


def _follow_on(parts: Sequence[Part]) -> bool:
    """Whether each begins within a holiday or a bar and a half of the end of the one before."""
    for first, second in pairwise(stamps_of(part.table.time) for part in _in_order(parts)):
        bar = (first.max() - first.min()) / max(len(first) - 1, 1)
        if not (first.min() < second.min() and first.max() <= second.min() <= first.max() + 1.5 * bar + 5 * DAY):
            return False
    return True


def _delivery(part: Part, alike: bool) -> str:
    """The contract that a file is named for: by its code, or by one month while it covers several."""
    name, first, last = Path(part.source.name).name, part.table.time.min(), part.table.time.max()
    for code in re.findall(PATTERNS["contract_code"], name):
        if not (alike and first.year == last.year and code.endswith(str(first.year))):  # SPX2021 is a year of the SPX
            return code
    months = re.findall(PATTERNS["contract_month"], name)
    return months[0] if len(months) == 1 and (last - first).days > 40 else ""


def _are_parts(parts: Sequence[Part], alike: bool) -> bool:
    """Whether the prices go on from each file to the next, and agree where files overlap. `alike` are their names."""
    are_contracts = len({_delivery(part, alike) for part in parts} - {""}) == len(parts)
    starts = {(part.table.time.tz is None, stamps_of(part.table.time).min()) for part in parts}
    if are_contracts or len(starts) < len(parts) or len({naive for naive, _ in starts}) > 1:
        return False
    rows = [_rows(part) for part in parts]
    closes = [each.series(*CLOSES[:3]) for each in rows]
    if min(map(len, closes)) == 0:
        return alike and _follow_on(parts)
    for pair, (before, after) in zip(pairwise(parts), pairwise(closes), strict=True):
        shared = before.index.intersection(after.index)
        if after.index[0] <= before.index[-1]:
            fits = len(shared) > 0 and np.isclose(before[shared], after[shared], rtol=1e-6).mean() > 0.5
        else:  # A period may be missing only where the names are dates.
            fits = _follow_on(pair) or str(after.index[-1].year) in pair[1].source.name
        if not fits:
            return False
    _check_seams(parts, end_to_end(rows), [each.index[0] for each in closes[1:]], alike)
    return True


def _check_seams(parts: Sequence[Part], rows: Rows, seams: list[pd.Timestamp], alike: bool) -> None:
    """Ask where the price leaps between files. If their names differ, the open must follow the close as on any day."""
    close = rows.series("close", *CLOSES[:3])
    first = close if alike else rows.series("open").reindex(close.index).fillna(close)
    pause = close.index.to_series().diff()
    moves = np.log(first / close.shift()).abs() / np.sqrt((pause / pause.median() * 5 / 7).clip(lower=1))
    usual = max(moves.drop(seams).mean(), 0.1 * np.log(close).diff().abs().mean())
    leaps = [seam for seam in seams if moves[seam] > FAR * usual * (1.25 if alike else 1)]
    if len(leaps) > 0.1 * len(parts):
        raise InputError(
            f"{listed([part.source.name for part in parts], 3)} follow on in time, but at {spoken(leaps[0])} the price "
            f"leaps from {close.shift()[leaps[0]]:g} to {first[leaps[0]]:g}. Give --parts join if they are one series, "
            "or --parts separate if each is an asset."
        )


def _rows(part: Part) -> Rows:
    if not isinstance(rows := part.load(), Rows):
        raise InputError(f"{part.symbol} is given twice. Give each asset once, or read its parts in one call.")
    return rows


def _joined(parts: Sequence[Part]) -> Rows:
    require(
        len({(part.table.dated, getattr(part.table.time, "tz", None)) for part in parts}) == 1,
        f"{listed([part.source.name for part in parts], 3)} hold one series, and not all have dates or a time zone. "
        "Name the zone of those without one with --timezone.",
    )
    rows = end_to_end([_rows(part) for part in _in_order(parts)])
    return rows.noted(f"{len(parts):,} files were joined as one series.")
