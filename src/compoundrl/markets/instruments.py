"""What each asset is: a share or a contract, its size, its lot, its margin and its own costs."""

import csv
import io
import math
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from typing import Literal

from compoundrl.core.errors import InputError, require
from compoundrl.settings.costs import Costs
from compoundrl.settings.fields import annotations, typed

RANGES = {
    "multiplier": (1e-12, 1e12, "the money that one point of the price is worth, above 0"),
    "lot": (0, 1e12, "the units that orders are a multiple of, or 0 for any fraction"),
    "fee_bps": (0, 9999, "0 to 9999 basis points"),
    "margin": (0, 1e12, "a share of the position up to 1, or money for each contract"),
    "borrow_rate": (-0.5, 10, "a fraction a year, such as 0.04 for 4%"),
}


@dataclass(frozen=True)
class Instrument:
    """One row of `--instruments`. None leaves a term to the account's options."""

    kind: Literal["cash", "future", "perpetual"] = "cash"
    multiplier: float = 1.0
    lot: float | None = None
    fee_bps: float | None = None
    margin: float = 0.0
    """The equity that a position needs: up to 1 a share of its size, and above 1 money for each unit."""
    borrow_rate: float | None = None
    """What a short in this asset pays a year."""


def instruments_of(symbols: tuple[str, ...], costs: Costs) -> list[Instrument]:
    """Each symbol's instrument, with its lot settled. A symbol without a row is a share."""
    rows, known = _rows(costs.instruments) if costs.instruments else {}, [symbol.casefold() for symbol in symbols]
    # A table may serve many studies. But beside an asset without a row, a spare row may be its misspelt one.
    require(
        rows.keys() <= set(known) or rows.keys() >= set(known),
        f"--instruments names {', '.join(sorted(rows.keys() - set(known)))}, but the symbols are "
        f"{', '.join(symbols)}. Correct or remove those rows, or give every symbol a row.",
    )
    return [_settled(rows.get(key, Instrument()), symbol, costs) for key, symbol in zip(known, symbols, strict=True)]


def _settled(instrument: Instrument, symbol: str, costs: Costs) -> Instrument:
    if costs.equity is None:
        require(instrument.margin <= 1, f"The margin of {symbol} is in money. Give --equity, or a share up to 1.")
        return replace(instrument, lot=0.0)
    lot = min(1.0 if costs.lot is None else costs.lot, 1.0) if instrument.kind == "future" else costs.lot or 0.0
    return instrument if instrument.lot is not None else replace(instrument, lot=lot)


@lru_cache(4)
def _rows(text: str) -> dict[str, Instrument]:
    require(max(map(len, text.splitlines())) < 10_000, "--instruments is no small table. Give a CSV file.")
    separator = max(",;\t", key=text.partition("\n")[0].count)
    header, *lines = ([cell.strip() for cell in line] for line in csv.reader(io.StringIO(text), delimiter=separator))
    names = [name.lower().replace(" ", "_").replace("-", "_") or "symbol" for name in header]
    terms = [field.name for field in fields(Instrument)]
    require("symbol" in names, f"--instruments has no column symbol. Give that, and any of {', '.join(terms)}.")
    for name in sorted(set(names) - {"symbol", "name", "currency", *terms}):
        raise InputError(f"--instruments has a column {name!r}. Remove it, or call it one of {', '.join(terms)}.")
    rows, currencies = {}, set()
    for number, line in enumerate(lines, 2):
        cells, place = (
            {name: cell for name, cell in zip(names, line, strict=False) if cell},
            f"Line {number} of --instruments",
        )
        if not cells:
            continue
        require(len(line) <= len(names), f"{place} has more cells than the header. Write numbers without commas.")
        require("symbol" in cells and cells["symbol"].casefold() not in rows, f"{place} needs a symbol of its own.")
        rows[cells["symbol"].casefold()] = Instrument(**{n: _term(n, cells[n], place) for n in terms if n in cells})  # type: ignore[arg-type]
        currencies |= {cells["currency"].upper()} if "currency" in cells else set()
    require(
        len(currencies) < 2,
        f"--instruments has the currencies {', '.join(sorted(currencies))}, and the books one. Convert the prices.",
    )
    return rows


def _term(name: str, cell: str, place: str) -> float | str:
    least, most, remedy = RANGES.get(name, (0, 0, "cash, future or perpetual"))
    try:
        value = typed(name, cell.lower(), annotations(Instrument)[name])
    except InputError:
        value = math.nan
    require(
        isinstance(value, str) or (value is not None and least <= value <= most),
        f"{place} has the {name} {cell!r}. Give {remedy}.",
    )
    return value
