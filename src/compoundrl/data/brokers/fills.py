"""A broker's fills, deposits and withdrawals: what each row did to the account, at what cost, and when."""

import datetime
import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.core.errors import InputError, require
from compoundrl.data.brokers import LARGEST
from compoundrl.data.brokers.assets import Currencies, Symbols, as_of, pair_in
from compoundrl.data.brokers.options import BrokerOptions
from compoundrl.data.brokers.tables import (
    CASH_CODES,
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
from compoundrl.data.prices import Prices, counted
from compoundrl.data.reading.clock import are_dates, offset_of, zone_called, zone_in
from compoundrl.data.reading.currencies import CURRENCIES, Money, fixed_rate
from compoundrl.data.reading.options import ReadOptions
from compoundrl.data.reading.sheet import is_clock, is_value, listed, quoted
from compoundrl.data.reading.times import UnsettledOrderError, read_times

UNLISTED, UNLISTED_FLAT = 0.01, 10.0
"""An amount may hold charges that no column lists: this share of the trade, or in a file without fees this much."""
SPREAD = 0.003
"""How far the exchange rate that a row prints may be from the one in its amount."""
CENT = 0.011
ZONED = re.compile(r"(.*\d(?::\d\d|\d{5})(?:[.,]\d+)?(?: ?[AaPp][Mm])?) ?((?![AP]M)[-+A-Z].*)")
"""A time of day, and the zone after it."""
SIDES = {"buy": 1, "sell": -1}
LEFT_OUT = {
    "income": "dividends, interest or funding, which the books work out from the prices and rates",
    "tax": "taxes, which the books do not pay",
    "split": "splits, which the books take from the prices",
    "exchange": "money moved between currencies or sweep funds",
    "other": "adjustments and awards, which the books do not count",
    "cancelled": "orders that were not filled",
    "outside": "assets outside the study",
    "moved": "mergers and transfers of shares, which --account has settled",
    "coin": "fees paid in coins outside the study",
}


class Fill(NamedTuple):
    """A trade or, without a symbol, money paid in or out."""

    time: pd.Timestamp
    symbol: str = ""
    units: float = 0.0
    price: float = 0.0
    """In the currency that the asset is quoted in."""
    cost: float = 0.0
    """In the account's currency, as `deposit` is. A rebate is negative."""
    deposit: float = 0.0


def read_fills(
    source: Any,
    prices: Prices,
    options: BrokerOptions | None = None,
    *,
    since: Any = None,
    reconciled: pd.Timestamp = pd.Timestamp.min,
    multipliers: NDArray | None = None,
) -> tuple[pd.DataFrame, list[str]]:
    """A `Fill` in each row, oldest first, and notes on all that was left out.

    A row also has whether the file states a time of day, as `timed`, and the broker's `reference` of the trade.
    Rows before `since` are left out unread. Shares that came or went without a trade stop the reading, unless the
    account was `reconciled` at the end of that day or later. `multipliers` are the study's, for a file that has none.
    """
    options = options or BrokerOptions()
    tables, notes = read_tables(source, "fills", options)
    symbols = Symbols(prices.symbols, options.alias, options.futures)
    times: dict[Row, tuple[pd.Timestamp, bool]] = {}
    for table in tables:
        times |= _times(table, prices)
        _refuse_undated(table, times)
        if table.layout.plain:
            _refuse_doubts(table, [row for row in table.rows if row in times], symbols)
    rows = of_one_account(list(times), options.account_id)
    start = pd.Timestamp.min if since is None else pd.Timestamp(since)
    if early := {row for row in rows if times[row][0] < start}:
        notes.append(
            f"{counted(len(early), 'row')} of fills left out, from before the journal began. If the account holds what "
            "they bought, give --account."
        )
    places = _assets([row for row in rows if row not in early], symbols, prices)
    quotes = ((place, _price(row)) for row, place in places.items() if place is not None and row.text("price"))
    reader = _Reader(prices, symbols, Currencies.of(prices, quotes), multipliers, reconciled)
    fills = [
        (*fill, times[row][1], row.text("reference"), row.label)
        for row, place in places.items()
        for fill in reader.fills(row, place, times[row][0])
    ]
    kinds = Fill.__annotations__ | {"time": "datetime64[us]", "timed": bool, "reference": str, "contract": str}
    frame = pd.DataFrame(fills, columns=list(kinds)).astype(kinds)
    # Most exports run newest first, and a day's rows may have no times to sort by.
    frame = frame[::-1] if fills and fills[0][0] > fills[-1][0] else frame
    frame = frame.sort_values("time", kind="stable", ignore_index=True)
    if (rolled := _rolled(frame[frame["symbol"].isin(options.futures)])).any():
        notes.append(
            f"Of the rolls of {listed(list(frame['symbol'][rolled.index].unique()))} only the fees are booked."
        )
        frame.loc[rolled.index, "units"] -= rolled
        frame.loc[rolled.index[frame["units"][rolled.index] == 0], ["symbol", "price"]] = "", 0.0
    return frame.drop(columns="contract"), [*notes, *reader.notes()]


def _rolled(fills: pd.DataFrame) -> pd.Series:
    """The units of those `fills` that only change one contract of a future for another on the same day.

    The books mark a future by one series of prices, so they would take the gap between two contracts for a result.
    """
    day, side = [fills["time"].dt.normalize(), fills["symbol"]], np.sign(fills["units"])
    net = fills["units"].groupby([*day, fills["contract"]]).transform("sum")
    once = net.where(~fills.assign(time=day[0]).duplicated(["time", "symbol", "contract"]), 0)
    most = np.minimum(*((sign * once).clip(lower=0).groupby(day).transform("sum") for sign in (1, -1)))
    legs = abs(fills["units"]).where(net * side > 0, 0)
    rolled = side * (most - (legs.groupby([*day, side]).cumsum() - legs)).clip(0, legs)
    return rolled[rolled != 0]


def _assets(rows: Sequence[Row], symbols: Symbols, prices: Prices) -> dict[Row, int | None]:
    """The asset of each row that counts."""
    traded = {row for row in rows if row.text("price") and not _is_money(row) and not row.is_option}
    names = {row.symbol or row.text("isin") for row in traded}
    is_alone = len(prices.symbols) == 1 and not symbols.aliases
    if is_alone and (names == {""} or (len(names) == 1 and not prices.named)):
        # Where the prices or the fills name no asset, both are of the only one.
        places = {row: 0 if row in traded or row.label in names - {""} else None for row in rows}
    else:
        places = symbols.of_rows(rows, lambda row: _kind(row) not in LEFT_OUT and not is_word("bond", row.label))
        require(
            prices.named or not is_alone or not names or 0 in places.values(),
            f"The study's prices name no symbol, and the fills are of {listed(sorted(names))}. Say which is the "
            f"study's with --alias NAME={prices.symbols[0]}.",
        )
    return counted_once(places)


def _refuse_undated(table: BrokerTable, dated: Container[Row]) -> None:
    """A row with numbers and no time. Remarks and the lots that a trade closed have neither."""
    for row in (row for row in table.rows if row not in dated and meaning("levels", row.text("level")) != "repeat"):
        stamp = row.text("time") or row.text("date")
        cells = map(row.text, ("units", "price", "net", "amount", "deposit"))
        if (stamp[:1].isdigit() or any(map(is_value, cells))) and _kind(row) != "cancelled":
            raise row.refusal(f"has {quoted(stamp)} for its time, which is no date. Correct it, or give --date-order.")


def _refuse_doubts(table: BrokerTable, rows: Sequence[Row], symbols: Symbols) -> None:
    """In a plain table: a side in doubt, or a column that is not known and might be a side, a symbol or a fee."""
    kinds = {row: _kind(row) for row in rows}
    has_sides, has_purchases = not SIDES.keys().isdisjoint(kinds.values()), "buy" in kinds.values()
    has_signs = has_sides or any((row.number("units") or 0) < 0 for row in rows)
    for row in (row for row in rows if kinds[row] == "" and (has_purchases or is_word("sale", row.text("name")))):
        if row.text("price") and not _is_money(row) and (row.number("units") or 0) > 0:
            raise row.refusal("has no side, and may be a sale. Write buy or sell in a column called side.")
    for column, cells in table.unknown_columns():
        name, words = table.names[column], {cell for cell in set(cells.values()) if not is_value(cell)}
        labelled = {(cells[row], row.label) for row in rows if row in cells}
        if any(symbols.exact(cell) not in (None, symbols.exact(label)) for cell, label in labelled):
            raise table.not_understood(column, "symbol")
        if is_word("feelike", name) and any(re.search("[1-9]", cell) for cell in cells.values()):
            raise table.not_understood(column, "fee")
        meanings = {meaning("actions", word) for word in words}
        says_sides = is_word("sidelike", name) or meanings & {*SIDES, "cancelled"}
        is_coded = {"-1"} <= set(cells.values()) <= {"-1", "1", "+1"}
        may_be_sides = not has_signs and (is_coded or (0 < len(words) <= 4 and all(map(str.isalpha, words))))
        # Such as a bank's `Details`, which alone would say that an amount is no deposit.
        bare = (row for row in rows if not (row.text("price") or row.text("deposit") or kinds[row]))
        explains = any(cells.get(row) in words for row in bare)
        if (says_sides and not has_sides) or ((explains or may_be_sides) and not is_word("harmless", name)):
            raise table.not_understood(column, "side")
    require(
        has_signs or len({np.sign(row.number("net", "amount") or 0) for row in rows if row.text("price")} - {0}) < 2,
        f"{table.place}: only the amounts tell purchases from sales. Give a sale negative units.",
    )


def _kind(row: Row) -> str | None:
    """What a row does, as `[actions]` calls it: "" if it does not say, and None if its words are not known."""
    status, filled = meaning("statuses", row.text("status")), row.number("filled")
    if (filled == 0 and row.symbol) or (status == "cancelled" and not filled):
        return "cancelled"
    if status is None and not filled:
        raise row.refusal(f"has the status {quoted(row.text('status'))}, and no filled units. Give fills alone.")
    if row.layout.no_trade and row.has(row.layout.no_trade):
        return "transfer"
    if row.layout.action or not row.text("action"):
        return row.layout.action
    kinds = [kind for text in row.texts("action").values() if (kind := meaning("actions", text)) != "neutral"]
    if SIDES.keys() <= set(kinds):
        raise row.refusal(f"says both buy and sell: {quoted(row.text('action'))}. Keep one column of sides.")
    # A later column, such as the order's type, may have words of its own. It may also say that this is no trade.
    return (kinds[0] and min(filter(None, kinds), key=SIDES.__contains__)) if kinds else ""


def _is_money(row: Row) -> bool:
    """Whether a row's symbol stands for money, as in CASH,-500,1. A fund of that name has a price."""
    symbol = row.symbol
    kind = meaning("actions", symbol)
    is_named = code_of(symbol) in CASH_CODES or symbol.lower() == "cash" or kind in ("transfer", "withdrawal")
    return row.layout.plain and is_named and row.number("price") in (None, 1)


@dataclass
class _Reader:
    """Turns rows into fills, and keeps track of what it leaves out."""

    prices: Prices
    symbols: Symbols
    currencies: Currencies
    multipliers: NDArray | None
    reconciled: pd.Timestamp
    left_out: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    remarks: list[str] = field(default_factory=list)

    def notes(self) -> list[str]:
        """On all that was left out or assumed."""
        notes = [
            f"Left out {counted(len(names), 'row')} of {LEFT_OUT[kind]}: {listed(list(dict.fromkeys(names)))}."
            for kind, names in self.left_out.items()
        ]
        return [*notes, *self.symbols.notes, *self.currencies.notes, *dict.fromkeys(self.remarks)]

    def fills(self, row: Row, place: int | None, time: pd.Timestamp) -> Iterator[Fill]:
        """What one row, of the asset at `place`, did to the account."""
        kind, name = _kind(row), row.label
        is_money = place is None and (_is_money(row) or not (row.symbol or row.text("isin") or row.number("units")))
        if is_money and kind == "" and not (row.text("deposit") or row.text("withdrawal")):
            kind = meaning("actions", name) if not _is_money(row) or meaning("actions", name) == "withdrawal" else ""
        moves_units = not is_money and bool(row.number("filled", "units"))
        if kind == "income" and place is not None and moves_units and self._is_at_market(row, place):
            raise row.refusal("is a dividend with units at the market's price. If it bought them, write buy there.")
        if kind in LEFT_OUT:
            what = row.symbol or " ".join(row.text("action").split()[:3])
            self.left_out[kind].append(f"{what} {row.text('net') or row.text('amount')}".strip())
        elif place is None and not is_money and (moves_units or kind not in ("transfer", "withdrawal")):
            self._leave_outside(row)
        elif place is not None and (kind in SIDES or kind == "") and not (moves_units and row.number("price") == 0):
            yield from self._trade(row, place, time, SIDES.get(kind, 0))
            if row.number("deposit", "withdrawal"):
                yield Fill(time, deposit=self._paid_in(row, kind, time))
        elif moves_units and (kind is not None or not row.number("price")):
            if self.reconciled < time.normalize() + pd.Timedelta(days=1, microseconds=-1):
                raise row.refusal(f"moves {quoted(name)} in or out without a trade. Add a later export as --account.")
            self.left_out["moved"].append(name)
        elif kind is None:
            raise row.refusal(
                f"has {quoted(row.text('action') or name)}, which is no known side or kind of row. Write buy, sell, "
                "deposit, withdrawal or fee in its place, or delete the row."
            )
        elif kind in SIDES:
            raise row.refusal("is a trade without a symbol. Give it one.")
        else:
            yield self._transfer(row, kind, time)

    def _is_at_market(self, row: Row, place: int) -> bool:
        """Whether a row's price is a share's, and not a dividend's."""
        price = _price(row)
        return bool(
            price.value * (fixed_rate(price.unit, "GBP") or 1) > np.nanmedian(self.prices.traded_close[-20:, place]) / 2
        )

    def _transfer(self, row: Row, kind: str, time: pd.Timestamp) -> Fill:
        cost = sum(self._in_account(fee, row, time) for fee in _listed_fees(row))
        if kind != "fee":
            return Fill(time, cost=cost, deposit=self._paid_in(row, kind, time) + cost * bool(row.text("net")))
        self.remarks.append("Fees of the account, beside those of trades, were booked as costs.")
        return Fill(time, cost=-self._paid_in(row, "withdrawal", time) or cost)

    def _leave_outside(self, row: Row) -> None:
        if not row.label and (row.layout.plain or "symbol" in row.table.roles):
            raise row.refusal(
                f"has units, but no symbol under any of: {listed(row.table.titles)}. Give it in a column called symbol."
            )
        if (quote := pair_in(row)[1]) and self.symbols.of_coin(quote) is not None and quote not in CURRENCIES:
            raise row.refusal(f"pays with {quote}, which the study holds. Write it as a trade of {quote} for money.")
        self.left_out["outside"].append(row.label or "one with no name")

    def _in_account(self, money: Money, row: Row, time: pd.Timestamp) -> float:
        unit = money.unit or (row.table.base_currency if row.layout.settles_at_home else row.currency)
        return self.currencies.converted(Money(money.value, unit), time, row, ", or write the row in that currency")

    def _paid_in(self, row: Row, kind: str, time: pd.Timestamp) -> float:
        """The money of a row that is no trade."""
        if paid_out := row.money("withdrawal"):
            money = Money((row.number("deposit") or 0) - abs(paid_out.value), paid_out.unit)
        elif found := row.money("deposit", "net", "amount", "gross", *(["units"] if _is_money(row) else [])):
            money = found
        elif row.text("cost") or row.text("fee"):
            return 0.0
        else:
            raise row.refusal(
                "is neither a fill nor a transfer. A fill has a symbol, units and a price; a deposit or a withdrawal "
                "has an amount and no symbol."
            )
        is_out = kind == "withdrawal" and not row.layout.signed
        # A fee on shares of NOK is not in kroner.
        codes = CASH_CODES if row.currency or self.symbols.exact(row.symbol) is not None else CURRENCIES
        unit = money.unit or (code if (code := code_of(row.symbol)) in codes else "")
        return self._in_account(Money(-abs(money.value) if is_out else money.value, unit), row, time)

    def _trade(self, row: Row, place: int, time: pd.Timestamp, side: int) -> Iterator[Fill]:
        units, price, symbol = row.number("filled", "units"), _price(row), self.prices.symbols[place]
        if units is None or np.isnan(price.value):
            raise row.refusal("is neither a fill nor a transfer: a fill has units and a price. Complete or delete it.")
        if row.layout.plain and row.number("units"):  # an execution may list all that its order has filled so far
            units = min(units, row.number("units") or 0, key=abs)
        if not units:
            self.left_out["cancelled"].append(row.label)
            return
        if side > 0 > units or abs(units * price.value) > LARGEST:
            raise row.refusal(f"has {'a purchase of ' * (side > 0)}{units:g} units at {price.value:g}. Correct it.")
        own = self.currencies.quoted(place)
        scale = fixed_rate(price.unit, own) if own or not price.unit or price.unit in CURRENCIES else None
        if scale is None:
            raise row.refusal(
                f"has a price in {quoted(price.unit)}, but the study has {symbol} in {own or 'money'}. Write the fill "
                "in that currency, or study with each asset's currency in --instruments, --currency and --fx."
            )
        units = side * abs(units) if side else units
        size = row.number("multiplier") or (1.0 if self.multipliers is None else float(self.multipliers[place]))
        fees, rates = _costs(row, units * size, price, paid_for=row.text("class") not in UNPAID)
        cost = 0.0
        for value, unit in fees:
            if unit not in CURRENCIES and unit in (pair_in(row)[0], code_of(row.label)):
                units, value, unit = units - value, value * price.value, price.unit
            elif unit in rates and self.currencies.worth(unit, time) is None:
                value, unit = value * rates[unit], price.unit
            if unit in ("", price.unit) or unit in CURRENCIES:
                cost += self.currencies.converted(Money(value, unit or own), time, row)
            else:
                yield from self._paid_in_coin(Money(value, unit), row, time)
        yield Fill(time, symbol, round(units, 12), price.value * scale, round(cost, 10))

    def _paid_in_coin(self, fee: Money, row: Row, time: pd.Timestamp) -> Iterator[Fill]:
        """A fee in another of the study's coins sells that much of it, and costs what that brings."""
        if (place := self.symbols.of_coin(fee.unit)) is None:
            self.left_out["coin"].append(f"{fee.value:g} {fee.unit}")
            return
        closes = pd.Series(self.prices.traded_close[:, place], self.prices.stamps).dropna()
        close = as_of(closes, time)
        cost = self.currencies.converted(Money(fee.value * close, self.currencies.quoted(place)), time, row)
        yield Fill(time, self.prices.symbols[place], -fee.value, close, cost)


def _price(row: Row) -> Money:
    """A trade's price, NaN if it has none, in the currency that the row states for it in any way."""
    value, unit = row.money("price") or Money(np.nan)
    gross = row.money("gross") if row.layout.pairs else None
    return Money(value, unit or (gross.unit if gross else "") or pair_in(row)[1] or row.currency)


def _listed_fees(row: Row, traded: float = 0.0, rounding: float = 0.0) -> list[Money]:
    """What the columns of fees have. Only a layout whose sign is known can show a rebate, which is negative."""
    fees, sign = list(row.moneys("fee") or row.moneys("fee_list")), row.layout.fee_sign
    for cost in row.moneys("cost"):
        if traded and abs(abs(cost.value) - traded) <= rounding + UNLISTED * traded:
            continue  # some call the value of the units their cost
        if traded and abs(cost.value) > max(traded / 2, 5 * UNLISTED_FLAT):
            raise row.refusal(f"has a cost of {cost.value:g} on a trade of {traded:g}. Give only the fees as its cost.")
        fees.append(cost)
    return [Money(value * sign if sign else abs(value), unit) for value, unit in fees if value]


def _costs(row: Row, units: float, price: Money, paid_for: bool) -> tuple[list[Money], dict[str, float]]:
    """All that a trade of these signed `units` cost, and what the currency of its amount was worth in the price's.

    The net amount of a contract that is not `paid_for` is only its fees and gains, and is not looked at.
    """
    value, rounding = units * price.value, _rounding(units, price.value)
    fees = _listed_fees(row, abs(value), rounding)
    net = _net(row, units, price) if paid_for else None
    home = price.unit
    if row.layout.settles_at_home:
        home = (net.unit if net else "") or row.table.base_currency or next((fee.unit for fee in fees), "") or home
    fees = [Money(fee.value, fee.unit or home) for fee in fees]
    if not net:
        return fees, {}
    home = net.unit or home
    paid = -net.value if row.layout.signed else np.sign(value) * abs(net.value)
    paid -= sum(fee.value for fee in fees if fee.unit == home)
    owed = value + sum(fee.value * (fixed_rate(fee.unit, price.unit) or 0) for fee in fees if fee.unit != home)
    fixed, stated = fixed_rate(home, price.unit), row.number("rate")
    if not (fixed or stated) and paid * owed > 0:
        return fees, {home: owed / paid}
    # Brokers differ in which way round they state a rate.
    rate = fixed or min(stated or 1, 1 / (stated or 1), key=lambda rate: abs(paid * rate - owed))
    rest, slack = paid * rate - owed, rounding + CENT * rate + (0 if fixed else SPREAD * abs(value))
    flat = 0 if fees or "fee" in row.table.roles else min(UNLISTED_FLAT, abs(value) / 4)
    if not -slack <= rest <= slack + max(UNLISTED * abs(value), flat):
        raise _disagreement(row, net, units, price)
    # The cash must end as the broker has it.
    if abs(rest / rate) > CENT / 2 and (fixed or rest > slack):
        fees.append(Money(rest / rate, home))
    return fees, {home: rate}


def _net(row: Row, units: float, price: Money) -> Money | None:
    """The amount after fees, once any amount before them agrees. A plain `amount` may be either."""
    net = row.money("net")
    for role in ("gross",) if net else ("gross", "amount"):
        if not (stated := row.money(role)):
            continue
        if row.layout.signed:
            wrong_way = stated.value * units > 0
        else:  # money paid out, for what its side alone calls a sale
            wrong_way = stated.value < 0 and units < 0 < (row.number("units") or 0)
        size = abs(stated.value) * (fixed_rate(stated.unit, price.unit) or np.nan)
        agrees = abs(size - abs(units * price.value)) <= _rounding(units, price.value)
        if wrong_way or (role == "gross" and not agrees):
            raise _disagreement(row, stated, units, price)
        net = net if agrees else stated
    return net


def _rounding(units: float, price: float) -> float:
    """Prices are printed to the cent at worst, and fractions of a unit to three places."""
    most = 0.005 * abs(units) + 0.0005 * abs(price) * bool(units % 1)
    return CENT + min(most, 0.02 * abs(units * price))


def _disagreement(row: Row, stated: Money, units: float, price: Money) -> InputError:
    return row.refusal(
        f"has the amount {stated.value:,.2f}, but a {'purchase' if units > 0 else 'sale'} of {abs(units):g} at "
        f"{price.value:g} comes to {-units * price.value:,.2f} before fees. Correct the row; for a contract, give "
        "its multiplier."
    )


def _times(table: BrokerTable, prices: Prices) -> dict[Row, tuple[pd.Timestamp, bool]]:
    """The time of each row that has one, on the prices' clock, and whether it has a time of day."""
    texts, zones = [""] * len(table.lines), np.full(len(table.lines), "", object)
    for row in table.rows:
        date, time = row.text("date"), row.text("time")
        text = f"{date} {time}" if date and (is_clock(time) or re.fullmatch(r"\d{6}", time)) else time or date
        texts[row.index], zones[row.index] = zoned.groups() if (zoned := ZONED.fullmatch(text)) else (text, "")
    if not any(texts):
        return {}
    titles = [table.titles[column] for role in ("time", "date") for column in table.roles.get(role, ())]
    index, is_daily, market = _parsed(table, titles[0], texts), are_dates(prices.stamps), table.options.zone
    # An epoch is in UTC.
    usual = "UTC" if index.tz else next(filter(None, map(zone_in, titles)), table.layout.zone or market)
    times, clock = pd.Series(index.tz_localize(None)), "UTC" if prices.time.tz else market
    timed = (times.notna() & ((times != times.dt.normalize()) | ((zones != "") & (not is_daily)))).to_numpy()
    for stated in dict.fromkeys(zones[timed]):
        lines = timed & (zones == stated)
        first = next(row for row in table.rows if lines[row.index])
        if (stated or usual) and clock:
            is_summer = np.ones(lines.sum(), bool)  # in the hour that occurs twice
            zoned_times = times[lines].dt.tz_localize(_zone(stated or usual, first), is_summer, "shift_forward")
            times[lines] = zoned_times.dt.tz_convert(zone_called(clock)).dt.tz_localize(None)
        elif stated and not is_daily and offset_of(stated) != 0:
            raise first.refusal("has a time zone, and the prices have none. Write its time as they would, without one.")
    found = list(zip(times, timed.tolist(), strict=True))
    return {row: found[row.index] for row in table.rows if found[row.index][0] is not pd.NaT}


def _parsed(table: BrokerTable, title: str, texts: list[str]) -> pd.DatetimeIndex:
    is_serial = all(re.fullmatch(r"(\d{5}(\.\d+)?)?", text) for text in texts)
    options = ReadOptions(date_order=table.options.date_order, time_unit="excel" if is_serial else None)
    sheet = table.sheet([(title, texts)])
    try:
        times = read_times(sheet, 0, None, options)
        # Prices come at an even pace, which shows whether day or month is first. Fills do not.
        if any("--date-order" in note for note in times.notes):
            raise UnsettledOrderError(f"{table.place}: the dates may have day or month first. Give --date-order.")
    except UnsettledOrderError:
        if not table.layout.date_order:
            raise
        times = read_times(sheet, 0, None, replace(options, date_order=table.layout.date_order))
    require(isinstance(times.index, pd.DatetimeIndex), f"{table.place} has no dates. Give it a column called time.")
    return times.index.where(times.known)


def _zone(name: str, row: Row) -> datetime.tzinfo:
    try:
        return zone_called(zone_in(name) if offset_of(name) is None and zone_in(name) else name)
    except InputError:
        raise row.refusal(f"has the time zone {name!r}, which is not known. Write an offset such as -05:00.") from None
