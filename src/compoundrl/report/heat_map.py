"""Excess growth over a grid's parameters, in which a real effect is a plateau and luck a spike."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from compoundrl.evaluation.comparing.ranking import Entry, Ranking
from compoundrl.report.figure import BLUE, GRID, INK, ORANGE
from compoundrl.report.page import Block, Chart
from compoundrl.report.wording import clipped

MOST_GRIDS = 8
SCALE = [[0, ORANGE], [0.5, GRID], [1, BLUE]]
CAPTION = (
    "Log growth beyond the hardest baseline over the whole span, where 0.01 is about 1%. A ring marks the grid's best. "
    "An idea that is real also works at the neighbouring values."
)


def heat_maps(ranking: Ranking) -> list[Block]:
    """One for each grid, over the two parameters with the most values. In a screen the symbol is one of them."""
    grids = defaultdict(list)
    for row in ranking.rows:
        if row.entry.candidate.grid and not row.entry.trial.objection:
            grids[row.entry.candidate.grid].append(row.entry)
    return [_heat_map(name, entries) for name, entries in list(grids.items())[:MOST_GRIDS]]


def _heat_map(title: str, entries: Sequence[Entry]) -> Chart:
    points = [
        {**one.candidate.parameters, **({"symbol": one.market.symbol} if one.market.symbol else {})} for one in entries
    ]
    axes = {name: _in_order([point[name] for point in points]) for name in points[0]}
    across, down, *fixed = *sorted(axes, key=lambda name: -len(axes[name])), *[""] * (len(axes) == 1)
    columns, rows = axes[across], axes.get(down, {"": 0})
    cells = np.full((len(rows), len(columns)), np.nan)
    places = [(rows[str(point.get(down, ""))], columns[str(point[across])]) for point in points]
    for entry, point, place in zip(entries, points, places, strict=True):
        if all(point[name] == points[0][name] for name in fixed) and entry.growth > -np.inf:
            cells[place] = min(entry.excess(baseline).sum() for baseline in entry.against)
    x, y = list(columns), list(rows)
    look = {"colorscale": SCALE, "zmid": 0, "colorbar": {"thickness": 12}, "hoverongaps": False}
    heat = {
        "type": "heatmap",
        "x": x,
        "y": y,
        "z": cells.round(4),
        "hovertemplate": "%{x} %{y}: %{z:+.3f}<extra></extra>",
    }
    ring = {"symbol": "circle-open", "size": 12, "color": INK, "line": {"width": 2}}
    best = {"type": "scatter", "mode": "markers", "x": [x[places[0][1]]], "y": [y[places[0][0]]], "hoverinfo": "skip"}
    layout = {
        f"{side}axis": {"type": "category", "title": {"text": name}, "showgrid": False, "nticks": 14}
        for side, name in (("x", across), ("y", down))
    }
    held = "".join(f" {name} is held at {points[0][name]}." for name in fixed)
    figure = {"data": [heat | look, best | {"marker": ring}], "layout": layout | {"showlegend": False}}
    return Chart(figure, f"Heat map of {clipped(title, 80)}", CAPTION + held, height=420 if down else 200)


def _in_order(values: Sequence[object]) -> dict[str, int]:
    """The place of each value's label: numbers by size, and then the rest as text."""
    ordered = sorted(values, key=lambda value: (0, value, "") if isinstance(value, int | float) else (1, 0, str(value)))
    return {label: place for place, label in enumerate(dict.fromkeys(map(str, ordered)))}
