"""A file of exchange rates, as the value of a unit of each currency in the account's."""

import re
from typing import TypeAlias

import numpy as np
import pandas as pd

from compoundrl.core.errors import InputError, require
from compoundrl.data.reading.bars import to_bars
from compoundrl.data.reading.currencies import CURRENCIES
from compoundrl.data.reading.listing import Listing
from compoundrl.data.reading.options import ReadOptions, Request
from compoundrl.data.reading.series import frame_of, side_tables, timeline
from compoundrl.data.reading.sheet import listed
from compoundrl.data.reading.vocabulary import VALUE_NAMES, key

Pairs: TypeAlias = dict[tuple[str, str], pd.Series]
"""The price of the first currency in the second, so that EUR, USD is about 1.1."""

PER_DOLLAR = {code: known["size"] for code, known in CURRENCIES.items() if "size" in known}
FRED: dict[str, str] = {known["fred"]: code for code, known in CURRENCIES.items() if "fred" in known}
CODE = "|".join(CURRENCIES)
SPELLINGS = (
    rf"\.[DM]\.(?P<quote>{CODE})\.(?P<base>{CODE})\.",  # the ECB's and the Bundesbank's keys: EXR.D.USD.EUR.SP00.A
    rf"^D?EX(?P<quote>{'|'.join(FRED)})(?P<base>{'|'.join(FRED)})$",
    rf"(?<![A-Z])(?P<quote>{CODE})[\W_]*PER[\W_1]*(?P<base>{CODE})(?![A-Z])",
    rf"(?<![A-Z])(?:FX)?(?P<base>{CODE})(?:[\W_2]*|[\W_]*(?:TO|IN)[\W_]*)(?P<quote>{CODE})(?![A-Z])",
    rf"^(?P<base>)(?P<quote>{CODE})=X$",  # Yahoo leaves out the dollar
)
SIDES = ("(base|from)(currency|ccy)?", "(quote|to|target)(currency|ccy)?")
"""The columns of a long table that gives a pair in two parts."""
NEAR, FAR, IMPOSSIBLE = np.log([3, 10, 30])
"""A reading is certain if it is near the rough size and its inverse is far from it."""
HOLIDAYS = pd.Timedelta(days=4)
"""How much older than one leg of a cross rate the other may be."""
UNKNOWN = "a base"


def read_fx(given: str, currency: str | None, options: ReadOptions) -> pd.DataFrame:
    """What a unit of each other currency was worth in `currency`, by time in UTC, from a path or a table's text."""
    if not currency:
        raise InputError("--fx needs the account's currency. Give it too, as in --currency EUR.")
    name = "--fx" if "\n" in given else given
    series, titles = _series(given, options)
    pairs = {pair: rates for label, rates in reversed(series.items()) if (pair := _pair(label, rates, name, currency))}
    bare = {label.upper(): rates for label, rates in series.items() if re.fullmatch(CODE, label.upper())}
    require(
        pairs or bare,
        f"{name} names no currencies, only {listed(list(series))}. Call each column by its pair: EURUSD is the "
        "price of 1 EUR in USD.",
    )
    pairs = (_directed(bare, currency, f"{name} {titles}", name) if bare else {}) | pairs
    for (base, quote), rates in pairs.items():
        require(
            not _distance(base, quote, rates) > IMPOSSIBLE,
            f"{name} says that 1 {base} is {rates.iloc[-1]:.6g} {quote}, which cannot be. Give the price of one unit, "
            f"and if it is that of 1 {quote}, call it {quote}{base}.",
        )
    values = _crossed(pairs, currency)
    require(
        values,
        f"{name} has no rate for the account's currency, {currency}. Add a pair that has it, or change --currency.",
    )
    return pd.DataFrame(values).sort_index().rename_axis(None)


def _series(given: str, options: ReadOptions) -> tuple[dict[str, pd.Series], str]:
    """The closes in the file by their names, and the text above them. Rates come in every layout that prices do."""
    found, titles = dict[str, pd.Series](), ""
    for file, line in side_tables(given, options):
        names = [column.name for column in line.sheet.columns]
        sides = [name for side in SIDES for name in names if re.fullmatch(side, key(name))]
        if len(sides) == 2:
            table = frame_of(line)
            line = timeline(table.select_dtypes(float).assign(symbol=table[sides[0]] + table[sides[1]]), ReadOptions())
        titles += line.sheet.titles
        listing = Listing(line, Request(returns="no"))
        for symbol in listing.symbols:
            if len(bars := to_bars(listing.rows(symbol), None)):
                label = file if symbol.lower() in VALUE_NAMES else symbol
                rates = pd.Series(bars.close[:, 0], bars.stamps.astype("M8[us]"))
                found[label] = pd.concat([found.get(label), rates]).groupby(level=0).last()
    return found, titles


def _pair(label: str, rates: pd.Series, name: str, currency: str) -> tuple[str, str] | None:
    any_other = rf"^(?P<base>[A-Z]{{3,5}})(?P<quote>{re.escape(currency)})$"
    found = next(filter(None, (re.search(spelling, label.upper()) for spelling in (*SPELLINGS, any_other))), None)
    if not found:
        return None
    base, quote = (FRED.get(code, code) for code in map(str, (found["base"] or "USD", found["quote"])))
    # Outside dealing rooms, USD/EUR is as often dollars for a euro.
    if "/" in found[0] and _leads(quote, base) and _distance(quote, base, rates) < _distance(base, quote, rates):
        raise _doubt(name, label, base, quote, rates)
    return base, quote


def _leads(code: str, other: str) -> bool:
    """Whether dealers put `code` first in its pair with `other`."""
    order = [*PER_DOLLAR, other]
    return code in order[: min(order.index(other), 8)]


def _doubt(name: str, label: str, first: str, second: str, rates: pd.Series) -> InputError:
    rate = f"{rates.iloc[-1]:.6g}"
    return InputError(
        f"{name}: the name {label} leaves open which way its rate is quoted. If 1 {first} is {rate} {second}, call it "
        f"{first}{second}. If 1 {second} is {rate} {first}, call it {second}{first}."
    )


def _distance(base: str, quote: str, rates: pd.Series) -> float:
    """How far the `rates` are from the pair's rough size, in logs. NaN where that is not known."""
    return abs(np.log(rates.median() * PER_DOLLAR.get(base, np.nan) / PER_DOLLAR.get(quote, np.nan)))


def _directed(bare: dict[str, pd.Series], currency: str, title: str, name: str) -> Pairs:
    """Columns that are called by one currency alone, as pairs. Where nothing settles their direction, this asks."""
    ones = [code for code, rates in bare.items() if (rates == 1).all()][:1]
    bare = {code: rates for code, rates in bare.items() if code not in ones}
    stated = re.search(rf"\b(?:PER (?:1 |ONE )?|1 (?=\w+ ?=))({CODE})O?\b", title.upper())
    is_ecb = "eurofxref" in title or (len(bare) >= 10 and "USD" in bare and not ones)
    if (base := stated[1] if stated else "EUR" * is_ecb) and base not in bare:
        return {(base, code): rates for code, rates in bare.items()}
    base = ones[0] if ones else UNKNOWN if currency in bare else currency
    anchor, divisor = (currency, bare[currency]) if base == UNKNOWN else (base, 1)
    # Whether a column is nearer its size as units for one of the base than as the value of a unit.
    likely, certain = {}, {}
    for code in (bare.keys() - {anchor}) & PER_DOLLAR.keys():
        units, value = (_distance(*pair, bare[code] / divisor) for pair in ((anchor, code), (code, anchor)))
        likely[code] = units < value
        if min(units, value) < NEAR and max(units, value) > FAR:
            certain[code] = likely[code]
    directions = set(certain.values())
    in_units = True in directions
    for code in (code for code in bare if code not in (anchor, *certain)):
        # Dealers quote EUR at 1.1 beside JPY at 150, so one column's direction need not be another's.
        as_dealt = in_units and not ones and _leads(code, anchor)
        if len(directions) != 1 or as_dealt or likely.get(code, in_units) != in_units:
            require(
                base != UNKNOWN,
                f"{name} does not say against which currency {listed(list(bare))} are quoted. Call each column by "
                "its pair: EURUSD is the price of 1 EUR in USD.",
            )
            raise _doubt(name, code, base, code, bare[code])
    return {(base, code) if certain.get(code, in_units) else (code, base): bare[code] for code in bare}


def _crossed(pairs: Pairs, currency: str) -> dict[str, pd.Series]:
    """The value of each currency that the `pairs` lead to from `currency`, by the fewest of them."""
    links = {(quote, base): 1 / rates for (base, quote), rates in pairs.items()} | pairs
    values: dict[str, pd.Series] = {}
    reached = [currency]
    for via in reached:
        for (code, quote), rates in links.items():
            if quote == via and code not in reached:
                leg = 1 if via == currency else values[via].reindex(rates.index, method="ffill", tolerance=HOLIDAYS)
                values[code] = (rates * leg).dropna()
                reached.append(code)
    return {code: rates for code, rates in values.items() if code != UNKNOWN}
