"""The next position."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.api.summary import Judged
from compoundrl.books.instruments import instruments_of
from compoundrl.books.statement import Holdings, Ledger
from compoundrl.core.errors import InputError, require
from compoundrl.core.notes import ranked
from compoundrl.data.brokers.options import BrokerOptions
from compoundrl.data.brokers.positions import read_account, typed_positions
from compoundrl.data.prices import Prices, stamp
from compoundrl.data.writing import csv_bytes
from compoundrl.formats.studies import current_verdict
from compoundrl.live.latest import age_days, staleness
from compoundrl.live.orders import UNCHANGED, Ticket, by_symbol, for_broker, shown
from compoundrl.live.signal import Decisions
from compoundrl.settings.study import Settings
from compoundrl.storage.encoding import strict
from compoundrl.storage.folder import path_of, replace_file
from compoundrl.studies.study import members_record, signals_record

IMPLAUSIBLE = 1.5
"""A holding of this many times the limit is more than drift explains: it is in units or percent."""


@dataclass(frozen=True)
class GivenAccount:
    """The account that `signal` is told of: in fractions of equity, in units and cash, or as a broker's export."""

    holding: Any
    equity: float | None
    units: Any
    cash: float | None
    account: Any
    lot: float | None
    broker: BrokerOptions = BrokerOptions()  # noqa: RUF009 (it is frozen)

    def __post_init__(self) -> None:
        in_units = any(given is not None for given in (self.units, self.cash, self.account))
        require(
            not (in_units and (self.holding is not None or self.equity is not None))
            and (self.units is None or self.account is None),
            "Give the account one way: --holding and --equity, or --units and --cash, or --account.",
        )

    def terms(self, settings: Settings) -> Settings:
        """The study's, with any `lot` of this account."""
        return settings if self.lot is None else replace(settings, lot=self.lot, equity=settings.equity or 1.0)

    def in_units(self, prices: Prices, settings: Settings) -> tuple[Ticket | None, list[str]]:
        """The account, if it is given in units, and notes on it."""
        if self.account is not None:
            quoted, broker, sizes = for_broker(prices, self.broker, instruments_of(prices, settings))
            held = read_account(self.account, quoted, broker, cash=self.cash, multipliers=sizes)
        elif self.units is not None or self.cash is not None:
            held = typed_positions({} if self.units is None else self.units, prices.symbols, prices.named)
        else:
            return None, []
        cash, notes = held.tradable(self.cash)
        ticket = Ticket(Ledger.of(prices, settings), Holdings.opening(cash, held.units))
        if not ticket.ledger.market.lot.any() and self.lot is None:
            notes.append("The study trades fractions of a unit. For whole ones, give --lot 1.")
        return ticket, notes

    def fractions(self, symbols: tuple[str, ...], limit: float) -> NDArray | None:
        """The `holding`, unless it is far beyond the gross `limit`."""
        if self.holding is None:
            return None
        held = _holding_of(self.holding, symbols)
        require(
            (gross := abs(held).sum()) <= IMPLAUSIBLE * max(limit, 1),
            f"--holding comes to {gross:g} times equity, and the study's limit is {limit:g}. "
            "Give fractions of equity, not percentages: 0.4 is 40%. For units, give --units and --cash.",
        )
        return held


def _holding_of(given: Any, symbols: tuple[str, ...]) -> NDArray:
    """A holding as a number, a sequence, a mapping by symbol, or text such as "0.5" or "AAA=0.3,BBB=0.2"."""
    example = "0.5" if len(symbols) == 1 else f"{symbols[0]}=0.3,{symbols[1]}=0.2"
    refusal = InputError(f"--holding is {given!r}. Give fractions of equity, from -100 to 100, such as {example}.")
    if isinstance(given, str):
        given = dict(part.rpartition("=")[::2] for part in given.split(",")) if "=" in given else given.split(",")
    if isinstance(given, Mapping | pd.Series):
        held = {str(symbol).strip().casefold(): fraction for symbol, fraction in given.items()}
        unknown = held.keys() - {symbol.casefold() for symbol in symbols}
        require(
            not unknown,
            f"--holding names {', '.join(sorted(unknown))}, but the symbols are {', '.join(symbols)}.",
        )
        given = [held.get(symbol.casefold(), 0) for symbol in symbols]
    try:
        holding = np.array(given, float).ravel()
    except (TypeError, ValueError):
        raise refusal from None
    if holding.tolist() == [0]:
        return np.zeros(len(symbols))
    if len(holding) != len(symbols) or not (abs(holding) <= 100).all():
        raise refusal
    return holding


@dataclass(frozen=True, eq=False, repr=False)
class Signal(Judged):
    """A saved policy's decision at the last bar's close."""

    summary: dict[str, Any]
    """What `compoundrl signal --json` prints."""
    _decisions: Decisions

    @classmethod
    def of(cls, decisions: Decisions, study: Mapping[str, Any], account: GivenAccount, now: bool) -> Self:
        """The last of `decisions`, with the verdict from the summary of their `study`."""
        prices, settings, symbols = decisions.prices, account.terms(decisions.settings), decisions.prices.symbols
        ticket, notes = account.in_units(decisions.latest.quoted, settings)
        holding = ticket.holding if ticket else account.fractions(symbols, settings.gross_limit)
        # An account that holds nothing yet starts at once, as the study's did.
        now = now or bool(settings.rebalance and holding is not None and not holding.any())
        position, held = decisions.last(holding, now)
        could_trade = not now and (settings.rebalance or holding is not None)
        if could_trade and (position == held).all() and not decisions.has_order:
            trader = f"With --rebalance {settings.rebalance}" if settings.rebalance else f"For {settings.agent}"
            notes.append(f"{trader}, this is no bar to trade on. --now trades to the latest target all the same.")
        if not ticket and account.equity is not None:
            ticket = Ticket.of_weights(decisions.latest.quoted, settings, held, account.equity)
        orders = ticket and ticket.orders(np.where(abs(position - held) > UNCHANGED, position, np.nan))
        summary = {
            "time": stamp(prices.time[-1]),
            "age_days": age_days(prices),
            "position": shown(position, symbols),
            "holding": shown(held, symbols),
            "holding_assumed": holding is None,
            "trade": shown(position - held, symbols),
            "equity": orders and orders.equity,
            "units": ticket and dict(zip(symbols, ticket.holdings.units, strict=True)),
            "cash": ticket and ticket.holdings.cash,
            "orders": orders and by_symbol(orders, symbols),
            "symbols": symbols,
            "model": decisions.policy.fit.model,
            "members": members_record(decisions.breakdown),
            **signals_record(decisions.breakdown, position, symbols),
            **current_verdict(study),
            "notes": [*prices.notes, *decisions.training.drift_notes(prices, decisions.history.features), *notes],
        }
        summary["notes"] = staleness(prices) + ranked(summary["notes"])
        return cls(strict(summary), decisions)

    @property
    def time(self) -> pd.Timestamp | int:
        """The last bar."""
        return self._decisions.prices.time[-1]

    @property
    def position(self) -> float | dict[str, float]:
        """The fraction of equity to hold; for several assets, by symbol."""
        return self.summary["position"]

    @property
    def orders(self) -> dict[str, dict[str, float]] | None:
        """For an account of known size, each symbol's `units`, `value`, `price` and `cost`."""
        return self.summary["orders"]

    @cached_property
    def positions(self) -> pd.DataFrame:
        """The policy's decision for every bar that it can decide, with `in_sample` where it was trained."""
        return self._decisions.frame()

    def save_positions(self, path: str | Path) -> None:
        """Write `positions` as CSV. Of existing files it replaces only one that was written this way."""
        path, content = path_of(path), csv_bytes(self.positions)
        if path.exists() and path.stat().st_size:
            with path.open("rb") as file:
                header = file.readline(1 << 20).rstrip()
            require(
                header.startswith(b"time,") and header.endswith(b",in_sample"),
                f"{path} exists, and is not a file that `signal` wrote. Move it away, or give another name.",
            )
        replace_file(path, content)

    def to_frame(self) -> pd.DataFrame:
        """By symbol: the holding, the position and the trade between them; with `equity`, the order too."""
        summary = self.summary
        frame = pd.DataFrame({key: summary[key] for key in ("holding", "position", "trade")}, index=summary["symbols"])
        return frame.join(pd.DataFrame(summary["orders"]).T) if summary["orders"] else frame

    def __repr__(self) -> str:
        return "Signal(time={time}, position={position}, verdict={verdict})".format_map(self.summary)

    def _repr_html_(self) -> str:
        return self.to_frame().to_html()
