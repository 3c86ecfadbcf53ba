"""What each asset is: a share or a contract, its size, its lot, its margin, its currency and its own costs."""

import difflib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import pandas as pd

from compoundrl.core.errors import InputError, require
from compoundrl.data.prices import Prices, Table, spoken, stamps_of
from compoundrl.data.reading.clock import DAY, bar_length, spans
from compoundrl.data.reading.currencies import PEGS, currency_of
from compoundrl.data.reading.series import read_titled
from compoundrl.data.reading.sheet import listed
from compoundrl.data.reading.vocabulary import key
from compoundrl.settings.costs import Costs

ROLLS_PER_YEAR = 4.0
"""Most financial futures are quarterly."""
NAMES = {
    "symbol": "symbol ticker asset instrument contract market",
    "kind": "kind",
    "multiplier": "multiplier pointvalue pointsize",
    "lot": "lot lotsize",
    "currency": "currency ccy",
    "fee_bps": "feebps commissionbps",
    "spread_bps": "spreadbps",
    "rolls_per_year": "rollsperyear",
    "margin": "margin maintenancemargin",
    "borrow_rate": "borrowrate",
    "group": "group assetclass sector",
    "min_weight": "minweight",
    "max_weight": "maxweight",
}
"""What each column may be called, the best name first."""
RANGES = {
    "multiplier": (1e-12, 1e12, "the money that one point of the price is worth, above 0"),
    "lot": (0, 1e12, "the units that orders are a multiple of, or 0 for any fraction"),
    "fee_bps": (0, 9999, "0 to 9999 basis points"),
    "spread_bps": (0, 9999, "0 to 9999 basis points"),
    "rolls_per_year": (0, 366, "0 to 366"),
    "margin": (0, 1e12, "a share of the position up to 1, or money for each contract"),
    "borrow_rate": (-0.5, 10, "a fraction a year, such as 0.04 for 4%"),
    **dict.fromkeys(("min_weight", "max_weight"), (-100, 100, "a fraction of equity, such as 0.1")),
}
MONEY = re.compile(r"fee|cost|commis|spread|slippage|margin|multipl|contractsize|tickvalue|roll|borrow|weight|leverage")
"""A further column of numbers with such a name would be ignored at a price."""


@dataclass(frozen=True)
class Instrument:
    """One row of `--instruments`. None leaves a term to the prices and the account's options."""

    kind: Literal["cash", "future", "perpetual"] | None = None
    multiplier: float = 1.0
    lot: float | None = None
    currency: str = ""
    fee_bps: float | None = None
    spread_bps: float | None = None
    """From bid to ask, where the prices quote none. A trade pays half."""
    rolls_per_year: float | None = None
    """For a future whose prices show no rolls."""
    margin: float = 0.0
    """The equity that a position needs: up to 1 a share of its size, and above 1 money for each unit."""
    borrow_rate: float | None = None
    """What a short in this asset pays a year."""
    group: str = ""
    """For the limits on groups."""
    min_weight: float | None = None
    max_weight: float | None = None


def instruments_of(prices: Prices, costs: Costs) -> list[Instrument]:
    """Each asset's instrument, with its kind and lot settled. By default one with funding is a perpetual."""
    rows, known = read_instruments(costs.instruments), [symbol.casefold() for symbol in prices.symbols]
    # A table may serve many studies. But beside an asset without a row, a spare row may be its misspelt one.
    require(
        rows.keys() <= set(known) or rows.keys() >= set(known),
        f"--instruments names {listed(sorted(rows.keys() - set(known)))}, but the symbols are "
        f"{listed(list(prices.symbols))}. Correct or remove those rows, or give every symbol a row.",
    )
    funded = ~np.isnan(prices.events.get("funding", np.full((1, len(known)), np.nan))).all(axis=0)
    found = [
        _settled(rows.get(name, Instrument()), symbol, has_funding, costs)
        for name, symbol, has_funding in zip(known, prices.symbols, np.atleast_1d(funded), strict=True)
    ]
    if (below := prices.vendor.get("below_zero")) is not None:
        for bar, asset in np.argwhere((below < 0) & [one.kind != "future" for one in found]):
            raise InputError(
                f"{prices.symbols[asset]} is below zero at {spoken(prices.time[bar])}, as only a future can be. "
                "Correct that price, or give it the kind future in --instruments."
            )
    return found


@lru_cache(4)
def read_instruments(text: str | None) -> dict[str, Instrument]:
    """The rows of the table in `text`, by their symbols in lower case."""
    if not text:
        return {}
    rows: dict[str, Instrument] = {}
    for row in _terms_of(read_titled(text, "--instruments", NAMES)).to_dict("records"):
        stated = {name: cell for name, cell in row.items() if not pd.isna(cell) and cell != ""}
        if not (symbol := str(stated.pop("symbol", "")).strip()):
            require(not stated, "A row of --instruments has no symbol. Give it one.")
            continue
        require(symbol.casefold() not in rows, f"--instruments has two rows for {symbol}. Keep one.")
        terms: dict[str, Any] = {name: _term(name, cell, symbol) for name, cell in stated.items()}
        terms.setdefault("kind", "future" if terms.get("rolls_per_year") else None)
        rows[symbol.casefold()] = Instrument(**terms)
    return rows


def _terms_of(table: pd.DataFrame) -> pd.DataFrame:
    """The columns that are terms, by those names. Others only describe an asset, unless they seem to bear on money."""
    titles = {key(title): title for title in table}
    found = {term: [titles[name] for name in names.split() if name in titles] for term, names in NAMES.items()}
    used = {term: names[0] for term, names in found.items() if names}
    for title in (title for title in table if title not in [*used.values(), *found["symbol"]]):
        is_misspelt = difflib.get_close_matches(key(title), [key(term) for term in NAMES if term not in used], 1, 0.8)
        says_kind = "kind" not in used and table[title].astype(str).str.fullmatch("(?i)fut(ures?)?|perp(etual)?").any()
        require(
            not (is_misspelt or says_kind or (table[title].dtype == float and MONEY.search(key(title)))),
            f"--instruments has a column {title!r} that would not be used. Remove it, or call it one of "
            f"{', '.join(term for term in NAMES if term not in used)}.",
        )
    return pd.DataFrame({term: table[title] for term, title in used.items()})


def _term(name: str, cell: Any, symbol: str) -> Any:
    text = f"{cell:.15g}" if isinstance(cell, float) else str(cell).strip()
    if name == "group":
        return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    if name == "kind":
        value, is_sound, remedy = (
            text.lower(),
            text.lower() in ("cash", "future", "perpetual"),
            "cash, future or perpetual",
        )
    elif name == "currency":
        value = currency_of(text) or text.upper()
        is_sound, remedy = bool(re.fullmatch(r"[A-Z]{3,5}|\$", value)), "a code such as USD"
    else:
        least, most, remedy = RANGES[name]
        value = float(pd.to_numeric(cell, errors="coerce"))  # type: ignore[assignment]
        is_sound = least <= value <= most  # type: ignore[operator]
    require(is_sound, f"--instruments gives {symbol} the {name} {text!r}. Give {remedy}.")
    return value


def _settled(one: Instrument, symbol: str, has_funding: bool, costs: Costs) -> Instrument:
    kind = one.kind or ("perpetual" if has_funding else "cash")
    require(
        has_funding or kind != "perpetual",
        f"{symbol} is a perpetual, but its prices have no funding. Give --funding a file of the rates that longs paid, "
        "or add a column called funding.",
    )
    require(
        not has_funding or kind != "cash",
        f"{symbol} has funding, which only a perpetual pays, and --instruments calls it cash. Give it the kind "
        "perpetual; or leave out --funding, or give --columns funding=none.",
    )
    if costs.equity is None:
        require(one.margin <= 1, f"The margin of {symbol} is in money. Give --equity, or a share up to 1.")
        return replace(one, kind=kind, lot=0.0)
    lot = min(1.0 if costs.lot is None else costs.lot, 1.0) if kind == "future" else costs.lot or 0.0
    return replace(one, kind=kind, lot=lot if one.lot is None else one.lot)


# Which currency each asset and the account are in, and what the one is worth in the other at each close.
HUNDREDTHS = {code: whole for code, (whole, size) in PEGS.items() if size == 0.01}
"""The units in which some exchanges quote, each a hundredth of a currency."""
DOLLARS = ("USD", "CAD", "AUD", "NZD", "HKD", "SGD", "TWD")
DEALT = (*DOLLARS, *"EUR GBP JPY CHF SEK NOK DKK CNH PLN HUF CZK TRY ZAR MXN XAU XAG".split())  # noqa: SIM905
LONGEST_PAUSE = 7 * DAY
"""For how long a rate outlasts its own period, as over a week of holidays."""


def is_pair(symbol: str) -> bool:
    """Whether `symbol` names two currencies, as EURUSD, eur_usd and the names of such files do."""
    return bool(re.search("(?<![A-Z])({0})[-_/. ]?({0})".format("|".join(DEALT)), symbol.upper()))


def currencies_of(prices: Prices, instruments: Sequence[Instrument]) -> tuple[list[str], str]:
    """Each asset's currency, and the account's. Either is "" where nothing says which."""
    stated = [one.currency or own for one, own in zip(instruments, prices.currencies or [""] * len(instruments))]  # noqa: B905
    dollars = {code for code in (*stated, prices.currency) if code in DOLLARS} or {"USD"}
    if "$" in stated:
        require(len(dollars) == 1, "Some prices are in $, and there are several dollars. Give each its currency.")
        stated = [min(dollars) if code == "$" else code for code in stated]
    known = set(filter(None, stated))
    return stated, prices.currency or (known.pop() if len(known) == 1 else "")


def exchange_rates(prices: Prices, instruments: Sequence[Instrument], costs: Costs) -> Table:
    """A unit of each asset's currency in the account's at each close, or a single 1 where all are the account's."""
    stated, account = currencies_of(prices, instruments)
    foreign = {code for code in stated if code not in ("", account)}
    if not foreign:
        require(
            prices.fx is None or any(stated),
            "--fx was given, but nothing says which currency each asset is in. Add a column called currency to the "
            "prices or to --instruments.",
        )
        return np.ones((1, 1))
    if prices.fx is None and costs.equity is None and all(one.kind != "cash" for one in instruments):
        return np.ones((1, 1))  # as fractions of equity, contracts earn their own returns in any currency
    require(
        account,
        f"These assets are in {listed(sorted(foreign))}, and an account has one currency. Give it with --currency, "
        "and a file of exchange rates with --fx.",
    )
    unknown = [symbol for symbol, code in zip(prices.symbols, stated, strict=True) if not code]
    require(not unknown, f"Nothing says which currency {listed(unknown)} is in. Give each its own in --instruments.")
    rates, priced = np.ones(prices.close.shape), np.maximum.accumulate(~np.isnan(prices.close))
    for code in sorted(foreign):
        assets, whole = np.array(stated) == code, HUNDREDTHS.get(code, code)
        rate = 1.0 if whole == account else _as_of_each_close(prices, whole, account, priced[:, assets].any(axis=1))
        rates[:, assets] = rate * (1.0 if whole == code else 0.01)
    return rates


def _as_of_each_close(prices: Prices, code: str, account: str, needed: np.ndarray | np.bool_) -> Table:
    """The latest rate that each bar's close has seen. One that is `needed` must be recent."""
    rates = pd.Series() if prices.fx is None or code not in prices.fx else prices.fx[code].dropna()
    require(
        len(rates),
        f"Some assets are in {code} and the account is in {account}. Give --fx a file with a column {code}{account}.",
    )
    require(prices.dated, "Exchange rates are joined by time, but the prices have row numbers. Give them dates.")
    stamps, closes = stamps_of(rates.index), spans(prices.stamps)[1]
    if len(closes) > 1:  # no later than the next bar's stamp, however the last few bars are spaced
        closes[:-1] = np.minimum(closes[:-1], prices.stamps[1:] + DAY * (bar_length(prices.stamps) > DAY))
    known = np.maximum.accumulate(spans(stamps)[1])
    latest = (known.searchsorted(closes, "right") - 1).clip(min=0)
    age = closes - known[latest]
    if (missing := needed & ((age < -LONGEST_PAUSE) | (age > LONGEST_PAUSE + bar_length(stamps)))).any():
        raise InputError(
            f"--fx has no rate for {code} near {spoken(prices.time[missing.argmax()])}: its rates run from "
            f"{spoken(rates.index[0])} to {spoken(rates.index[-1])}. Add those that are missing, or choose a span with "
            "--start and --end."
        )
    return rates.to_numpy()[latest, None]
