"""`compoundrl.follow`: the daily job."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.api.journal import Record, Terms, add_fills, kept_fills, on_bars
from compoundrl.api.migration import current_reading
from compoundrl.api.result import Result, code_notes, load, read_again, saved_strategy
from compoundrl.api.saving import SUMMARY
from compoundrl.core.errors import InputError, require
from compoundrl.data.broker import read_fills
from compoundrl.data.checks.trading import corrected
from compoundrl.data.overlap import Overlap
from compoundrl.data.positions import positions_frame
from compoundrl.data.prices import Prices, counted, spoken, stamp
from compoundrl.data.writing import csv_bytes
from compoundrl.evaluation.backtest import backtest
from compoundrl.evaluation.follower import Follower
from compoundrl.evaluation.latest import Latest, finished, refuse_swapped
from compoundrl.evaluation.live import Live, placed
from compoundrl.evaluation.orders import by_symbol, shown
from compoundrl.evaluation.signal import Decisions
from compoundrl.evaluation.status import status_of
from compoundrl.evaluation.strategy import Strategy
from compoundrl.markets.history import History
from compoundrl.markets.ledger import Ledger
from compoundrl.report.journal import JournalPage, render
from compoundrl.stats.sequential import Expectation
from compoundrl.storage.folder import check_writable, write_files
from compoundrl.storage.journal import Journal, opened
from compoundrl.storage.paths import path_of
from compoundrl.storage.record import strict, to_json

JOURNAL, PAGE, ORDERS, POSITIONS = "journal.sqlite", "journal.html", "orders.csv", "journal-positions.csv"
OWNER = "follow"
DEFAULT_EQUITY = 100_000.0


@dataclass(frozen=True, eq=False, repr=False)
class Followed:
    """A journal after its latest bar."""

    summary: dict[str, Any]
    """What `compoundrl follow --json` prints."""
    positions: pd.DataFrame
    """Every decision so far, as a positions file has them."""
    equity: pd.Series
    """In money at each close, as if nothing had been deposited or withdrawn."""
    fills: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """The next orders, sales first."""
        rows = [
            (self.summary["time"], symbol, "buy" if one["units"] > 0 else "sell", abs(one["units"]), *one.values())
            for symbol, one in self.summary["orders"].items()
            if one["units"]
        ]
        return pd.DataFrame(rows, columns=["time", "symbol", "side", "quantity", "value", "units", "price", "cost"])

    def __getitem__(self, key: str) -> Any:
        return self.summary[key]

    def __repr__(self) -> str:
        return "Followed(time={time}, equity={equity:,.2f}, status={status[name]})".format_map(self.summary)

    def _repr_html_(self) -> str:
        return self.to_frame().to_html(index=False)


def follow(
    folder: str | Path,
    prices: Any,
    *,
    fills: Any = None,
    equity: float | None = None,
    agent: Any = None,
    accept_changes: bool = False,
    progress: Callable[[float], None] | None = None,
    **reading: Any,
) -> Followed:
    """Take the bars of `prices` that are new into the journal of the study in `folder`, and give the next orders.

    Args:
        folder: A saved study. The journal, its page and the orders are written there.
        prices: Anything that `read_prices` takes. Recent bars will do.
        fills: The broker's fills, deposits and withdrawals, which then replace the simulated ones.
        equity: The money to start with, if the study names none.
        agent: The user's own again, as itself or as FILE.py:NAME.
        accept_changes: Take the file's word where it changes earlier prices.
        progress: Hears the share of the new bars that is done.
        **reading: The options of `read_prices`.
    """
    folder = path_of(folder)
    if not (folder / JOURNAL).exists():
        load(folder)  # so that no journal is begun beside what is no study
    check_writable(folder, (PAGE, ORDERS, POSITIONS), OWNER)
    with opened(folder / JOURNAL) as journal:
        record = Record.read(journal)
        summary = record.terms.study if record else load(folder).summary
        strategy = saved_strategy(summary, agent)
        given = finished(read_again(prices, current_reading(summary), strategy.settings.features, reading))
        record = record or _begun(load(folder), strategy, given, equity)
        start = record.terms.equity
        require(
            equity in (None, start), f"This journal began with {start:,.2f}. Give a deposit or withdrawal in --fills."
        )
        notes = _advance(journal, record, strategy, given, accept_changes, progress)
        if fills is not None:
            notes += _take_fills(journal, record, fills)
        notes += _other_study(folder, summary) + code_notes(summary, strategy)
        followed, page = _followed(journal, record, strategy, notes)
    files = {
        PAGE: render(page).encode(),
        ORDERS: csv_bytes(followed.to_frame()),
        POSITIONS: csv_bytes(followed.positions),
    }
    write_files(folder, files, OWNER)
    return followed


def _begun(study: Result, strategy: Strategy, given: Prices, equity: float | None) -> Record:
    """A journal that starts, in cash, at the study's last bar."""
    settings, training = strategy.settings, study.training
    require(
        equity is None or (0 < equity < math.inf and settings.equity in (None, equity)),
        f"--equity is {equity}. Give a positive amount, and only if the study has none: its costs depend on it.",
    )
    if (known := study.prices) is None:
        known = training.matched(given)
        known = known[: int(np.flatnonzero(np.r_[True, training.in_sample(known)])[-1])]
        require(
            len(known) >= training.rows,
            "This study is of format 1, which kept no prices. On this first day, give all of its history.",
        )
    positions = study.positions.iloc[:, 1:].to_numpy()
    expectation = Expectation.of(backtest(known, positions, settings).account.factors - 1)
    known = finished(known, noted=False)
    follower = Follower.of(Decisions(strategy.agent, study.policy, settings, training, Latest(known, 0, known)))
    terms = Terms(study.summary, training, expectation, float(settings.equity or equity or DEFAULT_EQUITY))
    return Record(terms, known, follower, positions[:0], positions[:0])


def _advance(
    journal: Journal,
    record: Record,
    strategy: Strategy,
    given: Prices,
    accept_changes: bool,
    progress: Callable[[float], None] | None,
) -> list[str]:
    """Decide the bars of `given` that are new, and write them. Gives the notes on the prices."""
    settings, known, terms = strategy.settings, record.prices, record.terms
    overlap = Overlap(known, terms.training.matched(given, known))
    prices, notes = _continued(overlap, settings.features, accept_changes)
    decided = int(prices.stamps.searchsorted(known.stamps[-1], "right")) if accept_changes else len(known)
    if len(record.targets):
        times = known.stamps[-len(record.targets) :]
        record.targets, record.positions = (
            on_bars(t, times, prices[:decided]) for t in (record.targets, record.positions)
        )
        if len(prices) == decided:
            notes.append(f"The file has not advanced: it has no finished bar after {spoken(known.time[-1])}.")
    else:
        decided -= 1
    record.prices, refits, targets = prices, [], list[NDArray]()
    history_of = partial(History.of, costs=settings, own=settings.features, wanted=terms.training.features)
    for target in record.follower.targets(strategy, history_of, prices, decided, terms.study["folds"][-1]["bars"]):
        if record.follower.fitted == decided + len(targets) > terms.training.rows:
            refits.append(record.follower.fitted)
        targets.append(target)
        if progress:
            progress(len(targets) / (len(prices) - decided))
    ledger, start = Ledger.of(prices, settings), decided - len(record.positions)
    record.positions = np.vstack([record.positions, *placed(ledger, record.positions, targets, start, terms.equity)])
    record.targets = np.vstack([record.targets, *targets])
    if targets or accept_changes:
        record.write(journal, len(targets), refits)
    return notes


def _continued(overlap: Overlap, features: tuple[str, ...], accept_changes: bool) -> tuple[Prices, list[str]]:
    known, new, notes = overlap.known, overlap.new, list(overlap.new.notes)
    require(known.dated == new.dated, "One has dates and the other row numbers. Give times like the study's.")
    refuse_swapped(overlap)
    if not overlap.continues and new.stamps[-1] > known.stamps[-1]:
        raise InputError(
            f"The journal ends at {spoken(known.time[-1])} and this file begins at {spoken(new.time[0])}, so bars may "
            "be missing. Give a file that reaches back to the journal's last bar."
        )
    if change := next(overlap.changes(features), None):
        require(
            accept_changes,
            f"This file changes history: {change}. The journal is as it was. Correct the file, or give "
            "--accept-changes to take its word; no decision is rewritten either way.",
        )
        notes.append(f"Changes to history were accepted: {change}.")
    elif readjusted := overlap.readjusted:
        notes.append(f"Earlier prices of {', '.join(readjusted)} were readjusted, as for a dividend or a split.")
    return corrected(overlap.joined(revised=bool(change))), notes


def _take_fills(journal: Journal, record: Record, source: Any) -> list[str]:
    prices, first = record.prices, -len(record.targets)
    require(prices.dated, "--fills are matched to bars by time, but the study's times are row numbers.")
    fills, notes = read_fills(source, prices.symbols, prices.named), []
    is_other, is_early = ~fills["symbol"].isin(["", *prices.symbols]), fills["time"] < prices.stamps[first]
    if is_other.any():
        notes.append(f"Fills outside the study were left out: {', '.join(fills['symbol'][is_other].unique())}.")
    if is_early.any():
        notes.append(f"{counted(is_early.sum(), 'row')} of fills before {spoken(prices.time[first])} left out.")
    add_fills(journal, fills[~is_other & ~is_early])
    return notes


def _other_study(folder: Path, followed: dict[str, Any]) -> list[str]:
    if not (folder / SUMMARY).is_file() or (folder / SUMMARY).read_text("utf-8", "replace") == to_json(followed):
        return []
    return [
        "The folder now holds another study. The journal goes on with its own copy of the one that it began with. "
        f"To follow the new one from its last bar, move {JOURNAL} away."
    ]


def _followed(journal: Journal, record: Record, strategy: Strategy, notes: list[str]) -> tuple[Followed, JournalPage]:
    prices, terms, symbols = record.prices, record.terms, record.prices.symbols
    ledger, fills = Ledger.of(prices, strategy.settings), kept_fills(journal, prices)
    paper = Live.on_paper(ledger, strategy.settings, record.positions, terms.equity)
    live = paper if fills is None else Live.of_fills(ledger, fills, record.targets, terms.equity)
    orders, first = live.orders, len(prices) - len(record.positions)
    wanted = (
        np.where(np.isnan(orders.targets), record.targets[-1], orders.targets)
        if fills is not None
        else record.targets[-1]
    )
    summary = {
        "time": stamp(prices.time[-1]),
        "equity": orders.equity,
        "position": shown(np.where(np.isnan(wanted), orders.holding, wanted), symbols),
        "holding": shown(orders.holding, symbols),
        "orders": by_symbol(orders, symbols),
        "status": asdict(status_of(terms.expectation, live.returns, live.slippage)),
        "account": "paper" if fills is None else "real",
        "cash": live.holdings.cash,
        "units": dict(zip(symbols, live.holdings.units, strict=True)),
        "start": {"time": stamp(prices.time[first]), "equity": terms.equity},
        "paper_equity": paper.orders.equity,
        "refits": [time for time, _ in journal.rows("refits")],
        "symbols": symbols,
        **{key: terms.study[key] for key in ("verdict", "sentence", "p_value", "optimistic")},
        "notes": list(dict.fromkeys(notes)),
    }
    time, band = prices.time[first:], terms.equity * terms.expectation.band(len(live.equity) - 1)
    positions, equity = positions_frame(prices, first, record.positions), pd.Series(live.equity, time, name="equity")
    followed = Followed(strict(summary), positions, equity, live.fills)
    return followed, JournalPage(followed.summary, time, live.equity, band, live.fills)
