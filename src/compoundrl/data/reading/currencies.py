"""Currencies as files spell them, and those that are a fixed part of another."""

from typing import NamedTuple

from compoundrl.data.reading.vocabulary import KNOWN

CURRENCIES = {code: known for codes, known in KNOWN["currencies"].items() for code in codes.split()}
PEGS: dict[str, tuple[str, float]] = {code: known["peg"] for code, known in CURRENCIES.items() if "peg" in known}
_SPELLED = {sign: code for code, known in CURRENCIES.items() for sign in (code, *known.get("signs", "").split())}
_SPELLED |= KNOWN["shared_signs"]


class Money(NamedTuple):
    """A number, and its currency or coin where the file states that."""

    value: float
    unit: str = ""


def currency_of(word: str) -> str:
    """The currency that a code or a sign stands for, or nothing. GBp is pence, and $ any dollar."""
    return _SPELLED.get(word.strip()) or _SPELLED.get(word.strip().upper(), "")


def peg(unit: str) -> tuple[str, float]:
    """The currency that a `unit` is a fixed amount of, and that amount."""
    return PEGS.get(unit, (unit, 1))


def fixed_rate(unit: str, other: str) -> float | None:
    """How many of the `other` a `unit` is, if that is fixed. A unit that is not stated is like any."""
    (major, size), (other_major, other_size) = peg(unit or other), peg(other or unit)
    return size / other_size if major == other_major else None
