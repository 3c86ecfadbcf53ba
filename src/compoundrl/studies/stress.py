"""The stress tests that an edge must survive. Each runs the same orders again on worse terms.

`STRESS_TESTS`, at the end, lists them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.books.backtest import Backtest, backtest
from compoundrl.books.calendars import delisted, in_universe, is_current, last_bars
from compoundrl.books.costs import in_a_large_account
from compoundrl.books.rates import yearly_rates
from compoundrl.books.venue import Venue
from compoundrl.core.account import Account
from compoundrl.core.metrics import Metrics
from compoundrl.core.notes import Note
from compoundrl.data.checks.corrections import uncorrected, without_jumps
from compoundrl.data.checks.series import Bars, once_for_each
from compoundrl.data.checks.synthetic import smoothing_span
from compoundrl.data.checks.ticks import half_ticks, implied_fees, with_limits_locked
from compoundrl.data.prices import Flags, Prices, Table
from compoundrl.portfolio.schedule import periods_of
from compoundrl.studies.baselines import buy_and_hold
from compoundrl.studies.held_back import by_account
from compoundrl.studies.hindsight import orders_later, positions_later

SLOW, WARM_UP = "slow_inputs", "invested_at_first"
DELISTING_RETURN = -0.3
"""The mean return of shares that were delisted for poor performance, after their last price (Shumway, 1997)."""
LOW_RATE, HIGH_RATE = -0.01, 0.02
"""About the lowest rate that cash has paid, and its mean in recent decades."""
CASH_VOLATILITY = 0.015
"""An asset whose yearly volatility is below this is a kind of cash, and shows what rates were."""
NOTABLE_TURNOVER = 10
"""The turnover in an asset from which a fee below its spread is worth a note."""
WINDOW = 64
"""The moves whose median is the unit of each one's size."""
LARGE_MOVE, VARIANCE_SHARE = 4.5, 0.65
"""A large move is three deviations of a normal one. Such moves carry half of the variance even of Student's t(3)."""
LARGEST_MOVE = 20
"""The size at which a move is cut off, so that a few crashes cannot carry the variance."""
VALUATION_SIZE, VALUATION_Z = 1.5, 6.0
"""On a day of valuation moves are so many times the usual size, by so many standard errors."""
LONGEST_CYCLE = 23
"""The most bars that are tried as a fixed count between valuations."""
_VENUES: WeakKeyDictionary[Venue, list[Venue]] = WeakKeyDictionary()


@dataclass(frozen=True)
class StressTest:
    """Terms on which an alpha must stay significant."""

    title: str
    terms: str
    """Ends the sentence "Its alpha is more than luck explains, but not …"."""
    rerun: Callable[[Backtest], Backtest | None]
    """The run on these terms. None where they would change nothing."""
    cause: str = ""
    """What failing it usually means, as a sentence."""
    on_baselines: bool = False
    """Whether the baselines meet these terms too."""
    always: bool = False
    """Whether any run meets them. Most are worth their time only for a run that may pass."""
    doubts: Callable[[Backtest], list[str]] = lambda run: []
    """What flatters a run's figures whatever its verdict, as sentences."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """What is kept of a stressed run. Among thousands of assets, all their positions would take gigabytes."""

    account: Account
    """Without its assets."""
    metrics: Metrics


@dataclass(frozen=True, eq=False)
class StrategyRun:
    """A run that is to be judged, and what is known of where its positions came from."""

    run: Backtest
    bias: str = ""
    """Why it is no evidence of an edge, whatever it earned."""
    with_late_inputs: Callable[[], Backtest | None] | None = None
    """Decides again with slow inputs later. None for given positions, whose inputs and warm-up are unknown."""
    limited: Callable[[], list[str]] = list
    """Says what the limits on positions took from it."""

    def under(self, key: str) -> Backtest | None:
        """The run on the terms of one of the `STRESS_TESTS`, unless they change nothing."""
        if self.with_late_inputs and key in (SLOW, WARM_UP):  # an agent is judged from the end of its warm-up
            return self.with_late_inputs() if key == SLOW else None
        return STRESS_TESTS[key].rerun(self.run)

    def stressed(self, may_pass: bool) -> Iterator[tuple[str, Backtest]]:
        """The run under each stress test that changes it, one at a time."""
        keys = [key for key, test in STRESS_TESTS.items() if may_pass or test.always]
        return ((key, run) for key in keys if (run := self.under(key)))

    def shortfalls(self) -> list[str]:
        """What kept the positions below their targets."""
        return [*self.limited(), *by_account(self.run)]

    def doubts(self) -> list[str]:
        """What flatters its figures, whatever the verdict."""
        return [doubt for test in STRESS_TESTS.values() for doubt in test.doubts(self.run)]


def _at_another_cash_rate(run: Backtest, higher: bool) -> Backtest | None:
    """`run` with cash at a low rate, or a `higher` one. None if the rate was named, or a year's length is unknown."""
    if run.costs.cash_rate is not None or not (year := run.bars_per_year):
        return None
    if run.venue not in _VENUES:
        _, borrowing, shorting = yearly_rates(run.costs, 0.0)
        terms = replace(run.costs, borrow_rate=borrowing, short_fee=shorting)
        rates = _rates(run.venue, year)
        _VENUES[run.venue] = [replace(run.venue, costs=replace(terms, cash_rate=rate)) for rate in rates]
    venue = _VENUES[run.venue][higher]
    return run.again(costs=venue.costs, venue=venue)


def _rates(venue: Venue, year: float) -> tuple[float, float]:
    """`LOW_RATE` and `HIGH_RATE`, widened to the worst and the best year of any steady asset."""
    logs, span = np.log(venue.path), min(max(round(year), 1), len(venue.path) - 1)
    steady = logs[:, np.diff(logs, axis=0).std(axis=0) * np.sqrt(year) < CASH_VOLATILITY]
    rates = np.expm1(((steady[span:] - steady[:-span]) * year / span).clip(-0.5, 0.5))
    return float(rates.min(initial=LOW_RATE)), float(rates.max(initial=HIGH_RATE))


def _at_half_a_tick(run: Backtest) -> Backtest | None:
    """`run` with no fee below half a tick, since no spread is narrower than one. None if no trade would pay more."""
    if (halves := half_ticks(run.prices)) is None:
        return None
    if not run.account.traded[_at_fills(run, halves) > run.venue.fee[run.first_bar :]].any():
        return None
    return run.again(venue=replace(run.venue, fee=np.maximum(halves[run.venue.delay :], run.venue.fee)))


def _tick_notes(run: Backtest) -> list[str]:
    """What `run` paid in place of the default fee; or a warning, if the fee that was named is far too low."""
    named = run.costs.fee_bps is not None
    if (halves := half_ticks(run.prices) if named else implied_fees(run.prices)) is None:
        return []
    traded, halves, paid = np.abs(run.account.traded), _at_fills(run, halves), run.venue.fee[run.first_bar :]
    turnover, due = traded.sum(axis=0), (traded * halves).sum(axis=0)
    if named:
        concerned = (turnover > NOTABLE_TURNOVER) & (due > 2 * (traded * paid).sum(axis=0))
    else:
        concerned = (traded * (halves == paid) * halves).any(axis=0)
    if not concerned.any():
        return []
    mean = np.where(concerned, due / np.maximum((traded * (halves > 0)).sum(axis=0), 1e-300), 0)
    whose = run.prices.symbols[mean.argmax()]
    if concerned.sum() > 1:
        whose += f" and of {concerned.sum() - 1} more"
    size = f"about {1e4 * mean.max():.1f} basis points"
    text = (
        f"The prices of {whose} move in coarse ticks. Half a tick, {size}, is the least that a spread costs, and more "
        "than the fee. These figures flatter the strategy: raise --fee-bps, or leave it out."
        if named
        else f"The prices of {whose} show a wide tick or bid-ask bounce. Where they do, trades paid half of it, "
        f"{size}, in place of the default fee. Give --fee-bps if you know your costs."
    )
    return [Note(text, due[concerned].sum())]


def _at_fills(run: Backtest, table: Table) -> Table:
    return table[run.first_bar + run.venue.delay :]


def _at_real_marks(run: Backtest) -> Backtest | None:
    """`run` with each order in a stale asset waiting for its next valuation. None if it traded no such asset.

    Such an asset is valued only now and then, and moves a little in between, as by an exchange rate. No bar of it is
    a copy. What gives it away is that a few bars carry nearly all of the movement, in calm times and wild ones alike.
    """
    prices = _valued(run.prices)
    is_changed = prices and run.account.traded[:, (prices.fillable != run.prices.fillable).any(axis=0)].any()
    return run.again(prices=prices) if is_changed else None


@once_for_each
def _valued(prices: Prices) -> Prices | None:
    stale, phases = np.zeros(prices.close.shape, bool), list(_phases(prices))
    for bars in Bars.each(prices, not prices.trusts("stale")):
        if (marks := _real_marks(bars, phases)) is not None:
            stale[bars.row(np.flatnonzero(~marks) + 1), bars.asset] = True
    if not stale.any():
        return None
    opens = None if prices.open is None else np.where(stale.any(axis=0), prices.close, prices.open)
    return replace(prices, open=opens, stale=(stale | (~prices.fillable & ~np.isnan(prices.close))).astype(float))


def _real_marks(bars: Bars, phases: list[NDArray[np.intp]]) -> Flags | None:
    """Which of an asset's moves are valuations, by their size and by the schedule. None if all are."""
    moved = np.flatnonzero(bars.moves)  # a repeat is a copy, which is known already, or a coarse tick
    if len(moved) < 3 * WINDOW or bars.is_cash_like:
        return None
    sizes, windows = abs(bars.moves[moved]), len(moved) // WINDOW
    medians = np.median(sizes[: windows * WINDOW].reshape(windows, WINDOW), axis=1)
    sizes = (sizes / medians[np.minimum(np.arange(len(moved)) // WINDOW, windows - 1)]).clip(max=LARGEST_MOVE)
    is_large = sizes > LARGE_MOVE
    signs = [is_large] if (sizes[is_large] ** 2).sum() > VARIANCE_SHARE * (sizes**2).sum() else []
    sure = [found for phase in phases if (found := _heavy(sizes, phase[bars.row(moved + 1)]))[0] > VALUATION_Z]
    signs += [max(sure, key=lambda found: found[0])[1]] if sure else []
    if not signs:
        return None
    marks = np.zeros(len(bars.moves), bool)
    marks[moved] = np.all(signs, axis=0)
    return marks


def _heavy(sizes: NDArray, phase: NDArray[np.intp]) -> tuple[float, Flags]:
    """The moves on those phases of a schedule that have heavier ones, and by how many standard errors."""
    counts = np.bincount(phase)
    means = np.bincount(phase, sizes) / counts.clip(min=1)
    is_often = counts >= 12
    is_heavy = (is_often & (means > VALUATION_SIZE * np.median(means[is_often] if is_often.any() else means)))[phase]
    if not is_heavy.any():
        return 0.0, is_heavy
    return float((sizes[is_heavy].mean() - sizes.mean()) * np.sqrt(is_heavy.sum()) / sizes.std()), is_heavy


def _phases(prices: Prices) -> Iterator[NDArray[np.intp]]:
    """Each bar's place in each schedule of valuations. Within a day, real markets are heavier at some hours too."""
    if (prices.bar_seconds or np.inf) < 0.9 * 86_400:
        return
    rows = np.arange(len(prices))
    yield from (rows % count for count in range(2, LONGEST_CYCLE + 1))
    if isinstance(time := prices.time, pd.DatetimeIndex):
        yield time.day_of_week.to_numpy()
        yield time.day.to_numpy()
        for periods in (periods_of(time, "1w"), periods_of(time, "1mo")):
            yield rows - periods.searchsorted(periods)
            yield periods.searchsorted(periods, "right") - 1 - rows


def _without_jumps(run: Backtest) -> Backtest | None:
    start = run.prices.time[run.first_bar]
    return run.again(prices=without_jumps(run.prices)) if any(jump.time > start for jump in run.prices.jumps) else None


def _uncorrected(run: Backtest) -> Backtest | None:
    return run.again(prices=prices) if (prices := uncorrected(run.prices)) else None


def _correction_notes(run: Backtest) -> list[str]:
    """A warning, if the run owes much to prices that were corrected."""
    if run.account.ruined or not (again := _uncorrected(run)):
        return []
    if (owed := run.account.log_equity[-1] - again.account.log_equity[-1]) < 0.05:
        return []
    fate = "is ruined" if again.account.ruined else f"ends {-np.expm1(-owed):.0%} lower"
    return [Note(f"Bad prints were corrected with hindsight. If those prices were real, the strategy {fate}.", owed)]


def _after_delistings(run: Backtest) -> Backtest | None:
    prices, last = run.prices, last_bars(run.prices)
    ended = np.flatnonzero(np.isfinite(last) & ~delisted(prices)[-1] & ~run.venue.is_contract)
    if not run.account.positions[:, ended].any():
        return None
    returns = prices.events.get("delisting", prices.close * np.nan).copy()
    returns[last[ended].astype(int), ended] = DELISTING_RETURN
    return run.again(prices=replace(prices, events={**prices.events, "delisting": returns}))


def _paying_rolls(run: Backtest) -> Backtest | None:
    if not (free := run.free_rolls).any():
        return None
    kinds = [
        replace(one, kind="future") if rolls else one for one, rolls in zip(run.venue.instruments, free, strict=True)
    ]
    return run.again(venue=replace(run.venue, instruments=kinds))


def _invested_at_first(run: Backtest) -> Backtest | None:
    if not (idle := int(np.nan_to_num(run.orders).any(axis=1).argmax())):
        return None
    members = in_universe(run.prices, getattr(run.costs, "universe", None))
    size = abs(run.standing[idle:]).sum(axis=1).mean() if idle < len(run.standing) else 1.0
    held = size * buy_and_hold(is_current(run.prices) & members, run.first_bar)[:idle]
    return backtest(
        run.prices, np.vstack([held, np.nan_to_num(run.orders[idle]), run.orders[idle + 1 :]]), run.costs, run.venue
    )


def _after_the_smoothing(run: Backtest) -> Backtest | None:
    return orders_later(run, span) if (span := smoothing_span(run.prices)) else None


STRESS_TESTS = {
    "delayed": StressTest(
        "Delay",
        "with fills one bar later",
        lambda run: run.again(late=True),
        "Bid-ask bounce and stale prices look like this, and cannot be traded.",
        always=True,
    ),
    "stepped": StressTest(
        "Spread",
        "when each trade pays half a tick, the least that a spread costs",
        _at_half_a_tick,
        always=True,
        doubts=_tick_notes,
    ),
    "without_jumps": StressTest(
        "Jumps",
        "without the jumps that may be splits or bad prints",
        _without_jumps,
        on_baselines=True,
    ),
    "uncorrected": StressTest(
        "Corrections",
        "on the prices as they were before bad prints were corrected",
        _uncorrected,
        "Only hindsight told those from real moves. If they are false, correct the file.",
        on_baselines=True,
        doubts=_correction_notes,
    ),
    SLOW: StressTest(
        "Slow inputs",
        "when its slow inputs come one of their own periods later",
        positions_later,
        "A week's or a month's figure that is stamped before it was known looks like this. If yours are stamped "
        "rightly, give --trust leak.",
    ),
    "real_marks": StressTest(
        "Valuations",
        "when orders in a stale price wait for its next real mark",
        _at_real_marks,
        "A price that is valued now and then, and moves only a little in between, cannot be traded. If these were "
        "traded, give --trust stale.",
        on_baselines=True,
    ),
    "locked_limits": StressTest(
        "Limits",
        "when no order joins a run of closes at a daily limit",
        lambda run: run.again(prices=locked) if (locked := with_limits_locked(run.prices)) else None,
        "A market that is locked at its limit takes no such order. Highs and lows would show where it was.",
        on_baselines=True,
    ),
    "after_smoothing": StressTest(
        "Smoothing",
        "when orders wait until the prices' strong autocorrelation has died away",
        _after_the_smoothing,
        "Averaged and appraised prices look like this. If these were traded, give --trust synthetic.",
        on_baselines=True,
    ),
    WARM_UP: StressTest(
        "Warm-up",
        "when buy-and-hold of its usual size stands in for the cash before the first position",
        _invested_at_first,
        "A rule's warm-up looks like this. Leave those rows blank, so that the baselines start when it does.",
    ),
    "delisted": StressTest(
        "Delistings",
        f"when an asset whose prices end loses {-DELISTING_RETURN:.0%} after its last",
        _after_delistings,
        "Holders seldom get the last price. State what they got in a column of delisting returns.",
        on_baselines=True,
    ),
    "paying_rolls": StressTest(
        "Rolls",
        "when each change of contract pays its fees",
        _paying_rolls,
        "Give these assets the kind future in --instruments.",
        on_baselines=True,
    ),
    "low_cash_rate": StressTest(
        "Low rates",
        "when cash earns a negative rate",
        partial(_at_another_cash_rate, higher=False),
        "The result rests on cash earning 0. Give the true rates with --cash-rate.",
        on_baselines=True,
    ),
    "high_cash_rate": StressTest(
        "Higher rates",
        "when cash earns interest",
        partial(_at_another_cash_rate, higher=True),
        "The result rests on cash earning 0. Give the true rates with --cash-rate.",
        on_baselines=True,
    ),
    "large_account": StressTest(
        "Account",
        "in an account so large that lots and commissions do not matter",
        in_a_large_account,
        "Lots or commissions held a baseline back.",
        on_baselines=True,
    ),
}
"""By the key under which a summary holds the stressed run's metrics."""
