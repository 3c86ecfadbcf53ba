"""Prices whose changes are a holder's returns, from the columns that say what else happened."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.data.checks.series import Values, is_rounded
from compoundrl.data.prices import Prices, counted, spoken

Series: TypeAlias = dict[str, NDArray[np.float64]]
RANGE = ("open", "high", "low")
PRIOR = 3.0
"""The log odds that a column means what its name says, before the prices are looked at."""


def with_sums_settled(fields: Series) -> Series:
    """`fields`, where a future that was back-adjusted by sums lies above 0 and has the rest of its bars as traded."""
    if not {"close", "adj_close"} <= fields.keys():
        return fields
    close, adjusted = fields["close"], fields["adj_close"]
    lacking = [role for role in RANGE if f"adj_{role}" in fields and role not in fields]
    if not (below := (adjusted < 0).any()) and not lacking:
        return fields
    offset = adjusted - close
    steady = (np.abs(np.diff(offset)) < 1e-7 * close[1:])[(offset[1:] != 0) & (np.diff(close) != 0)]
    if steady.sum() <= 0.6 * len(steady):
        return fields
    # Only the differences count, so a constant may be added.
    raised = adjusted + below * (np.nanmax(close) - np.nanmin(adjusted))
    kept = {role: values for role, values in fields.items() if role not in [f"adj_{each}" for each in RANGE]}
    return kept | {role: fields[f"adj_{role}"] - offset for role in lacking} | {"adj_close": raised}


def with_adjusted_close(fields: Series) -> tuple[Series, str]:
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


def with_vendor_columns(prices: Prices) -> Prices:
    """One asset's prices with its factors, splits, dividends and rolls applied, where the prices do not hold them."""
    if not prices.vendor.keys() - {"funding"} or len(prices) < 2:
        return prices
    stated = {role: table[:, 0] for role, table in prices.vendor.items()}
    if np.array_equal(prices.traded_close, prices.close):  # Adjusted in name only
        stated.pop("plain_close", None)
    applied = np.zeros(len(prices), bool)
    for roles, changes_of in STEPS:
        role = next((role for role in roles if role in stated), None)
        if role and (changes := np.nan_to_num(changes_of(prices, stated, role), posinf=0, neginf=0) * ~applied).any():
            applied |= changes != 0
            prices = rescaled(prices, changes, volume=role in ("split", "divisor")).noted(_note(prices, role, changes))
    paid = np.flatnonzero(stated.get("dividend", np.zeros(1))[1:] > 0) + 1
    if len(paid) and not applied[paid].any() and "plain_close" not in stated:
        prices = prices.noted("The dividends were not added, since the prices do not fall by them and so hold them.")
    if "contract" in stated:
        prices = replace(prices, rolls=np.roll(_new_contracts(stated), -1)[:, None].astype(float))
    return prices


def rescaled(prices: Prices, changes: Values, volume: bool = False) -> Prices:
    """`prices` with `changes` added to the log returns into their bars. The last prices stay."""
    factor = np.exp(changes.cumsum(axis=0) - changes.sum(axis=0)).reshape(prices.close.shape)
    scaled = {name: table * factor for name, table in prices.tables().items() if name in (*RANGE, "close")}
    if volume and prices.volume is not None:
        scaled["volume"] = prices.volume / factor
    return replace(prices, vendor={**prices.vendor, "plain_close": prices.traded_close}, **scaled)


def _note(prices: Prices, role: str, changes: Values) -> str:
    bars = np.flatnonzero(changes)
    where = f"on {counted(len(bars), 'bar')}, the first at {spoken(prices.time[bars[0]])}"
    if role == "plain_close":
        return f"The adjusted closes differ from the plain ones by sums, and were turned into returns {where}."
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


def _by_differences(prices: Prices, stated: Series, role: str) -> Values:
    """A future that was back-adjusted by adding each roll's gap has the right differences, and the wrong returns."""
    plain, close = stated[role], prices.close[:, 0]
    offset = np.abs(np.diff(close - plain)) < 1e-7 * plain[1:]
    # A factor would move the offset by this much, which only tells where rounding cannot hide it.
    telling = np.abs((close - plain) * _moves(prices))[1:] > np.minimum(0.02, 1e-3 * plain[1:])
    if not telling.any() or offset[telling].mean() < 0.6:
        return np.zeros(len(prices))
    return np.log1p((close - _before(close)) / _before(plain)) - _moves(prices)


def _by_returns(prices: Prices, stated: Series, role: str) -> Values:
    """A stated return also holds dividends and splits, if it is otherwise that of the same bar."""
    moves = _moves(prices)
    changes = np.r_[0, np.nan_to_num(np.log1p(stated[role]) - moves)[1:]]
    fits = np.median(np.abs(changes)) <= 0.2 * np.median(np.abs(moves))
    return changes * (np.abs(changes) > 1e-4) * fits


def _by_factor(prices: Prices, stated: Series, role: str) -> Values:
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


def _by_splits(prices: Prices, stated: Series, role: str) -> Values:
    """Each split that its own bar shows, as new shares for old or the other way round."""
    changes = np.log(np.where(stated[role] > 0, stated[role], 1.0))
    changes[0] = 0
    moves = _moves(prices, to_open=True)
    shown = (np.abs(moves) > np.abs(changes) / 2) & ((moves * changes < 0) | (np.abs(changes) > 0.08))
    return -np.sign(moves) * np.abs(changes) * shown


def _by_dividends(prices: Prices, stated: Series, role: str) -> Values:
    """Yahoo lists dividends beside prices that hold them already, and marks that there was no split by 0."""
    if "plain_close" in stated:
        return np.zeros(len(prices))
    changes = np.r_[0, np.log1p(np.nan_to_num(stated[role]).clip(min=0) / prices.traded_close[:, 0])[1:]]
    like_yahoo = "split" in stated and (stated["split"] == 0).any()
    # Each decimal that no exchange quotes speaks for an adjustment.
    doubt = sum(not is_rounded(prices.traded_close[:, 0], decimals) for decimals in (2, 4)) if like_yahoo else 0
    return changes * (_evidence(prices, changes).sum() > PRIOR * (doubt - 1))


def _new_contracts(stated: Series) -> NDArray[np.bool_]:
    contract = pd.Series(stated["contract"]).ffill().bfill().fillna(0).to_numpy()
    return contract != _before(contract)


def _by_rolls(prices: Prices, stated: Series, role: str) -> Values:
    """The return over a roll is the new contract's. Without its earlier price, the gap between them counts as 0."""
    if "plain_close" in stated:
        return np.zeros(len(prices))
    changes = -_moves(prices, to_open=True)
    if "next_close" in stated:
        gaps = np.log(_before(prices.traded_close[:, 0] / stated["next_close"]))
        is_next = _before(stated["next_contract"]) == stated[role] if "next_contract" in stated else True
        changes = np.where(is_next & np.isfinite(gaps), gaps, changes)
    return changes * _new_contracts(stated)


STEPS: tuple[tuple[tuple[str, ...], Callable[[Prices, Series, str], Values]], ...] = (
    (("plain_close",), _by_differences),
    (("contract",), _by_rolls),
    (("total_return",), _by_returns),
    (("factor", "divisor"), _by_factor),
    (("split",), _by_splits),
    (("dividend",), _by_dividends),
)
"""What each role adds to the log returns. Several may tell of one event, so a bar takes only the first."""
