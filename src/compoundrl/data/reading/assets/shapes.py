"""What columns are, from how their numbers stand to each other, where names do not say."""

from collections.abc import Mapping
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from compoundrl.core.errors import InputError
from compoundrl.data.reading.tables.numbers import Numbers
from compoundrl.data.reading.tables.sheet import garbled
from compoundrl.data.reading.vocabulary import KNOWN

ROWS = 5000


def fit_layout(numbers: Numbers, columns: list[int]) -> dict[str, int]:
    """The roles of the numeric `columns` of a file without a header."""
    values = [numbers.parse(column)[0][:ROWS] for column in columns[:6]]
    for layout in map(str.split, KNOWN["headerless"]):
        roomy = len(columns) == len(layout) or (
            len(columns) > len(layout) and bool({"open", "bid", "cost"} & set(layout))
        )
        if roomy and _fits(dict(zip(layout, values, strict=False)), len(columns)):
            roles = ({"size": "volume"}.get(role, role) for role in layout)
            return {role: at for role, at in zip(roles, columns, strict=False) if role not in ("average", "cost")}
    raise InputError(
        f"{numbers.sheet.source} has no header, and its {len(columns)} numeric columns fit no known layout. "
        "Number them with --columns, as time=1,open=2,close=5, or give --wide if each column is an asset."
    )


def _usually(holds: NDArray[np.bool_], known: NDArray[np.float64]) -> bool:
    return bool(holds.sum() >= 0.9 * np.isfinite(known).sum())


def _within(low: NDArray, high: NDArray, *inner: NDArray) -> bool:
    return all(_usually((low <= values) & (values <= high), values) for values in inner)


def _steps(values: NDArray[np.float64]) -> float:
    """The usual size of a change, in logarithms."""
    steps = np.abs(np.diff(np.log(values[(values > 0) & np.isfinite(values)])))
    return float(np.median(steps)) if len(steps) else np.inf


@np.errstate(all="ignore")
def _fits(named: Mapping[str, NDArray[np.float64]], width: int) -> bool:
    if "bid" in named:
        spread = named["ask"] / named["bid"] - 1
        return width <= 4 and _usually(np.abs(spread) < 0.02, spread) and float(np.mean(spread >= 0)) > 0.7
    if "cost" in named:
        return _usually(np.isclose(named["close"] * named["size"], named["cost"], 1e-3), named["cost"])
    if "size" in named:
        return bool((named["close"] % 1 > 0).any()) and _steps(named["size"]) > max(0.1, 5 * _steps(named["close"]))
    if "open" not in named:
        return True
    low, high, close = named["low"], named["high"], named["close"]
    if "adj_close" in named and not (
        width == 6 and _steps(named["adj_close"] / close) <= min(2e-3, 0.2 * _steps(close))
    ):
        return False
    inner = [named[role] for role in ("open", "close", "average") if role in named]
    return _within(low, high, *inner) and _usually(high < 2 * low, low) and _cross(named["open"], close)


def _cross(first: NDArray, second: NDArray) -> bool:
    """Whether two series change places, as an open and a close do."""
    signs = np.sign(first - second)
    return {-1, 1} <= set(signs) or np.sum(np.abs(signs) == 1) < 30


@np.errstate(all="ignore")
def check_not_bars(numbers: Numbers, columns: list[int]) -> None:
    """Refuse to take for several assets what are one asset's prices and volume under unknown names."""
    sheet = numbers.sheet
    if not 2 <= len(columns) <= 20 or len(sheet) < 8:
        return
    values = {sheet.title(column): numbers.parse(column)[0][:200] for column in columns}
    if any((each < 0).any() for each in values.values()):
        return  # returns
    hint = garbled("".join(values))
    likeness = {pair: _of_one_bar(values[pair[0]], values[pair[1]]) for pair in permutations(values, 2)}
    alike = [name for name in values if any(likeness[pair] for pair in likeness if name in pair)]
    calmest = min(map(_steps, values.values()))
    counts = [name for name, each in values.items() if np.nanmax(each, initial=0) > 1000 and not np.nansum(each % 1)]
    # Over a few rows, or among many assets, some keep together by chance.
    least = 2 if len(sheet) >= 100 or hint else max(len(likeness) / 3, 5 * (len(sheet) < 30))
    if sum(likeness.values()) >= least and 4 * len(alike) > len(values):
        fault = f"{', '.join(alike)} behave like one's prices"
    elif volumes := [name for name in counts if np.inf > _steps(values[name]) > 0.1 > 5 * calmest > 0]:
        fault = f"{volumes[0]} behaves like a volume"
    else:
        return
    raise InputError(
        f"{sheet.source} has no known names, and its columns seem not to be several assets: {fault}. Name them with "
        f"--columns, as open=2,close=5,volume=6, or give --wide if each is an asset.{hint}"
    )


def _of_one_bar(first: NDArray, second: NDArray) -> int:
    """1 if `first` keeps just above `second` as a high does, or opens where it closed; 2 if their gap is noise too."""
    gap, overnight, moves = np.log([first[1:] / second[1:], first[1:] / second[:-1], second[1:] / second[:-1]])
    known = np.isfinite(gap + overnight)
    size, change, opening, step = (
        np.abs(each).sum() for each in (gap[known], np.diff(gap[known]), overnight[known], moves[known])
    )
    is_near = known.sum() > np.clip(len(known) / 2, 5, 20) and 0 < size < 3 * step
    is_close = is_near and (np.mean(gap < 0) <= 0.01 or opening < 0.8 * size)
    return int(is_close) * (1 + int(change > 0.5 * size))
