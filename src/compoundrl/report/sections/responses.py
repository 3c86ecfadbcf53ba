"""The position against the features that it follows most closely."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.evaluation.result import Study
from compoundrl.report.figure import BLUE
from compoundrl.report.page import Block, Chart, Columns
from compoundrl.report.wording import clipped

SAMPLE, BINS, SHOWN = 20_000, 10, 3
WEAKEST = 0.05
"""A feature that explains a smaller share of the position's variance is not shown."""
STILL = 1e-6
"""A position that varies by less than this is constant."""
MEANINGS = {
    "return": "the last bar's return, over volatility",
    "return_": "the trend with a half-life of {} bars, over volatility",
    "volatility_": "the log of volatility with a half-life of {} bars",
    "gap": "the move from the last close to the open, over volatility",
    "range": "the bar's range, against volatility",
    "close_in_range": "where the close stands between low (−1) and high (1)",
    "volume": "the log of volume over its average",
    "spread": "the spread, against volatility",
}


@dataclass(frozen=True)
class Response:
    """The mean position in each of up to ten equally full bins of a feature."""

    feature: str
    values: NDArray
    positions: NDArray
    explained: float
    """The share of the position's variance that the bins explain."""


def blocks(study: Study) -> list[Block]:
    """A chart for each of the closest features."""
    found = [response for response in responses(study) if response.explained >= WEAKEST]
    if not found:
        return [f"No feature explains {WEAKEST:.0%} of how the position changed within a fold."]
    lead = (
        "Out of sample, the position moved most closely with the features below. Features overlap, so this "
        "shows what the position goes with, and not that the feature predicts anything."
    )
    return [lead, Columns([_chart(response) for response in found[:SHOWN]])]


def responses(study: Study) -> list[Response]:
    """Every feature's response, the closest first, from a sample of the priced out-of-sample bars."""
    assets = study.positions.shape[1]
    count = min(len(study.positions), max(SAMPLE // assets, 200))
    rows = np.random.default_rng(0).choice(len(study.positions), count, replace=False)
    bars = rows + study.first_bar
    priced = ~np.isnan(study.prices.close[bars])
    # Each fold has its own policy. Left in, their levels would seem to follow any slow feature.
    folds = np.searchsorted([fold.stop for fold in study.folds], bars, side="right")
    held = pd.DataFrame(np.where(priced, study.positions[rows], np.nan))
    moves = (held - held.groupby(folds).transform("mean")).to_numpy()[priced]
    if moves.std() < STILL:
        return []
    features, level = study.features[bars][priced], study.positions[rows][priced].mean()
    found = [_response(name, features[:, i], moves, level) for i, name in enumerate(study.features.names)]
    return sorted(filter(None, found), key=lambda response: -response.explained)


def _response(name: str, values: NDArray, moves: NDArray, level: float) -> Response | None:
    known = np.isfinite(values)
    if not known.any():
        return None
    values = values[known].astype(float)
    borders = np.quantile(values, np.arange(1, BINS) / BINS)
    # Both sides, so that a value that most bars share, as in a flag, has a bin to itself.
    bins = np.searchsorted(borders, values, "left") + np.searchsorted(borders, values, "right")
    counts = np.bincount(bins)
    centres, means = (np.bincount(bins, one)[counts > 0] / counts[counts > 0] for one in (values, moves[known]))
    return Response(name, centres, means + level, float(counts[counts > 0] @ means**2 / (moves @ moves)))


def _chart(response: Response) -> Chart:
    stem = response.feature.rstrip("0123456789")
    meaning = MEANINGS.get(stem, "").format(response.feature.removeprefix(stem))
    trace = {"type": "scatter", "mode": "lines+markers", "line": {"color": BLUE}}
    figure = {
        "data": [trace | {"x": response.values, "y": response.positions}],
        "layout": {"yaxis": {"tickformat": ",.3~%", "rangemode": "tozero", "title": {"text": "Mean position"}}},
    }
    caption = f"Explains {response.explained:.0%} of the position's variance within folds."
    return Chart(figure, clipped(response.feature), caption + (f" It is {meaning}." if meaning else ""), 220)
