"""Runs drawn against time: equity and drawdown."""

import math
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compoundrl.core.metrics import drawdowns
from compoundrl.evaluation.backtest import Backtest
from compoundrl.evaluation.result import Study
from compoundrl.report.figure import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, Figure
from compoundrl.report.thinning import extremes
from compoundrl.report.wording import RUNS

LINES: dict[str, dict[str, Any]] = {
    "strategy": {"color": BLUE, "width": 2.2},
    "constant": {"color": GREEN, "width": 1.3},
    "buy_and_hold": {"color": ORANGE, "width": 1.3},
    "uniform": {"color": PURPLE, "width": 1.3},
    "benchmark": {"color": RED, "width": 1.3},
    "cash": {"color": GREY, "width": 1.2},
    "ceiling": {"color": GREY, "width": 1.3, "dash": "dot"},
}
WIDEST = 15 * math.log(10)
"""Log equity beyond this is drawn as a power of ten, because equity itself may not fit in a float."""


def runs_of(study: Study) -> dict[str, Backtest]:
    """The strategy and what it is measured against."""
    ceiling = {"ceiling": study.ceiling} if study.ceiling else {}
    return {"strategy": study.strategy, **study.baselines, **ceiling}


def log_path(run: Backtest) -> NDArray[np.float64]:
    """Log equity from the start, where it is 0, to every mark."""
    return np.concatenate([[0.0], run.account.log_equity])


def bars_of(run: Backtest, points: Any) -> Any:
    """The bar of each of `points` on the run's `log_path`. Point i is also the fill of order i."""
    return np.minimum(run.first_bar + run.venue.delay + points, len(run.prices) - 1)


def times_of(run: Backtest, points: NDArray) -> NDArray:
    """The same as times, for an axis."""
    return run.prices.stamps[bars_of(run, points)]


def over_time(study: Study, traces: list[dict[str, Any]], axis: dict[str, Any]) -> Figure:
    """A figure of `traces` over the out-of-sample span, with a line where each later fold begins."""
    starts = np.array([fold.start - study.first_bar for fold in study.folds[1:]], int)
    line = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
    style = {"color": "#c3cad2", "width": 1, "dash": "dot"}
    shapes = [line | {"x0": x, "x1": x, "line": style} for x in times_of(study.strategy, starts[:40])]
    time = {"type": "date"} if study.prices.dated else {"title": {"text": "Row"}, "tickformat": ",d"}
    layout = {"xaxis": time | {"showgrid": False, "zeroline": False}, "yaxis": axis, "hovermode": "x unified"}
    return {"data": traces, "layout": layout | {"shapes": shapes if len(starts) <= 40 else []}}


def equity_chart(study: Study) -> Figure:
    """Equity against the baselines, on a log scale. A ruined run drops to the chart's floor and ends."""
    drawn = {name: _thinned(log_path(run)) for name, run in runs_of(study).items()}
    finite = np.concatenate([logs[np.isfinite(logs)] for _, logs in drawn.values()])
    floor, powers = finite.min() - max(0.2 * np.ptp(finite), 1.0), abs(finite).max() > WIDEST
    hover = "10^%{y:,.2f}" if powers else "%{y:,.5~g}×"
    traces: list[dict[str, Any]] = []
    for name, (points, logs) in drawn.items():
        x, shown = times_of(study.strategy, points), np.maximum(logs, floor)
        y, alive = shown / math.log(10) if powers else np.exp(shown), np.isfinite(logs)
        trace = _line(name, x[alive], y[alive]) | {"hovertemplate": hover}
        traces += [trace] if alive.all() else [trace, _fall(name, x[-2:], y[-2:])]
    crowded = 0.85 < np.ptp(finite) / math.log(10) < 2.5  # Plotly would label each of 1 to 9 in every decade
    axis = {"tickprefix": "10^"} if powers else {"type": "log", "nticks": 4 if crowded else 0}
    return over_time(study, traces[::-1], axis | {"tickformat": ",~g"})


def coinciding(study: Study) -> list[str]:
    """A sentence for each line of the equity chart that another one hides."""
    runs = runs_of(study)
    found: dict[str, str] = {}
    for above, below in combinations(runs, 2):
        paths = runs[above].account.log_equity, runs[below].account.log_equity
        if np.isclose(paths[0][-1], paths[1][-1]) and np.allclose(*paths):
            found.setdefault(below, f"{RUNS[below]} lies exactly under {RUNS[above].lower()}.")
    return list(found.values())


def drawdown_chart(study: Study) -> Figure:
    """How far the strategy and buy-and-hold stood below their peaks."""
    traces = []
    for name in ("buy_and_hold", "strategy"):
        depth = drawdowns(log_path(runs_of(study)[name]))
        points = extremes(depth)
        traces.append(_line(name, times_of(study.strategy, points), 0 - depth[points]))
    traces[-1] |= {"fill": "tozeroy", "fillcolor": "rgba(11,99,176,0.15)", "line": {"color": BLUE, "width": 1.4}}
    return over_time(study, traces, {"tickformat": ".3~%", "hoverformat": ".2%"})


def _thinned(logs: NDArray) -> tuple[NDArray, NDArray]:
    """The points to draw, up to any ruin. The peak and the trough of the worst drawdown are among them."""
    trough = int(drawdowns(logs).argmax())
    alive = logs[: np.count_nonzero(np.isfinite(logs))]
    ruin = [len(alive)] if len(alive) < len(logs) else []
    points = np.union1d(extremes(alive), [logs[: trough + 1].argmax(), trough, *ruin])
    return points, logs[points]


def _line(name: str, x: NDArray, y: NDArray) -> dict[str, Any]:
    look = {"mode": "lines", "line": LINES[name], "legendrank": list(LINES).index(name) + 1}
    return {"type": "scatter", "name": RUNS[name], "legendgroup": name, "x": x, "y": y, **look}


def _fall(name: str, x: NDArray, y: NDArray) -> dict[str, Any]:
    """The last step of a ruined run. Zero has no place on a log scale, so the words carry it."""
    return _line(name, x, y) | {
        "mode": "lines+markers+text",
        "marker": {"symbol": "x", "color": RED, "size": [0, 11]},
        "text": ["", "Ruin: equity 0"],
        "textposition": "middle right",
        "cliponaxis": False,
        "hoverinfo": "skip",
        "showlegend": False,
    }
