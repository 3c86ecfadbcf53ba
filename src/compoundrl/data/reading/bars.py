"""One asset's rows as bars: positive, adjusted, in order, and each time once."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compoundrl.core.errors import InputError
from compoundrl.data.checks.adjustments import RANGE, with_adjusted_close
from compoundrl.data.prices import Prices, counted, spoken
from compoundrl.data.reading.options import ReadOptions
from compoundrl.data.reading.ordering import in_order
from compoundrl.data.reading.rows import Rows
from compoundrl.data.reading.vocabulary import ADJUSTED, PRICES, folded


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
        prices = in_order(prices, rows, np.arange(len(prices)) if places is None else places, options.ticks)
    return prices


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
        rows = rows if quoted else replace(rows, vendor=rows.vendor | {"spread_points": fields["spread"]})
    if (
        "adj_close" not in fields
        and (name := next(filter(_sounds_adjusted, rows.own), None))
        and "factor" not in rows.vendor
    ):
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
    vendor = rows.vendor | ({"plain_close": fields["close"]} if {"close", "adj_close"} <= fields.keys() else {})
    if "adj_close" in fields:
        fields, note = with_adjusted_close(fields)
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
        vendor={role: values[:, None] for role, values in vendor.items()},
        notes=notes,
        counts=counts,
        read_from={role: rows.sheet.title(rows.asset.fields[role]) for role in rows.fields},
        **tables,
    )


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
