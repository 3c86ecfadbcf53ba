"""What a policy was trained on, and the checks of later prices against it: symbols, bar length and drift."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from compoundrl.core.errors import require
from compoundrl.data.features import Features
from compoundrl.data.prices import Prices, all_tables, spoken, stamp, with_tables
from compoundrl.data.reading.sheet import listed

QUANTILES = 0.001, 0.999
SLOW_HALF_LIFE = 100
"""Averages of returns with a longer half-life move so slowly that leaving the range seen so far is ordinary."""
FEW = 6
"""Bars among which a weekend or a holiday can pass for their length."""
SETTLED = 1000
"""Bars of history after which the slow averages among the features are near what a longer file would give."""
ADOPT = "run `compoundrl study` on them into the same folder; a journal then goes on with `follow --adopt`."


@dataclass(frozen=True)
class Training:
    """The training data in brief, as JSON."""

    symbols: list[str]
    named: bool
    rows: int
    first_time: str | int
    last_time: str | int
    bar_seconds: float | None
    regular: bool
    """Whether most bars are that long. Ticks are not."""
    features: list[str]
    lowest: list[float | None]
    highest: list[float | None]
    """Each feature's range, without its rarest values."""
    last_closes: Sequence[float | None] = ()
    """Stored by earlier releases, and read only by `formats`."""

    @classmethod
    def of(cls, prices: Prices, features: Features) -> Self:
        """The description of `prices`, whose features are `features`."""
        bars = np.unique(np.linspace(0, len(prices) - 1, max(20_000 // len(prices.symbols), 200)).astype(int))
        lowest, highest = pd.DataFrame(features[bars][~np.isnan(prices.close[bars])]).quantile(QUANTILES).to_numpy()
        return cls(
            list(prices.symbols), prices.named, len(prices), stamp(prices.time[0]), stamp(prices.time[-1]),
            prices.bar_seconds, _is_regular(prices), list(features.names), lowest.tolist(), highest.tolist(),
        )  # fmt: skip

    def matched(self, prices: Prices, known: Prices | None = None) -> Prices:
        """`prices` with their assets in the policy's order. Another symbol or bar length is refused.

        An asset may be missing where the `known` bars show that it may only have had no price.
        """
        ours, theirs = self.bar_seconds, prices.bar_seconds
        alike = (
            ours is None
            or theirs is None
            or (known is not None and len(prices) < FEW and theirs >= ours)
            or not (self.regular or _is_regular(prices))
            or 0.8 <= (theirs + 1e-9) / (ours + 1e-9) <= 1.25
        )
        require(
            alike,
            f"The policy was trained on bars of {_length(ours)}, and these are of {_length(theirs)}. "
            "Give bars of that length (--bar resamples shorter ones), or run a study on these.",
        )
        if len(self.symbols) == len(prices.symbols) == 1 and not (self.named and prices.named):
            return prices
        places = {symbol.casefold(): place for place, symbol in enumerate(prices.symbols)}
        absent = np.array([symbol.casefold() not in places for symbol in self.symbols])
        others = [symbol for symbol in prices.symbols if symbol.casefold() not in map(str.casefold, self.symbols)]
        missing = np.array(self.symbols)[absent & ~_may_pause(prices, known, bool(others)) | absent.all()].tolist()
        require(
            not missing,
            f"The policy was trained on {listed(missing)}, but these prices are of {listed(list(prices.symbols))}. "
            f"Give prices of the study's symbols. To trade these, {ADOPT}",
        )
        if others:
            prices = prices.noted(f"The study does not trade {listed(others)}. To trade all of these prices, {ADOPT}")
        order = [places.get(symbol.casefold(), 0) for symbol in self.symbols]
        if not absent.any() and order == list(range(len(prices.symbols))):
            return prices
        tables = {name: np.where(absent, np.nan, table[:, order]) for name, table in all_tables(prices).items()}
        currencies = prices.currencies and tuple(np.where(absent, "", np.array(prices.currencies)[order]).tolist())
        ordered = with_tables(replace(prices, symbols=tuple(self.symbols), currencies=currencies), prices.time, tables)
        return ordered.taken(np.flatnonzero(~np.isnan(ordered.close).all(axis=1)))

    def in_sample(self, prices: Prices) -> np.ndarray:
        """Whether each bar lies in the span that was trained on."""
        if prices.dated != isinstance(self.last_time, str):
            return np.ones(len(prices), bool)  # the times cannot tell, so claim nothing
        span = self.first_time, self.last_time
        first, last = (pd.Timestamp(time).to_datetime64() if prices.dated else int(time) for time in span)
        return (prices.stamps >= first) & (prices.stamps <= last)

    def drift_notes(self, prices: Prices, features: Features) -> list[str]:
        """How `prices` are unlike the training data, as sentences."""
        lowest, highest = np.array([self.lowest, self.highest], float)
        now = features[-1][~np.isnan(prices.close[-1])]
        margin = (highest - lowest) / 10 + 1e-6
        outside = ((now < lowest - margin) | (now > highest + margin)).any(axis=0)
        outside &= ~(features.of_kind("return") & (features.half_lives > SLOW_HALF_LIFE))
        found = []
        if outside.any():
            names = ", ".join(np.array(self.features)[outside])
            found.append(f"The last bar is unlike the training data in {names}. The policy is untested there.")
        if len(prices) < min(SETTLED, self.rows // 2):
            found.append(
                f"The file has only {len(prices)} bars, so its slow averages are unlike those in training. "
                "Give the study's history with the new bars added."
            )
        return found + _missing_notes(prices, features.names[features.built_in.shape[-1] :])


def _may_pause(prices: Prices, known: Prices | None, has_others: bool) -> np.ndarray:
    """The assets that `prices` may lack: those that had stopped already, and any in a few bars that are all new."""
    if known is None or known.dated != prices.dated:
        return np.array(False)
    is_brief = len(prices) < FEW and prices.stamps[0] > known.stamps[-1] and not has_others
    return np.isnan(known.close[-1]) | is_brief


def _missing_notes(prices: Prices, own: Sequence[str]) -> list[str]:
    """The closes and the user's columns that the last bar lacks."""
    found = [
        f"{prices.symbols[asset]} has had no price since {spoken(prices.last_time(asset))}. Check that it "
        "still trades before you order it."
        for asset in np.flatnonzero(np.isnan(prices.close[-1]))
    ]
    for name in own:
        rows = np.flatnonzero(~np.isnan((dict(prices.columns) | prices.tables())[name]).all(axis=1))
        require(len(rows), f"The column {name}, which the policy was trained on, is empty. Fill it in.")
        if len(prices) - rows[-1] > np.diff(rows).max(initial=1):
            found.append(
                f"The column {name} is blank after {spoken(prices.time[rows[-1]])}, so this position rests on "
                "that old value."
            )
    return found


def _is_regular(prices: Prices) -> bool:
    usual = prices.bar_seconds
    return bool(usual and np.mean(abs(prices.gaps - usual) <= 0.1 * usual) >= 0.5)


def _length(seconds: float | None) -> str:
    return str(pd.Timedelta(seconds=seconds or 0)).removeprefix("0 days ").removesuffix(" 00:00:00")
