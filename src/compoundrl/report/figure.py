"""Plotly figures as plain dictionaries, in one style, whose labels are text and never markup.

Building a `plotly.graph_objects.Figure` validates every property, which is slow. Pages need none.
"""

import html
import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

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
