"""What could I lose?"""

import numpy as np
from numpy.typing import NDArray

from compoundrl.core.metrics import ROUNDING, drawdowns
from compoundrl.data.prices import counted
from compoundrl.evaluation.result import Study
from compoundrl.report.page import Block, Chart, Table, Tiles
from compoundrl.report.timeline import bars_of, drawdown_chart, log_path
from compoundrl.report.wording import change, percent, when

WORST = 5
STRETCHES = {1: "Worst bar", 20: "Worst 20 bars", 250: "Worst 250 bars"}
WARNING = (
    "These are the losses that happened to occur, and a longer future is likely to hold worse. Equity is "
    "marked once a bar, so lows inside a bar are not counted."
)


def blocks(study: Study) -> list[Block]:
    """The drawdowns, and the worst stretches."""
    logs = log_path(study.strategy)
    depth = drawdowns(logs)
    starts, stops = np.flatnonzero(np.diff(depth > ROUNDING, append=False)).reshape(-1, 2).T + 1
    chart = Chart(drawdown_chart(study), "Drawdown from the peak so far", WARNING, height=280)
    if not len(starts):
        return ["The strategy's equity never fell below its peak.", chart]
    held = log_path(study.baselines["buy_and_hold"])
    tiles = [
        (name, _worst(logs, bars), f"buy-and-hold {_worst(held, bars)}")
        for bars, name in STRETCHES.items()
        if 2 * bars <= len(logs)
    ]
    lengths = bars_of(study.strategy, stops - 1) - bars_of(study.strategy, starts - 1)
    longest = int(lengths.max())
    tiles.append(("Longest below a peak", counted(longest, "bar"), f"{longest / (len(logs) - 1):.0%} of the span"))
    return [Tiles(tiles), chart, _deepest(study, depth, starts, stops, lengths)]


def _worst(logs: NDArray, bars: int) -> str:
    return change((logs[bars:] - logs[:-bars]).min() if np.isfinite(logs[-1]) else -np.inf)


def _deepest(study: Study, depth: NDArray, starts: NDArray, stops: NDArray, lengths: NDArray) -> Table:
    """Each spell below a peak runs from a point in `starts` up to the one in `stops`."""

    def at(point: int) -> str:
        return when(study.prices.time[bars_of(study.strategy, point)], study.prices)

    rows = []
    for spell in np.argsort(-np.maximum.reduceat(depth, starts), kind="stable")[:WORST]:
        start, stop = starts[spell], stops[spell]
        trough = start + depth[start:stop].argmax()
        end = at(stop) if stop < len(depth) else "never" if study.strategy.account.ruined else "not yet"
        rows.append([percent(depth[trough]), at(start - 1), at(trough), end, f"{lengths[spell]:,}"])
    return Table(["Depth", "Peak", "Trough", "Recovered", "Bars below the peak"], rows, "The deepest drawdowns")
