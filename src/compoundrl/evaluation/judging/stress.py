"""The stress tests that an edge must survive. Each runs the same orders again on worse terms."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from compoundrl.data.checks.corrections import without_jumps
from compoundrl.data.checks.smoothing import smoothing_span
from compoundrl.evaluation.backtest import Backtest, backtest
from compoundrl.evaluation.costs import in_a_large_account
from compoundrl.evaluation.judging.cash_rates import at_another_cash_rate
from compoundrl.evaluation.judging.tick_size import at_half_a_tick, tick_notes


@dataclass(frozen=True)
class StressTest:
    """Terms on which the excess growth over every baseline must stay significant."""

    title: str
    terms: str
    """Ends the sentence "The strategy beat the baselines, but not …"."""
    rerun: Callable[[Backtest], Backtest | None]
    """The run on these terms. None where they would change nothing."""
    cause: str = ""
    """What failing it usually means, as a sentence."""
    on_baselines: bool = False
    """Whether the baselines meet these terms too."""
    doubts: Callable[[Backtest], list[str]] = lambda run: []
    """What flatters a run's figures whatever its verdict, as sentences."""


def _without_jumps(run: Backtest) -> Backtest | None:
    start = run.prices.time[run.first_bar]
    return run.again(prices=without_jumps(run.prices)) if any(jump.time > start for jump in run.prices.jumps) else None


def _after_the_smoothing(run: Backtest) -> Backtest | None:
    if not (span := smoothing_span(run.prices)):
        return None
    late = np.pad(run.orders, ((span, 0), (0, 0)))[:-span]
    return backtest(run.prices, late, run.costs, run.venue)


STRESS_TESTS = {
    "delayed": StressTest(
        "Delay",
        "with fills one bar later",
        lambda run: run.again(late=True),
        "Bid-ask bounce and stale prices look like this, and cannot be traded.",
    ),
    "stepped": StressTest(
        "Spread",
        "when each trade pays half a tick, the least that a spread costs",
        at_half_a_tick,
        doubts=tick_notes,
    ),
    "without_jumps": StressTest(
        "Jumps",
        "without the jumps that may be splits or bad prints",
        _without_jumps,
        on_baselines=True,
    ),
    "after_smoothing": StressTest(
        "Smoothing",
        "when orders wait until the prices' strong autocorrelation has died away",
        _after_the_smoothing,
        "Averaged and appraised prices look like this. If these were traded, give --trust synthetic.",
        on_baselines=True,
    ),
    "low_cash_rate": StressTest(
        "Low rates",
        "when cash earns a negative rate",
        partial(at_another_cash_rate, higher=False),
        "The result rests on cash earning 0. Give the true rates with --cash-rate.",
        on_baselines=True,
    ),
    "high_cash_rate": StressTest(
        "Higher rates",
        "when cash earns interest",
        partial(at_another_cash_rate, higher=True),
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


def stress(run: Backtest, with_baselines: bool = True) -> dict[str, Backtest]:
    """`run` under each stress test that changes it. Those `with_baselines` are worth their time only for an edge."""
    tests = {key: test for key, test in STRESS_TESTS.items() if with_baselines or not test.on_baselines}
    return {key: again for key, test in tests.items() if (again := test.rerun(run))}
