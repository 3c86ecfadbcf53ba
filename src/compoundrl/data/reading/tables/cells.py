"""What a cell looks like. These loose tests find the table; strict parsers then read it."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache

from compoundrl.data.reading.vocabulary import MISSING, MONTH_OF

_WORD = r"[^\W\d_]{3,12}\.?"
_MONTH = "|".join(name for name in MONTH_OF if len(name) == 3)
_DATE = re.compile(
    rf"""(?:[^\W\d_]{{2,10}}\.?,?\ )?(?:
        \d{{1,4}}(?P<mark>[-/.])\ ?\d{{1,2}}(?P=mark)\ ?(?:\d{{4}}|\d\d?)(?!\d)
      | \d{{1,4}}(?:st|nd|rd|th|er|\.)?[-/ ]?(?:de\ )?{_WORD}[-/, ]*(?:de\ )?\d{{1,4}}
      | {_WORD}[-/ ]\d{{1,2}}(?:st|nd|rd|th)?[-/, ]+\d{{2,4}}
      | (?:{_WORD}[- ]|\d\d?[-/])(?:18|19|20)\d\d$ | (?i:{_MONTH})[-\ ]\d\d$
      | (?:18|19|20)\d\d(?:[-/:Mm]\d\d?$|[-\ ]?(?i:Q[1-4]|{_MONTH})$|\ ?[年년]|\d{{4}}[ T_-]+\d)
    )""",
    re.VERBOSE,
)
_NUMBER = re.compile(
    r"[-+−(]?(?:[A-Z]{0,2}[^\w\s#]|[A-Z]{3} |Rs\.? ?)? ?[-−]?\d[\d.,'’ ]*(?:[eE][-+]?\d+)? ?[^\d\s;|,:]{0,4}"
)
_CLOCK = re.compile(r"\d{1,2}(?::\d\d(?::\d\d(?:[.,:]\d+)?)?(?: ?[ap]\.?m\.?)?|[- ]?[ap]m)(?: ?[-+a-z].*)?", re.I)


def _tidy(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell[:80]).strip().lstrip("'")


def is_missing(cell: str) -> bool:
    """Whether the cell is empty, or says that it is."""
    return cell.strip().lower() in MISSING


@lru_cache(maxsize=4096)
def is_date(cell: str) -> bool:
    """Whether the cell begins with something like a date that is not a plain number."""
    return bool(_DATE.match(_tidy(cell)))


def is_clock(cell: str) -> bool:
    """Whether the cell is a time of day."""
    return bool(_CLOCK.fullmatch(_tidy(cell)))


@lru_cache(maxsize=4096)
def is_number(cell: str) -> bool:
    """Whether the cell is something like a number, in any locale."""
    return bool(_NUMBER.fullmatch(_tidy(cell))) and not is_date(cell)


def is_value(cell: str) -> bool:
    """Whether the cell is something like a number or a date."""
    return is_number(cell) or is_date(cell)


def mostly(test: Callable[[str], object], cells: Sequence[str]) -> bool:
    """Whether `test` holds for at least half of the cells that have a value, and for some."""
    filled = [cell for cell in cells if not is_missing(cell)]
    return bool(filled) and 2 * sum(bool(test(cell)) for cell in filled) >= len(filled)
