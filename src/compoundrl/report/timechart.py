"""Lines against time. On a page they zoom together, and the hover gives one bar's values under that bar's time.

TimeChart(time, [Line("Account", equity, BLUE, width=2)], "Equity", scale=MONEY)
"""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.data.prices import stamps_of
from compoundrl.report.figure import BLUE, RED, RULE, Figure, prepared
from compoundrl.report.thinning import bars_to_draw
from compoundrl.report.wording import UNDEFINED, time_format

MOST_BARS, MOST_VALUES, MOST_MARKS = 20_000, 90_000, 40
"""What one chart carries at most: bars, values over all of its lines, and marked times."""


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
    fill: Literal["none", "tozeroy", "tonexty"] = "none"
    """Shade down to zero, or to the line that follows this one in the chart."""
    undefined: str = UNDEFINED
    """What the hover says for NaN. Not a user's words."""


@dataclass(frozen=True)
class TimeChart:
    """A block of a page. The first line lies on top."""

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
        return prepared({"data": data, "layout": self._layout()}) | {"time": _packed(times, "<f8")}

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
