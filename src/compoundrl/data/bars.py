"""One asset's rows as bars: positive, adjusted, in order, and each time once."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.core.errors import InputError
from compoundrl.data.jumps import without_splits
from compoundrl.data.options import ReadOptions
from compoundrl.data.prices import Prices, counted, spoken
from compoundrl.data.quality import quality_notes
from compoundrl.data.roles import PRICES, Asset
from compoundrl.data.tables.sheet import Sheet
from compoundrl.data.vocabulary import ADJUSTED, folded, key

Series: TypeAlias = dict[str, NDArray[np.float64]]
RANGE = ("open", "high", "low")


@dataclass(frozen=True)
class Rows:
    """One asset's numbers as its source has them."""

    sheet: Sheet
    asset: Asset
    rows: NDArray[np.intp] | None
    """Their rows in the sheet; None for all."""
    time: pd.Index
    fields: Series
    own: Series
    wanted: list[str]
    """The user's columns that a study will use."""

    def row(self, index: int) -> int:
        """The sheet's row for an index into these arrays."""
        return int(index if self.rows is None else self.rows[index])

    def without(self, *roles: str) -> Self:
        """The same rows, lacking some fields."""
        return replace(self, fields={role: values for role, values in self.fields.items() if role not in roles})


def to_bars(rows: Rows, options: ReadOptions, beside_others: bool) -> Prices:
    """The prices in `rows`. With others beside it, an asset's empty cells are no fault of the row."""
    rows, notes = _usable_fields(rows)
    complete = _check_prices(rows)
    _check_short_rows(rows)
    prices = _priced(rows, (*rows.sheet.notes, *notes))
    places = None
    if not complete and (missing := np.isnan(prices.close[:, 0])).any():
        places = np.flatnonzero(~missing)
        prices = _note_missing(prices, missing, rows, beside_others).taken(places)
    stamps = prices.stamps
    if not (stamps[1:] > stamps[:-1]).all():
        prices = _in_order(prices, rows, np.arange(len(prices)) if places is None else places, options.ticks)
    if "adj_close" not in rows.fields:
        prices = without_splits(prices, options.splits, rows.sheet.source)
    return replace(prices, notes=prices.notes + quality_notes(prices))


def _usable_fields(rows: Rows) -> tuple[Rows, list[str]]:
    """`rows` without the fields that are empty, or zero throughout as a vendor's way to say so."""
    notes = []
    for role, values in rows.fields.items():
        if role in PRICES and role != "close" and not values[0] > 0 and not (np.abs(values) > 0).any():
            rows = rows.without(role)
            if not np.isnan(values).all():
                notes.append(f"The column {rows.sheet.title(rows.asset.fields[role])} is all 0, and was left out.")
    fields = rows.fields
    quoted = {"bid", "ask"} <= fields.keys()
    if "close" in fields and (quoted or "adj_close" in fields) and not fields["close"][0] > 0:
        rows = rows if (np.abs(fields["close"]) > 0).any() else rows.without("close")
    if "spread" in fields and (quoted or ((fields["spread"] < 0) | (fields["spread"] >= 0.2)).any()):
        rows = replace(rows.without("spread"), own=rows.own | ({} if quoted else {"spread": fields["spread"]}))
    if not quoted and any(key(name) == "spread" for name in rows.own):
        notes.append("The spread column is not charged, since its unit is unknown. Add half of it to --fee-bps.")
    if "adj_close" not in fields and (name := next(filter(_sounds_adjusted, rows.own), None)):
        notes.append(f"The column {name!r} was not used. If it holds adjusted closes, give --columns adj_close=NAME.")
    return (rows if quoted else rows.without("bid", "ask")), notes


def _sounds_adjusted(name: str) -> bool:
    return bool(re.search(ADJUSTED, folded(name).replace("_", " ")))


def _check_prices(rows: Rows) -> bool:
    """Refuse a price at or below zero, and anything infinite. Tells whether every price is there."""
    complete = bool(rows.fields.keys() & {"close", "adj_close", "bid"})
    for role, values in rows.fields.items():
        # Beside a close, a quote of 0 only says that there was none.
        floor = 0 if role in PRICES and not (role in ("bid", "ask") and "close" in rows.fields) else -np.inf
        if values.min() > floor and values.max() < np.inf:
            continue
        complete = False
        if (bad := (values <= floor) | np.isinf(values)).any():
            index = int(bad.argmax())
            cause = "is not finite" if np.isinf(values[index]) else "is a price at or below zero, which has no return"
            ignore = "" if role == "close" else f", or ignore the column with --columns {role}=none"
            raise rows.sheet.refusal(
                rows.row(index),
                rows.asset.fields[role],
                f"at {spoken(rows.time[index])} {cause}. Correct or empty the cell, choose a span without "
                f"it with --start and --end{ignore}.",
            )
    return complete


def _check_short_rows(rows: Rows) -> None:
    """Refuse a row with too few cells, unless those that it has make sense where they stand."""
    sheet, fields = rows.sheet, rows.fields
    if not len(sheet.short_rows) or "close" not in fields:
        return
    own = sheet.source_rows(np.arange(len(sheet)) if rows.rows is None else rows.rows)
    short = np.isin(own, sheet.short_rows) & ~np.isnan(fields["close"])
    wrong = np.zeros(len(short), bool)
    if {"high", "low"} <= fields.keys():
        wrong |= (fields["close"] > fields["high"]) | (fields["close"] < fields["low"])
    if "adj_close" in fields:
        wrong |= fields["adj_close"] > 10 * fields["close"]
    if (short & wrong).any():
        raise InputError(
            f"{sheet.place(rows.row(int((short & wrong).argmax())))} has fewer cells than the header has "
            "names, and its numbers do not fit their columns. Put in the missing cell."
        )


def _priced(rows: Rows, notes: tuple[str, ...]) -> Prices:
    """The fields that `Prices` has, from those that the source has."""
    fields, counts = dict(rows.fields), {}
    if "bid" in fields:
        bid, ask = (np.where(fields[side] > 0, fields[side], np.nan) for side in ("bid", "ask"))
        middle = (bid + ask) / 2
        fields.setdefault("close", middle)
        fields["spread"] = np.maximum(ask - bid, 0) / middle
        if crossed := int((bid > ask).sum()):
            counts["crossed_quotes"] = crossed
            notes += (f"{counted(crossed, 'quote')} with the bid above the ask taken to have no spread.",)
    elif "spread" in fields:
        notes += ("The column 'spread' was taken as a fraction of the price. --columns spread=none ignores it.",)
    if "adj_close" in fields:
        fields, note = _adjusted(fields)
        notes += (note,)
    if "close" not in fields:
        fields["close"] = np.full(len(rows.time), np.nan)
    kept = [role for role in (*RANGE, "close", "volume", "spread") if role in fields]
    kept = [role for role in kept if role != "volume" or fields[role][0] >= 0 or (fields[role] >= 0).any()]
    tables: dict[str, Any] = {role: fields[role][:, None] for role in kept}
    return Prices(
        time=rows.time.rename(None),
        symbols=(rows.asset.symbol,),
        named=bool(rows.asset.symbol),
        columns={name: values[:, None] for name, values in rows.own.items() if name not in kept},
        notes=notes,
        counts=counts,
        read_from={role: rows.sheet.title(rows.asset.fields[role]) for role in rows.fields},
        **tables,
    )


def _adjusted(fields: Series) -> tuple[Series, str]:
    """`fields` with the adjusted close as the close, and the rest of each bar to match."""
    adjusted = fields["adj_close"]
    result = {role: values for role, values in fields.items() if role not in RANGE} | {"close": adjusted}
    raw = {role: fields[role] for role in RANGE if role in fields}
    given = {role: fields[f"adj_{role}"] for role in RANGE if f"adj_{role}" in fields}
    note = "Adjusted closes were used"
    if "close" in fields:
        factor = adjusted / fields["close"]
        scaled = {role: values * factor for role, values in raw.items()}
        return result | scaled, note + (", with open, high and low scaled to match." if raw else ".")
    inside = {"high", "low"} <= raw.keys() and not ((adjusted > raw["high"]) | (adjusted < raw["low"])).any()
    if given or inside or not raw:
        return result | (given or raw), note + "."
    return result, note + ". Open, high and low were left out: without the plain close they cannot be scaled."


def _note_missing(prices: Prices, missing: NDArray[np.bool_], rows: Rows, beside_others: bool) -> Prices:
    if "adj_close" in rows.fields and "close" in rows.fields:
        unadjusted = missing & ~np.isnan(rows.fields["close"])
        if unadjusted.sum() > max(1, 0.1 * (~missing).sum()):
            raise rows.sheet.refusal(
                rows.row(int(unadjusted.argmax())),
                rows.asset.fields["adj_close"],
                f"is empty, as on {unadjusted.sum():,} rows that have a close, and adjusted and plain "
                "prices cannot be mixed. Give --columns adj_close=none, or choose a span with --start and "
                "--end.",
            )
    if beside_others:
        return prices
    count, first = int(missing.sum()), spoken(prices.time[missing].min())
    return prices.noted(f"{counted(count, 'row')} without a price left out, the first at {first}.", dropped_rows=count)


def _in_order(prices: Prices, rows: Rows, places: NDArray[np.intp], ticks: bool | None) -> Prices:
    """`prices` oldest first, with rows that repeat counted once. `places` are their indices in `rows`."""
    stamps = prices.stamps
    # Ticks that share a stamp keep their order, which in a newest-first file is from the bottom up.
    step = -1 if (stamps[1:] < stamps[:-1]).sum() > (stamps[1:] > stamps[:-1]).sum() else 1
    order = np.arange(len(stamps))[::step][np.argsort(stamps[::step], kind="stable")]
    prices = _note_disorder(prices, step)
    prices, places, stamps = prices.taken(order), places[order], stamps[order]
    later = np.flatnonzero(stamps[1:] == stamps[:-1]) + 1
    if not len(later):
        return prices
    ticks = _are_ticks(prices, later) if ticks is None else ticks
    own = prices.columns if ticks else {name: prices.columns[name] for name in rows.wanted if name in prices.columns}
    same = np.ones(len(later), bool)
    for table in (*prices.tables().values(), *own.values()):
        first, second = table[later - 1, 0], table[later, 0]
        same &= (first == second) | (np.isnan(first) & np.isnan(second))
    if not ticks and not same.all():
        raise _conflict(prices, rows, places, int(later[same.argmin()]))
    if same.any():
        note = f"{counted(int(same.sum()), 'row')} that only repeated another left out."
        prices = prices.noted(note, repeated_rows=int(same.sum())).taken(np.delete(np.arange(len(prices)), later[same]))
    if not same.all():
        prices = prices.noted(f"{counted(int((~same).sum()), 'tick')} had the time stamp of the one before.")
    return prices


def _note_disorder(prices: Prices, step: int) -> Prices:
    """A row out of order may have a mistyped date."""
    stamps = prices.stamps[::step]
    back = np.flatnonzero(stamps[1:] < stamps[:-1])
    if not len(back):
        return prices
    one, other = map(spoken, prices.time[::step][back[0] : back[0] + 2][::step])
    return prices.noted(
        f"Rows were out of order in {counted(len(back), 'place')} ({other} follows {one}), and were sorted."
    )


def _are_ticks(prices: Prices, later: NDArray[np.intp]) -> bool:
    """Whether the rows are intraday quotes or come at no steady pace, and those of one stamp are near."""
    if prices.open is not None or not prices.dated:
        return False
    gaps = prices.gaps
    gaps = gaps[gaps > 0]
    usual = np.median(gaps) if len(gaps) else 0
    hurried = usual < 60 or prices.spread is not None or (gaps % 60 != 0).mean() > 0.5
    near = np.median(np.abs(np.log(prices.close[later, 0] / prices.close[later - 1, 0]))) < 0.02
    return bool(usual < 6 * 3600 and hurried and near)


def _conflict(prices: Prices, rows: Rows, places: NDArray[np.intp], second: int) -> InputError:
    sheet, pair = rows.sheet, sorted((second - 1, second), key=lambda index: places[index])
    one, other = (rows.row(places[index]) for index in pair)
    closes = " and ".join(f"{prices.close[index, 0]:.10g}" for index in pair)
    return InputError(
        f"{sheet.place(one)} and {sheet.place(other).removeprefix(sheet.source + ', ')} are different bars "
        f"with one time, {spoken(prices.time[second])} (closes {closes}). Remove one. If they are different "
        "assets, give --columns symbol=NAME; if ticks, --ticks; if the clocks went back, --timezone."
    )
