"""The trades, and the way to all of them."""

from compoundrl.data.prices import counted
from compoundrl.data.writing import csv_bytes
from compoundrl.evaluation.result import Study
from compoundrl.report.page import Block, Download, Table
from compoundrl.report.trades import trades_frame
from compoundrl.report.wording import amount, clipped, percent, when

SHOWN = 8
MOST_TRADES, MOST_BYTES = 5000, 1_000_000
"""The largest list of trades that the page itself carries."""


def blocks(study: Study) -> list[Block]:
    """The latest trades, and the whole list where it is small enough to carry."""
    count = study.strategy.metrics["trades"]
    if not count:
        return ["The strategy never traded."]
    several = len(study.prices.symbols) > 1
    rows = [
        [
            when(trade.time, study.prices),
            *[clipped(trade.symbol)] * several,
            trade.side,
            amount(trade.price),
            percent(trade.traded, "+"),
            percent(trade.position),
        ]
        for trade in trades_frame(study, SHOWN).itertuples()
    ]
    table = Table(
        ["Filled", *["Asset"] * several, "Side", "Price", "Equity traded", "Position after"], rows, "The latest"
    )
    lead = (
        f"The strategy made {counted(count, 'trade')}, counting each rebalancing of one asset however small. "
        "trades.csv in the study's folder lists them all."
    )
    return [lead, *_download(study, count), table]


def _download(study: Study, count: int) -> list[Block]:
    if count > MOST_TRADES:
        return []
    content = csv_bytes(trades_frame(study))
    return [Download("Save the trades as CSV", "trades.csv", content.decode())] if len(content) <= MOST_BYTES else []
