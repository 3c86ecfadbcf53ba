"""Which limit held a strategy well below its target, and what would let it reach that."""

import math
from bisect import bisect_left
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from compoundrl.books.backtest import Backtest, backtest
from compoundrl.books.calendars import standing
from compoundrl.books.history import Observations
from compoundrl.core.notes import FIRST, Note
from compoundrl.data.prices import Table
from compoundrl.portfolio.optimiser import Constraints
from compoundrl.portfolio.schedule import forecast
from compoundrl.settings.study import Settings

WELL_BELOW, REACHED = 0.8, 0.95
"""The share of a target under which a run is held back, and from which it has reached it."""
LARGER = [step * 10**power for power in range(7) for step in (2, 5, 10)]
"""The multiples of an account's size that are tried."""


def by_limits(run: Backtest, wanted: Table, seen: Observations, settings: Settings) -> list[str]:
    """What the limits on positions took from those that an agent `wanted`, and from its target for volatility."""
    if settings.target_volatility or wanted.shape[1] > 1 or np.isnan(wanted).any():
        wanted = standing(wanted) * seen.live[run.first_bar :]
    allowed: NDArray = abs(wanted if settings.short else wanted.clip(min=0))
    notes: list[str] = []
    if not settings.short and (shorts := -wanted.clip(max=0).sum()) > 0:
        share = shorts / abs(wanted).sum()
        text = f"The strategy asks for shorts, {share:.0%} of its positions, which are held as cash. Give --short."
        notes.append(Note(text, FIRST if share > 1 - WELL_BELOW else share, "shorts"))
    cut = _below_volatility(run, seen, settings) if settings.target_volatility else _below_asked(allowed, settings)
    return [*notes, *_moved(run, wanted if settings.short else allowed, settings, " ".join(cut)), *cut]


def by_account(run: Backtest) -> list[str]:
    """What lots, commissions or margin took from the positions that were ordered."""
    if run.statement is None or (share := _share_filled(run)) >= WELL_BELOW:
        return []
    notes, equity = [], run.costs.equity

    def filled_with(multiple: float) -> float:
        costs = replace(run.costs, equity=min(multiple * (equity or 1), 1e15), impact=0)
        return _share_filled(backtest(run.prices, run.targets, costs, skip=run.orders is not run.targets))

    at_most = filled_with(LARGER[-1]) if equity else share
    if equity and share < REACHED * at_most:
        enough = LARGER[bisect_left(LARGER[:-1], REACHED * at_most, key=filled_with)] * equity
        cause = "Lots or commissions" if run.costs.commission or run.costs.min_commission else "Lots"
        notes.append(
            f"{cause} that are too large for --equity {equity:,.0f} held the positions to {share / at_most:.0%} of "
            f"their targets. --equity {enough:.0f} would reach them."
        )
    if at_most < REACHED and (excess := _margin_needed(run)) > 1:
        notes.append(
            f"The margin of --instruments held the positions to {at_most:.0%} of their targets, which need "
            f"{_rounded_up(excess):g} times equity as margin. Margins or targets that much smaller would fit."
        )
    return [Note(text, FIRST) for text in notes]


def _below_asked(sizes: Table, settings: Settings) -> list[Note]:
    if (share := _share_within(sizes, settings)) >= 1 - 1e-6:
        return []
    limits, remedy = _limits_for(sizes, settings, 1.0)
    text = f"{limits} cut the positions to {math.floor(100 * share)}% of what the strategy asks for. {remedy}"
    return [Note(f"{text} allow them all.", FIRST if share < WELL_BELOW else 1 - share, "limits")]


def _moved(run: Backtest, wanted: Table, settings: Settings, said: str) -> list[Note]:
    """Which limits the `wanted` positions broke once they were within the leverage, and how far that moved them.

    A limit of which something is `said` already is left out.
    """
    constraints, placed = Constraints.of(run.prices.symbols, settings, settings.kelly_fraction), run.targets
    is_only_cut = settings.clip_weights or wanted.shape[1] == 1 or settings.max_weight is None
    if (constraints.is_plain and is_only_cut) or not wanted.any():
        return []
    wanted = wanted[-len(placed) :]
    gross = abs(wanted).sum(axis=1, keepdims=True)
    if settings.target_volatility or settings.drawdown_limit:  # these set the size, so only the mix can have moved
        wanted = wanted * np.nansum(abs(placed), axis=1, keepdims=True) / gross.clip(min=1e-12)
    else:
        wanted = wanted / (gross / settings.gross_limit).clip(min=1) * settings.kelly_fraction
    moved = np.nansum(abs(placed - wanted)) / max(np.sum(abs(wanted), where=~np.isnan(placed)), 1e-12)
    names = [name for name in constraints.broken_by(wanted, settings) if name not in said]
    if moved < 1e-6 or not names:
        return []
    text = f"The strategy's positions break {', '.join(names)}, so the nearest portfolio in risk was traded."
    return [
        Note(f"{text} It differs by {moved:.0%} of their size.", FIRST if moved > 1 - WELL_BELOW else moved, "limits")
    ]


def _below_volatility(run: Backtest, seen: Observations, settings: Settings) -> list[Note]:
    target, found = settings.target_volatility or 0.0, run.metrics["volatility"]
    if found is None or found >= WELL_BELOW * target:
        return []
    orders = standing(run.targets)
    risks = forecast(orders, seen, run.first_bar, settings)
    if not (risks > 0).any() or np.mean(risks[risks > 0]) >= 0.9 * target:  # it was time in cash, and no limit
        return []
    limits, remedy = _limits_for(abs(orders[risks > 0]) * target / risks[risks > 0, None], settings, REACHED)
    text = f"{limits} held volatility to {found:.1%} a year, below the target of {100 * target:g}%."
    # An agent that learns may choose another mix once it may borrow.
    return [Note(f"{text} {remedy} reach it with this mix of assets.", FIRST, "volatility")]


def _share_within(sizes: Table, settings: Settings) -> float:
    """How much of the absolute positions `sizes` the limits leave."""
    most = settings.highest if settings.clip_weights or sizes.shape[1] == 1 else np.inf
    left = np.minimum(
        np.minimum(sizes, most).sum(axis=1), min(settings.gross_limit, settings.highest * sizes.shape[1])
    ).sum()
    return float(left / sizes.sum()) if sizes.any() else 1.0


def _limits_for(sizes: Table, settings: Settings, share: float) -> tuple[str, str]:
    """The options that forbid these absolute positions; and the values that would allow them on a `share` of bars."""
    needs = {
        "--max-leverage": (settings.max_leverage, sizes.sum(axis=1) / settings.bet_fraction),
        "--max-weight": (settings.max_weight or math.inf, sizes.max(axis=1)),
    }
    values = {name: (given, float(np.quantile(need, share))) for name, (given, need) in needs.items()}
    binding = {name: pair for name, pair in values.items() if pair[1] > pair[0] * (1 + 1e-9)}
    limits = " and ".join(f"{name} {given:g}" for name, (given, _) in binding.items())
    remedy = " ".join(f"{name} {_rounded_up(need):g}" for name, (_, need) in binding.items())
    aside = ", above the most of 100," if any(need > 100 for _, need in binding.values()) else ""
    return limits or "The limits", f"{remedy or 'Higher ones'}{aside} would"


def _share_filled(run: Backtest) -> float:
    """How much of its targets the account held, where an order could fill."""
    venue, account = run.venue, run.account
    targets = np.nan_to_num(run.targets[: len(account.factors)]) * venue.tradable[run.first_bar :]
    if venue.locks is not None:
        targets *= venue.locks[run.first_bar + venue.delay :] == 0
    if account.ruined:
        targets[account.factors.argmin() :] = 0
    held = (account.positions * np.sign(targets)).clip(0, abs(targets))
    return float(held.sum() / abs(targets).sum()) if targets.any() else 1.0


def _margin_needed(run: Backtest) -> float:
    """The margin of the targets as a multiple of equity, at all but the dearest bars."""
    margin, multiplier = np.array([(one.margin, one.multiplier) for one in run.venue.instruments]).T
    values: NDArray = abs(run.prices.traded_close[run.first_bar :]) * multiplier
    needed = np.nansum(abs(run.targets) * np.where(margin > 1, margin / values, margin), axis=1)
    return float(np.quantile(needed[needed > 0], REACHED)) if needed.any() else 0.0


def _rounded_up(value: float) -> float:
    """To two significant digits."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return math.ceil(value / unit - 1e-6) * unit
