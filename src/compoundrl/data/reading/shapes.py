"""What columns are, from how their numbers stand to each other, where names do not say."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from compoundrl.core.errors import InputError, require
from compoundrl.data.reading.tables.numbers import Numbers
from compoundrl.data.reading.vocabulary import HEADERLESS

ROWS = 5000


def fit_layout(numbers: Numbers, columns: list[int]) -> dict[str, int]:
    """The roles of the numeric `columns` of a file without a header."""
    values = [numbers.parse(column)[0][:ROWS] for column in columns[:6]]
    for layout in map(str.split, HEADERLESS):
        roomy = len(columns) == len(layout) or (len(columns) > len(layout) and ("open" in layout or "bid" in layout))
        if roomy and _fits(dict(zip(layout, values, strict=False)), len(columns)):
            roles = {"size": "volume", "average": ""}
            return {
                roles.get(role, role): column
                for role, column in zip(layout, columns, strict=False)
                if role != "average"
            }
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
    return _within(low, high, *inner) and _usually(high < 2 * low, low) and _cross(named["open"], close, 0)


def _cross(first: NDArray, second: NDArray, share: float) -> bool:
    """Whether two series keep changing places, as an open and a close do and two assets do not."""
    signs = np.sign(first - second)
    signs = signs[np.abs(signs) == 1]
    return bool((signs[1:] != signs[:-1]).sum() > share * len(signs)) or (not share and len(signs) < 30)


@np.errstate(all="ignore")
def check_not_bars(numbers: Numbers, columns: list[int]) -> None:
    """Refuse to take for several assets what are one asset's prices and volume under unknown names."""
    if not 2 <= len(columns) <= 10 or len(numbers.sheet) < 8:
        return
    values = {column: numbers.parse(column)[0][:200] for column in columns}
    _check_not_ohlc(numbers, values)
    calmest = min(map(_steps, values.values()))
    for column, each in values.items():
        require(
            not (
                np.nanmax(each, initial=0) > 1000
                and np.nansum(each % 1) == 0
                and np.inf > _steps(each) > 0.1 > 5 * calmest > 0
            ),
            f"{numbers.sheet.source}: column {numbers.sheet.title(column)} behaves like a volume, not a "
            "price. Name the columns with --columns close=NAME,volume=NAME, or give --wide if each is an "
            "asset.",
        )


def _check_not_ohlc(numbers: Numbers, values: Mapping[int, NDArray[np.float64]]) -> None:
    for four in combinations(values, 4):
        low, first, second, high = sorted((values[column] for column in four), key=np.nansum)
        narrow = _usually(high < 1.25 * low, low)
        if narrow and _within(low, high, first, second) and _cross(first, second, 0.2):
            raise InputError(
                f"{numbers.sheet.source}: the columns {', '.join(map(numbers.sheet.title, four))} behave "
                "like one asset's open, high, low and close, but their names are unknown. Name them with "
                "--columns open=NAME,high=NAME,low=NAME,close=NAME, or give --wide if each is an asset."
            )
