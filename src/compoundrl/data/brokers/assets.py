"""Which of a study's assets a broker means, and what its money is worth in the account's currency."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

import pandas as pd

from compoundrl.core.errors import require
from compoundrl.data.brokers.tables import KNOWN, Row, code_of, is_word
from compoundrl.data.prices import Prices
from compoundrl.data.reading.currencies import CURRENCIES, Money, fixed_rate, peg
from compoundrl.data.reading.sheet import listed, quoted
from compoundrl.data.reading.vocabulary import key

QUOTES = set(KNOWN["currencies"]["quotes"].split())
USUAL = KNOWN["currencies"]["usual"].split()
LISTING = re.compile(rf"({'|'.join(KNOWN['words']['listing'].split())})$", re.IGNORECASE)
ISIN = re.compile(r"[A-Z]{2}[A-Z\d]{9}\d")
NAMING = ("symbol", "isin", "name")
DELIVERY = re.compile(r"/?(\w+?) ?[FGHJKMNQUVXZ]\d\d?")
"""A future's root, with the month and year of one contract."""


class Symbols:
    """Finds a broker's names among the study's symbols."""

    def __init__(self, symbols: Sequence[str], alias: Sequence[str] = (), futures: Sequence[str] = ()) -> None:
        self.symbols, self.futures, self.notes = symbols, futures, dict[str, None]()
        self.places = {spelled: place for spell in (key, str) for place, spelled in enumerate(map(spell, symbols))}
        self.aliases: dict[str, int | None] = {}
        for name, _, symbol in (pair.partition("=") for pair in alias):
            require(
                key(symbol) in self.places or symbol == "none",
                f"--alias names {quoted(symbol)}, but the symbols are {listed(list(symbols))}. Give one, or none.",
            )
            self.aliases[key(name)] = self.exact(symbol)

    def exact(self, name: str) -> int | None:
        """The place of a symbol or its alias, in any letter case, and with BRK.B, BRK-B, BRK/B and BRK B as one."""
        return self.aliases.get(key(name), self.places.get(name.strip(), self.places.get(key(name))))

    def of_coin(self, coin: str) -> int | None:
        """The place of the only asset that is this coin, in whatever it is quoted."""
        found = [place for place, symbol in enumerate(self.symbols) if pair_of(symbol)[0] == code_of(coin)]
        return found[0] if len(found) == 1 and code_of(coin) not in CURRENCIES else self.exact(coin)

    def of_rows(self, rows: Sequence[Row], needs_symbol: Callable[[Row], bool]) -> dict[Row, int | None]:
        """The asset of each row, or None. A row that may be the study's under another name is refused."""
        # Years of fills name the same few assets.
        spellings = {row: (row.table, row.label, *map(row.text, NAMING), _is_cash_symbol(row)) for row in rows}
        samples = {spelling: row for row, spelling in spellings.items()}
        stated = {self.exact(row.symbol) for row in samples.values()}
        places = {spelling: self._of_row(row, stated) for spelling, row in samples.items()}
        found = {row: places[spelling] for row, spelling in spellings.items()}
        # Once every asset has its ISIN or its alias, what has another is not the study's.
        placed = {*self.aliases.values(), *found.values()}
        all_placed = all(place in placed or ISIN.fullmatch(symbol) for place, symbol in enumerate(self.symbols))
        roots, doubts = set(map(_stem, self.symbols)), {}
        for row in (row for row, place in found.items() if place is None and row.text("units").strip("0.,")):
            symbol, name = row.symbol, row.label
            has_no_ticker = ISIN.fullmatch(symbol) or (name and not symbol and not is_word("cash", name))
            is_contract = (contract := DELIVERY.fullmatch(symbol)) and _stem(contract[1]) in roots
            is_answered = any(key(row.text(role)) in self.aliases for role in NAMING)
            if (is_contract or (has_no_ticker and not all_placed)) and not is_answered and needs_symbol(row):
                doubts[name] = row
        if doubts:
            name, row = next(iter(doubts.items()))
            shown = [" ".join(dict.fromkeys(filter(None, (name, row.text("name"))))) for name, row in doubts.items()]
            raise row.refusal(
                f"names an asset by no symbol of the study's. Say which each of these is: {listed(shown)}. Give "
                f"--alias {quoted(f'{name}=SYMBOL')}, or {quoted(f'{name}=none')} for one outside the study."
            )
        return found

    def _of_row(self, row: Row, stated: set[int | None]) -> int | None:
        symbol = row.symbol
        names = [name for name in map(row.text, NAMING) if key(name)]
        for name in (name for name in names if key(name) in self.aliases):
            return self.aliases[key(name)]
        if row.is_option and not any(map(str.isdigit, symbol)):
            return None  # some brokers list an option under its share's symbol
        for place in map(self.exact, names[: 2 if row.text("isin") else 1]):
            if place is not None:
                return place
        root = self.exact(contract[1]) if (contract := DELIVERY.fullmatch(symbol)) else None
        if root is not None and self.symbols[root] in self.futures:
            return root
        if not symbol or _is_cash_symbol(row):
            return None
        coin, quote = pair_in(row)
        loose = [n for n, each in enumerate(self.symbols) if quote and pair_of(each) == (coin, quote)]
        loose = loose or [n for n, each in enumerate(self.symbols) if _stem(each) == _stem(symbol) and n not in stated]
        if len(loose) > 1:
            raise row.refusal(f"has {quoted(symbol)}, which may be any of several assets. Say which with --alias.")
        two_listings = loose and LISTING.search(symbol) and LISTING.search(self.symbols[loose[0]])
        may_be_coin = row.layout.pairs or row.layout.plain
        place = loose[0] if loose and not two_listings else self.of_coin(coin) if may_be_coin else None
        if place is not None:
            self.notes[f"{symbol} was taken for {self.symbols[place]}. --alias says otherwise."] = None
        return place


def _is_cash_symbol(row: Row) -> bool:
    return is_word("cash", row.symbol) and row.number("units") in (None, row.number("value"))


def pair_in(row: Row) -> tuple[str, str]:
    """The coin and the quote of a row's symbol, if it is a pair; otherwise the symbol and nothing."""
    return pair_of(row.symbol, row.layout.pairs)


@cache
def pair_of(symbol: str, is_pair: bool = False) -> tuple[str, str]:
    """BTC and USD for BTC/USD, BTC-USD, BTCUSD, BTC/USD:USD and XXBTZUSD. A ticker such as ABNB is no pair."""
    text, spelled = symbol.upper().partition(":")[0], KNOWN["currencies"]["spellings"]
    cuts = [
        (text[:at].rstrip("-/_ "), text[at:])
        for at in range(1, len(text))
        if code_of(text[at:]) in QUOTES
        and (is_pair or text[at - 1] in "-/_ " or (len(text) > 5 and text[at:] in USUAL))
        # Kraken's long codes come only together: XTZUSD is XTZ in USD.
        if text[at:] not in spelled or text[at:] == "XBT" or text[:at] in spelled
    ]
    # BNBUSD is BNB, and not BN in BUSD.
    coin, quote = min(cuts, key=lambda cut: len(cut[0]) < 3, default=(symbol, ""))
    return code_of(coin), code_of(quote)


@cache
def _stem(symbol: str) -> str:
    return key(LISTING.sub("", symbol)).lstrip("0")


@dataclass
class Currencies:
    """The currencies of a study's account and assets. Where the study names none, it has one, which the file shows."""

    prices: Prices
    account: str = ""
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, prices: Prices, quotes: Iterable[tuple[int, Money]]) -> "Currencies":
        """With the file's `quotes` of the study's assets, by place."""
        if prices.currency:
            return cls(prices, prices.currency)
        for place, (price, unit) in quotes:
            stated = (prices.currencies[place] if prices.currencies else "") or pair_of(prices.symbols[place])[1]
            unit = stated or (unit if unit in CURRENCIES else "")
            if peg(unit)[0] == "GBP" and price > 0 and not stated:
                # Prices in London are in pounds or in pence.
                close = pd.Series(prices.traded_close[:, place]).dropna().iloc[-1]
                unit = "GBX" if close > 10 * price * peg(unit)[1] else "GBP"
            if unit:
                return cls(prices, unit)
        return cls(prices)

    def quoted(self, place: int) -> str:
        """The currency of an asset's prices."""
        return (self.prices.currencies[place] if self.prices.currencies else "") or self.account

    def worth(self, unit: str, time: pd.Timestamp) -> float | None:
        """Of a `unit` in the account's currency at that `time`, if it is known."""
        if not self.account and unit in CURRENCIES:
            self.account = unit
            self.notes.append(
                f"The study names no currency, so its prices were taken to be in {unit}, as this money is."
            )
        if unit in ("", self.account):
            return 1.0
        for code, scale in ((unit, 1), peg(unit)):
            if len(rates := self._rates.get(code, ())):
                return as_of(rates, time) * scale
        return fixed_rate(unit, self.account) if self.account else None

    def converted(self, money: Money, time: pd.Timestamp, row: Row, remedy: str = "") -> float:
        """`money` in the account's currency."""
        if not money.value:
            return 0.0
        if (worth := self.worth(money.unit, time)) is None:
            raise row.refusal(
                f"has money in {quoted(money.unit)}, but the study is in {self.account or 'another currency'}, and no "
                f"exchange rate between them is known. Study with --currency and --fx{remedy}."
            )
        return money.value * worth

    @cached_property
    def _rates(self) -> dict[str, pd.Series]:
        fx = self.prices.fx
        return {} if fx is None else {code: rates.dropna().tz_localize(None) for code, rates in fx.items()}


def as_of(values: pd.Series, time: pd.Timestamp) -> float:
    """The latest of `values` at `time`, or else the first."""
    return float(values.array[max(values.index.to_numpy().searchsorted(time.to_datetime64(), "right") - 1, 0)])
