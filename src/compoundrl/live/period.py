"""What a journal keeps of each study that it has followed: its terms, its prices and its decisions."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import count, takewhile
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.books.instruments import Instrument, currencies_of, instruments_of
from compoundrl.books.statement import Ledger
from compoundrl.core.errors import require
from compoundrl.data.archive import prices_bytes, prices_from
from compoundrl.data.prices import Prices, Table, all_tables, spoken, stamps_of, with_tables
from compoundrl.formats.studies import current_options
from compoundrl.live.training import Training
from compoundrl.settings.fields import field_names
from compoundrl.settings.study import Settings
from compoundrl.stats.sequential import Expectation
from compoundrl.storage.encoding import packed, to_json, unpacked
from compoundrl.storage.journal import Journal

COMPARED_BARS = 30
"""The last bars by whose returns an asset is recognised in another study's prices."""


@dataclass(frozen=True)
class PeriodTerms:
    """What was settled when the journal took up a study. It needs nothing more of that study's files."""

    study: dict[str, Any]
    """Its summary."""
    training: Training
    expectation: Expectation
    equity: float
    """What the journal began with."""
    renamed: dict[str, str] = field(default_factory=dict)
    """This study's symbols for those of the one before, where they differ."""

    @property
    def settings(self) -> Settings:
        """The study's, which unlike its strategy need none of the user's code."""
        options = current_options(self.study)
        return Settings(**{name: options[name] for name in options.keys() & field_names(Settings)})


@dataclass(frozen=True, eq=False)
class Period:
    """The bars under one study. A later period begins at the close at which the one before it ends."""

    terms: PeriodTerms
    settings: Settings
    prices: Prices
    """Of the study's assets."""
    targets: Table
    """What was wanted of each of the `symbols` at each of the last bars; NaN for no order."""
    positions: Table
    """What the paper account ordered of that, since an order may not pay."""
    refits: tuple[str | int, ...] = ()
    earlier: "Period | None" = None
    continued: Mapping[str, Prices] = field(default_factory=dict)
    """Later prices of assets that are `left`, by symbol."""

    @classmethod
    def opened(cls, terms: PeriodTerms, settings: Settings, prices: Prices, start: Any, earlier: Self | None) -> Self:
        """With nothing decided yet. It begins at the last close of the `earlier` one, or else at the time `start`."""
        if earlier:
            terms, start = replace(terms, renamed=_renamed(earlier, prices, settings)), earlier.prices.stamps[-1]
        period = cls(terms, settings, prices, np.empty(0), np.empty(0), earlier=earlier)
        undecided = np.full((len(prices) - bar_at(start, prices), len(period.symbols)), np.nan)
        return replace(period, targets=undecided, positions=undecided)

    @classmethod
    def read(cls, journal: Journal) -> Self | None:
        """The latest, or None if the journal is new."""
        period = None
        for number in takewhile(lambda number: journal.has(f"{number}/terms"), count()):
            found = unpacked(journal.get(f"{number}/terms"))[1]["terms"]
            found |= {"training": Training(**found["training"]), "expectation": Expectation(**found["expectation"])}
            terms, prices = PeriodTerms(**found), prices_from(journal.get(f"{number}/prices"))
            tensors, header = unpacked(journal.get(f"{number}/decisions"))
            targets, positions = (_on_bars(tensors[name], tensors["time"], prices) for name in ("targets", "positions"))
            left = {name: prices_from(journal.get(f"{number}/left/{name}")) for name in header["continued"]}
            period = cls(terms, terms.settings, prices, targets, positions, tuple(header["refits"]), period, left)
        return period

    def write(self, journal: Journal) -> None:
        """Add whatever has changed to `journal`."""
        tables = {
            "time": _nanoseconds(self.prices)[self.first_bar :],
            "targets": self.targets,
            "positions": self.positions,
        }
        parts = {
            "terms": packed({}, terms=json.loads(to_json(asdict(self.terms)))),
            "prices": prices_bytes(self.prices),
            "decisions": packed(tables, refits=self.refits, continued=list(self.continued)),
            **{f"left/{symbol}": prices_bytes(prices) for symbol, prices in self.continued.items()},
        }
        for name, content in parts.items():
            journal.put(self.part(name), content)

    def part(self, name: str) -> str:
        """The journal's name for one of this period's parts."""
        return f"{self.number}/{name}"

    def on(self, prices: Prices) -> Self:
        """The same decisions on `prices` that may have been revised, and NaN for the bars that are new."""
        times = _nanoseconds(self.prices)[self.first_bar :]
        targets, positions = (_on_bars(table, times, prices) for table in (self.targets, self.positions))
        return replace(self, prices=prices, targets=targets, positions=positions)

    @property
    def all(self) -> list["Period"]:
        """The journal's periods up to this one, oldest first."""
        return [*self.earlier.all, self] if self.earlier else [self]

    @property
    def number(self) -> int:
        """How many came before."""
        return len(self.all) - 1

    @property
    def first_bar(self) -> int:
        """The first of the period."""
        return len(self.prices) - len(self.targets)

    @property
    def last_bar(self) -> int:
        """The last so far."""
        return len(self.prices) - 1

    @cached_property
    def left(self) -> dict[str, Prices]:
        """The prices of each asset that earlier studies traded and this one does not. It is only ever sold."""
        if not (earlier := self.earlier):
            return {}
        gone = (name for name in earlier.symbols if self.terms.renamed.get(name, name) not in self.prices.symbols)
        return {symbol: self.continued.get(symbol) or earlier.prices_of(symbol) for symbol in gone}

    def prices_of(self, symbol: str) -> Prices:
        """Those of one of the `symbols`."""
        return self.left.get(symbol) or self.prices.taken(slice(None), [self.symbols.index(symbol)])

    @property
    def symbols(self) -> tuple[str, ...]:
        """Of all that the account may hold: the study's, and then those that are `left`."""
        return *self.prices.symbols, *self.left

    def symbol_of(self, symbol: str) -> str:
        """This period's name for what any period called `symbol`."""
        symbol = self.earlier.symbol_of(symbol) if self.earlier else symbol
        return self.terms.renamed.get(symbol, symbol)

    @cached_property
    def real_ledger(self) -> Ledger:
        """The books of the real account."""
        return Ledger.of(_beside(self.prices, list(self.left.values())), self.costs, reported=True)

    @cached_property
    def ledger(self) -> Ledger:
        """The books of the paper account, which sells what is `left` at its last price if no later one comes."""
        return Ledger.of(_beside(self.prices, list(self.left.values()), carried=True), self.costs)

    @cached_property
    def currencies(self) -> tuple[list[str], str]:
        """That of each of the `symbols`, and the account's. Either is "" where nothing says which."""
        return currencies_of(self.real_ledger.prices, list(self.instruments.values()))

    @cached_property
    def instruments(self) -> dict[str, Instrument]:
        """Each asset's own terms, from the last study that traded it."""
        fees = {symbol.casefold(): fee for symbol, fee in (self.settings.asset_fee_bps or {}).items()}
        own = {
            symbol: replace(one, fee_bps=fees.get(symbol.casefold(), one.fee_bps))
            for symbol, one in zip(self.prices.symbols, instruments_of(self.prices, self.settings), strict=True)
        }
        return own | {symbol: self.earlier.instruments[symbol] for symbol in self.left} if self.earlier else own

    @cached_property
    def costs(self) -> Settings:
        """The study's, with the terms of the assets that are `left`."""
        if not self.left:
            return self.settings
        table = pd.DataFrame([{"symbol": symbol} | asdict(one) for symbol, one in self.instruments.items()])
        return replace(self.settings, instruments=table.dropna(axis=1, how="all").to_csv(index=False))


def bar_at(time: Any, prices: Prices) -> int:
    """The last bar that is not later than `time`."""
    return int(prices.stamps.searchsorted(time, "right")) - 1


def _renamed(earlier: Period, prices: Prices, settings: Settings) -> dict[str, str]:
    """Another study's symbols for those of the `earlier` period. Its `prices` must go on from that one's."""
    old, end = earlier.prices, spoken(earlier.prices.time[-1])
    require(
        old.dated == prices.dated and prices.stamps[0] <= old.stamps[-1] <= prices.stamps[-1],
        f"The journal ends at {end}, and the new study's prices run from {spoken(prices.time[0])} to "
        f"{spoken(prices.time[-1])}. Give a file that goes on to {end} or later.",
    )
    ours, theirs = earlier.currencies[1], currencies_of(prices, instruments_of(prices, settings))[1]
    require(
        ours == theirs or not (ours and theirs),
        f"The account is in {ours}, and the new study's in {theirs}. Run that with --currency {ours} and --fx.",
    )
    places = {symbol.casefold(): asset for asset, symbol in enumerate(prices.symbols)}
    was = list(map(earlier.prices_of, earlier.symbols))
    # A lone asset that its file does not name is called after the file, so only its prices can tell.
    if len(old.symbols) == len(places) == 1 and not (old.named and prices.named) and _is_alike(was[0], prices, 0):
        places = {old.symbols[0].casefold(): 0}
    renamed: dict[str, str] = {}
    for symbol, one in zip(earlier.symbols, was, strict=True):
        if (asset := places.get(symbol.casefold())) is not None:
            require(
                _is_alike(one, prices, asset),
                f"The new study's prices of {symbol} do not move as the journal's did up to {end}. If it is another "
                "asset, give it another symbol. If the bars have another length, begin a new journal with --account.",
            )
            renamed |= {symbol: prices.symbols[asset]} if symbol != prices.symbols[asset] else {}
    return renamed


def _is_alike(one: Prices, prices: Prices, asset: int) -> bool:
    """Whether `asset` has the returns of the lone asset in `one`, as far as they share bars."""
    _, ours, theirs = np.intersect1d(_nanoseconds(one), _nanoseconds(prices), return_indices=True)
    before, after = np.diff(np.log([one.close[ours, 0], prices.close[theirs, asset]]))[:, -COMPARED_BARS:]
    return bool(np.nansum((before - after) ** 2) <= np.nansum(before**2) / 2 + 1e-12)


def _beside(prices: Prices, others: Sequence[Prices], carried: bool = False) -> Prices:
    """`prices` with the lone asset of each of the `others` on their bars. Its last close may be `carried` on."""
    if not others:
        return prices
    ours, stamps, columns = all_tables(prices), _nanoseconds(prices), []
    for other in others:
        tables = {name: table[:, 0] for name, table in all_tables(other).items()}
        frame = pd.DataFrame(tables | {"vendor/plain_close": other.traded_close[:, 0]}, _nanoseconds(other))
        frame, closes = frame[~frame.index.duplicated("last")], ["close", "vendor/plain_close"]
        columns.append(frame.reindex(stamps))
        if carried:
            columns[-1][closes] = frame[closes].ffill().reindex(stamps, method="ffill")
    names = {*ours, *(name for frame in columns for name in frame if name.startswith(("events/", "vendor/plain")))}
    none = np.full(len(prices), np.nan)
    tables = {
        name: np.column_stack([ours.get(name, np.nan * prices.close), *(frame.get(name, none) for frame in columns)])
        for name in sorted(names)
    }
    each = [prices, *others]
    symbols = tuple(symbol for one in each for symbol in one.symbols)
    account = next((one.currency for one in each if one.currency), None)
    currencies = tuple(code or account or "" for one in each for code in one.currencies or [""] * len(one.symbols))
    whole = replace(prices, symbols=symbols, currencies=currencies, currency=account, fx=_all_rates(prices, others))
    return with_tables(whole, prices.time, tables)


def _all_rates(prices: Prices, others: Sequence[Prices]) -> pd.DataFrame | None:
    """The exchange rates of `prices`. One that only the `others` have holds at its last, as their price does."""
    rates = {} if prices.fx is None else dict(prices.fx)
    for code, old in (column for one in others if one.fx is not None for column in one.fx.items()):
        if code not in rates:
            later = prices.stamps[prices.stamps > stamps_of(old.index)[-1]]
            rates[code] = old.reindex(old.index.append(pd.DatetimeIndex(later, tz=old.index.tz))).ffill()
    return pd.DataFrame(rates) if rates else None


def _nanoseconds(prices: Prices) -> NDArray[np.int64]:
    """The times in nanoseconds, or the row numbers."""
    return (prices.stamps.astype("M8[ns]") if prices.dated else prices.stamps).astype(np.int64)


def _on_bars(table: Table, times: NDArray, prices: Prices) -> Table:
    """The rows of `table`, decided at `times`, on the bars of `prices` from the first of those on."""
    stamps = _nanoseconds(prices)
    # Ticks may share a stamp, and then pair off in their order.
    start = stamps.searchsorted(times[0], "right") - times.searchsorted(times[0], "right")
    is_intact = np.array_equal(times, stamps[start : start + len(times)])
    bars = start + np.arange(len(times)) if is_intact else stamps.searchsorted(times, "right") - 1
    spread = np.full((len(prices) - bars[0], table.shape[1]), np.nan)
    spread[bars - bars[0]] = table
    return spread
