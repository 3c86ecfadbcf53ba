"""The values that an option takes in a grid: lists, and ranges written as 10..400..10."""

import math
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from compoundrl.core.errors import require

MOST = 20_000
"""Trials in one comparison: candidates, times symbols in a screen."""
NUMBER = r"\s*(-?(?:\d+(?:\.\d+)?|\.\d+)(?:e-?\d{1,2})?)\s*"
RANGE = re.compile(rf"{NUMBER}\.\.{NUMBER}(?:\.\.{NUMBER})?")


def values_of(option: str, given: Any, is_list: bool) -> list[Any]:
    """Each value that `given` stands for. An option that `is_list` itself takes a list as one value."""
    if not isinstance(given, str):
        several = isinstance(given, Iterable) and not isinstance(given, Mapping) and not is_list
        require_few(len(given) if several else 1)
        return list(given) if several else [given]
    if is_list and not RANGE.fullmatch(given):
        return [given]
    return [value for part in given.split(",") for value in _range(option, part.strip())]


def require_few(count: int) -> None:
    """Refuse more trials than a comparison holds."""
    require(count <= MOST, f"That is {count:,} trials, and a comparison takes at most {MOST:,}. Give larger steps.")


def _range(option: str, text: str) -> list[str]:
    if not (found := RANGE.fullmatch(text)):
        return [text]
    first, last, step = (Decimal(number) for number in found.groups("1"))
    require(step > 0 and first <= last, f"{option} is {text}. Give FIRST..LAST..STEP rising, as in 10..400..10.")
    require_few(count := math.floor((last - first) / step) + 1)
    return [f"{first + place * step:f}" for place in range(count)]
