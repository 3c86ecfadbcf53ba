"""A journal's page: the next orders, the holdings, and whether live results agree with the backtest."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.core.metrics import drawdowns
from compoundrl.data.prices import counted, spoken
from compoundrl.report.figure import BLUE, GREY
from compoundrl.report.page import Block, Bullets, Callout, Folded, Section, Table, Tiles, Tone, page
from compoundrl.report.timechart import MONEY, PERCENT, Line, TimeChart
from compoundrl.report.wording import (
    LONGEST_NOTE,
    ORDER_HEADER,
    UNDEFINED,
    VERDICTS,
    amount,
    clipped,
    day_or_time,
    number,
    order_rows,
    percent,
    side,
    subject,
)

STATUS: dict[str, tuple[str, Tone]] = {
    "agrees": ("Agrees with the backtest", "good"),
    "behind": ("Behind the backtest", "bad"),
    "too-early": ("Too early to tell", "neutral"),
}
OPEN_ROWS, LATEST = 20, 100


@dataclass(frozen=True)
class JournalPage:
    """What the page shows."""

    summary: Mapping[str, Any]
    """What `compoundrl follow --json` prints."""
    time: pd.Index
    """The journal's bars."""
    equity: NDArray[np.float64]
    """At each of them, in money and net of deposits."""
    band: NDArray[np.float64]
    """(3, bars): the low end, the middle and the high end of the backtest's 90% band, in money."""
    fills: pd.DataFrame
    """`time`, `symbol`, signed `units`, `price` and `cost`, oldest first."""


def render(journal: JournalPage) -> str:
    """The journal as one HTML page."""
    summary = journal.summary
    notes = [clipped(note, LONGEST_NOTE) for note in summary["notes"][:LATEST]]
    sections = [
        Section("", [_status(summary), *_orders(summary), *[Bullets(notes, "Notes")] * bool(notes)]),
        Section("How is it going?", [_headlines(journal), *_charts(journal)]),
        Section("What does it hold?", [*_holdings(summary), *_fills(journal.fills), *_refits(summary)]),
    ]
    account = "Real fills" if summary["account"] == "real" else "Paper trading"
    subtitle = f"{account} · {spoken(journal.time[0])} to {spoken(journal.time[-1])} · "
    subtitle += f"the study's verdict: {VERDICTS[summary['verdict']].lower()}"
    return page(f"Journal of {subject(summary['symbols'])}", sections, subtitle=subtitle)


def _status(summary: Mapping[str, Any]) -> Callout:
    label, tone = STATUS[summary["status"]["name"]]
    text = summary["status"]["sentence"]
    if summary["verdict"] != "edge":  # agreeing with such a backtest is no reason to trade
        text, tone = f"{text} The backtest itself showed no edge to rely on.", "neutral" if tone == "good" else tone
    return Callout(label, text, tone)


def _orders(summary: Mapping[str, Any]) -> list[Block]:
    title = f"Orders for the next fill, decided at the close of {day_or_time(summary['time'])}"
    rows = order_rows(summary["orders"])
    return _folding(ORDER_HEADER, rows, title) if rows else [Bullets(["None. Keep what is held."], title)]


def _folding(header: Sequence[str], rows: list[list[str]], title: str = "") -> list[Block]:
    rest = Folded(f"{len(rows) - OPEN_ROWS:,} more", [Table(header, rows[OPEN_ROWS:])])
    return [Table(header, rows[:OPEN_ROWS], title), *[rest] * (len(rows) > OPEN_ROWS)]


def _headlines(journal: JournalPage) -> Tiles:
    summary, status, start = journal.summary, journal.summary["status"], journal.equity[0]
    low, _, high = (percent(end, "+") for end in journal.band[:, -1] / start - 1)
    depth = _drawdowns(journal)
    paid, assumed = (
        UNDEFINED if status[key] is None else f"{number(status[key], ',.1f')} bp"
        for key in ("slippage_bps", "assumed_bps")
    )
    slippage = f"assumed {assumed}\nover {counted(status['fills'], 'real fill')}"
    return Tiles(
        [
            ("Equity", number(summary["equity"]), f"cash {number(summary['cash'])}"),
            ("Return so far", percent(journal.equity[-1] / start - 1, "+"), f"expected {low} to {high}"),
            ("Drawdown now", percent(depth[-1]), f"worst {percent(depth.max())}"),
            ("Slippage", paid, "known once you give --fills" if paid == UNDEFINED else slippage),
        ]
    )


def _drawdowns(journal: JournalPage) -> NDArray:
    growth = journal.equity / journal.equity[0]
    return drawdowns(np.log(growth, out=np.full(len(growth), -math.inf), where=growth > 0))


def _charts(journal: JournalPage) -> list[Block]:
    if len(journal.time) < 2:
        return ["The chart of equity starts with the next bar."]
    low, middle, high = journal.band
    lines = [
        Line("Live", journal.equity, BLUE, 2.2),
        Line("Expected", middle, GREY, dotted=True),
        Line("High end", high, GREY, 0.6, fill="tonexty"),
        Line("Low end", low, GREY, 0.6),
    ]
    caption = (
        "Net of deposits and withdrawals. If the backtest holds, a given day's equity is in the band nine times in "
        "ten, so leaving it now and then is ordinary. The status above allows for looking every day."
    )
    depth = TimeChart(journal.time, [Line("Live", 0 - _drawdowns(journal), fill="tozeroy")], scale=PERCENT, height=220)
    title = "Live equity, and what the backtest led one to expect"
    return [TimeChart(journal.time, lines, title, caption, 360, MONEY), Folded("Drawdown", [depth])]


def _holdings(summary: Mapping[str, Any]) -> list[Block]:
    symbols, units = summary["symbols"], summary["units"]
    held, target = (summary[key] if len(symbols) > 1 else {symbols[0]: summary[key]} for key in ("holding", "position"))
    shown = sorted((name for name in symbols if held[name] or target[name]), key=lambda name: -abs(held[name]))
    if not shown:
        return ["It holds only cash."]
    rows = [
        [
            clipped(name),
            amount(units.get(name, 0)),
            number(held[name] * summary["equity"]),
            percent(held[name]),
            percent(target[name]),
        ]
        for name in shown
    ]
    return _folding(["Asset", "Units", "Value", "Share of equity", "Target"], rows)


def _fills(fills: pd.DataFrame) -> list[Block]:
    rows = [
        [
            spoken(one.time),
            clipped(one.symbol),
            side(one.units),
            amount(abs(one.units)),
            amount(one.price),
            number(one.cost),
        ]
        for one in fills.tail(LATEST)[::-1].itertuples()
    ]
    caption = f"{counted(len(fills), 'fill')} in all, which cost {number(fills['cost'].sum())}." if rows else ""
    table = Table(["Filled", "Asset", "Side", "Units", "Price", "Cost"], rows, caption=caption)
    return [Folded("Latest fills", [table])] if rows else []


def _refits(summary: Mapping[str, Any]) -> list[Block]:
    times = [day_or_time(time) for time in summary["refits"][-LATEST:]]
    refits = f"The policy was fitted again on: {', '.join(times)}." if times else "The policy is still the study's."
    return [Folded("The study behind it", [summary["sentence"], refits])]
