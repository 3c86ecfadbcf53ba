"""The verdict: did the strategy beat every baseline by more than luck, and on harsher terms too?"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from compoundrl.core.objective import RUIN
from compoundrl.evaluation.backtest import Backtest
from compoundrl.stats.bootstrap import Total, bootstrap_total

Name: TypeAlias = Literal["edge", "fragile", "no-edge"]
LEVEL = 0.05
DETECTABLE = 1.645 + 0.842
"""The standard errors that a true lead needs to pass a one-sided test at 5% four times in five."""
NAMES = {
    "cash": "cash",
    "buy_and_hold": "buy-and-hold",
    "uniform": "uniform rebalancing",
    "constant": "the constant position",
}
DELAY, STEP = "with fills one bar later", "when each trade pays half a price step, the least that a spread costs"
"""The harsher terms that an edge must survive."""


@dataclass(frozen=True)
class Verdict:
    """The verdict and its evidence. Growth and leads are in logs, over the whole out-of-sample span."""

    name: Name
    sentence: str
    p_value: float
    """The largest of the p-values in `leads`."""
    growth: Total | None
    """None if the strategy was ruined."""
    leads: dict[str, Total]
    """The strategy's lead over each baseline."""
    delayed_leads: dict[str, Total]
    """The same with every fill one bar later."""
    detectable_lead: float | None
    """The true lead that this much data would have shown four times in five. None if nothing was at risk."""
    detectable_sharpe: float | None
    """The same as a yearly Sharpe ratio of the lead, which depends on the span alone."""
    break_even_fee_bps: float | None
    """The fee at which the lead over some baseline is gone; None if no fee gives a lead or removes it."""


def judge(
    strategy: Backtest, delayed: Backtest, stepped: Backtest | None, baselines: Mapping[str, Backtest], settled: bool
) -> Verdict:
    """The verdict on `strategy`. It may have `settled` on the constant position in every fold."""

    def leads_of(run: Backtest) -> dict[str, Total]:
        return {name: bootstrap_total(rewards(run) - rewards(baseline)) for name, baseline in baselines.items()}

    def largest_p_value(run: Backtest, leads: Mapping[str, Total]) -> float:
        return 1.0 if run.account.ruined else max(lead.p_value for lead in leads.values())

    leads, delayed_leads = leads_of(strategy), leads_of(delayed)
    p_value = largest_p_value(strategy, leads)
    harsher = {DELAY: largest_p_value(delayed, delayed_leads)}
    if stepped:
        harsher[STEP] = largest_p_value(stepped, leads_of(stepped))
    name, failed = named(p_value, harsher)
    ruined, years = strategy.account.ruined, strategy.metrics["years"]
    return Verdict(
        name,
        _sentence(name, failed, strategy, leads, p_value, settled),
        p_value,
        None if ruined else bootstrap_total(rewards(strategy)),
        leads,
        delayed_leads,
        None if ruined else DETECTABLE * max(lead.error for lead in leads.values()) or None,
        DETECTABLE / math.sqrt(years) if years else None,
        None if ruined else _break_even(strategy, baselines, leads),
    )


def named(p_value: float, harsher: Mapping[str, float]) -> tuple[Name, str]:
    """The verdict, given the p-values on each of the `harsher` terms too; and the first of those that it fails."""
    failed = next((terms for terms, one in harsher.items() if one > LEVEL), "")
    return "no-edge" if p_value > LEVEL else "fragile" if failed else "edge", failed


def odds(p_value: float) -> str:
    """A p-value, rounded up so that it never looks like passing a test that it failed."""
    return "< 0.001" if p_value < 0.001 else f"{math.ceil(p_value * 1000 - 1e-9) / 1000:.3f}"


def rewards(run: Backtest) -> NDArray[np.float64]:
    """Log returns with ruin made finite, so that runs can be subtracted."""
    log_returns = run.account.log_returns
    return np.maximum(log_returns, math.log(RUIN)) if run.account.ruined else log_returns


def _sentence(
    name: Name, failed: str, strategy: Backtest, leads: Mapping[str, Total], p_value: float, settled: bool
) -> str:
    chance = f"p {'= ' * (p_value >= 0.001)}{odds(p_value)}"
    *others, last = (NAMES[baseline] for baseline in leads)
    beat = f"beat {', '.join(others)} and {last} by more than luck explains ({chance})"
    if name == "edge":
        return f"Edge: out of sample and after costs, the strategy {beat}, also {DELAY}."
    if name == "fragile":
        cause = " Bid-ask bounce and stale prices look like this, and cannot be traded." * (failed == DELAY)
        return f"Fragile: the strategy {beat}, but not {failed}.{cause}"
    if strategy.account.ruined:
        return "No edge: the strategy was ruined out of sample. Its equity reached zero."
    if not strategy.metrics["trades"]:
        return "No edge: the agent found nothing worth its costs, stayed in cash and never traded."
    if settled:
        return "No edge: the agent found nothing worth its costs, and settled on the constant position."
    hardest = max(leads, key=lambda name: (leads[name].p_value, -leads[name].value))
    if leads[hardest].value > 0:
        return f"No edge: the strategy's lead over {NAMES[hardest]} is within what luck gives ({chance})."
    return f"No edge: out of sample and after costs, the strategy did not beat {NAMES[hardest]} ({chance})."


def _break_even(strategy: Backtest, baselines: Mapping[str, Backtest], leads: Mapping[str, Total]) -> float | None:
    """Each further basis point costs a run its turnover in basis points of log growth."""
    extra = {name: strategy.metrics["turnover"] - run.metrics["turnover"] for name, run in baselines.items()}
    if any(leads[name].value <= 0 for name in extra if extra[name] <= 0):
        return None
    fees = [strategy.costs.flat_fee_bps + 1e4 * leads[name].value / extra[name] for name in extra if extra[name] > 0]
    return min(fees) if fees and 0 < min(fees) < 10_000 else None
