"""A newer file laid over a known history: what it has readjusted, what it has changed, and what it adds.

After a dividend or a split, vendors scale all earlier prices. The ratio of new closes to known ones is then a
staircase whose lowest stair reaches back to the first bar. After a future's roll they may add one amount to all.
Any other difference is a change to history.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.data.archive import all_tables, with_tables
from compoundrl.data.prices import Prices, Table, spoken

RANGE = ("open", "high", "low")
DIVIDEND = 0.18
"""The largest, in logarithms. A larger step must be a split of 5 for 4 or more."""
TELLING = 10
"""Shared returns from which one asset can be recognised in another's column."""


@dataclass(frozen=True, eq=False)
class Overlap:
    """Two histories of the same assets, in the same order and with the same kind of times."""

    known: Prices
    new: Prices

    @cached_property
    def rows(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The bars that both have, as rows of each. Ticks that share a stamp pair off in their order."""
        ours, theirs = self.known.stamps, self.new.stamps
        places = np.searchsorted(ours, theirs) + np.arange(len(theirs)) - np.searchsorted(theirs, theirs)
        shared = (places < len(ours)) & (ours.take(places, mode="clip") == theirs)
        return places[shared], np.flatnonzero(shared)

    @property
    def continues(self) -> bool:
        """Whether no bar can be missing between the two."""
        last, first = self.known.stamps[-1], self.new.stamps[0]
        if len(self.rows[0]) or first <= last:
            return bool(len(self.rows[0]))
        gaps = np.diff(self.known.stamps[-500:])
        if self.known.dated and self.known.bar_seconds == 86_400 and (self.known.time[-500:].day_of_week < 5).all():
            return bool(np.busday_count(last.astype("M8[D]"), first.astype("M8[D]")) <= 1)
        return bool(first - last <= 1.5 * np.median(gaps))

    def changes(self, features: Sequence[str] = ()) -> Iterator[str]:
        """Each way in which the new file rewrites the known bars, with the first place where it does."""
        (ours, theirs), known, new = self.rows, self.known, self.new
        if len(ours):
            if len(gone := np.setdiff1d(np.arange(ours[0], ours[-1]), ours, assume_unique=True)):
                yield f"the bar of {spoken(known.time[gone[0]])} is gone"
            if len(added := np.setdiff1d(np.arange(theirs[0], theirs[-1]), theirs, assume_unique=True)):
                yield f"there is a new bar at {spoken(new.time[added[0]])}"
        for bar, asset in np.argwhere(np.isnan(known.close[ours]) & new.fillable[theirs])[:1]:
            yield f"{known.symbols[asset]} had no price at {spoken(new.time[theirs[bar]])} and now has one"
        before, after = all_tables(known), all_tables(new)
        for name, wrong in self._differences({name.casefold() for name in features}):
            if wrong.any():
                bar, asset = np.unravel_index(wrong.argmax(), wrong.shape)
                yield (
                    f"the {name.removeprefix('columns/')} of {known.symbols[asset]} at {spoken(new.time[theirs[bar]])} "
                    f"was {before[name][ours[bar], asset]:.6g} and is now {after[name][theirs[bar], asset]:.6g}"
                )

    def swapped(self) -> tuple[str, str] | None:
        """A symbol whose column now holds the returns that another had, and that other."""
        wrong = np.flatnonzero(self._rewritten.any(axis=0))
        if len(wrong) < 2:
            return None
        before, after = (
            np.nan_to_num(np.diff(np.log(prices.close[rows[-1000:]][:, wrong]), axis=0))
            for prices, rows in zip((self.known, self.new), self.rows, strict=True)
        )
        sizes = (before**2).sum(axis=0)
        distances = (after**2).sum(axis=0)[:, None] + sizes - 2 * after.T @ before
        alike = (distances < 0.01 * sizes) & (distances < np.diag(distances)[:, None] / 10)
        now, then = np.unravel_index(alike.argmax(), alike.shape)
        found = len(before) >= TELLING and alike.any()
        return (self.known.symbols[wrong[now]], self.known.symbols[wrong[then]]) if found else None

    @property
    def is_mostly_unchanged(self) -> bool:
        """Whether each asset's returns are the known ones on most of the shared bars, as after a correction."""
        return bool(len(self._rewritten) and (self._rewritten.mean(axis=0) < 0.3).all())

    @property
    def readjusted(self) -> list[str]:
        """The symbols whose earlier closes the new file has on another scale."""
        moved = (abs(self._shifts) > self._rounding).any(axis=0)
        return [self.known.symbols[asset] for asset in np.flatnonzero(moved)]

    def joined(self, *, revised: bool = False) -> Prices:
        """The known bars on the new file's scale, and then its later ones. `revised` takes its word on the others.

        What a unit cost on a known bar stays as it was.
        """
        (ours, theirs), known, new = self.rows, self.known, self.new
        factors = np.full(known.close.shape, np.nan)
        factors[ours] = np.exp(self._shifts)
        factors = pd.DataFrame(factors).bfill().ffill().fillna(1.0).to_numpy()
        before, after = all_tables(known), all_tables(new)
        if (factors != 1).any() or "vendor/plain_close" in before | after:
            before["vendor/plain_close"], after["vendor/plain_close"] = known.traded_close, new.traded_close
        before |= {name: before[name] * factors for name in ("close", *RANGE) if name in before}
        later = int(np.searchsorted(new.stamps, known.stamps[-1], "right"))
        later = int(theirs[-1]) + 1 if len(ours) and ours[-1] == len(known) - 1 else later
        kept, taken = (int(ours[0]), int(theirs[0])) if revised and len(ours) else (len(known), later)

        def table(name: str) -> Table:
            parts = (tables.get(name, np.nan * of.close) for tables, of in ((before, known), (after, new)))
            return np.vstack([next(parts)[:kept], next(parts)[taken:]])

        time = known.time[:kept].append(self._in_known_zone(new.time[taken:]))
        names = dict.fromkeys([*before, *new.marks()])
        whole = replace(new, symbols=known.symbols, trusted=known.trusted | new.trusted)
        return with_tables(whole, time, {name: table(name) for name in names})

    def _in_known_zone(self, time: pd.Index) -> pd.Index:
        return time.tz_localize(None).tz_localize(self.known.time.tz) if self.known.dated else time

    @cached_property
    def _shifts(self) -> Table:
        """The logarithm of each new close over the known one, or with an offset the last's. NaN for no price."""
        shifts = np.log(np.divide(*self._closes))
        return np.where(self._offsets != 0, _last(shifts) + 0 * shifts, shifts)

    @cached_property
    def _closes(self) -> tuple[Table, Table]:
        """The new and the known, NaN where either is no price."""
        ours, theirs = self.rows
        both = self.known.fillable[ours] & self.new.fillable[theirs]
        return np.where(both, self.new.close[theirs], np.nan), self.known.close[ours]

    @cached_property
    def _offsets(self) -> NDArray[np.float64]:
        """The one amount that was added to all of an asset's closes; 0 if there is none, or a factor does as well."""
        now, then = self._closes
        offsets = _last(now - then)
        is_sum, is_product = (
            ~(abs(now - rebuilt) > 1e-7 * then).any(axis=0) for rebuilt in (then + offsets, then * _last(now / then))
        )
        return np.where(is_sum & ~is_product, offsets, 0.0)

    @cached_property
    def _rounding(self) -> Table:
        """How far a vendor's rounding can move a shift."""
        ours, theirs = self.rows
        return 2e-5 + _half_digit(self.known.close[ours]) + _half_digit(self.new.close[theirs])

    @cached_property
    def _rewritten(self) -> NDArray[np.bool_]:
        """Where a close differs in a way that no dividend or split explains."""
        wrong = np.zeros(self._shifts.shape, bool)
        for asset in np.flatnonzero((abs(self._shifts) > self._rounding).any(axis=0)):
            bars = np.flatnonzero(~np.isnan(self._shifts[:, asset]))
            shifts, rounding = self._shifts[bars, asset], self._rounding[bars, asset]
            steps = np.diff(shifts)
            is_step, is_split = abs(steps) > rounding[1:] + rounding[:-1], abs(steps) > DIVIDEND
            ordinary = (abs(shifts) > rounding)[:-1] & ((steps > 0) | is_split)
            if (steps > DIVIDEND).any() and (steps < -DIVIDEND).any():  # a bad print, and its way back
                ordinary &= ~is_split
            wrong[bars[1:], asset] = is_step & ~ordinary
        return wrong

    def _differences(self, features: set[str]) -> Iterator[tuple[str, NDArray[np.bool_]]]:
        yield "close", self._rewritten
        (ours, theirs), before, after = self.rows, all_tables(self.known), all_tables(self.new)
        # The new file's first bar may be only the end of one that was resampled.
        whole = (theirs > 0)[:, None]
        for name in (name for name in before if name in after):
            then, now = before[name][ours], after[name][theirs]
            if name in RANGE:
                expected = (then + self._offsets) * np.exp(self._shifts * (self._offsets == 0))
                yield name, whole & (abs(now / expected - 1) > 2 * self._rounding)
            elif name.startswith("columns/") and name.removeprefix("columns/").casefold() in features:
                yield name, whole & (abs(now - then) > 1e-6 * abs(then) + 1e-12)


def _last(table: Table) -> NDArray[np.float64]:
    """Each column's last number, or else 0."""
    padded = np.vstack([np.zeros(table.shape[1]), table])[::-1]
    return padded[np.isnan(padded).argmin(axis=0), np.arange(table.shape[1])]


def _half_digit(close: Table) -> Table:
    """Half of the last decimal place that each asset's closes use, as a share of each."""
    half, sample = np.zeros(close.shape[1]), close[-200:]
    for places in (5, 4, 3, 2):
        half[~(abs(sample - sample.round(places)) > 1e-9).any(axis=0)] = 0.5 * 10.0**-places
    return half / close
