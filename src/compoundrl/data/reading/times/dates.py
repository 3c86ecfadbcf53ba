"""Calendar dates from text, with the order of day and month decided from the whole column."""

import datetime
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from compoundrl.core.errors import InputError
from compoundrl.data.reading.vocabulary import DATE_FILLERS, MONTH_OF, folded

Days: TypeAlias = NDArray[np.datetime64]
ORDERS = ("dmy", "mdy", "ymd")
TAIWAN = 1911
"""The year before the first of the calendar in which 110/03/01 is a day of 2021."""
_FILLERS = set(folded(DATE_FILLERS).split())


class UnsettledOrderError(InputError):
    """The dates can be read with the day or the month first."""


class _Parts(NamedTuple):
    numbers: tuple[int, int, int]
    orders: tuple[str, ...]
    """The orders that the spelling allows."""


def readings(texts: Sequence[str], order: str | None) -> dict[str, Days]:
    """The dates of `texts` in each order that makes dates of the most of them. NaT is no date."""
    parts = [_parts(text) for text in texts]
    in_doubt = {each for part in parts if part is not None and len(part.orders) > 1 for each in part.orders}
    if order not in in_doubt:
        order = None if in_doubt else "ymd"
    found = {each: _days(parts, each) for each in ([order] if order else ORDERS)}
    fewest = min(np.isnat(days).sum() for days in found.values())
    distinct: dict[bytes, str] = {}
    for each, days in found.items():
        if np.isnat(days).sum() == fewest:
            distinct.setdefault(days.tobytes(), each)
    return {each: found[each] for each in distinct.values()}


def likeliest(found: dict[str, Days], intraday: bool) -> str | None:
    """The one order in which the dates, as they first appear, run like a market's."""
    steps = {order: np.diff(days[~np.isnat(days)]).astype(int) for order, days in found.items()}
    gaps = {order: np.diff(np.unique(days[~np.isnat(days)])).astype(int) for order, days in found.items()}
    count = min(map(len, gaps.values()))

    def ordered(order: str) -> bool:
        return bool((steps[order] >= 0).all() or (steps[order] <= 0).all())

    def steady(order: str) -> bool:
        return bool(gaps[order].max() <= 10 * gaps[order].min())

    tests: list[tuple[bool, Callable[[str], bool]]] = [
        (intraday and count >= 1, lambda order: bool(gaps[order].max() <= 5)),
        (count >= 5, lambda order: ordered(order) and steady(order)),
        (count >= 20, ordered),
        (count >= 20, steady),
    ]
    for applies, test in tests:
        if applies and (passing := [order for order in found if test(order)]):
            return passing[0] if len(passing) == 1 else None
    return None


def first_swapped(texts: Sequence[str], days: Days) -> int | None:
    """The first date out of place, if just the days up to 12 are in ISO form and the rows are out of order.

    A spreadsheet leaves that behind when it opens a file that has day and month the other way round.
    """
    dated = np.flatnonzero(~np.isnat(days))
    days = days[dated]
    months = days.astype("datetime64[M]")
    day, month = (days - months).astype(int) + 1, months.astype(int) % 12 + 1
    converted = np.array([re.match(r"\d{4}-", text) is not None for text in texts])[dated]
    steps = np.diff(days).astype(int)
    if converted.all() or (converted != (day <= 12)).any() or (steps >= 0).all() or (steps <= 0).all():
        return None
    return next(map(int, dated[converted & (day != month)]), None)


def _parts(text: str) -> _Parts | None:
    if len(text) > 60 or ":" in text:
        return None
    words = [word for word in re.findall(r"[0-9]+|[^\W\d_]+", folded(text)) if word not in _FILLERS]
    if len(words) == 1 and words[0].isdecimal() and len(words[0]) in (6, 8):
        return _packed(words[0])
    named = [place for place, word in enumerate(words) if word in MONTH_OF]
    digits = [word for word in words if word.isascii() and word.isdecimal() and len(word) <= 4]
    if len(named) > 1 or len(named) + len(digits) != len(words) or len(words) not in (2, 3):
        return None
    numbers = [MONTH_OF.get(word) or int(word) for word in words]
    if len(words) == 2:
        year = [place for place, word in enumerate(words) if len(word) == 4 and place not in named]
        return _Parts((numbers[year[0]], numbers[1 - year[0]], 1), ("ymd",)) if year else None
    if len(words[0]) == 3 and not named:
        return _Parts((numbers[0] + TAIWAN, numbers[1], numbers[2]), ("ymd",)) if 70 < numbers[0] < 150 else None
    orders: tuple[str, ...] = ORDERS
    if named:
        orders = (("mdy",), ("dmy", "ymd"), ())[named[0]]
    if len(words[0]) == 4 and named != [0]:
        orders = ("ymd",)
    elif len(words[2]) == 4:
        orders = tuple(order for order in orders if order != "ymd")
    return _Parts((numbers[0], numbers[1], numbers[2]), orders) if orders else None


def _packed(digits: str) -> _Parts:
    if len(digits) == 6:
        return _Parts((int(digits[:2]), int(digits[2:4]), int(digits[4:])), ORDERS)
    if digits[:2] in ("18", "19", "20") and digits[4:6] <= "12":
        return _Parts((int(digits[:4]), int(digits[4:6]), int(digits[6:])), ("ymd",))
    return _Parts((int(digits[:2]), int(digits[2:4]), int(digits[4:])), ("dmy", "mdy"))


def _days(parts: Sequence[_Parts | None], order: str) -> Days:
    table = np.zeros((len(parts), 3), np.int64)
    for row, part in enumerate(parts):
        if part is not None:
            used = order if order in part.orders else part.orders[0]
            table[row] = [part.numbers[used.index(letter)] for letter in "ymd"]
    year, month, day = table.T
    year = _with_century(year, (year < 100) & (month > 0))
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    valid = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months) & (year >= 1000)
    return np.where(valid, days, np.datetime64("NaT", "D"))


def _with_century(year: NDArray[np.int64], short: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Two-digit years as the shortest span that holds them all, and that has begun by now."""
    if not short.any():
        return year
    seen = np.unique(year[short])
    first = seen[np.diff(seen, prepend=seen[-1] - 100).argmax()]
    now = datetime.date.today().year
    return np.where(short, now - (now - first) % 100 + (year - first) % 100, year)
