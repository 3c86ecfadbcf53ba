"""Plotly figures as plain dictionaries, in one style, whose labels are text and never markup; and charts against time.

Building a `plotly.graph_objects.Figure` validates every property, which is slow. Pages need none.
"""

import base64
import html
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.data.prices import stamps_of
from compoundrl.report.wording import UNDEFINED, time_format

Figure: TypeAlias = dict[str, Any]
"""{"data": [...], "layout": {...}} holding lists, NumPy arrays or pandas columns."""
# After Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0b63b0", "#e69f00", "#009e73", "#d55e00", "#b5609b", "#56b4e9"
VIOLET, BROWN, LIME, SLATE = "#5b4b9a", "#8c6d31", "#a6b727", "#444c56"
GREY, INK, RULE, GRID, PAPER = "#8a94a0", "#1c2530", "#c3cad2", "#e9edf1", "#ffffff"
COLOURS = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, VIOLET, BROWN, LIME, SLATE)
DARK = {
    BLUE: "#4d9bf0",
    SKY: "#a8dcf5",
    RED: "#f0742c",
    VIOLET: "#8f7fd8",
    SLATE: "#c5cdd6",
    INK: "#e3e8ee",
    RULE: "#525d6b",
    GRID: "#28313c",
    PAPER: "#181e26",
}
"""What each colour becomes in the dark theme. The others serve both."""
_AXIS = {
    "gridcolor": GRID,
    "zerolinecolor": RULE,
    "automargin": True,
    "ticklabelstandoff": 5,
    "title": {"standoff": 8, "font": {"size": 12}},
}
STYLE = {
    "layout": {
        "colorway": COLOURS,
        "font": {"family": "system-ui, -apple-system, 'Segoe UI', sans-serif", "size": 12, "color": INK},
        "paper_bgcolor": PAPER,
        "plot_bgcolor": PAPER,
        "margin": {"l": 8, "r": 8, "t": 24, "b": 8},
        "legend": {
            "orientation": "h",
            "x": 0,
            "y": 1.02,
            "yanchor": "bottom",
            "font": {"size": 11},
        },
        "hoverlabel": {"namelength": 40},
        "xaxis": _AXIS,
        "yaxis": _AXIS,
    }
}
MARKUP = ("hovertemplate", "texttemplate")
"""The only properties in which Plotly's tags act. Never put a user's words in them."""
MOST_BARS, MOST_VALUES, MOST_MARKS = 20_000, 90_000, 40
"""What one chart carries at most: bars, values over all of its lines, and marked times."""


def prepared(figure: Figure) -> dict[str, Any]:
    """`figure` in our style and in JSON's own types. Its strings show as written; a newline breaks a line."""
    return _plain({"data": figure["data"], "layout": {**figure.get("layout", {}), "template": STYLE}})


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return html.escape(value, quote=False).replace("\n", "<br>")
    if isinstance(value, Mapping):
        return {key: item if key in MARKUP else _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if hasattr(value, "__array__"):
        return _array(np.asarray(value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _array(values: np.ndarray) -> Any:
    if values.dtype.kind == "M":
        return np.datetime_as_string(values, unit="auto").tolist()
    if values.dtype.kind == "f":
        return np.where(np.isfinite(values), values.astype(object), np.array(None)).tolist()
    return values.tolist() if values.dtype.kind in "iub" else _plain(values.tolist())


def bars_to_draw(lines: Sequence[NDArray], most: int) -> NDArray[np.intp]:
    """The bars at which to draw all of `lines`: every one, or about `most` if there are more.

    Kept are both ends and, in each stretch of bars, every line's highest, lowest and first undefined value.
    So no trough is lost, and a bar that is drawn has the true value of every line.
    """
    bars = len(lines[0])
    if bars <= most:
        return np.arange(bars)
    length = -(-bars // max(most // (2 * len(lines)), 1))
    starts = np.arange(0, bars, length)
    kept = [np.array([0, bars - 1])]
    for line in lines:
        stretches = np.pad(line, (0, -bars % length), mode="edge").reshape(-1, length)
        lows = highs = stretches
        if (gaps := np.isnan(stretches)).any():
            lows, highs = np.where(gaps, np.inf, stretches), np.where(gaps, -np.inf, stretches)
            opening = (starts + gaps.argmax(axis=1))[gaps.any(axis=1) & ~gaps[:, 0]]
            kept += [opening - 1, opening]
        kept += [starts + lows.argmin(axis=1), starts + highs.argmax(axis=1)]
    return np.unique(np.concatenate(kept))


@dataclass(frozen=True)
class Scale:
    """How values read: Plotly's template for the hover, and its settings for the axis."""

    hover: str
    axis: dict[str, Any] = field(default_factory=dict)
    dtype: str = "<f4"


EQUITY = Scale("%{y:,.5~g}×", {"type": "log", "tickformat": ",~g"})
POWER_OF_TEN = Scale("10^%{y:,.2f}", {"tickprefix": "10^", "tickformat": ",~g"})
MONEY = Scale("%{y:,.2f}", {"tickformat": ",~f"}, "<f8")
PERCENT = Scale("%{y:,.2%}", {"tickformat": ",.3~%", "rangemode": "tozero"})
NUMBER = Scale("%{y:,.2f}", {"tickformat": ",~g", "rangemode": "tozero"})


@dataclass(frozen=True)
class Line:
    """A value for each of a chart's times, or NaN."""

    name: str
    values: NDArray
    colour: str = BLUE
    width: float = 1.3
    dotted: bool = False
    hidden: bool = False
    """Whether it waits in the legend for a click."""
    is_fitted: bool = True
    """Whether a zoomed axis must reach it. Cash would hold one at 1, far from the lines that matter."""
    fill: Literal["none", "tozeroy", "tonexty"] = "none"
    """Shade down to zero, or to the line that follows this one in the chart."""
    undefined: str = UNDEFINED
    """What the hover says for NaN. Not a user's words."""


@dataclass(frozen=True)
class TimeChart:
    """Lines against time, the first on top. On a page such charts zoom together, and the hover gives one bar's values.

    TimeChart(time, [Line("Account", equity, BLUE, width=2)], "Equity", scale=MONEY)
    """

    time: pd.Index
    """Times or row numbers, oldest first."""
    lines: Sequence[Line]
    title: str = ""
    caption: str = ""
    height: int = 280
    scale: Scale = NUMBER
    steps: bool = False
    """Whether a value holds until the next, as a position does."""
    stacked: bool = False
    """Positive values stack upwards and negative ones downwards."""
    marks: Sequence[int] = ()
    """Places in `time` to mark with a faint line."""
    events: Sequence[tuple[int, str]] = ()
    """Places in `time` to mark in red, each with a few words."""

    @property
    def most_bars(self) -> int:
        """How many bars the chart can carry."""
        return min(MOST_BARS, MOST_VALUES // len(self.lines))

    def figure(self) -> Figure:
        """As an ordinary Plotly figure."""
        times, traces = self._thinned()
        return {"data": [trace | {"x": times} for trace in traces], "layout": self._layout()}

    def packed(self) -> dict[str, Any]:
        """As `timechart.js` reads it: the times once, in milliseconds or rows, and every array in base 64."""
        times, traces = self._thinned()
        if times.dtype.kind == "M":
            times = (times - np.datetime64(0, "s")) / np.timedelta64(1, "ms")
        data = [trace | {"y": _packed(trace["y"], self.scale.dtype)} for trace in traces]
        unfitted = [rank for rank, line in enumerate(self.lines, 1) if not line.is_fitted]
        return prepared({"data": data, "layout": self._layout()}) | {
            "time": _packed(times, "<f8"),
            "unfitted": unfitted,
        }

    def _thinned(self) -> tuple[NDArray, list[dict[str, Any]]]:
        values = [np.asarray(line.values, float) for line in self.lines]
        bars = bars_to_draw(values, self.most_bars)
        traces = [self._trace(line, values[rank][bars], rank) for rank, line in enumerate(self.lines)]
        return stamps_of(self.time)[bars], traces if self.stacked else traces[::-1]

    def _trace(self, line: Line, values: NDArray, rank: int) -> dict[str, Any]:
        stroke = {"color": line.colour, "width": line.width, "dash": "dot" if line.dotted else "solid"}
        trace: dict[str, Any] = {
            "type": "scatter",
            "mode": "lines" if len(values) > 1 else "markers",
            "name": line.name,
            "y": values,
            "visible": "legendonly" if line.hidden else True,
            "line": stroke | {"shape": "hv" if self.steps else "linear"},
            "legendrank": rank + 1,
            "hovertemplate": self.scale.hover,
            "meta": line.undefined,
        }
        if self.stacked:
            return trace | {"stackgroup": "up", "fillcolor": line.colour, "line": trace["line"] | {"width": 0}}
        return trace | {"fill": line.fill, "fillcolor": line.colour + "2b"}

    def _layout(self) -> dict[str, Any]:
        stamps = stamps_of(self.time)
        axis: dict[str, Any] = {"type": "linear", "tickprefix": "row ", "tickformat": ",d"}
        if isinstance(self.time, pd.DatetimeIndex):
            gaps = np.diff(stamps[:MOST_BARS]) / np.timedelta64(1, "s")
            form = time_format(float(np.median(gaps)) if len(gaps) else np.inf).replace("%f", "%L")
            axis = {"type": "date", "hoverformat": "%a " + form + " UTC" * ("%H" in form and bool(self.time.tz))}

        def upright(place: int, colour: str) -> dict[str, Any]:
            ends = {"x0": stamps[place], "x1": stamps[place], "yref": "paper", "y0": 0, "y1": 1}
            return {"type": "line", "layer": "below", "line": {"color": colour, "width": 1, "dash": "dot"}, **ends}

        shapes = [upright(place, RULE) for place in (self.marks if len(self.marks) <= MOST_MARKS else ())]
        for count, (place, words) in enumerate(self.events):
            early = 2 * place < len(stamps)
            label = {"text": words + "\n " * count, "font": {"color": RED}, "textangle": 0, "textposition": "start"}
            anchors = {"xanchor": "left" if early else "right", "yanchor": "bottom"}
            shapes.append(upright(place, RED) | {"layer": "above", "label": label | anchors})
        return {
            "xaxis": axis | {"showgrid": False, "zeroline": False, "tickangle": 0},
            "yaxis": self.scale.axis,
            "hovermode": "x unified",
            "hoverdistance": -1,
            "showlegend": len(self.lines) > 1,
            "legend": {"traceorder": "normal"},
            "margin": {"l": 58, "t": 8},
            "shapes": shapes,
        }


def _packed(values: NDArray, dtype: str) -> dict[str, str]:
    return {"dtype": dtype[1:], "bdata": base64.b64encode(values.astype(dtype).tobytes()).decode()}
