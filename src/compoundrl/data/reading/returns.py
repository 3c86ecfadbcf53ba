"""Tables that hold returns in place of prices: whether they do, in which unit, and the index that they make."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from compoundrl.core.errors import InputError, require
from compoundrl.data.prices import Values
from compoundrl.data.reading.bars import Rows
from compoundrl.data.reading.columns import returns_kind
from compoundrl.data.reading.sheet import Column, Sheet, mostly
from compoundrl.data.reading.vocabulary import EVENTS, PATTERNS, WORDS, role_of

UNITS: dict[str, Callable[[Values], Values]] = {
    "fraction": lambda values: values,
    "percent": lambda values: values / 100,
    "gross": lambda values: values - 1,
    "log": np.expm1,
    "log-percent": lambda values: np.expm1(values / 100),
}
NO_RETURN = list(map(float, WORDS["no_return"]))
CALM, WILD = 1.0, 4.0
"""A year's volatility below the first is a fraction, and one above the second is in percent."""
RISKLESS = 0.25
"""What never loses and gains more than this a year is a rate of interest, and no return of one bar."""


def stated(values: Values) -> Values:
    """`values` with NaN for the numbers that vendors write where there is no return."""
    return np.where(np.isin(values, NO_RETURN), np.nan, values) if (values <= max(NO_RETURN)).any() else values


def returns_unit(sample: Sequence[tuple[Column, Values]], sheet: Sheet, bars_per_year: float | None) -> str:
    """The unit of the returns in a `sample` of the columns of `sheet`, or no if they are prices."""
    columns = [each for _, values in sample if len(each := values[np.isfinite(values)]) > 1]
    net, gross = ([each for each in columns if returns_kind(each) == kind] for kind in ("net", "gross"))
    # A name that only one of several columns has is a symbol, whatever it says.
    first = sample[0][0].name if len({role_of(column.name)[0] for column, _ in sample}) == 1 else ""
    role, words = role_of(first)[0], f"{Path(sheet.source).name} {sheet.titles} {first}"
    named = role in ("returns", "total_return")
    if 2 * len(gross) > len(columns):
        # A pegged coin's price, too, is noise round 1.
        calm = np.median([each.std() for each in gross]) < 0.002
        require(
            named or calm == (role == "close"),
            f"{sheet.source}: the numbers scatter round 1, as gross returns do and a pegged price may. Give "
            "--returns gross, or --returns no for prices.",
        )
        return "no" if role == "close" else "gross"
    signed = all(_has_percent_signs(column) for column, _ in sample)
    size = max((np.abs(each).mean() for each in net), default=0)
    has_prices = any(each.min() > 0 and np.median(each) > max(5 * size, 0.2) for each in columns)
    named = named and not all(_is_index(each) for each in columns)
    if not columns or not (named or signed or (2 * len(net) >= len(columns) and not has_prices)):
        return "no"
    percent = not signed and _in_percent(net or columns, bars_per_year, words, sheet.source)
    named_as_logs = all(re.search(PATTERNS["log_name"], column.name) for column, _ in sample)
    if named_as_logs or re.search(PATTERNS["log_returns"], words):
        return "log-percent" if percent else "log"
    return "percent" if percent else "fraction"


def _has_percent_signs(column: Column) -> bool:
    """Whether the cells are written as 1.5%, which is read as a fraction whatever the unit of the other columns."""
    return column.is_text and mostly(lambda cell: cell.endswith("%"), column.sample)


def unit_of(column: Column, unit: str) -> str:
    """The unit of one column's numbers in a table of this `unit`."""
    without_percent = {"percent": "fraction", "log-percent": "log"}
    return without_percent[unit] if unit in without_percent and _has_percent_signs(column) else unit


def is_stray(values: Values, unit: str, bars_per_year: float | None) -> bool:
    """Whether a column is returns among prices, or a count or a yearly rate among returns."""
    if unit == "no":
        return bool((values < 0).any()) and returns_kind(values[np.isfinite(values)]) == "net"
    values = values[np.isfinite(values)]
    returns = UNITS[unit](values.clip(max=500))
    if len(returns) < 24 or not returns.any():
        return False
    return not (values % 1).any() or bool(returns.min() >= 0 and returns.mean() * (bars_per_year or 1) > RISKLESS)


def _is_index(values: Values) -> bool:
    """Whether a column is what 1 or 100 has grown to, which is often called a total return."""
    return bool(values.min() > 0 and values.max() > 0.9 and np.median(np.abs(np.diff(np.log(values)))) < 0.15)


def _in_percent(columns: Sequence[Values], bars_per_year: float | None, words: str, source: str) -> bool:
    """Whether returns are too large for fractions, or `words` say so. Without dates, a bar may be a day or a year."""
    year, values = bars_per_year or 252, np.concatenate(columns)
    size = np.median([max(each.std() * np.sqrt(year), abs(each.mean()) * year / 2) for each in columns])
    if (size > WILD and bars_per_year) or np.mean(values < -1) > 0.001:
        return True
    # Coins, which trade every day, are the wildest. Nobody rounds fractions to whole percents.
    if size < CALM * (2 if year > 300 else 1) and (len(values) < 30 or (values.round(2) != values).any()):
        return False
    if re.search(r"%|percent|pct", words, re.I):
        return True
    raise InputError(
        f"{source} holds returns whose size is {size:.0%} a year if they are fractions, and {size / 100:.1%} if "
        "they are percent. Give --returns fraction or --returns percent; or log, log-percent or gross."
    )


def as_returns(rows: Rows, unit: str) -> Rows:
    """`rows` whose closes are returns in `unit`, with those alone, as fractions."""
    titles = {"returns" if role == "close" else role: title for role, title in rows.titles.items()}
    values = {"returns": UNITS[unit](stated(rows.values["close"]))}
    values |= {role: rows.values[role] for role in rows.values.keys() & {"delisting"}}
    for role in sorted(rows.values.keys() & EVENTS - values.keys()):
        rows = rows.noted(f"The returns were taken to hold the events in column {titles[role]}.")
    rows = replace(rows, values=values, titles=titles)
    return rows.noted(f"The numbers were read as returns ({unit}), and compounded from 1. --returns sets the unit.")
