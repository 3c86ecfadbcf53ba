"""What the strategy held, and what each asset earned."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from compoundrl.core import books
from compoundrl.data.prices import counted
from compoundrl.evaluation.backtest import Backtest
from compoundrl.evaluation.result import Study
from compoundrl.report.figure import BLUE, COLOURS, RED
from compoundrl.report.page import Block, Chart, Folded, Table
from compoundrl.report.thinning import averages, spans
from compoundrl.report.timeline import over_time, times_of
from compoundrl.report.wording import LOGS, clipped, number, percent

MOST_BARS, MOST_ROWS, LABEL = 24, 1000, 26
SHARES = {"tickformat": ",.3~%", "hoverformat": ".1%", "rangemode": "tozero"}


def blocks(study: Study) -> list[Block]:
    """Positions over time; for several assets, each one's contribution too."""
    if len(study.prices.symbols) == 1:
        return [_position(study)]
    earned = contributions(study.strategy)
    return [_weights(study), _contributions_chart(study, earned), _assets_table(study, earned)]


def contributions(run: Backtest) -> NDArray[np.float64]:
    """Each asset's part of the log growth, after its fees: a period's is shared out as its gains were."""
    account = run.account
    traded, fee = abs(account.traded), run.venue.fee[run.first_bar :]
    gains = account.positions * run.price_returns * books.after_fees(traded, fee) - traded * fee
    usable = (account.factors != 1) & (account.factors > 0)  # ruin has no logarithm, and counts as it is
    return np.divide(account.log_returns, account.factors - 1, out=np.ones(len(gains)), where=usable) @ gains


def _steps(study: Study, edges: NDArray, values: NDArray, **look: Any) -> dict[str, Any]:
    line = {"shape": "hv", "width": 0} | look.pop("line", {})
    x, y = times_of(study.strategy, edges), np.append(values, values[-1])
    return {"type": "scatter", "mode": "lines", "x": x, "y": y, "line": line, **look}


def _position(study: Study) -> Chart:
    held = study.strategy.account.positions[:, 0]
    edges = spans(len(held), 250)
    traces = [_steps(study, edges, averages(held, edges), name="Position", line={"color": BLUE, "width": 1.4})]
    caption = f"As a share of equity; the rest is cash. The average was {percent(held.mean())}."
    if len(edges) <= len(held):
        low, high = (extreme.reduceat(held, edges[:-1]) for extreme in (np.minimum, np.maximum))
        traces[:0] = [
            _steps(study, edges, low, name="Lowest"),
            _steps(study, edges, high, name="Highest", fill="tonexty", fillcolor="rgba(11,99,176,0.15)"),
        ]
        caption += f" The line is the mean and the band the range over up to {np.diff(edges).max():,} bars."
    figure = over_time(study, traces, SHARES)
    figure["layout"]["showlegend"] = False
    return Chart(figure, "Position over time", caption, height=260)


def _weights(study: Study) -> Chart:
    held, symbols = study.strategy.account.positions, study.prices.symbols
    edges = spans(len(held), 300)
    named, others = np.split(np.argsort(-abs(held).mean(axis=0), kind="stable"), [len(COLOURS)])
    bands = [(clipped(symbols[asset], LABEL), [asset], colour) for asset, colour in zip(named, COLOURS, strict=False)]
    bands += [(counted(len(others), "other"), list(others), "#c3cad2")] if len(others) else []
    traces = []
    for sign in (1, -1) if held.min() < 0 else (1,):  # longs stack upwards, shorts downwards
        side = sign * averages(books.positive(sign * held), edges)
        for name, assets, colour in bands:
            look = {"stackgroup": str(sign), "legendgroup": name, "showlegend": sign > 0, "fillcolor": colour}
            traces.append(_steps(study, edges, side[:, assets].sum(axis=1), name=name, line={"color": colour}, **look))
    figure = over_time(study, traces, SHARES)
    figure["layout"]["legend"] = {"traceorder": "normal"}
    longest = int(np.diff(edges).max())
    caption = "As shares of equity; the rest is cash." + (f" Averaged over up to {longest:,} bars." * (longest > 1))
    return Chart(figure, "Weights over time", caption, height=380)


def _contributions_chart(study: Study, earned: NDArray) -> Chart:
    largest, others = np.split(np.argsort(-abs(earned), kind="stable"), [MOST_BARS])
    largest = largest[np.argsort(-earned[largest], kind="stable")]
    names, values = [clipped(study.prices.symbols[asset], LABEL) for asset in largest], earned[largest]
    if len(others):
        names, values = [*names, counted(len(others), "other")], np.append(values, earned[others].sum())
    rows = range(len(names))
    bars = {"x": values, "y": rows, "marker": {"color": np.where(values < 0, RED, BLUE)}}
    figure = {
        "data": [{"type": "bar", "orientation": "h", "hovertemplate": "%{x:+.3~g}<extra></extra>", **bars}],
        "layout": {
            "xaxis": {"tickformat": ",.3~g"},
            "yaxis": {"tickvals": rows, "ticktext": names, "autorange": "reversed"},
        },
    }
    total = "Interest apart, they add up to the strategy's."
    if study.strategy.account.ruined:
        total = "The bar of ruin counts as a plain return."
    caption = f"Over the whole span and after fees, {LOGS}. {total}"
    return Chart(figure, "Each asset's contribution", caption, height=70 + 22 * len(names))


def _assets_table(study: Study, earned: NDArray) -> Folded:
    account, symbols = study.strategy.account, study.prices.symbols
    mean, last, turnover = (account.positions.mean(axis=0), account.positions[-1], abs(account.traded).sum(axis=0))
    rows = [
        [clipped(symbols[i]), number(earned[i], "+,.4f"), percent(mean[i]), percent(last[i]), f"{turnover[i]:,.2f}"]
        for i in np.argsort(-abs(earned), kind="stable")[:MOST_ROWS]
    ]
    table = Table(["Asset", "Contribution", "Mean weight", "Last weight", "Turnover"], rows)
    return Folded(f"{counted(len(rows), 'asset')} as a table, largest contribution first", [table])
