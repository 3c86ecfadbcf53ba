"""A real account's next orders: the rest of its unmet targets, and what mends any breach of the study's limits."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from compoundrl.books.calendars import is_current
from compoundrl.books.ledger import terms
from compoundrl.books.ledger.sizing import BUFFER
from compoundrl.books.statement import Holdings, Orders
from compoundrl.core.notes import listed
from compoundrl.live.orders import orders_for
from compoundrl.live.period import Period
from compoundrl.live.real import NEGLIGIBLE, RealAccount, standing_targets
from compoundrl.portfolio.optimiser import Constraints

DRIFT = 1.05
"""Fills differ from the paper account's, so a position may be this many times its limit, or that account's."""
SMALL_DEBT = 0.02
"""As a share of equity. Orders that fill after a rise leave such an overdraft, which waits for the next ones."""
CUTS = 2**16
"""The steps between holding on and selling everything."""


Breaches: TypeAlias = dict[int | str, str]
"""Sentences, under the asset that each is about, or under the name of a limit on the whole account."""


def next_orders(period: Period, account: RealAccount, paper: NDArray) -> tuple[Orders, list[str]]:
    """The orders, and a sentence on each breach.

    The `paper` account's positions show how far prices alone have moved them since the last rebalancing.
    """
    standing = standing_targets(period)[0]
    holdings = replace(account.holdings, targets=standing)
    wanted = np.where(account.unmet, standing, np.nan)
    orders = _funded(period, holdings, wanted)
    # The rest of an order is never a trade the other way.
    if (has_turned := orders.units * (account.goal - holdings.units) < 0).any():
        orders = _funded(period, holdings, wanted := np.where(has_turned, np.nan, wanted))
    excess = (holdings.units - account.goal) * period.real_ledger.unit_values()
    is_as_ordered = not (account.has_withdrawn or (excess > NEGLIGIBLE[1] * orders.equity).any())
    if not (found := _breaches(period, holdings, paper, SMALL_DEBT * is_as_ordered)):
        return orders, []
    held, can_trade, is_general = orders.holding, _can_trade(period), _is_general(found)
    if not Constraints.of(period.prices.symbols, period.settings).is_plain:
        # Targets of different days need not keep to a limit on their sum. The paper account does.
        standing = np.where(account.unmet, standing, paper)
    is_over = is_general & ((abs(held) > abs(standing)) | (held * standing < 0))
    mending = np.where(is_over | [asset in found for asset in range(len(held))], standing, wanted)

    def tried(cut: int) -> tuple[Orders, Breaches]:
        wanted = np.where(np.isnan(mending), held, mending) * (1 - cut / CUTS) if cut else mending
        orders = _funded(period, holdings, wanted, skip=False)
        spent = (orders.value * period.real_ledger.market.paid_for + orders.cost) @ can_trade
        after = replace(holdings, cash=holdings.cash - spent, units=holdings.units + orders.units * can_trade)
        return orders, _breaches(period, after, paper, 0.0 if is_general else SMALL_DEBT)

    # Where selling what is over its target does not do, all positions are cut alike, by as little as does.
    orders, left = tried(0)
    if is_general and _is_general(left):
        orders, left = tried(bisect_left(range(CUTS), True, key=lambda cut: not _is_general(tried(cut)[1])))
    stays = {text for key, text in found.items() if (_is_general(left) if isinstance(key, str) else key in left)}
    texts = dict.fromkeys(found.values())  # a limit on a sum stands under each of its assets
    return orders, [f"{text} The orders {'cannot ' * (text in stays)}mend that." for text in texts]


def debt_of(period: Period, holdings: Holdings) -> float:
    """What an account has borrowed, in a study that borrows nothing. The proceeds of short sales are not its own."""
    ledger = period.real_ledger
    free = holdings.cash + (holdings.units * ledger.unit_values()).clip(max=0) @ ledger.market.paid_for
    return -float(free) if free < -0.005 and period.settings.gross_limit <= 1 else 0.0


def _is_general(breaches: Breaches) -> bool:
    return any(isinstance(key, str) for key in breaches)


def _breaches(period: Period, holdings: Holdings, paper: NDArray, small_debt: float) -> Breaches:
    ledger, settings = period.real_ledger, period.settings
    if (equity := ledger.worth(holdings)) <= 0:
        is_ruined = equity < 0 or holdings.units.any()  # and not just emptied
        overdraft = f"overdrawn by {-holdings.cash:,.2f}, and " if holdings.cash < 0 else ""
        return {"ruin": f"The account is {overdraft}worth {equity:,.2f}."} if is_ruined else {}
    held, found = ledger.value(holdings)[1], Breaches()
    rounding = (0.5 + BUFFER) * ledger.market.lot * abs(ledger.unit_values()) / equity * (held != 0)
    if equity < (margin := ledger.margin(holdings)):
        found["margin"] = f"Equity is {equity:,.2f}, and the holdings need a margin of {margin:,.2f}."
    paper_debt, limit = max(paper.clip(min=0) @ ledger.market.paid_for - 1, 0), settings.gross_limit
    if (debt := debt_of(period, holdings)) > (small_debt + paper_debt) * equity:
        found["overdraft"] = f"The account is overdrawn by {debt:,.2f}, and the study borrows nothing."
    elif (gross := abs(held).sum()) > DRIFT * max(limit, abs(paper).sum()) + rounding.sum():
        found["leverage"] = f"The account's leverage is {gross:.2f}, and the study's limit is {limit:g}."
    is_heavy = (settings.highest < limit) & (abs(held) > DRIFT * np.maximum(settings.highest, abs(paper)) + rounding)
    for asset, symbol in enumerate(period.prices.symbols):
        if held[asset] < -1e-6 and not settings.short:
            found[asset] = f"The account is short {-holdings.units[asset]:,g} {symbol}, and the study is long only."
        elif is_heavy[asset]:
            found[asset] = (
                f"{symbol} is {abs(held[asset]):.1%} of equity, and the study's limit is {settings.highest:.1%}."
            )
    studied = slice(len(period.prices.symbols))
    further = _further_breaches(period, held[studied], paper[studied], rounding[studied])
    return found | {asset: text for asset, text in further if asset not in found}


def _further_breaches(period: Period, held: NDArray, paper: NDArray, rounding: NDArray) -> Iterator[tuple[int, str]]:
    """Of each asset's own bounds, and of the limits on net and groups, under every asset that they concern."""
    symbols = period.prices.symbols
    if (limits := Constraints.of(symbols, period.settings)).is_plain:
        return
    slack = (DRIFT - 1) * abs(paper) + rounding + 1e-6
    for row in limits.rows[1:]:
        members = np.flatnonzero(row.on_long)
        if (used := row.used(held)) > max(row.bound, row.used(paper)) + slack[members].sum():
            whose = listed([symbols[asset] for asset in members])
            text = f"The positions in {whose} come to {used:.1%} of equity, and {row.name} is {row.bound:.1%}."
            yield from ((int(asset), text) for asset in members)
    lowest, highest = np.minimum(limits.lowest, paper) - slack, np.maximum(limits.highest, paper) + slack
    for asset in np.flatnonzero((held < lowest) | (held > highest)).tolist():
        bounds = f"{limits.lowest[asset]:.1%} to {limits.highest[asset]:.1%}"
        yield asset, f"{symbols[asset]} is {held[asset]:.1%} of equity, and its bounds are {bounds}."


def _can_trade(period: Period) -> NDArray[np.bool_]:
    """Whether each asset traded in the last bar."""
    access = period.real_ledger.market.access[-1]
    return np.broadcast_to((access != 0) & (access & terms.UNLISTED == 0), len(period.symbols))


def _funded(period: Period, holdings: Holdings, wanted: NDArray, skip: bool = True) -> Orders:
    """The orders for `wanted`, none of which counts on the sale of an asset that is not trading.

    After a holiday's pause, such an asset is not ordered at all, unless an earlier study left it.
    """
    ledger, bar, is_paused = period.real_ledger, period.last_bar, ~_can_trade(period)
    orders = orders_for(ledger, holdings, wanted, bar, skip)
    if not is_paused.any():
        return orders
    is_ordered = is_current(ledger.prices)[-1] | (np.arange(len(wanted)) >= len(period.prices.symbols))
    held, is_sale = orders.holding, is_paused & (orders.units * holdings.units < 0)
    sure = np.where(is_sale | ~is_ordered, np.nan, wanted)
    if (is_sale & (held != 0)).any():
        # Where the study borrows or trades contracts, cash sets no limit, so the sum of its targets does.
        kept = np.where(np.isnan(sure), abs(held), np.minimum(abs(sure), abs(held)) * (sure * held > 0))
        more = np.nan_to_num(abs(sure) - kept)
        most = max(np.nansum(abs(holdings.targets)), min(period.settings.gross_limit, 1))
        if more.sum() > (room := max(most - kept.sum(), 0)):
            sure = np.sign(sure) * (kept + more * room / more.sum())
    funded, is_listed = orders_for(ledger, holdings, sure, bar, skip), is_sale & is_ordered
    sizes = ("units", "value", "cost")
    return funded._replace(**{key: np.where(is_listed, getattr(orders, key), getattr(funded, key)) for key in sizes})
