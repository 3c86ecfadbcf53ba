"""Splits, dividends and rolls as a file states them or its adjusted closes show them, and prices adjusted for them.

The changes of adjusted prices are a holder's returns.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.data.checks.series import is_rounded
from compoundrl.data.prices import Prices, Table, Values, counted, spoken

NOISE = 1e-5
"""Single precision and vendors' own sums move a price by up to this share of it."""
ByName: TypeAlias = dict[str, Values]
RANGE = ("open", "high", "low")
PRIOR = 3.0
"""The log odds that a column means what its name says, before the prices are looked at."""


def rounding(values: Values) -> Values:
    """How far each of `values` may lie from the number that it was rounded from.

    Each power of ten is judged alone, since some vendors keep significant digits. Whole numbers are a sign of rounding
    only in many large prices, such as those in yen, and the rest are given two decimals.
    """
    sizes = np.abs(np.nan_to_num(values))
    powers = np.floor(np.log10(sizes.clip(1e-9, 1e9))).astype(np.intp) + 9
    step = len(values) // 4096 + 1
    decimals = np.where((np.bincount(powers[::step], minlength=19) < 20) | (np.arange(19) < 12), 2, 0)
    for count in range(8):
        scaled = sizes[::step] * 10.0**count
        finer = powers[::step][np.abs(scaled - scaled.round()) > 1.2e-7 * scaled + 1e-9]
        decimals[finer] = decimals[finer].clip(min=count + 1)
    return 0.5 * 10.0 ** -decimals[powers] + NOISE * sizes


def steps(values: Values, error: Values) -> Values:
    """The change at each of `values` in a level that steps only where it must, to stay within `error` of them all."""
    low, high = values - error, values + error
    starts = np.flatnonzero(np.r_[True, (low[1:] > high[:-1]) | (high[1:] < low[:-1])])
    # Steps that are smaller than the error show only over several values.
    drifting = np.flatnonzero(np.maximum.reduceat(low, starts) > np.minimum.reduceat(high, starts))
    found, stops = [], np.r_[starts[1:], len(values)]
    for first, stop in zip(starts[drifting].tolist(), stops[drifting].tolist(), strict=True):
        floor, ceiling = -np.inf, np.inf
        for at, (least, most) in enumerate(zip(low[first:stop].tolist(), high[first:stop].tolist(), strict=True)):
            floor, ceiling = max(floor, least), min(ceiling, most)
            if floor > ceiling:
                found.append(first + at)
                floor, ceiling = least, most
    starts = np.union1d(starts, found).astype(np.intp)
    changes = np.zeros(len(values))
    changes[starts[1:]] = np.diff(np.maximum.reduceat(low, starts) + np.minimum.reduceat(high, starts)) / 2
    return changes


@np.errstate(all="ignore")
def is_summed(plain: Values, adjusted: Values) -> bool:
    """Whether closes were adjusted by adding amounts, as a future's may be: that takes fewer steps than factors."""
    known = np.isfinite(adjusted / plain)
    plain, adjusted = plain[known], adjusted[known]
    own, given, factors = rounding(plain), rounding(adjusted), adjusted / plain
    by_factors = steps(factors, (given + own * np.abs(factors)) / np.abs(plain)) if len(plain) else plain
    # Only a sum makes the factor follow the price down as well as up.
    if not (by_factors < 0).any():
        return False
    return bool(np.count_nonzero(steps(adjusted - plain, own + given)) < np.count_nonzero(by_factors))


def log_adjustments(plain: Values, adjusted: Values, error: Values | float = 0.0) -> tuple[Values, Values]:
    """What `adjusted`, which is right to within `error`, adds to each bar's log return; and how far that may be off."""
    logs, slack = np.log(adjusted / plain), error / adjusted + NOISE
    changes, wider = steps(logs, slack), slack + rounding(plain) / plain
    # Dividends only step up. Small steps down show that the plain closes were rounded too, and are not as traded.
    if ((changes < 0) & (changes > -4 * wider)).any():
        changes, slack = steps(logs, wider), wider
    return changes, slack + np.roll(slack, 1)


def share_events(
    plain: Values, changes: Values, slack: Values, splits: Values | None, paid: Values
) -> dict[str, Values]:
    """The `split` and the `dividend` of each bar, which together add `changes` to the log returns of `plain` closes.

    `splits` and `paid` are what the file states, with NaN for nothing. Vendors also list the splits that all of their
    closes hold already, and restate earlier dividends for later splits. All that is not a split is cash.
    """
    is_paid = paid > 0
    if is_paid.any():
        is_split = splits is not None and (splits > 0) & (splits != 1)
        ratios = _splits(np.where(is_paid & np.logical_not(is_split), 0, changes), slack, splits)
        shown, later = (np.exp(changes) / ratios - 1) * plain, ratios[::-1].cumprod()[::-1] / ratios
        paid = min(paid, paid * later, key=lambda amounts: np.nansum(np.abs(shown - amounts) / plain))
    ratios = _splits(changes - np.log1p(np.nan_to_num(paid) / plain), slack, splits)
    rest = changes - np.log(ratios)
    # A stated dividend that rounding hid on its own day shows on a later one.
    is_shown = rest > 2 * slack if is_paid.any() else np.abs(rest) > slack * (ratios != 1)
    dividends = np.where(is_paid, paid, np.where(is_shown, np.expm1(rest) * plain, np.nan))
    return {"split": np.where(ratios == 1, np.nan, ratios), "dividend": dividends}


def _splits(changes: Values, slack: Values, stated: Values | None) -> Values:
    """The `stated` splits that `changes` bear out, either way round, and those that they show besides. 1 for none."""
    ratios = np.ones(len(changes))
    if stated is not None:
        logs = np.log(np.where(stated > 0, stated, 1.0))
        is_shown = (logs != 0) & (np.abs(changes) > np.abs(logs) / 2)
        ratios[is_shown] = stated[is_shown] ** np.sign(changes * logs)[is_shown]
    for bar in np.flatnonzero((ratios == 1) & (np.abs(changes) > 0.04)):
        ratios[bar] = split_ratio(float(np.exp(changes[bar])), slack[bar] if stated is None else 0.0)
    return ratios


def split_ratio(ratio: float, slack: float) -> float:
    """The split that explains a unit having become worth `ratio` units, to within `slack`, or 1 for a payment.

    A split is a simple fraction. No payment is negative, and hardly any is half of the price.
    """
    size = max(ratio, 1 / ratio)
    simple = min((round(size * old) / old for old in (1, 2, 3, 4, 10)), key=lambda simple: abs(simple - size))
    simple = simple if ratio > 1 else 1 / simple
    is_cash = 0.9 < ratio < 1.9
    if abs(np.log(ratio / simple)) <= (slack if is_cash else max(slack, 0.02)):
        return simple
    return 1.0 if is_cash else ratio


def with_sums_settled(fields: ByName) -> ByName:
    """`fields`, where a future that was back-adjusted by sums lies above 0 and has the rest of its bars as traded."""
    if not {"close", "adj_close"} <= fields.keys():
        return fields
    close, adjusted = fields["close"], fields["adj_close"]
    lacking = [role for role in RANGE if f"adj_{role}" in fields and role not in fields]
    if not (below := (adjusted < 0).any()) and not lacking:
        return fields
    if not is_summed(close, adjusted):
        return fields
    offset = adjusted - close
    # Only the differences count, so a constant may be added.
    raised = adjusted + below * (np.nanmax(close) - np.nanmin(adjusted))
    kept = {role: values for role, values in fields.items() if role not in [f"adj_{each}" for each in RANGE]}
    return kept | {role: fields[f"adj_{role}"] - offset for role in lacking} | {"adj_close": raised}


def with_adjusted_close(fields: ByName) -> tuple[ByName, str]:
    """`fields` with the adjusted close as the close, and the rest of each bar to match."""
    adjusted = fields["adj_close"]
    result = {role: values for role, values in fields.items() if role not in RANGE} | {"close": adjusted}
    raw = {role: fields[role] for role in RANGE if role in fields}
    given = {role: fields[f"adj_{role}"] for role in RANGE if f"adj_{role}" in fields}
    note = "Adjusted closes were used"
    if "close" in fields:
        factor = adjusted / fields["close"]
        scaled = {role: values * factor for role, values in raw.items()}
        return result | given | scaled, note + (", with open, high and low scaled to match." if raw else ".")
    inside = {"high", "low"} <= raw.keys() and not ((adjusted > raw["high"]) | (adjusted < raw["low"])).any()
    if given or inside or not raw:
        return result | (given or raw), note + "."
    return result, note + ". Open, high and low were left out: without the plain close they cannot be scaled."


@np.errstate(all="ignore")
def with_events(prices: Prices) -> Prices:
    """One asset's prices with the `events` that its vendor's columns state, and adjusted for those that they lack.

    All is worked out from the traded closes and those columns, so it can be done again once there are more bars.
    """
    if not prices.vendor:
        return prices
    prices = _as_given(prices)
    # A blank column may be that of another asset in the same table.
    stated = {role: table[:, 0] for role, table in prices.vendor.items() if not np.isnan(table).all()}
    if payments := [stated[role] for role in ("dividend", "capital_gain") if role in stated]:
        stated["dividend"] = np.where((total := np.nansum(payments, axis=0)) > 0, total, np.nan)
    if np.array_equal(prices.traded_close, prices.close):  # Adjusted in name only
        stated.pop("plain_close", None)
    found = {role: stated[role] for role in ("delisting",) if role in stated}
    if "contract" in stated:
        found["roll"] = _new_contracts(stated).astype(float)
    if len(prices) > 1:
        prices, shown = _adjusted(prices, stated)
        found = shown | found
    events = {kind: values[:, None] for kind, values in found.items() if not np.isnan(values).all()}
    prices = replace(_with_volume_split(prices, events.get("split")), events={**prices.events, **events})
    if (below := prices.vendor.get("below_zero")) is None:
        return prices
    vendor = {**prices.vendor, "plain_close": np.where(below < 0, below, prices.traded_close)}
    return replace(prices, vendor=vendor, stale=np.fmax(below < 0, 0.0 if prices.stale is None else prices.stale))


def with_splits(prices: Prices, ratios: Table) -> Prices:
    """`prices` adjusted for further splits, as new shares for an old one on their bars and 1 on the others."""
    splits = np.nan_to_num(prices.events.get("split", ratios * np.nan), nan=1.0) * ratios
    prices = replace(prices, events={**prices.events, "split": np.where(splits == 1, np.nan, splits)})
    return _with_volume_split(rescaled(prices, np.log(ratios)), ratios)


def rescaled(prices: Prices, changes: Values) -> Prices:
    """`prices` with `changes` added to the log returns into their bars. The last prices stay."""
    factor = np.exp(changes.cumsum(axis=0) - changes.sum(axis=0)).reshape(prices.close.shape)
    return replace(_scaled(prices, factor), vendor={**prices.vendor, "plain_close": prices.traded_close})


def _as_given(prices: Prices) -> Prices:
    """`prices` without the adjustments and events that were worked out from the vendor's columns."""
    if "plain_close" not in prices.vendor:
        return prices
    plain = prices.traded_close
    plain = pd.DataFrame(np.where(plain > 0, plain, np.nan)).ffill().to_numpy() if (plain < 0).any() else plain
    given = prices.vendor.get("adj_close", plain)
    if not np.array_equal(given, prices.close):
        prices = replace(_scaled(prices, given / prices.close), close=given)
    events = {kind: table for kind, table in prices.events.items() if kind == "funding"}
    return replace(prices, vendor={**prices.vendor, "plain_close": plain}, events=events)


def _scaled(prices: Prices, factor: Table) -> Prices:
    return replace(prices, **{name: t * factor for name, t in prices.tables().items() if name in (*RANGE, "close")})  # type: ignore[arg-type]


def _adjusted(prices: Prices, stated: ByName) -> tuple[Prices, ByName]:
    """`prices` with each of the `STEPS` taken, and the events by which they then differ from the plain closes."""
    plain, given = prices.traded_close[:, 0], prices.close[:, 0]
    if "plain_close" in stated and is_summed(plain, given):
        gaps = -steps(given - plain, rounding(given) + rounding(plain))
        changes = np.log1p((given - _before(given)) / _before(plain)) - _moves(prices)
        note = "The adjusted closes differ from the plain ones by sums, and were turned into returns."
        return rescaled(prices, np.nan_to_num(changes)).noted(note), {"gap": np.where(gaps == 0, np.nan, gaps)}
    is_settled = np.zeros(len(prices), bool)
    for roles, changes_of in STEPS:
        if role := next((role for role in roles if role in stated), None):
            changes = np.nan_to_num(changes_of(prices, stated, role), posinf=0, neginf=0) * ~is_settled
            # Several columns may tell of one event. Only a split leaves room for a dividend on its bar.
            is_settled |= (changes != 0) & (role != "split")
            prices = rescaled(prices, changes).noted(_note(prices, role, changes)) if changes.any() else prices
    paid, close = stated.get("dividend", np.nan * plain), prices.close[:, 0]
    error = close * rounding(given) / given if "plain_close" in stated else 0.0
    if (paid[1:] > 0).any() and not is_settled[paid > 0].any() and not _holds_dividends(prices, stated):
        prices = prices.noted("The dividends were not added, since the prices do not fall by them and so hold them.")
        paid = np.nan * paid
    if "contract" in stated:
        gaps = plain * _before(close) / close - _before(plain)
        return prices, {"gap": np.where(_new_contracts(stated), gaps, np.nan)}
    changes, slack = log_adjustments(plain, close, error)
    return prices, share_events(plain, changes, slack, stated.get("split"), np.r_[np.nan, paid[1:]])


def _with_volume_split(prices: Prices, splits: Table | None) -> Prices:
    """`prices` with all volumes in the shares of the last bar. Where a vendor has done that, they do not step."""
    if prices.volume is None or splits is None:
        return prices
    volume = prices.volume.copy()
    for bar, asset in np.argwhere(np.abs(np.log(splits)) > 0):
        near = [part[part > 0] for part in (volume[max(bar - 20, 0) : bar, asset], volume[bar : bar + 20, asset])]
        step = np.log(np.median(near[1]) / np.median(near[0])) if min(map(len, near)) > 2 else np.nan
        if not abs(step) < abs(step - np.log(splits[bar, asset])):
            volume[:bar, asset] *= splits[bar, asset]
    return replace(prices, volume=volume)


def _note(prices: Prices, role: str, changes: Values) -> str:
    bars = np.flatnonzero(changes)
    where = f"on {counted(len(bars), 'bar')}, the first at {spoken(prices.time[bars[0]])}"
    return f"Prices were adjusted by the {role} column {where}. --columns {role}=none ignores it."


def _moves(prices: Prices, to_open: bool = False) -> Values:
    """The log return into each bar's close, or into its open where it has one."""
    close = prices.close[:, 0]
    after = (
        np.where(np.isnan(prices.open[:, 0]), close, prices.open[:, 0])
        if to_open and prices.open is not None
        else close
    )
    return np.log(after / _before(close))


def _before(values: Values) -> Values:
    return np.r_[values[:1], values[:-1]]


def _evidence(prices: Prices, changes: Values) -> Values:
    """For each bar, the log odds that its price has dropped by the stated change, and not been adjusted for it."""
    gaps = _moves(prices, to_open=True)
    gaps = gaps if np.median(np.abs(gaps)) > 1e-7 else _moves(prices)
    deviation = max(1.5 * np.median(np.abs(gaps)), 1e-3)
    # Student's t with 4 degrees of freedom, so that one wild day decides nothing.
    return np.nan_to_num(2.5 * np.log((4 * deviation**2 + gaps**2) / (4 * deviation**2 + (gaps + changes) ** 2)))


def _by_returns(prices: Prices, stated: ByName, role: str) -> Values:
    """A stated return also holds dividends and splits, if it is otherwise that of the same bar."""
    moves = _moves(prices)
    changes = np.r_[0, np.nan_to_num(np.log1p(stated[role]) - moves)[1:]]
    fits = np.median(np.abs(changes)) <= 0.2 * np.median(np.abs(moves))
    return changes * (np.abs(changes) > 1e-4) * fits


def _by_factor(prices: Prices, stated: ByName, role: str) -> Values:
    """Vendors disagree on whether a factor multiplies, so the prices decide."""
    factor = pd.Series(np.where(stated[role] > 0, stated[role], np.nan)).ffill().bfill().to_numpy()
    logs = np.log(factor) * (1 if role == "factor" else -1)
    if (is_event := logs != 0).any() and is_event.mean() < 0.2 and not (is_event[1:] & is_event[:-1]).any():
        return _by_splits(prices, stated, role)
    changes = logs - _before(logs)
    as_named = 0 if "plain_close" in stated else PRIOR
    odds = {0: as_named or PRIOR, 1: _evidence(prices, changes).sum() + 2 * as_named}
    odds[-1] = _evidence(prices, -changes).sum()
    return changes * max(odds, key=odds.__getitem__)


def _by_splits(prices: Prices, stated: ByName, role: str) -> Values:
    """Each split that the prices do not hold yet, as new shares for old or the other way round.

    A large one shows on its own bar. For a small one the file's other splits speak too.
    """
    changes = np.r_[0, np.log(np.where(stated[role] > 0, stated[role], 1.0))[1:]]
    as_named, inverted = _evidence(prices, changes), _evidence(prices, -changes)
    prior = -PRIOR if "plain_close" in stated else _odds_as_traded(prices, stated)
    others = (as_named.sum() - as_named).clip(-2 * PRIOR, 2 * PRIOR)
    odds = np.array([0 * changes, as_named + (prior + others).clip(-2 * PRIOR, 2 * PRIOR), inverted - 2 * PRIOR])
    return changes * np.array([0, 1, -1])[odds.argmax(axis=0)]


def _by_dividends(prices: Prices, stated: ByName, role: str) -> Values:
    """All of them, unless the prices hold them already."""
    if _holds_dividends(prices, stated):
        return np.zeros(len(prices))
    changes = np.r_[0, np.log1p(np.nan_to_num(stated[role]) / prices.traded_close[:, 0])[1:]]
    return changes * (_evidence(prices, changes).sum() + _odds_as_traded(prices, stated) > 0)


def _odds_as_traded(prices: Prices, stated: ByName) -> float:
    """The log odds that the closes are not adjusted for the events beside them, by how they are written.

    Exchanges quote cents. Yahoo, which marks that there was no split by 0, lists events beside adjusted prices.
    """
    doubt = sum(not is_rounded(prices.traded_close[:, 0], decimals) for decimals in (2, 4))
    like_yahoo = "split" in stated and (stated["split"] == 0).any()
    return PRIOR * (1 - doubt if like_yahoo else 1 + (doubt == 0))


def _holds_dividends(prices: Prices, stated: ByName) -> bool:
    """Whether the adjusted closes gain on the plain ones as the dividends are paid, and not at splits alone."""
    plain, splits = prices.traded_close[:, 0], np.nan_to_num(stated.get("split", 0.0))
    gains = np.diff(np.log(prices.close[:, 0] / plain), prepend=np.nan)
    splits = np.abs(np.log(np.where(splits > 0, splits, 1.0)))
    gains -= np.sign(gains) * splits * (np.abs(gains) > splits / 2)
    gains /= np.log1p(stated["dividend"] / plain)
    return bool(np.isfinite(gains).any() and np.nanmedian(gains) > 0.1)


def _new_contracts(stated: ByName) -> NDArray[np.bool_]:
    contract = pd.Series(stated["contract"]).ffill().bfill().fillna(0).to_numpy()
    return contract != _before(contract)


def _by_rolls(prices: Prices, stated: ByName, role: str) -> Values:
    """The return over a roll is the new contract's. Without its earlier price, the gap between them counts as 0."""
    if "plain_close" in stated:
        return np.zeros(len(prices))
    changes = -_moves(prices, to_open=True)
    if "next_close" in stated:
        gaps = np.log(_before(prices.traded_close[:, 0] / stated["next_close"]))
        is_next = _before(stated["next_contract"]) == stated[role] if "next_contract" in stated else True
        changes = np.where(is_next & np.isfinite(gaps), gaps, changes)
    return changes * _new_contracts(stated)


STEPS: tuple[tuple[tuple[str, ...], Callable[[Prices, ByName, str], Values]], ...] = (
    (("contract",), _by_rolls),
    (("total_return",), _by_returns),
    (("factor", "divisor"), _by_factor),
    (("split",), _by_splits),
    (("dividend",), _by_dividends),
)
"""What each role adds to the log returns."""
