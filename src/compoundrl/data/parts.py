"""One series that comes in several files, such as one for each month."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from compoundrl.core.errors import require
from compoundrl.data.join import check_bar_lengths, check_clocks, merged_notes, total_counts
from compoundrl.data.prices import FIELDS, Prices, Table, spoken, stamps_of
from compoundrl.data.tables.sheet import listed

DATE_IN_NAME = re.compile(r"[-_. ]*(?<!\d)(?:\d\d[-_.]){0,2}(?:19|20)\d\d(?:[-_.]?(?:[Qq]\d|\d\d)){0,2}(?!\d)")


def series_paths(times: Mapping[Path, pd.Index]) -> dict[Path, Path]:
    """For files whose paths differ only in dates and whose `times` follow on, the path without its dates."""
    alike: dict[Path, list[Path]] = defaultdict(list)
    for path in times:
        alike[Path(*(DATE_IN_NAME.sub("", part).strip("-_. ") for part in path.parts))].append(path)
    return {
        path: undated
        for undated, paths in alike.items()
        if len(paths) > 1 and _follow_on([times[path] for path in paths])
        for path in paths
    }


def _follow_on(times: Sequence[pd.Index]) -> bool:
    """Whether the spans overlap little, unlike those of futures with different expiries."""
    if not all(isinstance(time, pd.DatetimeIndex) for time in times):
        return False
    spans = sorted((stamps.min(), stamps.max()) for stamps in map(stamps_of, times))
    return all(2 * (end - after) < min(end - start, until - after) for (start, end), (after, until) in pairwise(spans))


def chained(parts: Sequence[Prices], symbol: str, *, resampling: bool) -> Prices:
    """The `parts` of one asset, end to end. Each has the name of its source for a symbol."""
    parts = [part for part in parts if len(part)] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    _check_alike(parts, symbol)
    if not resampling:
        check_bar_lengths(parts)
    parts = sorted(parts, key=lambda part: part.time[0])
    pieces, latest = [parts[0]], parts[0]
    for part in parts[1:]:
        shared = _shared_bars(latest, part, symbol)
        if shared < len(part):
            pieces.append(part[shared:])
            latest = part

    def table(name: str) -> Table:
        return np.concatenate([piece.tables().get(name, np.full_like(piece.close, np.nan)) for piece in pieces])

    own = [name for name in parts[0].columns if all(name in part.columns for part in parts)]
    note = f"Read as parts of one series: {listed([Path(part.symbols[0]).name for part in parts], 3)}."
    if "adj_close" in parts[0].read_from:
        note += " Their adjusted closes fit together only if all were exported on one day."
    return replace(
        parts[0],
        time=pieces[0].time.append([piece.time for piece in pieces[1:]]),
        columns={name: np.concatenate([piece.columns[name] for piece in pieces]) for name in own},
        notes=(note, *merged_notes(parts)),
        counts=total_counts(parts),
        **{name: table(name) for name in FIELDS if any(name in piece.tables() for piece in pieces)},  # type: ignore[arg-type]
    )


def _check_alike(parts: Sequence[Prices], symbol: str) -> None:
    check_clocks(parts)
    require(parts[0].dated, f"{symbol} is given twice, and has no dates to put its parts in order. Give it once.")
    for kind, test in (
        ("adjusted closes", lambda part: "adj_close" in part.read_from),
        ("a spread", lambda part: part.spread is not None),
    ):
        has = {test(part): part.symbols[0] for part in parts}
        require(
            len(has) == 1,
            f"{has.get(True)} has {kind} and {has.get(False)} has not, so they cannot be parts of one series, "
            f"{symbol}. Export them alike, or ignore a column with --columns ROLE=none.",
        )


def _shared_bars(earlier: Prices, later: Prices, symbol: str) -> int:
    """How many of the first bars of `later` are in `earlier` too. They must be the same there."""
    count = int(np.searchsorted(later.stamps, earlier.stamps[-1], "right"))
    first = int(np.searchsorted(earlier.stamps, later.stamps[0]))
    before, again = earlier[first : first + count], later[:count]
    require(
        np.array_equal(before.stamps, again.stamps) and np.allclose(before.close, again.close, rtol=1e-6, atol=0),
        f"{symbol} is given twice: {earlier.symbols[0]} and {later.symbols[0]} overlap from {spoken(later.time[0])} "
        "with different bars. Cut the overlap from one if they are parts of one series, or else give them different "
        "symbols, or file names that differ in more than a date.",
    )
    return count
