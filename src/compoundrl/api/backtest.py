"""`compoundrl.backtest`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from compoundrl.data.positions import read_positions
from compoundrl.data.reading.options import ReadOptions
from compoundrl.data.reading.reader import read_tradable
from compoundrl.evaluation import backtest as books
from compoundrl.settings.costs import Costs
from compoundrl.settings.fields import sort_keywords


@dataclass(frozen=True, eq=False, repr=False)
class BacktestResult:
    """What some positions would have made."""

    summary: dict[str, Any]
    """What `compoundrl backtest --json` prints."""
    _run: books.Backtest

    @cached_property
    def equity(self) -> pd.Series:
        """Equity, from 1, at each fill price after the first, and then at the last close."""
        return pd.Series(self._run.account.equity, self._run.mark_times, name="equity", copy=False)

    def to_frame(self) -> pd.DataFrame:
        """The metrics as one row."""
        return pd.DataFrame([self._run.metrics])

    def __getitem__(self, key: str) -> Any:
        return self.summary[key]

    def __repr__(self) -> str:
        return f"BacktestResult({', '.join(f'{key}={value}' for key, value in self._run.metrics.items())})"

    def _repr_html_(self) -> str:
        return self.to_frame().to_html(index=False)


def backtest(prices: Any, positions: Any, **options: Any) -> BacktestResult:
    """Execute `positions` on `prices`, after costs. The keywords mirror the command's options.

    `positions` is a positions file, a DataFrame like one, a Series by time, or an array with a row a bar.
    """
    trading, reading = sort_keywords(options, Costs, ReadOptions)
    costs, prices = Costs(**trading), read_tradable(prices, **reading)
    orders = read_positions(positions, prices)
    run = books.backtest(prices, orders.positions, costs)
    notes = run.notes()
    if orders.in_sample:
        notes.append(
            f"{orders.in_sample:,} of these positions are in sample: the policy was trained on their bars, "
            "so these figures flatter it. The study's own are out of sample."
        )
    summary = {
        **run.metrics,
        "in_sample": orders.in_sample,
        "optimistic": costs.fill == "same-close",
        "notes": notes,
    }
    return BacktestResult(summary, run)
