"""Calendar dates from text, with the order of day and month decided from the whole column."""

import datetime
import re
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from compoundrl.core.errors import InputError
from compoundrl.data.reading.vocabulary import KNOWN, MONTH_OF, WORDS, folded

Days: TypeAlias = NDArray[np.datetime64]
Parts: TypeAlias = dict[str, tuple[int, int, int]]
"""A date's year, month and day in each order that its spelling allows."""
PACKED = (r"((?:18|19|20)\d\d)(0\d|1[0-2])(\d\d)", r"(\d\d)(\d\d)(\d{4}|\d\d)")
LETTER_OF = {"0": "n", "00": "n", "000": "T", "0000": "Y", "q": "Q"}
ORDERS = ("dmy", "mdy", "ymd")
TAIWAN = 1911
"""The year before the first of the calendar in which 110/03/01 is a day of 2021."""
_FILLERS = set(map(folded, WORDS["date_fillers"]))


class UnsettledOrderError(InputError):
    """The dates can be read with the day or the month first."""


def readings(texts: Sequence[str], order: str | None) -> dict[str, Days]:
    """The dates of `texts` in each order that makes dates of the most of them. NaT is no date."""
    parts = [_parts(text) for text in texts]
    # Jan-05 is a month of 2005, unless Jan-06 follows it.
    if len(months := [part["my"][1] for part in parts if "my" in part]) > 2 and np.mean(np.diff(months) == 0) > 0.5:
        parts = [part if part.get("my", (100,))[0] >= 100 else {} for part in parts]
    in_doubt = {each for part in parts if len(part) > 1 for each in part}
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


def _parts(text: str) -> Parts:
    words = [word for word in re.findall(r"[0-9]+|[^\W\d_]+", folded(text[:99])) if word not in _FILLERS]
    if len(words) == 1:
        words = next((list(found.groups()) for form in PACKED if (found := re.fullmatch(form, words[0]))), words)
    shape = "".join("M" if word in MONTH_OF else LETTER_OF.get(re.sub("[0-9]", "0", word), "?") for word in words)
    parts = {}
    for order in KNOWN["date_shapes"].get(shape, "").split() if ":" not in text else ():
        number = {
            letter: MONTH_OF.get(word) or int(word) for letter, word in zip(order, words, strict=True) if word != "q"
        }
        year = number["y"] + TAIWAN if "T" in shape and 70 < number["y"] < 150 else number["y"]
        parts[order] = year, number.get("m", 3 * number.get("q", 0) - 2), number.get("d", 1)
    return parts


def _days(parts: Sequence[Parts], order: str) -> Days:
    year, month, day = np.array([part.get(order) or next(iter(part.values()), (0, 0, 0)) for part in parts]).T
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
