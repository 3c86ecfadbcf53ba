"""The default study on markets whose answer is known: python benchmarks/known_markets.py SECTION...

Sections: gains, weak, false-edges, turnover, risk, portfolios, structure, dying, kelly-weights, ablation. Markets
are drawn from seed 1000 on; the agent was developed on seeds below 300.
"""

import itertools
import sys
import time
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.stats import binomtest

import compoundrl as crl
from compoundrl.markets import simulate
from compoundrl.strategies.pool import stakes
from compoundrl.strategies.pool.members import MEMBERS

KINDS = ("trend", "reversion", "time-of-day", "regimes", "column")
FIRST = 1000


def rate(hits):
    """A share with its 95% Clopper-Pearson interval."""
    low, high = binomtest(int(sum(hits)), len(hits)).proportion_ci()
    return f"{int(sum(hits))} of {len(hits)} ({low:.1%} to {high:.1%})"


def markets(kind, count, low=0.03, high=np.inf, strengths=None, **options):
    """The first `count` markets whose best policy has a Sharpe ratio a bar from `low` to `high`."""
    drawn = (
        (seed, chosen, simulate(kind, seed=seed, **chosen))
        for seed in itertools.count(FIRST)
        for chosen in [options | ({"strength": np.random.default_rng(seed).uniform(*strengths)} if strengths else {})]
    )
    return itertools.islice((one for one in drawn if low <= one[2].best_sharpe < high), count)


class Knowing:
    """The best policy as an agent: no learner can be called an edge more often."""

    def __init__(self, market):
        self.best = market.best

    def fit(self, past, settings, seed):
        return crl.Fit("best")

    def decide(self, fit, seen, start, holding, settings):
        return self.best[start : len(seen)]


def measured(kind, seed, options, market):
    result = crl.study(market.prices, features=market.features)
    fresh = simulate(kind, seed=seed, path=1, **options)
    return {
        "kind": kind,
        "sharpe": market.best_sharpe,
        "study": market.gain_share(result.positions),
        "saved": fresh.gain_share(result.signal(fresh.prices).positions),
        "edge": result.verdict == "edge",
        "best": crl.study(market.prices, agent=Knowing(market)).verdict == "edge",
        "fragile": result.verdict == "fragile",
    }


def show(rows, bands):
    frame = pd.DataFrame(rows)
    for by in ("kind", pd.cut(frame.sharpe, bands), np.full(len(frame), "all")):
        for name, group in frame.groupby(by, sort=False, observed=True):
            print(
                f"{name!s:14} study {group.study.mean():.0%} (least {group.study.min():.0%}), saved policy "
                f"{group.saved.mean():.0%}, edge {rate(group.edge)}, fragile {group.fragile.sum()}, "
                f"best policy an edge {group.best.sum()}",
                flush=True,
            )


def gains():
    show([measured(kind, *one) for kind in KINDS for one in markets(kind, 12)], [0.03, 0.04, 0.06, 1])
    show([measured("interaction", *one) for one in markets("interaction", 8)], [0.03, 1])


def weak():
    drawn = ((kind, one) for kind in KINDS for one in markets(kind, 6, 0.02, 0.03, (0.025, 0.06)))
    show([measured(kind, *one) for kind, one in drawn], [0.02, 0.03])


def false_edges():
    verdicts = {}
    for kind, assets, count in (("noise", 1, 300), ("bounce", 1, 120), ("noise", 5, 60)):
        for seed in range(FIRST, FIRST + count):
            bars = int(np.geomspace(1000, 60_000, 10)[seed % 10] / np.sqrt(assets))
            result = crl.study(simulate(kind, bars, seed, assets=assets).prices)
            verdicts.setdefault((kind, assets), []).append(result.verdict)
        found = np.array(verdicts[kind, assets])
        print(kind, assets, "edge", rate(found == "edge"), "fragile", rate(found == "fragile"), flush=True)
    print("one asset: edge", rate(np.array(verdicts["noise", 1] + verdicts["bounce", 1]) == "edge"))


def daily_noise(seed, drift):
    close = simulate("noise", 5000, seed, volatility=0.01 * (1 + seed % 3)).prices.close[:, 0]
    return pd.DataFrame({"close": close * (1 + drift) ** np.arange(5000)}, pd.bdate_range("2000-01-03", periods=5000))


def turnover():
    for drift in (0, 2e-4):
        studies = [crl.study(daily_noise(seed, drift)).summary for seed in range(FIRST, FIRST + 60)]
        yearly = [one["strategy"]["turnover"] / one["strategy"]["years"] for one in studies]
        print(f"drift {drift}: turnover a year, median {np.median(yearly):.2f}, most {max(yearly):.2f}", flush=True)
    for assets in (1, 6):
        studies = [crl.study(simulate("noise", 20_000, FIRST + seed, assets=assets).prices) for seed in range(12)]
        runs = [(one.summary["strategy"], one.summary["baselines"]["constant"]) for one in studies]
        yearly = np.array([[run["turnover"] / run["years"] for run in both] for both in runs])
        print(f"hourly, {assets} assets, pool and constant: median {np.median(yearly, 0)}, most {yearly.max(0)}")


def risk():
    """How often equity falls 20% below its start, with and without a limit that allows that one time in ten."""
    choices = {
        "none": {},
        "half Kelly": {"kelly_fraction": 0.5},
        "limit": {"drawdown_limit": 0.2, "drawdown_probability": 0.1},
    }
    for kind, count in (("trend", 20), ("noise", 40)):
        lows, deepest, growth = ({name: [] for name in choices} for _ in range(3))
        for seed in range(FIRST, FIRST + count):
            prices = simulate(kind, 12_000, seed, strength=0.12, volatility=0.04).prices
            for name, options in choices.items():
                run = crl.backtest(prices, crl.study(prices, **options).positions)
                lows[name].append(run.equity.min() < 0.8)
                deepest[name].append(run["max_drawdown"])
                growth[name].append(run["log_growth"])
        for name in choices:
            print(
                f"{kind} {name}: fell 20% in {rate(lows[name])}; "
                f"mean drawdown {np.mean(deepest[name]):.0%}, log growth {np.mean(growth[name]):.2f}",
                flush=True,
            )


def portfolios():
    for assets, count in ((4, 8), (20, 6)):
        shares = [
            market.gain_share(crl.study(market.prices).positions)
            for *_, market in markets("rotation", count, assets=assets)
        ]
        print(f"{assets} assets: mean {np.mean(shares):.0%}, least {min(shares):.0%}", flush=True)


def structure():
    for kind in ("hedged-pair", "cointegration", "leader"):
        shares = [
            market.gain_share(crl.study(market.prices, features=market.features, short=True).positions)
            for *_, market in markets(kind, 6, bars=30_000, short=True)
        ]
        print(f"{kind}: mean {np.mean(shares):.0%}, least {min(shares):.0%}", flush=True)


def dying():
    """What the edge gained while it lived, against what trusting it costs in the half after it died."""
    costs = []
    for *_, market in markets("dying", 8):
        positions = crl.study(market.prices, features=market.features).positions
        lost = market.growth(market.constant[-len(positions) :]) - market.growth(positions)
        costs.append(lost / (2 * (market.growth(market.best) - market.growth(market.constant))))
    print(f"share of the best gain that is given back: mean {np.mean(costs):.0%}, most {max(costs):.0%}", flush=True)


DRIFTS, VOLATILITIES, CASH, DAYS = np.array([0.124, 0.105, 0.072]), np.array([0.255, 0.209, 0.145]), 0.04, 256
COVARIANCE = np.outer(VOLATILITIES, VOLATILITIES) * np.array([[1, 0.81, 0.12], [0.81, 1, 0.08], [0.12, 0.08, 1]])
THREE_ASSETS = {
    "fee_bps": 0,
    "max_leverage": 4,
    "bars_per_year": DAYS,
    "cash_rate": np.expm1(CASH),
    "borrow_rate": np.expm1(CASH),
}


def three_assets(days, seed):
    logs = np.random.default_rng(seed).multivariate_normal(
        (DRIFTS - VOLATILITIES**2 / 2) / DAYS, COVARIANCE / DAYS, days
    )
    return pd.DataFrame(np.exp(logs.cumsum(axis=0)), columns=["A", "B", "C"])


def share_of_optimal_growth(weights):
    def growth(w):
        return CASH + w @ (DRIFTS - CASH) - np.einsum("...i,ij,...j", w, COVARIANCE, w) / 2

    return np.mean(growth(np.asarray(weights))) / growth(np.linalg.solve(COVARIANCE, DRIFTS - CASH))


def kelly_weights():
    """The saved policy on fresh prices of three correlated assets."""
    for days in (25_000, 100_000):
        shares, start = [], time.perf_counter()
        for seed in range(FIRST, FIRST + 10):
            result = crl.study(three_assets(days, seed), folds=1, **THREE_ASSETS)
            shares.append(
                share_of_optimal_growth(result.signal(three_assets(2000, seed + 500)).positions[["A", "B", "C"]])
            )
        print(
            f"{days:,} days: mean {np.mean(shares):.1%}, least {min(shares):.1%}, "
            f"{(time.perf_counter() - start) / 10:.1f} s a study",
            flush=True,
        )


def ablation():
    """The parts of the pool that earn nothing on real panels, each on the markets that it is there for."""
    for is_default in (True, False):
        with patch.dict(MEMBERS, constant=MEMBERS["constant"]._replace(is_default=is_default)):
            found = [crl.study(simulate("noise", 20_000, FIRST + seed, assets=6).prices).strategy for seed in range(5)]
        growth = np.mean([one["log_growth"] / one["years"] for one in found])
        print(f"six volatile assets, {'with' if is_default else 'without'} constant: growth {growth:.2f}", flush=True)
    print("without pairs")
    with patch.dict(MEMBERS, pairs=MEMBERS["pairs"]._replace(is_default=False)):
        structure()
    print("without forgetting")
    with patch.object(stakes, "FORGETTING", 1e-9):
        dying()


if __name__ == "__main__":
    for section in sys.argv[1:]:
        print(f"# {section}", flush=True)
        globals()[section.replace("-", "_")]()
