"""What the owner of a real account has reported: fills, transfers and the broker's statements, each kept once."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.books.statement import Ledger
from compoundrl.core.errors import InputError, require
from compoundrl.core.notes import Note
from compoundrl.data.brokers.fills import read_fills
from compoundrl.data.brokers.options import BrokerOptions
from compoundrl.data.brokers.positions import read_account
from compoundrl.data.prices import Prices, counted, spoken, stamp, stamps_of
from compoundrl.data.reading.vocabulary import key
from compoundrl.formats.journals import as_first_kept
from compoundrl.live.latest import DAY, MAX_OFFSET, now
from compoundrl.live.orders import for_broker
from compoundrl.live.period import Period
from compoundrl.storage.encoding import packed, unpacked
from compoundrl.storage.journal import Journal

AMOUNTS = ["units", "price", "cost", "deposit"]
COLUMNS = ["id", "time", "timed", "symbol", *AMOUNTS, "reference"]
FAR = 1.8
"""A fill at so many times its bar's prices, or that share of them, is in other units or of another asset."""
NEAR = 1.1
"""One that is within this factor of them is in the same units."""
AHEAD = 7 * DAY
"""How far a fill may lie beyond the next bar. Further on, its date is mistyped, or the prices are too old."""


class BrokerStatement(NamedTuple):
    """What the broker said that the account held at a time."""

    run: int
    period: int
    """The number of the one in which it was given."""
    time: pd.Timestamp
    cash: float
    units: dict[str, float]


def keep_reports(
    journal: Journal,
    period: Period,
    fills: Any,
    account: Any,
    cash: float | None,
    given: BrokerOptions,
    resampled: bool,
) -> list[str]:
    """Keep the broker's file of `fills`, and then its export of the `account`. Gives notes on both."""
    options, rows, notes = _remembered(journal, period, given), None, list[str]()
    prices, options, sizes = for_broker(period.real_ledger.prices, options, list(period.instruments.values()))
    require(prices.dated, "--fills and --account are matched to bars by time, but the study's times are row numbers.")
    began = period.all[0].prices.stamps[period.all[0].first_bar]
    read = partial(read_fills, fills, prices, options, since=began, multipliers=sizes)
    reconciled = max((one.time for one in kept_statements(journal, period)), default=pd.Timestamp.min)
    if fills is not None:
        rows, notes = read(reconciled=reconciled if account is None else pd.Timestamp.max)
        notes += _keep_fills(journal, rows, period)
    if account is not None:
        held = read_account(account, prices, options, cash=cash, multipliers=sizes)
        cash, remarks = held.tradable(cash)
        if unused := _keep_statement(journal, held.units, cash, period, rows, resampled):
            read(reconciled=reconciled)  # an old export settles no later merger
        notes += remarks + unused
    journal.put("real", packed({}))
    return notes


def is_real(journal: Journal) -> bool:
    """Whether anything has been reported, if only that there were no fills."""
    return journal.has("real")


def kept_fills(journal: Journal, period: Period) -> pd.DataFrame:
    """All fills and transfers, oldest first, with the `state` of each: standing, void or corrected."""
    fills = pd.DataFrame(journal.rows("fills"), columns=["run", *COLUMNS])
    # A later row of the same id only gives the time of day.
    fills["run"] = fills.groupby("id")["run"].transform("first")
    fills = fills.drop_duplicates("id", keep="last").astype({"id": int, "timed": bool} | dict.fromkeys(AMOUNTS, float))
    fills["time"] = pd.to_datetime(fills["time"], format="ISO8601").astype("M8[ns]")
    if period.earlier:
        fills["symbol"] = fills["symbol"].map({symbol: period.symbol_of(symbol) for symbol in set(fills["symbol"])})
    is_void = fills["id"].isin([number for _, number in journal.rows("voids")])
    states = np.select([is_void, fills["id"].isin(_corrected(fills[~is_void]))], ["void", "corrected"], "standing")
    return fills.assign(state=states).sort_values(["time", "id"], ignore_index=True)


def void_fills(journal: Journal, ids: Iterable[str], period: Period) -> list[str]:
    """Take back the fills with these `ids`. Gives a note on each that is void already."""
    kept, voided, notes = {str(fill.id): fill for fill in kept_fills(journal, period).itertuples()}, [], []
    for name in dict.fromkeys(ids):
        have = f"The journal's are 1 to {len(kept)}" if kept else "The journal has no real fills"
        require(name in kept, f"--void is {name}, but there is no such fill. {have}; journal-fills.csv lists them.")
        if kept[name].state == "void":
            notes.append(f"Fill {name} is void already.")
        else:
            voided.append((kept[name].id,))
    journal.append("voids", voided)
    return notes


def kept_statements(journal: Journal, period: Period) -> list[BrokerStatement]:
    """In the order in which they were given."""
    found = []
    for run, number, time, cash, units in journal.rows("statements"):
        held = {period.symbol_of(symbol): count for symbol, count in json.loads(units).items()}
        found.append(BrokerStatement(run, number, pd.Timestamp(time), cash, held))
    return found


def by_period(fills: pd.DataFrame, latest: Period) -> list[pd.DataFrame]:
    """For each period, the `fills` that are booked in it, with their `bar` and their `asset`, −1 for a transfer."""
    found = []
    for period in latest.all:
        names = pd.Index([latest.symbol_of(symbol) for symbol in period.symbols])
        bars, assets = bars_of(fills["time"], period.prices), names.get_indexer(fills["symbol"])
        is_in = (bars >= period.first_bar) & ((bars <= period.last_bar) | (period is latest))
        is_in &= (assets >= 0) | (fills["symbol"] == "").to_numpy()
        found.append(_restated(fills.assign(bar=bars, asset=assets)[is_in], period.real_ledger))
        fills = fills[~is_in]
    return found


def bars_of(times: Any, prices: Prices) -> NDArray[np.intp]:
    """The bar that each of `times` falls in. The one after the last is for all later times."""
    if not len(times):
        return np.zeros(0, np.intp)
    ends = np.append(prices.stamps, prices.stamps[-1] + _shortest_gap(prices))
    return ends.searchsorted(stamps_of(pd.DatetimeIndex(times)).astype(ends.dtype), "right") - 1


def _described(fill: Any) -> str:
    """A kept fill or transfer, as a sentence names it."""
    what = f"{fill.units:+g} {fill.symbol} at {fill.price:g}" if fill.symbol else f"a transfer of {fill.deposit:+,.2f}"
    return f"fill {fill.id} ({what}, {spoken(fill.time)})"


def _remembered(journal: Journal, period: Period, given: BrokerOptions) -> BrokerOptions:
    """The `given` options, with the account and the aliases of earlier runs where these say nothing."""
    kept = unpacked(journal.get("broker"))[1] if journal.has("broker") else {"account_id": None, "alias": {}}
    pairs = (pair.partition("=") for pair in given.alias)
    alias = {name: period.symbol_of(symbol) for name, symbol in kept["alias"].items()}
    alias |= {key(name): symbol for name, _, symbol in pairs}
    account_id = given.account_id or kept["account_id"]
    if alias or account_id:
        journal.put("broker", packed({}, account_id=account_id, alias=alias))
    return replace(given, account_id=account_id, alias=tuple(map("=".join, alias.items())))


def _keep_fills(journal: Journal, given: pd.DataFrame, period: Period) -> list[str]:
    """Add the fills of `given` that are new. Gives notes on those that were left out, and on any that it lacks."""
    kept, notes = kept_fills(journal, period), []
    given = as_first_kept(given.astype({"time": "M8[ns]"}), kept, journal)
    _refuse_future(given, period.prices)
    if (is_early := ~given.index.isin(pd.concat(by_period(given, period)).index)).any():
        notes.append(
            f"{counted(is_early.sum(), 'row')} of fills left out, from before the journal began or took up that asset. "
            "If the account holds what they bought, give --account."
        )
    given = given[~is_early]
    new, timed, lacking = _matched(*_on_days_that_differ(given, kept))
    lacking, is_cumulative = [fill for fill in lacking if fill.state == "standing"], len(new) < len(given)
    _refuse_revised(new, lacking, is_cumulative)
    for fill in lacking if is_cumulative else ():
        notes.append(Note(f"This file lacks {_described(fill)}. If that never happened, give --void {fill.id}.", 1.0))
    for one, fills in zip(period.all, by_period(given.loc[[fill.Index for fill in new]], period), strict=True):
        _refuse_far_prices(fills, one.real_ledger)
    rows, rest = [*timed, *enumerate(new, len(kept) + 1)], attrgetter(*COLUMNS[2:])
    journal.append("fills", [(number, stamp(fill.time), *rest(fill)) for number, fill in rows])
    return notes


def _keep_statement(
    journal: Journal, units: NDArray, cash: float, period: Period, beside: pd.DataFrame | None, resampled: bool
) -> list[str]:
    """Add a statement of the account at the end of the last bar, or after any later fills, unless it is a repeat.

    Given again `beside` later fills, it is an old file, and would wipe those out. Gives a note if so.
    """
    # Unless --bar made it, a bar of a week or a month may be dated by its last day.
    length = _shortest_gap(period.prices) if resampled else min(_shortest_gap(period.prices), DAY)
    close = pd.Timestamp(period.prices.stamps[-1] + length - np.timedelta64(1, "us"))
    fills = kept_fills(journal, period).query("state == 'standing'")
    time, held = max([close, *fills["time"][-1:]]), dict(zip(period.symbols, units.tolist(), strict=True))
    for last in kept_statements(journal, period)[-1:]:
        if (last.cash, _nonzero(last.units)) != (cash, _nonzero(held)):
            break
        later = fills[(fills["time"] > last.time) | ((fills["time"] == last.time) & (fills["run"] > last.run))]
        if beside is not None and beside["time"].isin(later["time"]).any():
            text = f"--account was not used: it is the same as on {last.time.date()}, and there have been fills since."
            return [Note(f"{text} Give a new export, or this one without --fills if it is still true.", 1.0)]
        if time <= last.time and later.empty:
            return []
    journal.append("statements", [(period.number, stamp(time), cash, json.dumps(held))])
    return []


def _shortest_gap(prices: Prices) -> np.timedelta64:
    return np.diff(prices.stamps[-50:]).min()


def _nonzero(units: dict[str, float]) -> dict[str, float]:
    return {symbol: count for symbol, count in units.items() if count}


def _may_be_one(one: Any, other: Any) -> bool:
    """Whether two rows of one day can be of the same moment, and are not numbered as two by the broker."""
    are_two = one.reference and other.reference and one.reference != other.reference
    return not are_two and (one.time == other.time or not (one.timed and other.timed))


def _taken_from(rows: list[Any], fill: Any, fits: Callable[[Any, Any], bool]) -> Any:
    """Remove and give the first of `rows` that `fits` a `fill`, if any does."""
    return next((rows.pop(place) for place, other in enumerate(rows) if fits(fill, other)), None)


def _on_days_that_differ(given: pd.DataFrame, kept: pd.DataFrame) -> tuple[list[Any], list[Any]]:
    """The rows of each on those days within the span of `given` on which they are not all the same."""
    both = pd.concat([given.assign(count=1), kept.assign(count=-1)])
    counts = both.groupby([name for name in COLUMNS if name != "id"], sort=False)["count"].sum()
    days = pd.DatetimeIndex(counts.index.get_level_values("time")[counts != 0]).normalize()
    days = days[(days >= given["time"].dt.normalize().min()) & (days <= given["time"].max())]
    ours, theirs = (list(fills[fills["time"].dt.normalize().isin(days)].itertuples()) for fills in (given, kept))
    return ours, theirs


def _matched(given: Sequence[Any], kept: Sequence[Any]) -> tuple[list[Any], list[tuple[int, Any]], list[Any]]:
    """The `given` rows that are new; those that give a time of day to a `kept` one, with its id; and the kept others.

    Rows pair off one to one, so two equal fills in a file are two. A row without a time of day also pairs off with
    an equal one that has it, in the journal or in the file.
    """
    groups: dict[tuple[Any, ...], tuple[list[Any], list[Any]]] = defaultdict(lambda: ([], []))
    for side, fills in enumerate((given, kept)):
        for fill in fills:
            # Exports differ in the last digits of a price or a sum of fees.
            amounts = fill.units, f"{fill.price:.10g}", round(fill.cost, 8), fill.deposit
            groups[fill.time.date(), fill.symbol, *amounts][side].append(fill)
    new, timed, lacking = [], [], []
    for ours, theirs in groups.values():
        with_time = [fill for fill in ours if fill.timed]
        ours = with_time + [fill for fill in ours if not fill.timed][len(with_time) :]
        theirs.sort(key=lambda fill: fill.state == "void")
        for fits in (lambda one, other: one.time == other.time and _may_be_one(one, other), _may_be_one):
            for fill in list(ours):
                if other := _taken_from(theirs, fill, fits):
                    ours.remove(fill)
                    timed += [(other.id, fill)] if fill.timed and not other.timed else []
        new += ours
        lacking += theirs
    return sorted(new, key=lambda fill: fill.Index), timed, lacking


def _corrected(fills: pd.DataFrame) -> list[int]:
    """The ids of each fill and its opposite: the same moment and price, the other side, and the same cost or none."""

    def cancels(one: Any, other: Any) -> bool:
        return (abs(one.cost) == abs(other.cost) or not (one.cost and other.cost)) and _may_be_one(one, other)

    trades = fills[fills["units"] != 0]
    keys = pd.DataFrame({"day": trades["time"].dt.normalize(), "symbol": trades["symbol"], "price": trades["price"]})
    is_repeated = keys.assign(size=trades["units"].abs()).duplicated(keep=False)
    waiting: dict[tuple[Any, ...], list[Any]] = defaultdict(list)
    found = []
    for fill in trades[is_repeated].sort_values("id").itertuples():
        trade = fill.time.date(), fill.symbol, fill.price
        if other := _taken_from(waiting[*trade, -fill.units], fill, cancels):
            found += [fill.id, other.id]
        else:
            waiting[*trade, fill.units].insert(0, fill)  # the latest is the one that is taken back
    return found


def _restated(fills: pd.DataFrame, ledger: Ledger) -> pd.DataFrame:
    """`fills` in the units of their bars.

    A catch-up that sees only prices adjusted for a split books it on its first bar, ahead of its true day.
    """
    splits, ratios = np.broadcast_to(ledger.market.split, ledger.market.close.shape), np.ones(len(fills))
    for row in np.flatnonzero(_distances(fills, ledger) > np.log(NEAR)):
        earlier = splits[: fills["bar"].iloc[row] + 1, fills["asset"].iloc[row]]
        ratios[row] = np.append(1, earlier[earlier != 1])[-1]
    if (ratios == 1).all():
        return fills
    ratios[_distances(fills.assign(price=fills["price"] / ratios), ledger) > np.log(NEAR)] = 1
    return fills.assign(units=fills["units"] * ratios, price=fills["price"] / ratios)


@np.errstate(invalid="ignore", divide="ignore")
def _distances(fills: pd.DataFrame, ledger: Ledger) -> NDArray[np.float64]:
    """How far each fill's price lies outside those of its bar, in logarithms. NaN where nothing can be said."""
    market, assets = ledger.market, fills["asset"].to_numpy()
    bars = fills["bar"].to_numpy().clip(max=len(ledger.prices) - 1)
    before = market.close[bars - 1, assets] / np.broadcast_to(market.split, market.close.shape)[bars, assets]
    near = np.log([before, *(table[bars, assets] for table in (market.open, market.low, market.high))])
    price = np.log(np.where(assets >= 0, fills["price"].to_numpy(), np.nan))
    return abs(price - price.clip(near.min(axis=0), near.max(axis=0)))


def _refuse_future(given: pd.DataFrame, prices: Prices) -> None:
    if given.empty:
        return
    latest, last = given["time"].max(), prices.stamps[-1]
    require(
        latest <= now() + MAX_OFFSET or last > now() + MAX_OFFSET,  # simulated prices may run past today
        f"A fill is dated {spoken(latest)}, which is in the future. The journal is as it was. Correct its date.",
    )
    require(
        latest <= last + np.diff(prices.stamps[-50:]).max() + AHEAD,
        f"A fill is dated {spoken(latest)}, far in the future of the last bar, {spoken(prices.time[-1])}. The journal "
        "is as it was. Correct its date, or give prices that reach it.",
    )


def _refuse_revised(new: Sequence[Any], lacking: Iterable[Any], is_cumulative: bool) -> None:
    """A kept fill that is gone from a file, where a like one has come, may have been corrected, or be a second."""
    by_day = defaultdict(list)
    for fill in new:
        by_day[fill.time.date(), fill.symbol].append(fill)
    for other in lacking:
        fills = [fill for fill in by_day[other.time.date(), other.symbol] if _may_be_one(fill, other)]
        has_opposite = any((fill.units, fill.price) == (-other.units, other.price) for fill in fills)
        if has_opposite and other.symbol and not is_cumulative:
            continue
        for fill in fills:
            is_same_size = (fill.units, fill.deposit) == (other.units, other.deposit)
            require(
                not (is_cumulative or is_same_size or (fill.price == other.price and fill.units * other.units > 0)),
                f"The journal has {_described(other)} already, and this file has another size, price or cost in its "
                f"place. If both happened, give both. If this one is right, give --void {other.id} with it.",
            )


def _refuse_far_prices(fills: pd.DataFrame, ledger: Ledger) -> None:
    """An asset that has no price may be sold for anything. For the others a far one is a slip."""
    is_share = (fills["asset"] >= 0) & ledger.market.paid_for[fills["asset"]].astype(bool)
    for fill in fills[(_distances(fills, ledger) > np.log(FAR)) | (is_share & (fills["price"] < 0))].itertuples():
        bar = min(fill.bar, len(ledger.prices) - 1)
        if ledger.prices.fillable[bar, fill.asset] or fill.price < 0:
            raise InputError(
                f"The fill of {fill.symbol} at {spoken(fill.time)} has the price {fill.price:g}, far from the close of "
                f"{ledger.market.close[bar, fill.asset]:g} at {spoken(ledger.prices.time[bar])}. The journal is as it "
                "was. Correct the fill, or give prices that reach its day, with the closes that were traded."
            )
