"""A newer file laid over a known history: what it has changed, what it has lost, and the two as one history.

After a dividend or a split, some vendors scale all earlier quotes, and after a roll they may add one amount to all.
The new quotes then differ from the known ones by a staircase, each of whose steps is an event. The known quotes stay
as they were traded, and the events go into the books. `Splice` works that out for one asset.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.core.errors import require
from compoundrl.core.notes import Note
from compoundrl.data.checks.splits import RATIOS
from compoundrl.data.events import NOISE, RANGE, is_summed, rescaled, rounding, split_ratio, with_events
from compoundrl.data.prices import Flags, Indices, Prices, Table, Values, all_tables, spoken, stamps_of, with_tables

PATTERN_BARS = 10
"""Bars that show a pattern: one asset's returns in another's column, or a column that is never blank."""
EVENT_COLUMNS = ("adj_close", "dividend", "capital_gain", "split", "factor", "divisor", "total_return", "contract")
"""The vendor's columns from which splits, dividends and rolls are read."""
ADJUSTING = ("split", "dividend", "gap")
SPLIT_STEP = 0.18
"""In logarithms, the step of a split of 5 for 4, and more than a usual dividend."""
LATE_BARS = 5
"""Bars by which a vendor may be late with a price, or wrong in dating an event."""


@dataclass(frozen=True, eq=False)
class Overlap:
    """Two histories of the same assets, in the same order and with the same kind of times."""

    known: Prices
    new: Prices
    resampled: bool = False
    """Whether their bars were made of shorter ones. The new file's first may then lack its first rows."""
    _splices: dict[int, "Splice"] = field(default_factory=dict, init=False)

    @cached_property
    def rows(self) -> tuple[Indices, Indices]:
        """The bars that both have, as rows of each. Ticks that share a stamp pair off in their order."""
        ours, theirs = self.known.stamps, self.new.stamps
        places = np.searchsorted(ours, theirs) + np.arange(len(theirs)) - np.searchsorted(theirs, theirs)
        shared = (places < len(ours)) & (ours.take(places, mode="clip") == theirs)
        return places[shared], np.flatnonzero(shared)

    @property
    def continues(self) -> bool:
        """Whether no bar can be missing between the two."""
        last, first = self.known.stamps[-1], self.new.stamps[0]
        if len(self.rows[0]) or first <= last or self.resampled:
            return bool(len(self.rows[0]))
        if self.known.dated and self.known.bar_seconds == 86_400 and (self.known.time[-500:].day_of_week < 5).all():
            return bool(np.busday_count(last.astype("M8[D]"), first.astype("M8[D]")) <= 1)
        return bool(first - last <= 1.5 * np.median(np.diff(self.known.stamps[-500:])))

    @property
    def first_news(self) -> int:
        """The first row of the joined prices with a price that was not known."""
        return int(self._places[self._later.any(axis=1)].min(initial=len(self.known)))

    def changes(self, features: Sequence[str] = ()) -> Iterator[str]:
        """Each way in which the new file rewrites the known bars, with the first place where it does."""
        (ours, theirs), known, new = self.rows, self.known, self.new
        if not len(ours):
            return
        if len(gone := np.setdiff1d(np.arange(ours[0], ours[-1]), ours, assume_unique=True)):
            yield f"the bar of {spoken(known.time[gone[0]])} is gone"
        if len(added := np.setdiff1d(np.arange(theirs[0], self._first_new), theirs, assume_unique=True)):
            yield f"there is a new bar at {spoken(new.time[added[0]])}"
        for bar, asset in np.argwhere(self._filled_in & (ours < len(known) - LATE_BARS)[:, None])[:1]:
            yield f"{known.symbols[asset]} had no price at {spoken(new.time[theirs[bar]])} and now has one"
        before, after = self._shared
        for name, wrong in self._differences({name.casefold() for name in features}):
            if wrong.any():
                bar, asset = np.unravel_index(wrong.argmax(), wrong.shape)
                yield (
                    f"the {name.rpartition('/')[2]} of {known.symbols[asset]} at {spoken(new.time[theirs[bar]])} "
                    f"was {before[name][bar, asset]:.6g} and is now {after[name][bar, asset]:.6g}"
                )

    def lost(self) -> Iterator[tuple[str, int]]:
        """Each column that bears on money, as `vendor` names it, with an asset whose new bars are without it."""
        for role in (role for role in (*EVENT_COLUMNS, "next_close") if role in self.known.vendor):
            had = ~np.isnan(self.known.vendor[role])
            lacking = self._later.any(axis=0) & had.any(axis=0)
            if role in self.new.vendor:  # a blank is no event, unless the source has never left one
                is_full = (had | np.isnan(self.known.close))[-PATTERN_BARS:].all(axis=0) & had[-PATTERN_BARS:].any(
                    axis=0
                )
                lacking &= is_full & np.isnan(self.new.vendor[role]).all(axis=0) & (role != "next_close")
            yield from ((role, asset) for asset in np.flatnonzero(lacking).tolist())

    def without_lost(self) -> Self:
        """The same with those columns forgotten, so that they are not missed again."""
        vendor = dict(self.known.vendor)
        for role, asset in (lost := list(self.lost())):
            vendor[role] = np.where(np.arange(len(self.known.symbols)) == asset, np.nan, vendor[role])
        return replace(self, known=replace(self.known, vendor=vendor)) if lost else self

    def unfunded(self) -> Iterator[tuple[int, int]]:
        """The new file's row and the asset, wherever a perpetual has a new price and its funding is not known."""
        if (known := self.known.events.get("funding")) is None:
            return
        new = self.new.events.get("funding", np.nan * self.new.close)
        lacking = self._later & np.isnan(new) & ~np.isnan(known).all(axis=0)
        for asset in np.flatnonzero(lacking.any(axis=0)).tolist():
            # Short bars may be blank between payments, for as long as they have been before.
            paid = np.r_[known[~np.isnan(self.known.close[:, asset]), asset], new[self._later[:, asset], asset], 1]
            waits = np.diff(np.flatnonzero(np.r_[1, np.nan_to_num(paid)]))
            count = np.count_nonzero(np.nan_to_num(new[self._later[:, asset], asset])) + 1
            if "funding" not in self.new.events or waits[-count:].max() > np.median(waits):
                yield int(lacking[:, asset].argmax()), asset

    @np.errstate(all="ignore")
    def swapped(self) -> tuple[str, str] | None:
        """A symbol whose column now holds the prices that another had, and that other."""
        known, new = self.known, self.new
        if len(self.rows[0]):
            assets = np.flatnonzero(self._moved)
            before, after = (np.log(tables["close"][-1000:, assets]) for tables in self._shared)
            if len(before) > PATTERN_BARS:  # returns tell even on another scale
                before, after = np.diff(before, axis=0), np.diff(after, axis=0)
            limit = 0.01 * np.nansum(before**2, axis=0) if len(self.rows[0]) > PATTERN_BARS else NOISE**2 * len(before)
            factor = 100
        else:  # only a leap to where the other stood tells, and among many assets chance makes larger ones
            usual = np.sqrt(pd.DataFrame(np.log(known.close[-60:])).diff().pow(2).mean().to_numpy())
            before, after = np.log(known.traded_close[-1:]), np.log(new.traded_close[:1])
            is_split = ~np.isin(np.nan_to_num(new.vendor.get("split", 0 * after)[0]), (0, 1))
            assets = np.flatnonzero((abs(after - before)[0] > (2.5 + np.log(len(usual))) * usual) & ~is_split)
            before, after, limit, factor = before[:, assets], after[:, assets], (4 * usual[assets]) ** 2, 9
        before, after = np.nan_to_num(before), np.nan_to_num(after)
        distances = (after**2).sum(axis=0)[:, None] + (before**2).sum(axis=0) - 2 * after.T @ before
        alike = (
            (distances < limit) & (factor * distances < np.diag(distances)[:, None]) & ~np.eye(len(assets), dtype=bool)
        )
        if not len(self.rows[0]):
            alike &= alike.any(axis=1)
        for now, then in np.argwhere(alike):
            return known.symbols[assets[now]], known.symbols[assets[then]]
        return None

    @property
    def is_mostly_unchanged(self) -> bool:
        """Whether each asset's closes are the known ones on most of the shared bars, as after a correction."""
        return bool((self._rewritten.sum(axis=0) <= max(0.3 * len(self._rewritten), 2)).all())

    def rebased(self) -> Self:
        """The same, where the new closes are compounded returns, and so go on from the known ones."""
        (ours, theirs), known, new = self.rows, self.known, self.new
        ratios = np.vstack([known.close[ours] / new.close[theirs], _filled(known.close)[-1]])
        return replace(self, new=replace(new, close=new.close * _filled(ratios[::-1])[-1]))

    def revised(self) -> Self:
        """The same, once the known bars have taken the file's word on all that it spans. Later ones stay."""
        (ours, theirs), known, new = self.rows, self._without_restated(), self.new
        if not len(ours):
            return self
        # Each quote's readjustment, which is not to be taken over. For a changed one it is that of its neighbours.
        scales = np.full(new.close.shape, np.nan)
        for asset in np.flatnonzero(self._moved).tolist():
            shifts, slack, _ = self._splice(asset).stairs
            is_usual = abs(shifts - np.median(shifts)) <= slack
            is_usual = is_usual if is_usual.sum() > max(len(shifts) / 2, 1) else abs(shifts) <= slack
            bars = np.flatnonzero(self._comparable[:, asset])[is_usual]
            scales[theirs[bars], asset] = known.traded_close[ours[bars], asset] / new.traded_close[theirs[bars], asset]
        span = slice(theirs[0], self._first_new)
        source = self._places[span]
        before, after = all_tables(_with_quotes(known)), all_tables(_with_quotes(new))
        kept = {name: np.where(source[:, None] < 0, np.nan, table[source]) for name, table in before.items()}
        quotes = new.traded_close[span] * _filled(scales)[span]
        close = quotes * _filled(kept["close"] / kept["vendor/plain_close"])
        # Other events are left to the join, which knows those that were booked on another day.
        taken = {name: t[span] for name, t in after.items() if not name.startswith(("events/", "vendor/"))}
        taken |= {name: taken[name] * close / new.close[span] for name in (*RANGE, "close") if name in taken}
        taken |= {"vendor/plain_close": quotes} | {
            name: after[name][span] for name in {"events/funding"} & after.keys()
        }
        is_taken = new.fillable[span] & ~self._later[span]
        is_taken[0] &= not self.resampled
        for name in kept.keys() & taken.keys():
            kept[name] = np.where(is_taken & ~np.isnan(taken[name]), taken[name], kept[name])
        end = ours[-1] + 1
        tables = {name: np.vstack([table[: ours[0]], kept[name], table[end:]]) for name, table in before.items()}
        time = known.time[: ours[0]].append([self._in_known_zone(new.time[span]), known.time[end:]])
        order = np.argsort(stamps_of(time), kind="stable")  # a bar may have been added after the last shared one
        return replace(self, known=with_tables(known, time, tables).taken(order))

    @np.errstate(all="ignore")
    def joined(self) -> Prices:
        """The known bars, and then the later prices. What a unit cost on a known bar stays as it was."""
        if self._filled_in.any() and not (revised := self.revised())._filled_in.any():
            return replace(whole := revised.joined(), notes=(*whole.notes, *self._late_notes(self._filled_in)))
        (known, notes), new, later = self._with_late_events(), self.new, self._later
        time = known.time.append(self._in_known_zone(new.time[self._first_new :]))
        eventful = np.flatnonzero(self._may_have_events).tolist()
        if eventful or "plain_close" in known.vendor.keys() | new.vendor.keys():
            known, new = _with_quotes(known), _with_quotes(new)
        before, after = all_tables(known), all_tables(new)
        # A column that the policy was not trained on is of no use, and opens would move the fills of the past.
        names = [*before, *(name for name in after if name.startswith(("vendor/", "events/", "stale")))]
        tables = {name: np.full((len(time), len(known.symbols)), np.nan) for name in names}
        rows, assets = np.nonzero(later)
        for name, table in tables.items():
            table[: len(known)] = before.get(name, np.nan)
            if name.startswith("columns/") and name in after:
                table[len(known) :] = after[name][self._first_new :]
            if name in after:
                table[self._places[rows], assets] = after[name][rows, assets]
        for asset in eventful:
            notes += self._continue(asset, tables)
        for asset in np.flatnonzero(self._hides_dividends).tolist():
            text = f"No dividend of {known.symbols[asset]} can show in this file. Let it reach back a few days."
            notes.append(Note(text, kind="no shared bar", about=[known.symbols[asset]]))
        notes += self._late_notes(later[self.rows[1]])
        currencies = [ours or theirs for ours, theirs in zip(*map(_currencies, (known, new)), strict=True)]
        whole = replace(
            new,
            symbols=known.symbols,
            trusted=known.trusted | new.trusted,
            notes=(*new.notes, *notes),
            currencies=tuple(currencies) if any(currencies) else (),
            currency=known.currency,
            fx=self._rates(),
        )
        return with_tables(whole, time, tables)

    def _late_notes(self, late: Flags) -> list[str]:
        places = ((self.known.symbols[asset], self.known.time[self.rows[0][bar]]) for bar, asset in np.argwhere(late))
        return [
            Note(f"The price of {symbol} at {spoken(time)} came late, and is now in the books.", 0, "late", [symbol])
            for symbol, time in places
        ]

    def _continue(self, asset: int, tables: dict[str, Table]) -> list[str]:
        """Put one asset's later bars into `tables` with their events, and its known ones on their scale."""
        splice, last = self._splice(asset), self._last[asset]
        bars, rows = splice.continued(), self._places[self._later[:, asset]]
        found, blank = all_tables(bars), np.full(bars.close.shape, np.nan)
        factor = bars.close[0, 0] / tables["close"][last, asset]
        for name in {"close", *RANGE} & tables.keys():
            tables[name][: last + 1, asset] *= factor
        for name in ("close", *RANGE, "vendor/plain_close", *(f"events/{kind}" for kind in (*ADJUSTING, "roll"))):
            if name in tables or (name in found and name.startswith("events/")):
                tables.setdefault(name, np.nan * tables["close"])[rows, asset] = found.get(name, blank)[1:, 0]
        for role in {"factor", "divisor"} & splice.known.vendor.keys() & splice.new.vendor.keys():
            tables[f"vendor/{role}"][: last + 1, asset] *= splice.rebasing(role)
        if "volume" in tables:  # which is in the shares of the last bar
            tables["volume"][: last + 1, asset] *= np.nanprod(found.get("events/split", blank)[1:])
        symbol = self.known.symbols[asset]
        text = f"Earlier prices of {symbol} were readjusted, as for a dividend, a split or a roll."
        return [Note(text, 0, "readjusted", [symbol])] * splice.is_readjusted

    def _with_late_events(self) -> tuple[Prices, list[str]]:
        """The known prices with the events that the file has for their bars, and that were not known then."""
        (ours, theirs), known, new, notes = self.rows, self.known, self.new, list[str]()
        events, changes = dict(known.events), np.zeros(known.close.shape)

        def put(kind: str, rows: Indices, asset: Indices | int, values: Table) -> None:
            if len(rows):
                events[kind] = events.get(kind, np.nan * known.close).copy()
                events[kind][rows, asset] = values

        # The last payment of funding may not have been made yet, and a delisting is settled afterwards.
        for kind in {"funding", "delisting"} & new.events.keys():
            bars, assets = np.nonzero((ours[:, None] == self._last) & ~np.isnan(new.events[kind][theirs]))
            put(kind, ours[bars], assets, new.events[kind][theirs[bars], assets])
        is_news, (before, after) = np.zeros(self._comparable.shape, bool), self._shared
        for name in after.keys() & {f"events/{kind}" for kind in ADJUSTING}:
            is_news |= ~np.isnan(after[name]) & np.isnan(before.get(name, np.nan))
        for asset in np.flatnonzero(self._moved | (is_news & self._comparable).any(axis=0)).tolist():
            rows, symbol = np.flatnonzero(~np.isnan(known.close[:, asset])), known.symbols[asset]
            changes[rows, asset], late = self._splice(asset).late()
            for kind, values in late.items():
                put(kind, rows[(bars := np.flatnonzero(~np.isnan(values)))], asset, values[bars])
                for row in rows[bars]:
                    text = (
                        f"This file shows a {kind} of {symbol} at {spoken(known.time[row])}, which is now in the books."
                    )
                    notes.append(Note(text, changes[row, asset], "late event", [symbol]))
        known = replace(known, events=events)
        return rescaled(known, changes) if changes.any() else known, notes

    def _rates(self) -> pd.DataFrame | None:
        """The exchange rates that the known bars have used, and then the new ones."""
        known, new = self.known.fx, self.new.fx
        if known is None or new is None:
            return new if known is None else known
        used, rates = known[known.index <= self.known.stamps[-1]], {}
        for code in dict.fromkeys([*known, *new]):
            kept, rest = (table.get(code, pd.Series(index=known.index[:0])).dropna() for table in (used, new))
            rest = rest.combine_first(known[code].dropna()) if code in known else rest
            rates[code] = pd.concat([kept, rest[rest.index > kept.index[-1]]]) if len(kept) else rest
        return pd.DataFrame(rates, dtype=float)

    def _in_known_zone(self, time: pd.Index) -> pd.Index:
        return time.tz_localize(None).tz_localize(self.known.time.tz) if self.known.dated else time

    @cached_property
    def _first_new(self) -> int:
        """The first row of the new file that comes after the known ones."""
        ours, theirs = self.rows
        if len(ours) and ours[-1] == len(self.known) - 1:
            return int(theirs[-1]) + 1
        return int(np.searchsorted(self.new.stamps, self.known.stamps[-1], "right"))

    @cached_property
    def _places(self) -> Indices:
        """The row of the joined prices for each of the new file's, or −1."""
        places = np.full(len(self.new), -1)
        places[self.rows[1]] = self.rows[0]
        places[self._first_new :] = len(self.known) + np.arange(len(self.new) - self._first_new)
        return places

    @cached_property
    def _last(self) -> Indices:
        """The row of each asset's last known price, or −1."""
        priced = ~np.isnan(self.known.close)
        return np.where(priced.any(axis=0), len(priced) - 1 - priced[::-1].argmax(axis=0), -1)

    @cached_property
    def _later(self) -> Flags:
        """The new file's prices that follow their asset's last known one. On a known bar, they have come late."""
        is_new = (self._places >= len(self.known))[:, None]
        return (self._places[:, None] > self._last) & np.where(is_new, ~np.isnan(self.new.close), self.new.fillable)

    @cached_property
    def _filled_in(self) -> Flags:
        """The shared bars on which an asset had no price, though it had a later one, and now has."""
        return np.isnan(self.known.close[self.rows[0]]) & (self.new.fillable & ~self._later)[self.rows[1]]

    @cached_property
    def _shared(self) -> tuple[dict[str, Table], dict[str, Table]]:
        """The known and the new tables on the bars that both have, with prices as they were quoted."""
        return _as_traded(self.known, self.rows[0]), _as_traded(self.new, self.rows[1])

    @cached_property
    def _alike(self) -> Flags:
        """The shared quotes that are the same."""
        then, now = (tables["close"] for tables in self._shared)
        return abs(now - then) <= NOISE * abs(then)

    @cached_property
    def _comparable(self) -> Flags:
        """A copied price or a bad print says nothing of a revision."""
        return self._alike | (self.known.fillable[self.rows[0]] & self.new.fillable[self.rows[1]])

    @cached_property
    def _moved(self) -> Flags:
        return np.asarray((self._comparable & ~self._alike).any(axis=0))

    @property
    def _may_have_events(self) -> Flags:
        """The assets whose later bars may have an event. Those of the others can be taken as they are."""
        known, new, last = self.known, self.new, (self._last, np.arange(len(self._last)))
        signs = abs(new.close / new.traded_close * known.traded_close[last] / known.close[last] - 1) > NOISE
        for role in (new.vendor.keys() & EVENT_COLUMNS) - {"adj_close"}:
            stated = np.nan_to_num(new.vendor[role])
            usual = known.vendor[role][last] if role in {"factor", "divisor", "contract"} & known.vendor.keys() else 0
            signs |= (stated != usual) & ((stated != 1) | (role != "split"))
        for kind in new.events.keys() & ADJUSTING:
            signs |= ~np.isnan(new.events[kind])
        signs |= (~self._alike & (self.rows[0][:, None] == self._last)).any(axis=0)
        return (signs & self._later).any(axis=0) & (self._last >= 0)

    @property
    def _hides_dividends(self) -> Flags:
        """The assets whose dividends show only as a readjusted `Adj Close`, of which the file has no known bar."""
        new = self.new
        if new.vendor.keys() & EVENT_COLUMNS != {"adj_close"}:
            return np.zeros(len(new.symbols), bool)
        return self._later.any(axis=0) & ~self._comparable.any(axis=0) & (new.close[-1] == new.traded_close[-1])

    def _splice(self, asset: int) -> "Splice":
        if asset not in self._splices:
            ours, theirs = (np.flatnonzero(~np.isnan(one.close[:, asset])) for one in (self.known, self.new))
            shared = self._comparable[:, asset]
            self._splices[asset] = Splice(
                self.known.taken(ours, [asset]),
                self.new.taken(theirs, [asset]),
                ours.searchsorted(self.rows[0][shared]),
                theirs.searchsorted(self.rows[1][shared]),
                np.flatnonzero(self._later[theirs, asset]),
                self.resampled,
            )
        return self._splices[asset]

    @cached_property
    def _rewritten(self) -> Flags:
        wrong = np.zeros(self._comparable.shape, bool)
        for asset in np.flatnonzero(self._moved).tolist():
            wrong[self._comparable[:, asset], asset] = self._splice(asset).rewritten
        return wrong

    def _restated(self, kind: str) -> Flags:
        """The shared bars with a dividend or a split that was booked, and that the file now states otherwise."""
        blank = np.full(self._alike.shape, np.nan)
        (stated, booked), (now, shown) = (
            [tables.get(f"{group}/{kind}", blank) for group in ("vendor", "events")] for tables in self._shared
        )
        differs = (abs(now - stated) > 0.01 * stated) & ~np.isclose([now, shown], booked, 0.01).any(axis=0)
        return differs & ~np.isnan(booked) & self._alike & (self.rows[1] > 0)[:, None]

    def _without_restated(self) -> Prices:
        """The known prices without the events of those bars, which the join then takes from the file."""
        known, cells = self.known, np.zeros(self.known.close.shape, bool)
        cells[self.rows[0]] = self._restated("dividend") | self._restated("split")
        if not cells.any():
            return known
        level = np.log(_filled(known.close / known.traded_close))
        tables = all_tables(rescaled(known, -np.diff(level, axis=0, prepend=level[:1]) * cells))
        for name in tables.keys() & {"events/dividend", "events/split", "vendor/dividend", "vendor/split"}:
            tables[name] = np.where(cells, np.nan, tables[name])
        return with_tables(known, known.time, tables)

    def _differences(self, features: set[str]) -> Iterator[tuple[str, Flags]]:
        yield "close", self._rewritten
        (ours, theirs), (before, after) = self.rows, self._shared
        is_whole = (theirs >= self.resampled)[:, None]
        for name in (name for name in before if name in after):
            then, now = before[name], after[name]
            if name in RANGE:
                wrong = self._comparable & (abs(now - then) > NOISE * abs(then))
                for asset in np.flatnonzero(wrong.any(axis=0)).tolist():
                    wrong[self._comparable[:, asset], asset] = self._splice(asset).differs(name)
                yield name, wrong & is_whole
            elif name in ("vendor/dividend", "vendor/split"):
                yield name, self._restated(name.removeprefix("vendor/"))
            elif name == "events/funding":
                yield name, (abs(now - then) > 1e-9) & (ours[:, None] < self._last) & is_whole
            elif name.startswith("columns/") and name.removeprefix("columns/").casefold() in features:
                yield name, (abs(now - then) > 1e-6 * abs(then) + 1e-12) & ~self._later[theirs] & is_whole


def _as_traded(prices: Prices, rows: Indices) -> dict[str, Table]:
    prices = prices.taken(rows)
    tables = all_tables(prices)
    if "plain_close" not in prices.vendor:
        return tables
    scale = prices.traded_close / prices.close
    return tables | {name: tables[name] * scale for name in ("close", *RANGE) if name in tables}


def _with_quotes(prices: Prices) -> Prices:
    return replace(prices, vendor={**prices.vendor, "plain_close": prices.traded_close})


def _filled(table: Table) -> Table:
    """Each column's latest ratio. A future's quote below zero has none."""
    return pd.DataFrame(np.where(table > 0, table, np.nan)).ffill().bfill().fillna(1.0).to_numpy()


def _currencies(prices: Prices) -> tuple[str, ...]:
    return prices.currencies or ("",) * len(prices.symbols)


class Stairs(NamedTuple):
    """How far each shared quote has moved for no event that is known."""

    shifts: Values
    """As logarithms, or if they are `summed` as shares of the last quote."""
    slack: Values
    """How much of that may be rounding."""
    summed: bool

    @property
    def steps(self) -> Values:
        """The change into each bar, where it is more than rounding."""
        steps = np.r_[0, np.diff(self.shifts)]
        return steps * (abs(steps) > self.slack + np.roll(self.slack, 1))


@dataclass(frozen=True, eq=False)
class Splice:
    """One asset's known bars beside the newer file's. Both have only the bars on which it has a price."""

    known: Prices
    new: Prices
    ours: Indices
    theirs: Indices
    """The rows of each that can be compared."""
    later: Indices
    """The rows of `new` that come after the known ones."""
    resampled: bool
    """Whether the bars were made of shorter ones, so that the vendor's columns no longer describe them."""

    @cached_property
    def stairs(self) -> Stairs:
        """By factors or by sums, whichever takes fewer steps."""
        then, now = _quotes(self.known)[self.ours], _quotes(self.new)[self.theirs]
        error = rounding(_quotes(self.new))[self.theirs]
        errors = error, np.maximum(rounding(_quotes(self.known))[self.ours], error * then / now)
        level, theirs = _level(self.known)[self.ours], _level(self.new)[self.theirs]
        splits = np.log(_column(self.known, "events/split", 1.0)).cumsum()[self.ours]
        paid = (_column(self.known, "events/dividend") - _column(self.known, "events/gap")).cumsum()[self.ours]
        leeway = 0.1 * abs(np.diff(level - splits))  # vendors' formulas for a dividend differ a little
        slack = errors[0] / now + errors[1] / then
        scaled = Stairs(_unexplained(np.log(now / then), (splits, level, level - theirs), slack, leeway), slack, False)
        slack = (errors[0] + errors[1]) / then[-1]
        summed = Stairs(_unexplained((now - then) / then[-1], (paid / then[-1],), slack, leeway), slack, True)
        order = (summed, scaled) if _column(self.known, "events/gap").any() else (scaled, summed)
        return min(order, key=lambda stairs: np.count_nonzero(stairs.steps))

    def differs(self, name: str) -> Flags:
        """Where an open, a high or a low has not moved with its close, by a factor or by a sum."""
        then, now = _quotes(self.known)[self.ours], _quotes(self.new)[self.theirs]
        before, after = self._beside_close(name)
        slack = 2 * self.stairs.slack
        return (abs(after - before) > slack) & (abs(after * now / then - before) > slack)

    @cached_property
    def rewritten(self) -> Flags:
        """The shared closes that differ in a way that no dividend, split or roll explains."""
        (shifts, slack, summed), steps = self.stairs, self.stairs.steps
        is_shifted, is_large = abs(shifts) > slack, abs(steps) > SPLIT_STEP
        is_ordinary = np.roll(is_shifted, 1) & ((steps > 0) | is_large | summed)
        if (steps > SPLIT_STEP).any() and (steps < -SPLIT_STEP).any():  # a bad print, and its way back
            is_ordinary &= ~is_large
        # One price alone cannot tell a readjustment from a revision.
        is_alone = is_shifted & np.r_[True, steps[1:] != 0] & np.r_[steps[1:] != 0, True]
        if is_alone.any():
            for name in RANGE:
                is_alone &= ~(abs(self._beside_close(name)[1]) > 0) | self.differs(name)
        if len(shifts) == 1 and is_alone[0] and self._has_last_bar:
            rest = self._readjustment[1]
            is_alone[0] = rest != 1 and not (
                abs(shifts[0]) > SPLIT_STEP and abs(np.log(RATIOS * rest)).min() <= slack[0]
            )
        return ((steps != 0) & ~is_ordinary) | is_alone

    def late(self) -> tuple[Values, dict[str, Values]]:
        """What the file adds to the log returns of known bars, as when a vendor is a day late; and those events."""
        changes, events = np.zeros(len(self.known)), {kind: np.full(len(self.known), np.nan) for kind in ADJUSTING}
        if len(self.ours) < 2:
            return changes, events
        then, (_, slack, summed), steps = _quotes(self.known)[self.ours], self.stairs, self.stairs.steps
        for at in np.flatnonzero(steps * ~self.rewritten):
            ratio = 1 - steps[at] * then[-1] / then[at - 1] if summed else np.exp(-steps[at])
            changes[self.ours[at]] = -np.log(ratio)
            for kind, amount in _shown(then[at - 1], ratio, slack[at] + slack[at - 1], summed).items():
                events[kind][self.ours[at]] = amount
        if not self.new.events.keys() & ADJUSTING:
            return changes, events
        has, had = (_has_event(one, "events") for one in (self.new, self.known))
        had = np.convolve(had | (changes != 0), np.ones(2 * LATE_BARS + 1))[LATE_BARS:-LATE_BARS] > 0
        gains = np.r_[0, np.diff(_level(self.new)[self.theirs])]
        is_news = has[self.theirs] & ~(had | _has_event(self.known, "vendor"))[self.ours]
        is_news &= _has_event(self.new, "vendor")[self.theirs] | (
            (abs(gains) > 2 * self._noise) & (not self._is_summed)
        )
        ours, theirs = self.ours[is_news], self.theirs[is_news]
        changes[ours] = gains[is_news]
        for kind, values in events.items():
            scale = 1 if kind == "split" else then[is_news] / _quotes(self.new)[theirs]
            values[ours] = _column(self.new, f"events/{kind}", np.nan)[theirs] * scale
        return changes, events

    def continued(self) -> Prices:
        """The last known bar and the later ones, on one scale, with their quotes as traded and their events."""
        scales, rest = self._readjustment
        bars, later = self._read_again(*scales), len(self.later)
        events = {kind: _column(bars, f"events/{kind}", np.nan) for kind in (*ADJUSTING, "roll")}
        is_stated = np.r_[False, _has_event(self.new, "vendor")[self.later]]
        events["dividend"][~is_stated & (abs(events["dividend"]) < self._noise * _quotes(bars))] = np.nan
        changes = np.zeros(later + 1)
        if self._pays_dividends and not self.resampled:  # though a few bars need not show it
            paid = np.r_[0, (_paid(self.new)[self.later] / scales[0][1:])] * np.isnan(events["dividend"])
            changes, events["dividend"] = np.log1p(paid / _quotes(bars)), np.where(paid > 0, paid, events["dividend"])
        if rest != 1:  # the file does not say on which bar, and its quotes hold it from the first
            shown = _shown(_quotes(self.known)[-1], rest, self.stairs.slack[-1], self.stairs.summed)
            for kind, amount in shown.items():
                own = np.nan_to_num(events[kind][1], nan=float(kind == "split"))
                events[kind][1] = own * amount if kind == "split" else own + amount
        found = {kind: values[:, None] for kind, values in events.items() if not np.isnan(values[1:]).all()}
        return replace(rescaled(bars, changes), events=found)

    def rebasing(self, role: str) -> float:
        """By how much the source has scaled a column of factors since the last known bar."""
        if not self._has_last_bar:
            return 1.0
        known, new = (_column(one, f"vendor/{role}", np.nan) for one in (self.known, self.new))
        return float(np.nan_to_num(new[self.theirs[-1]] / known[-1], nan=1.0, posinf=1.0)) or 1.0

    @property
    def is_readjusted(self) -> bool:
        """Whether the file has the last known quote on another basis."""
        return bool(self._has_last_bar and abs(self.stairs.shifts[-1]) > self.stairs.slack[-1])

    @property
    def _has_last_bar(self) -> bool:
        """Whether the file has the last known bar."""
        return bool(len(self.ours)) and self.ours[-1] == len(self.known) - 1

    @cached_property
    def _readjustment(self) -> tuple[tuple[Values, Values], float]:
        """The factors by which the file's quotes, from the last known bar on, hold its later splits and dividends.

        Also the factor on the last known quote that those leave unexplained.
        """
        last, quotes = _quotes(self.known)[-1], _quotes(self.new)[self.later]
        none = np.ones(len(quotes) + 1)
        stated = _column(self.new, "vendor/split")[self.later] * (not self.resampled)
        splits = np.r_[1 / np.where(stated > 0, stated, 1.0)[::-1].cumprod()[::-1], 1]
        moves, steps = np.diff(np.log(quotes)), np.diff(np.log(splits))[1:]
        if (abs(moves + steps) < abs(moves))[
            abs(steps) > SPLIT_STEP
        ].any():  # the quotes fall by them, and so are as traded
            splits = none
        if not self._has_last_bar:
            move = np.log(quotes[0] / last)
            holds = abs(move - np.log(splits[0])) <= min(abs(move), abs(move - np.log(splits[0] / splits[1])))
            return (splits if holds else none, none), 1.0
        quotes, slack = np.r_[_quotes(self.new)[self.theirs[-1]], quotes], self.stairs.slack[-1]
        ratio, dividends, paid = quotes[0] / last, none.copy(), _paid(self.new)[self.later] * (not self.resampled)
        for bar in np.flatnonzero(paid)[::-1]:
            dividends[: bar + 1] *= quotes[bar] / (quotes[bar] + paid[bar] * dividends[bar])
        choices = (splits, none), (none, none), (splits, dividends)
        best = min(choices, key=lambda scales: abs(np.log(ratio / scales[0][0] / scales[1][0])))
        rest = ratio / best[0][0] / best[1][0]
        return best, 1.0 if abs(np.log(rest)) <= slack - 0.1 * np.log(best[1][0]) else float(rest)

    def _read_again(self, splits: Values, dividends: Values) -> Prices:
        """The last known bar and the later ones, as a file with the known quotes before them would be read."""
        known, new, stating = self.known, self.new, set() if self.resampled else _stating(self.new)
        given = _column(new, "vendor/adj_close", np.nan) if "adj_close" in stating else _quotes(new)
        is_adjusted = "adj_close" in stating or dividends[0] != 1
        # Adjusted closes of different days must not meet. Other columns are judged by all that they have said.
        known = known if stating and (self._is_summed or not is_adjusted) else known.taken(slice(-1, None))
        before, after = all_tables(known), all_tables(new.taken(self.later))
        before["vendor/plain_close"] = _quotes(self.known)[-len(known) :, None] * self._readjustment[1]
        after["vendor/plain_close"] = new.traded_close[self.later] / (splits * dividends)[1:, None]
        time, rows = pd.RangeIndex(len(known) + len(self.later)), slice(len(known) - 1, None)
        if not stating:
            level = _level(new)[self.theirs[-1] if self._has_last_bar else self.later[0]]
            before["close"] = np.exp(level) * before["vendor/plain_close"]
            return with_tables(new, time, _stacked(before, after))
        self._refuse_unknowable()
        for role in {"factor", "divisor"} & stating & known.vendor.keys():
            before[f"vendor/{role}"] = known.vendor[role] * self.rebasing(role)
        for role in {"dividend", "capital_gain"} & stating:
            is_paid = is_adjusted or self._pays_dividends is not False
            after[f"vendor/{role}"] = after[f"vendor/{role}"] / splits[1:, None] * is_paid
        unused = {f"vendor/{role}" for role in EVENT_COLUMNS if role not in stating}
        tables = {name: table for name, table in _stacked(before, after).items() if name not in unused}
        if is_adjusted:
            earlier = _column(known, "vendor/adj_close", 0.0)
            last = given[self.theirs[-1]] if self._has_last_bar else self._last_adjusted(given, splits)
            tables["vendor/adj_close"] = np.r_[earlier - earlier[-1] + last, given[self.later]][:, None]
        return with_events(with_tables(new, time, tables)).taken(rows)

    def _last_adjusted(self, given: Values, splits: Values) -> float:
        """What a file that lacks the last known bar would have had as its adjusted close."""
        last, first = _quotes(self.known)[-1], self.later[0]
        if not self._are_latest("adj_close"):
            return _column(self.known, "vendor/adj_close", self.known.close[-1, 0])[-1]
        quote, split = _quotes(self.new)[first] / splits[1], _column(self.new, "vendor/split")[first] or 1.0
        split = min(1.0, split, 1 / split, key=lambda ratio: abs(np.log(quote * ratio / last)))
        return given[first] / quote * (last / split - _paid(self.new)[first] / splits[1])

    def _are_latest(self, role: str) -> bool:
        """Whether a column is adjusted to the last bar of each history, and not in both to the same day."""
        return role in _stating(self.new) and all(
            abs(_column(one, f"vendor/{role}", np.nan)[-1] / (_quotes(one)[-1] if role == "adj_close" else 1) - 1)
            < NOISE
            for one in (self.known, self.new)
        )

    def _refuse_unknowable(self) -> None:
        """Only a bar that both have shows whether a source has readjusted its earlier rows."""
        if self._has_last_bar:
            return
        is_unknown = self._pays_dividends is False and bool(_paid(self.new)[self.later].any())
        first = {role: _column(self.new, f"vendor/{role}")[self.later[0]] for role in ("factor", "divisor", "contract")}
        is_unknown |= any(self._are_latest(role) and first[role] != 1 for role in ("factor", "divisor"))
        is_unknown |= self._are_latest("adj_close") and first["contract"] != _column(self.known, "vendor/contract")[-1]
        require(
            not is_unknown,
            f"This file has a dividend, a split or a roll of {self.known.symbols[0]}, and cannot show how earlier "
            f"prices were adjusted for it. Give one that reaches back to {spoken(self.known.time[-1])}.",
        )

    @cached_property
    def _pays_dividends(self) -> bool | None:
        """Whether the last dividend that the source stated was an event, or held by its quotes. None before any."""
        stated = np.flatnonzero(_paid(self.known)[1:]) + 1
        return bool(_column(self.known, "events/dividend")[stated[-1]]) if len(stated) else None

    @cached_property
    def _is_summed(self) -> bool:
        """Whether the source's adjusted closes differ from its quotes by sums, which a few bars cannot show."""
        return "adj_close" in _stating(self.new) & _stating(self.known) and any(
            is_summed(_quotes(one), _column(one, "vendor/adj_close", np.nan)) for one in (self.known, self.new)
        )

    @cached_property
    def _noise(self) -> float:
        """How far rounding can move the adjusted closes against the quotes, from one bar to the next."""
        jitter = abs(np.diff(_level(self.known))[~_has_event(self.known, "events")[1:]][-250:])
        given = _column(self.new, "vendor/adj_close", np.nan)
        return 2 * max(float(np.nan_to_num(rounding(given) / given).max()), NOISE, np.nan_to_num(jitter).max(initial=0))

    def _beside_close(self, name: str) -> tuple[Values, Values]:
        """A field of the shared bars, known and new, as its distance from the close in shares of that."""
        pairs = (self.known, self.ours), (self.new, self.theirs)
        known, new = (_column(one, name, np.nan)[rows] / one.close[rows, 0] - 1 for one, rows in pairs)
        return known, new


def _stacked(before: dict[str, NDArray], after: dict[str, NDArray]) -> dict[str, NDArray]:
    """The tables of two spans, one after the other. What either lacks is blank there."""
    return {
        name: np.vstack([part.get(name, np.nan * part["close"]) for part in (before, after)]) for name in before | after
    }


def _unexplained(shifts: Values, levels: tuple[Values, ...], slack: Values, leeway: Values) -> Values:
    """`shifts` without the steps that one of the `levels` of known events also takes. The last stays as it is."""
    steps, slack = np.diff(shifts), slack[1:] + slack[:-1]
    is_known = np.any([abs(steps - np.diff(level)) <= slack + leeway for level in levels], axis=0)
    return shifts + np.r_[(steps * (is_known & (abs(steps) > slack)))[::-1].cumsum()[::-1], 0]


def _shown(before: float, ratio: float, slack: float, summed: bool) -> dict[str, float]:
    """The event for which a vendor has taken a quote from `before` to `ratio` times that."""
    if summed:
        return {"gap": before * (ratio - 1)}
    split = split_ratio(1 / ratio, slack) if abs(np.log(ratio)) > 0.04 else 1.0
    found = {"dividend": before * (1 / split - ratio)} if abs(np.log(ratio * split)) > slack else {}
    return found | ({"split": split} if split != 1 else {})


def _column(prices: Prices, name: str, blank: float = 0.0) -> Values:
    """The table that `all_tables` calls `name`, with `blank` where it has no value."""
    table = all_tables(prices).get(name)
    return np.full(len(prices), blank) if table is None else np.where(np.isnan(table[:, 0]), blank, table[:, 0])


def _quotes(prices: Prices) -> Values:
    """The traded closes. One below zero has no ratio, so the close that stands in for it is taken."""
    quotes = prices.traded_close[:, 0]
    return quotes[np.maximum.accumulate(np.arange(len(quotes)) * (quotes > 0))]


def _level(prices: Prices) -> Values:
    """The logarithm of each adjusted close over its quote, which steps at each event."""
    return np.log(prices.close[:, 0] / _quotes(prices))


def _paid(prices: Prices) -> Values:
    return _column(prices, "vendor/dividend") + _column(prices, "vendor/capital_gain")


def _has_event(prices: Prices, group: str) -> Flags:
    """The bars with a split or a payment among the `events`, or in the `vendor`'s columns."""
    paid = _paid(prices) if group == "vendor" else _column(prices, "events/dividend") + _column(prices, "events/gap")
    return (paid != 0) | ~np.isin(_column(prices, f"{group}/split"), (0, 1))


def _stating(prices: Prices) -> set[str]:
    return {role for role in EVENT_COLUMNS if role in prices.vendor and not np.isnan(prices.vendor[role]).all()}
