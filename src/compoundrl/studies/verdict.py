"""The verdict: does a strategy add to what could be held passively, by more than luck and under every stress test?

Its return must be significantly above that of cash, and so must its alpha over each passive baseline, over a
fixed mix of its own average weights, and over all of them together. Whichever of them a holder would best own, the
strategy then adds growth to that, and losing less than a bad one counts for nothing.

A `Sample` makes the series that are tested out of a run and its baselines. `decide` tests any number of samples
together, and allows for their number. A study or a backtest is the case of one, and its `Verdict` adds the evidence.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from compoundrl.books.backtest import Backtest
from compoundrl.core.account import Account
from compoundrl.core.compounding import RUIN
from compoundrl.core.metrics import Metrics
from compoundrl.stats.alpha import alpha_by_block, half_kelly_mix
from compoundrl.stats.bootstrap import Total, block_starts, block_sums, may_pass, t_of, total_of
from compoundrl.stats.selection import BATCH, luckiest_sharpe, step_down
from compoundrl.studies.stress import STRESS_TESTS

Name: TypeAlias = Literal["edge", "fragile", "no-edge"]
Sums: TypeAlias = NDArray[np.float64]
"""A series summed by block of the bootstrap."""
PLAIN = ""
"""Stands beside the keys of the stress tests for the user's own terms."""
AVERAGE, TOGETHER = "average_mix", "together"
"""Stand beside the names of the baselines for the run's own average weights, and for all of them at once."""
LEVEL = 0.05
DETECTABLE = 1.645 + 0.842
"""The standard errors that a true alpha needs to pass a one-sided test at 5% four times in five."""
NAMES = {
    "cash": "cash",
    "buy_and_hold": "buy-and-hold",
    "uniform": "uniform rebalancing",
    "benchmark": "the benchmark",
    AVERAGE: "a fixed mix of its own average weights",
    TOGETHER: "passive holdings",
}


@dataclass(frozen=True, eq=False)
class Sample:
    """All that the test sees of a run: `PLAIN`, and under each stress test that was run and changed it."""

    growth: Sums
    """In logs, on the plain terms. Candidates are ranked by it."""
    own: Mapping[str, Sums]
    """Simple returns, as are the next two."""
    baselines: Mapping[str, Mapping[str, Sums]]
    """Those that decide, by the terms that apply to the baselines too, and then by name."""
    average_mix: Mapping[str, Sums]
    """By the same terms, the run's average weights held throughout. Empty with a benchmark, or before stress tests."""
    short: bool
    """Whether it sold short, and so a passive holder may too."""
    ruined: Collection[str]
    """The terms under which equity reached zero."""
    bias: str
    """Why the run is no evidence of an edge, whatever it earned. Empty if it may be."""

    @property
    def against(self) -> list[str]:
        """What it must have an alpha over. A benchmark is the user's whole question."""
        names = list(self.baselines[PLAIN])
        return names if "benchmark" in names else [*names, AVERAGE, TOGETHER]

    @property
    def rival(self) -> str:
        """What would be held in its place."""
        return "benchmark" if "benchmark" in self.baselines[PLAIN] else "buy_and_hold"

    def excess(self, against: str, terms: str = PLAIN) -> Sums:
        """The series whose total is an alpha. Every p-value of a verdict comes from one of these."""
        return alpha_by_block(*self.regression(against, terms), self.short)

    def regression(self, against: str, terms: str) -> tuple[Sums, NDArray]:
        """Its returns over cash, and a row of the same for each passive holding that may explain them."""
        terms = terms if terms in self.own else PLAIN
        baselines = self.baselines.get(terms, self.baselines[PLAIN])
        passive = [sums for name, sums in baselines.items() if name != "cash" and against in (name, TOGETHER)]
        riskless = baselines["cash"]
        if against in (AVERAGE, TOGETHER) and self.average_mix:
            passive.append(self.average_mix.get(terms, self.average_mix[PLAIN]))
            if against == AVERAGE:  # its size is known, and a beta that drifts with the storms would be misjudged
                riskless = passive.pop()
        return self.own[terms] - riskless, np.array(passive).reshape(-1, len(riskless)) - riskless

    def least_sure(self) -> Sums:
        """The `excess` whose total is the fewest standard errors above zero."""
        return min((self.excess(name) for name in self.against), key=lambda sums: float(t_of(sums)))

    def may_pass(self) -> bool:
        """False if it is sure to have no edge, whatever its average mix shows. Far quicker than to `decide`."""
        return all(may_pass(self.excess(name)) for name in self.baselines[PLAIN])

    def supported_mix(self, trials: int = 1) -> dict[str, float]:
        """The shares of equity in a run with an edge, its `rival` and cash, at half Kelly.

        Its least sure alpha is put at the low end of its interval, or lower still for the best of many `trials`.
        """
        alpha = total_of(self.least_sure())
        doubt = max(alpha.value - alpha.low, luckiest_sharpe(trials, alpha.error**2))
        baselines = self.baselines[PLAIN]
        own, rival = half_kelly_mix(
            self.own[PLAIN] - baselines["cash"], baselines[self.rival] - baselines["cash"], doubt
        )
        return {"strategy": own, self.rival: rival, "cash": round(1 - own - rival, 2) + 0.0}


@dataclass(frozen=True, eq=False)
class Decision:
    """What the test makes of a sample. A run is only as good as against its hardest baseline."""

    verdict: Name
    p_value: float
    """Corrected for the other samples."""
    uncorrected_p_value: float
    stress_p_values: dict[str, float]

    def sentence(self, reason: str) -> str:
        """The verdict in words: what the run showed, or else why it has no edge, is the `reason`."""
        if self.verdict == "no-edge":
            return f"No edge: {reason}."
        if self.verdict == "edge":
            return f"Edge: {reason}, also {STRESS_TESTS['delayed'].terms}."
        failed = next(STRESS_TESTS[key] for key, p_value in self.stress_p_values.items() if p_value > LEVEL)
        return f"Fragile: {reason}, but not {failed.terms}. {failed.cause}".rstrip()


def decide(samples: Sequence[Sample]) -> list[Decision]:
    """The decision on each of `samples`, allowing for having tried them all."""
    against, is_alone = samples[0].against, len(samples) == 1
    plain = _excesses(samples, PLAIN)
    uncorrected, corrected = _p_values(samples, PLAIN, plain.values()).tolist()
    stressed = {}
    for key in STRESS_TESTS:
        if met := [at for at, one in enumerate(samples) if key in one.own and (is_alone or corrected[at] <= LEVEL)]:
            found = _excesses(samples, key)
            # Against a baseline that it brings nearer to none of them, it is no stress.
            nearer = [name for name in against if is_alone or _is_lower(found[name], plain[name], met)]
            stressed[key] = _p_values(samples, key, [found[name] for name in nearer])[1].tolist()
    decisions = []
    for at, sample in enumerate(samples):
        under_stress = {key: p_values[at] for key, p_values in stressed.items()}
        verdict: Name = "fragile" if any(p_value > LEVEL for p_value in under_stress.values()) else "edge"
        if sample.bias or corrected[at] > LEVEL:
            verdict = "no-edge"
        decisions.append(Decision(verdict, corrected[at], uncorrected[at], under_stress))
    return decisions


@dataclass(frozen=True)
class Verdict:
    """One run's verdict and evidence, under their names in JSON. Alphas and leads are totals over the whole span."""

    name: Name
    sentence: str
    p_value: float
    """The largest of the p-values in `alphas`."""
    against: list[str]
    """The baselines that decide the verdict."""
    alphas: dict[str, Total]
    """Over each of those, its `AVERAGE` and all `TOGETHER`: the simple returns that holding it does not explain."""
    mix: dict[str, float] | None
    """The `Sample.supported_mix`. None without an edge."""
    growth: Total | None
    """None if the strategy was ruined."""
    leads: dict[str, Total]
    """The excess log growth over each baseline, as it was run."""
    delayed_leads: dict[str, Total]
    """The same with every fill one bar later."""
    stress_p_values: dict[str, float]
    """`p_value` under each stress test that changes the run."""
    detectable_lead: float | None
    """The true alpha that this much data would have shown four times in five. None if nothing was at risk."""
    detectable_sharpe: float | None
    """The same as a yearly information ratio, which depends on the span alone."""
    break_even_fee_bps: float | None
    """The fee at which the least of the alphas is gone; None if no fee gives any or removes it."""

    @classmethod
    def of(
        cls,
        sample: Sample,
        run: Backtest,
        delayed: Account,
        baselines: Mapping[str, Backtest],
        learned: bool,
        settled: bool,
    ) -> Self:
        """On the `sample` of a `run` that may have been `learned` walk-forward, and have `settled` on the constant."""
        [decision] = decide([sample])
        ruined, years = run.account.ruined, run.metrics["years"]
        alphas = {name: total_of(sample.excess(name)) for name in sample.against}
        mix = sample.supported_mix() if decision.verdict == "edge" else None
        terms = "out of sample and after costs, " if learned else "after costs, "
        if decision.verdict == "no-edge":
            sentence = decision.sentence(sample.bias or _why_no_edge(run, alphas, settled, terms))
        else:
            whom = NAMES[sample.against[-1]]
            added = f"the strategy's alpha over {whom} is more than luck explains ({chance(decision.p_value)})"
            sentence = decision.sentence(terms + added if decision.verdict == "edge" else added)
        growths, late = {name: block_growth(one.account) for name, one in baselines.items()}, block_growth(delayed)
        return cls(
            name=decision.verdict,
            sentence=sentence + as_run(sample, run.metrics, baselines[sample.rival].metrics, mix),
            p_value=decision.p_value,
            against=list(sample.baselines[PLAIN]),
            alphas=alphas,
            mix=mix,
            growth=None if ruined else total_of(sample.growth),
            leads={name: total_of(sample.growth - other) for name, other in growths.items()},
            delayed_leads={name: total_of(late - other) for name, other in growths.items()},
            stress_p_values=decision.stress_p_values,
            detectable_lead=None if ruined else DETECTABLE * max(one.error for one in alphas.values()) or None,
            detectable_sharpe=DETECTABLE / math.sqrt(years) if years else None,
            break_even_fee_bps=None if ruined else _break_even(run, min(one.value for one in alphas.values())),
        )


def as_run(sample: Sample, own: Metrics, rival: Metrics, mix: Mapping[str, float] | None) -> str:
    """The sentence that follows a verdict: which of the two grew faster, and what to hold of each. It may be empty."""
    if sample.bias or own["log_growth"] is None or not own["trades"]:
        return ""
    name, lead = (
        NAMES[sample.rival],
        math.inf if rival["log_growth"] is None else own["log_growth"] - rival["log_growth"],
    )
    pace = "as fast as" if abs(lead) < 1e-6 else "faster than" if lead > 0 else "more slowly than"
    grew = f" As it was run it grew {pace} {name}"
    if mix is None:
        return f"{grew}, {'but' if lead >= 1e-6 else 'and'} the evidence supports no stake in it."
    grew += ", so it is no replacement for that" * (lead <= -1e-6)
    if not mix["strategy"]:
        return f"{grew}; at this size and without borrowing, half Kelly on a cautious alpha puts nothing in it."
    names = NAMES | {"strategy": "the strategy"}
    *others, last = (f"{share:.0%} in {names[part]}" for part, share in mix.items() if share)
    shares = f"{', '.join(others)} and {last}" if others else last
    return f"{grew}; at half Kelly and without borrowing, the evidence supports {shares}."


def fell_short(against: str) -> str:
    """What is said of a run whose alpha over that is not above zero."""
    return "did not beat cash" if against == "cash" else f"has no alpha over {NAMES[against]}"


def deciding(baselines: Collection[str]) -> list[str]:
    """Those of `baselines` that a verdict is against. The constant position follows the limits, so it has no say."""
    return ["cash", "benchmark"] if "benchmark" in baselines else [name for name in baselines if name != "constant"]


def block_returns(account: Account) -> Sums:
    """The simple returns that a `Sample` holds."""
    return block_sums(account.factors - 1)


def block_growth(account: Account) -> Sums:
    """With ruin made finite, so that runs can be subtracted."""
    if account.ruined:
        return block_sums(np.maximum(account.log_returns, math.log(RUIN)))
    before = account.log_equity[block_starts(len(account.factors))[1:] - 1]
    ends = np.concatenate([[0.0], before, account.log_equity[-1:]])
    return ends[1:] - ends[:-1]


def odds(p_value: float) -> str:
    """A p-value, rounded up so that it never looks like passing a test that it failed."""
    return "< 0.001" if p_value < 0.001 else f"{math.ceil(p_value * 1000 - 1e-9) / 1000:.3f}"


def chance(p_value: float) -> str:
    """A p-value as a sentence has it."""
    return f"p {odds(p_value)}" if p_value < 0.001 else f"p = {odds(p_value)}"


def _excesses(samples: Sequence[Sample], terms: str) -> dict[str, list[Sums]]:
    """By what it is against, each sample's `excess`. Those of one shape are computed together."""
    found = {}
    for name in samples[0].against:
        regressions, alike = [one.regression(name, terms) for one in samples], defaultdict(list)
        rows: dict[int, Sums] = {}
        for at, (_, passive) in enumerate(regressions):
            alike[passive.shape, at // BATCH].append(at)
        for places in alike.values():
            stacked = map(np.array, zip(*((*regressions[at], samples[at].short) for at in places), strict=True))
            rows |= dict(zip(places, alpha_by_block(*stacked), strict=True))
        found[name] = [rows[at] for at in range(len(samples))]
    return found


def _p_values(samples: Sequence[Sample], terms: str, excesses: Iterable[list[Sums]]) -> NDArray[np.float64]:
    """(2, samples): uncorrected and corrected, each the largest over the `excesses`."""
    found = np.zeros((2, len(samples)))
    # Often two of these are the same series, and thousands of samples take long to test.
    for excess in {np.concatenate(one).round(12).tobytes(): one for one in excesses}.values():
        found = np.maximum(found, step_down(excess))
    found[:, [terms in one.ruined for one in samples]] = 1
    return found


def _is_lower(stressed: list[Sums], plain: list[Sums], places: list[int]) -> bool:
    """Whether the stress lowers the t-statistic at any of the `places`."""
    return any(t_of(stressed[at]) < t_of(plain[at]) for at in places)


def _why_no_edge(strategy: Backtest, alphas: Mapping[str, Total], settled: bool, terms: str) -> str:
    if strategy.account.ruined:
        return "the strategy was ruined. Its equity reached zero"
    if not strategy.metrics["trades"]:
        return "the strategy stayed in cash and never traded"
    if settled:
        return "the agent found nothing worth its costs, and settled on the constant position"
    hardest = max(alphas, key=lambda name: (alphas[name].p_value, -alphas[name].value))
    alpha, whom, p_value = alphas[hardest], NAMES[hardest], chance(alphas[hardest].p_value)
    if math.isinf(alpha.error):
        return "these are too few bars to tell skill from luck"
    if not alpha.error:
        return "the strategy earned just what a fixed holding of its assets does"
    if alpha.value > 0:
        gain = "return" if hardest == "cash" else "alpha"
        return f"the strategy's {gain} over {whom} is within what luck gives ({p_value})"
    return f"{terms}the strategy {fell_short(hardest)} ({p_value})"


def _break_even(strategy: Backtest, alpha: float) -> float | None:
    """Each further basis point costs a run its turnover in basis points of `alpha`."""
    if not (alpha and (turnover := strategy.metrics["turnover"])):
        return None
    fee = strategy.costs.flat_fee_bps + 1e4 * alpha / turnover
    return fee if 0 < fee < 10_000 else None
