"""The files that are parts of one series, such as a file a year, and the symbol that each series goes by."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from compoundrl.core.errors import InputError, require
from compoundrl.data.prices import spoken, stamps_of
from compoundrl.data.reading.assets.rows import Rows, end_to_end
from compoundrl.data.reading.offers import Offer
from compoundrl.data.reading.tables.sheet import listed
from compoundrl.data.reading.times.clock import DAY
from compoundrl.data.reading.times.timeline import Timeline
from compoundrl.data.reading.vocabulary import CONTRACT, PERIOD

FAR = 4
"""Deviations by which the price may move from one part to the next."""


def whole_series(offers: Sequence[Offer], choice: str | None) -> list[Offer]:
    """One offer for each series. `choice` is join or separate, for files that name no symbol."""
    loose = [each for each in offers if not each.named and isinstance(each.table, Timeline) and each.table.dated]
    symbols = {id(offer): offer.symbol for offer in offers}
    families = defaultdict(list)
    for offer in loose:
        families[_family(offer)].append(offer)
    if len(families) > 1 and (choice == "join" or _follow_on(loose)) and len(families) == len(loose):
        families = defaultdict(list, {"": loose})
    for name, parts in families.items():
        if len(parts) > 1 and (choice == "join" if choice else _are_parts(parts, alike=bool(name))):
            symbols |= {id(part): name or _family(parts[0]) or parts[0].symbol for part in parts}
    series = defaultdict(list)
    for offer in offers:
        series[symbols[id(offer)]].append(offer)
    return [parts[0] if len(parts) == 1 else _joined(symbol, parts) for symbol, parts in series.items()]


def _family(offer: Offer) -> str:
    """A file's name without the period that it covers, or its folder's if that is all that it says."""
    folder, _, stem = offer.symbol.rpartition("/")
    names = (
        re.sub(PERIOD, "", name).strip("-_. /")
        for name in (offer.symbol, folder or Path(offer.source.name).parent.name)
    )
    return next(filter(None, names), "") if stem else ""


def _in_order(parts: Sequence[Offer]) -> list[Offer]:
    return sorted(parts, key=lambda part: stamps_of(part.table.time).min())


def _follow_on(parts: Sequence[Offer]) -> bool:
    """Whether each begins within a holiday or a bar and a half of the end of the one before."""
    for first, second in pairwise(stamps_of(part.table.time) for part in _in_order(parts)):
        bar = (first.max() - first.min()) / max(len(first) - 1, 1)
        if not (-bar <= second.min() - first.max() <= 1.5 * bar + 5 * DAY and second.min() > first.min()):
            return False
    return True


def _is_contract(part: Offer) -> bool:
    """Whether a file is named for a month of delivery: by its code, or by one month while it covers several."""
    name, stamps = Path(part.source.name).name, stamps_of(part.table.time)
    months = re.findall(CONTRACT["month"], name, re.I)
    return bool(re.search(CONTRACT["code"], name) or (len(months) == 1 and stamps.max() - stamps.min() > 40 * DAY))


def _are_parts(parts: Sequence[Offer], alike: bool) -> bool:
    """Whether the prices go on from each file to the next, and agree where files overlap. `alike` are their names."""
    if all(map(_is_contract, parts)) or len({part.table.time.tz is None for part in parts}) > 1:
        return False
    parts = _in_order(parts)
    rows = [_rows(part) for part in parts]
    closes = [each.closes() for each in rows]
    if min(map(len, closes)) == 0:
        return alike
    whole = end_to_end(rows).closes()
    pace = np.median(np.diff(whole.index)) if len(whole) > 1 else DAY
    deviation = 1.25 * np.abs(np.diff(np.log(whole))).mean() if len(whole) > 1 else np.inf
    breaks = []
    for (_, before), (part, after) in pairwise(zip(parts, closes, strict=True)):
        shared = before.index.intersection(after.index)
        if after.index[0] <= before.index[-1]:
            agree = np.isclose(before[shared], after[shared], rtol=1e-6).mean() > 0.5 if len(shared) else False
            if not agree or after.index[0] == before.index[0]:
                return False
        elif abs(np.log(after.iloc[0] / before.iloc[-1])) > FAR * deviation * np.sqrt(
            max((after.index[0] - before.index[-1]) / pace * 5 / 7, 1)
        ):
            breaks.append(
                f"{before.iloc[-1]:g} at {spoken(before.index[-1])} to {after.iloc[0]:g} in {part.source.name}"
            )
    if len(breaks) > 0.1 * len(parts):
        raise InputError(
            f"{listed([part.source.name for part in parts], 3)} follow on in time, but the price leaps from "
            f"{breaks[0]}. Give --parts join if they are one series, or --parts separate if each is an asset."
        )
    return True


def _rows(part: Offer) -> Rows:
    rows = part.load()
    if not isinstance(rows, Rows):
        raise InputError(f"{part.symbol} is given twice. Give each asset once, or read its parts in one call.")
    return rows


def _joined(symbol: str, parts: Sequence[Offer]) -> Offer:
    def load() -> Rows:
        require(
            len({str(part.table.time.dtype.kind) + str(getattr(part.table.time, "tz", "")) for part in parts}) == 1,
            f"{symbol} is in {listed([part.source.name for part in parts], 3)}, and not all have dates or a time zone. "
            "Name the zone of those without one with --timezone.",
        )
        rows = end_to_end([_rows(part) for part in _in_order(parts)])
        return replace(rows, notes=(*rows.notes, f"{len(parts):,} files were joined as parts of one series."))

    return replace(parts[0], symbol=symbol, load=load)
