"""An account's holdings and cash, as its owner types them or a broker exports them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.core.errors import InputError, require
from compoundrl.data.brokers import LARGEST
from compoundrl.data.brokers.assets import Currencies, Symbols
from compoundrl.data.brokers.options import BrokerOptions
from compoundrl.data.brokers.tables import (
    CASH_CODES,
    SIGNS,
    UNPAID,
    BrokerTable,
    Row,
    code_of,
    counted_once,
    is_word,
    meaning,
    of_one_account,
    read_tables,
)
from compoundrl.data.prices import Prices
from compoundrl.data.reading.currencies import CURRENCIES, Money, fixed_rate
from compoundrl.data.reading.sheet import is_value, listed, quoted

STALE = 0.05
"""How far a row's value may be from its units times its price, which may be of another moment."""


@dataclass(frozen=True)
class Positions:
    """An account as far as a study's assets go."""

    units: NDArray[np.float64]
    cash: float | None
    """In the account's currency. None if the source does not say."""
    others: list[str]
    """The symbols held that are not the study's."""
    notes: list[str]

    def tradable(self, cash: float | None) -> tuple[float, list[str]]:
        """The cash that orders may count on, which is any that is given, and all notes."""
        if (cash := self.cash if cash is None else cash) is None:
            raise InputError("The account's cash is not known, and orders must be paid for. Give --cash, even if 0.")
        require(abs(cash) <= LARGEST, f"--cash is {cash}. Give the account's cash, in money.")
        others = f"These are not in the study, and are left alone and out of equity: {', '.join(self.others)}."
        return float(cash), [*self.notes, others] if self.others else list(self.notes)


def typed_positions(given: Any, symbols: Sequence[str], named: bool) -> Positions:
    """From units as a mapping by symbol, text such as "SPY=30,TLT=100", or for one asset a number."""
    refusal = f"--units is {given!r}. Give what you hold of each asset, such as {symbols[0]}=30."
    if isinstance(given, str) and "=" in given:
        pairs = [part.rpartition("=")[::2] for part in given.split(",")]
    elif isinstance(given, Mapping | pd.Series):
        pairs = list(given.items())
    else:
        require(len(symbols) == 1 or str(given) == "0", refusal)
        pairs = [(symbols[0], given)]
    try:
        held = [(str(symbol).strip(), float(units)) for symbol, units in pairs]
    except (TypeError, ValueError):
        raise InputError(refusal) from None
    require(all(symbol and abs(units) <= LARGEST for symbol, units in held), refusal)
    found = Symbols(symbols)
    units, others = _added(((name, found.exact(name), units) for name, units in held), symbols, named)
    return Positions(units, None, others, [])


def read_account(
    source: Any,
    prices: Prices,
    options: BrokerOptions | None = None,
    *,
    cash: float | None = None,
    multipliers: NDArray | None = None,
) -> Positions:
    """From a broker's export of positions. Any `cash` that is given stands in place of the file's.

    `multipliers` are the study's, for a file that states none.
    """
    options = options or BrokerOptions()
    tables, notes = read_tables(source, "positions", options)
    symbols = Symbols(prices.symbols, options.alias, options.futures)
    for table in (table for table in tables if table.layout.plain):
        _refuse_doubts(table, symbols)
    rows = of_one_account([row for table in tables for row in table.rows if _holds(row, symbols)], options.account_id)
    if len({row.text("date") or row.text("time")[:10] for row in rows} - {""}) > 1:
        raise InputError(f"{tables[0].place} begins rows of several dates, as trades have. Give what is held now.")
    money = [row for row in rows if _is_cash(row, symbols)]
    places = symbols.of_rows([row for row in rows if row not in money], _needs_symbol)
    held = []
    for row, place in counted_once(places).items():
        held.append((row.label, place, count := _units(row, place is not None)))
        if place is not None:
            _check(row, count, prices, place, 1.0 if multipliers is None else multipliers[place])
    units, others = _added(held, prices.symbols, prices.named or bool(symbols.aliases))
    if cash is None:
        _refuse_unclear_money(money, [row for row, place in places.items() if place is None])
    if cash is None and money:
        quotes = ((place, _quote(row)) for row, place in places.items() if place is not None)
        currencies = Currencies.of(prices, quotes)
        texts = " ".join(row.text(role) for row in rows for role in ("units", "value", "last"))
        if not currencies.account and "$" in texts and set(SIGNS) & set(texts):
            currencies.account = "USD"  # or some other dollar: either way, not the money of that other sign
        cash = _cash(money, currencies)
        notes += currencies.notes
        if funds := [row.label for row in money if row.layout.gives != "cash" and "cash" not in row.label.lower()]:
            notes.append(f"Counted as cash: {listed(funds)}.")
    return Positions(units, cash, others, [*notes, *symbols.notes])


def _refuse_doubts(table: BrokerTable, symbols: Symbols) -> None:
    """A column of a plain table that is not known, and might be a side or a symbol."""
    unplaced = [row for row in table.rows if symbols.exact(row.label) is None]
    for column, cells in table.unknown_columns():
        name = table.names[column]
        if is_word("sidelike", name) or any(meaning("actions", cell) == "sell" for cell in cells.values()):
            raise table.not_understood(column, "side")
        if "underlying" not in name and any(symbols.exact(cells.get(row, "")) is not None for row in unplaced):
            raise table.not_understood(column, "symbol")


def _refuse_unclear_money(money: Sequence[Row], others: Sequence[Row]) -> None:
    """A row that may be the sum of the other rows of `money`, or that may be a balance or a loan by another name."""
    for row in money:
        if is_word("cash_sum", row.label) and len({each.label for each in money}) > 1:
            raise row.refusal(f"has {quoted(row.label)}, which may include the other rows of cash. Give --cash.")
    for row in others:
        if not row.text("units") and (value := row.number("value")) and (value < 0 or row.layout.plain):
            raise row.refusal(f"has {value:,.2f} for {quoted(row.label)} and no units, so it may be cash. Give --cash.")


def _holds(row: Row, symbols: Symbols) -> bool:
    """Whether a row is more than a heading or a remark."""
    has_numbers = any(is_value(text) or text[:3] in CURRENCIES for text in map(row.text, ("units", "value", "amount")))
    return has_numbers or symbols.exact(row.label) is not None or bool(row.text("units") and row.symbol)


def _needs_symbol(row: Row) -> bool:
    """Where holdings have tickers, one without is a bond or the like."""
    return bool(row.symbol or row.text("isin")) or "symbol" not in row.table.roles


def _is_cash(row: Row, symbols: Symbols) -> bool:
    """A fund may be called CASH or USD too, but it has units, and they are not worth 1 each."""
    name = row.label
    if row.layout.gives == "cash":
        return True
    if not (is_word("cash", name) or code_of(name) in CURRENCIES):
        return False
    units, value = row.number("units"), row.number("value")
    if not units or symbols.exact(name) is not None:
        return not units and (value is not None or symbols.exact(name) is None)
    if value is None:
        return row.number("last") in (None, 1) and (code_of(name) in CASH_CODES or is_word("cash", name))
    return bool(np.isclose(units, value, 0.01, 0.01))


def _units(row: Row, is_studied: bool) -> float:
    units = row.number("units")
    if not is_studied:
        if units and not row.label:
            raise row.refusal("has units and no symbol. Give it one, or delete the row.")
        return units or 0.0
    if units is None:
        raise row.refusal(f"has no number of units for {quoted(row.label)}. Fill it in.")
    if any(money.value for money in row.moneys("unclear")):
        raise row.refusal("has pledged or discrepant units, which may or may not be among the rest. Give --units.")
    for column, text in row.texts("action").items():
        word, title = text.lower(), row.table.names[column]
        if word in ("short", "s"):
            units = -abs(units)
        elif units < 0 if word in ("long", "l") else _may_be_side(title, word):
            raise row.refusal(
                f"has {units:g} units that are {quoted(word)}. Give what is held, long or short, and not the trades."
            )
    return units


def _check(row: Row, units: float, prices: Prices, place: int, multiplier: float) -> None:
    """Refuses a holding in another currency than the study's asset, or one that is not worth its own value."""
    if row.text("currency") and prices.currencies and not fixed_rate(row.currency, prices.currencies[place]):
        raise row.refusal(
            f"has {row.label} in {row.currency}, and the study has {prices.symbols[place]} in "
            f"{prices.currencies[place]}. Delete the row if it is another asset, or else its currency."
        )
    value, price = row.money("value"), _quote(row)
    is_contract = multiplier != 1 or row.is_option or row.text("class") in UNPAID  # its value may be only its gain
    if is_contract or not (value and value.value and units):
        return
    if value.value < 0 < units:
        raise row.refusal(f"has {units:g} {row.label} worth {value.value:,.2f}. Give a short holding negative units.")
    if not (price.value and fixed_rate(price.unit, value.unit)):
        return
    # The price may be what was paid, or in pence, and the value in the account's currency.
    close, currencies = pd.Series(prices.traded_close[:, place]).dropna().iloc[-1], Currencies.of(prices, ())
    rates = [fixed_rate(price.unit, value.unit) or 1, currencies.worth(currencies.quoted(place), _end(prices)) or 1]
    is_british = prices.symbols[place].endswith(".L") or {price.unit, currencies.quoted(place)} & {"GBP", "GBX"}
    worth = np.outer([price.value, close], [*rates, 0.01] if is_british else rates) * (row.number("multiplier") or 1)
    if abs(abs(value.value / units / worth) - 1).min() > STALE:
        raise row.refusal(
            f"has {units:g} {row.label} at {price.value:g}, but their value as {value.value:,.2f}. Correct the row. If "
            "its units are right, and the value is in another currency or of another day, delete that column."
        )


def _end(prices: Prices) -> pd.Timestamp:
    return pd.Timestamp(prices.stamps[-1])


def _may_be_side(title: str, word: str) -> bool:
    """A column called `type` may as well say what kind of asset it is."""
    kind = meaning("actions", word)
    return kind in ("buy", "sell") if title in ("type", "typ") else kind not in ("", "neutral")


def _quote(row: Row) -> Money:
    price, value = row.money("last") or Money(0), row.money("value") or Money(0)
    return Money(price.value, price.unit or (value.unit if row.layout.orders else "") or row.currency)


def _cash(rows: Sequence[Row], currencies: Currencies) -> float:
    """The sum of the `rows` of money. A broker's own sum is taken only if it has no parts that can be converted."""
    parts, sums = [], []
    for row in rows:
        code = code_of(row.label.removesuffix(" Cash").removesuffix(" CASH"))
        money = row.money(*(("units", "value") if code in CURRENCIES else ("value", "units")), "amount", "last")
        if money is None:
            raise row.refusal(f"has no amount for {quoted(row.label)}. Fill it in, or give --cash.")
        if row.layout.gives == "cash" and row.currency not in CURRENCIES:
            sums.append((row, Money(money.value, row.table.base_currency)))
        elif abs(money.value) >= 0.005:
            parts.append((row, Money(money.value, money.unit or (code if code in CURRENCIES else row.currency))))
    time = _end(currencies.prices)
    if sums and not currencies.account and len({money.unit for _, money in parts}) > 1:
        parts = []
    if sums and not (parts and all(currencies.worth(money.unit, time) for _, money in parts)):
        require(sums[0][1].unit or not parts, f"{rows[0].table.place} has cash in several currencies. Give --cash.")
        parts = sums
    return sum(currencies.converted(money, time, row, ", or give --cash") for row, money in parts) + 0.0


def _added(
    held: Iterable[tuple[str, int | None, float]], symbols: Sequence[str], named: bool
) -> tuple[NDArray, list[str]]:
    """The units of each of the study's assets, and the names of the others."""
    units, others = np.zeros(len(symbols)), []
    for name, place, count in held:
        if place is not None:
            units[place] += count
        elif count:
            others.append(name)
    # Taking the account for empty would buy again what it holds.
    require(
        named or len(symbols) > 1 or units.any() or not others,
        f"The study's prices name no symbol, so it is called {symbols[0]}, and the account holds {listed(others)}. "
        f"Give what you hold of it as --units {symbols[0]}=30 with --cash, or name it with --alias.",
    )
    return units, list(dict.fromkeys(others))
