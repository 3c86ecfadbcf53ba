"""The default agent on real panels, beside plain rules and skfolio: python benchmarks/real_markets.py FOLDER SECTION...

FOLDER holds `markets/` and `real/`, wide tables of total-return indices that are not part of this repository.
Sections: ten, eight, signals and ablation (panels that served development), unseen (others), steadiness, speed.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from run import PEERS, install

import compoundrl as crl
from compoundrl.portfolio import stage
from compoundrl.strategies.pool import member, sharpe, stakes
from compoundrl.strategies.pool.members import MEMBERS
from compoundrl.strategies.signals import agent as signal_agent
from compoundrl.strategies.signals import model, scores

HERE = Path(__file__).parent
EXCESS = ("futures", "ff_factors")
TEN = [
    *(("futures", 4), ("ff_factors", 3), ("etf_multi_asset", 3), ("etf_multi_asset", 1), ("etf_countries", 1)),
    *((name, 1) for name in ("ff_industry10", "ff_industry49_monthly", "ff_market", "stocks_uk", "crypto_coinmetrics")),
]
EIGHT = [
    *(("stocks_china", 1), ("stocks_china_monthly", 1), ("stocks_france", 1), ("factors_aqr", 3)),
    *(("crypto_perps_1h", 1), ("crypto_2021_daily", 1), ("fx_1h", 3), ("funds_india_equity", 1)),
]
RULES = {"Trend": "trend", "Momentum": "momentum", "Risk parity": "risk-parity"}


@cache
def table(name, folder="markets"):
    file = Path(sys.argv[1]) / folder / f"{name}.csv.gz"
    return pd.read_csv(file, index_col=0, parse_dates=not name.startswith("olps")).copy()  # in one block


def panel(name, folder="markets"):
    """In excess of Treasury bills, so that both interest rates are rightly 0."""
    prices = table(name, folder)
    if name in EXCESS or name.startswith("olps"):
        return prices
    return prices.div(table("ff_tbill").RF.reindex(prices.index, method="ffill"), axis=0)


def terms(prices, leverage=1):
    """The panels' faults are the same for every strategy, so the checks that would mend or refuse them are off."""
    chosen = {"fee_bps": 5, "cash_rate": 0, "borrow_rate": 0, "max_leverage": leverage, "short": leverage > 1}
    return chosen | {"trust": "all", "splits": "accept"} | ({"bars_per_year": 252} if prices.index.dtype == int else {})


def figures(run):
    return run["log_growth"] / run["years"], run["sharpe"], run["max_drawdown"]


def backtested(prices, weights):
    """Of `weights` by time, from the middle of the file on."""
    half = prices.index[len(prices) // 2 :]
    orders = weights.reindex(half).set_axis(weights.columns if weights.shape[1] > 1 else ["position"], axis=1)
    orders.iloc[0] = weights.loc[: half[0]].to_numpy()[-1]
    options = {name: value for name, value in terms(prices).items() if name not in ("max_leverage", "short")}
    return figures(crl.backtest(prices, orders.rename_axis("time").reset_index(), **options).summary)


def equal_weights(prices):
    """Set monthly, in the assets with a year of prices."""
    dated = prices.index.dtype != int
    months = prices.index.to_period("M") if dated else prices.index // 21
    year = round((len(prices) - 1) / (prices.index[-1] - prices.index[0]).days * 365.25) if dated else 252
    held = (prices.ffill(limit=10).notna() & (prices.notna().cumsum() > year))[~months.duplicated()]
    return held.div(held.sum(axis=1).clip(lower=1), axis=0)


def skfolio(prices, *arguments):
    """Its weights by time, and the seconds that it took from start to exit."""
    install("skfolio")
    with tempfile.TemporaryDirectory() as folder:
        prices.to_csv(file := Path(folder) / "prices.csv")
        seconds = timed([PEERS / "skfolio/bin/python", HERE / "real_markets_skfolio.py", file, *arguments])
        return pd.read_csv(file.with_name("weights.csv"), index_col=0, parse_dates=True), seconds


def timed(command):
    """Seconds on the clock, and on the processor."""
    start, before = time.perf_counter(), os.times()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])


def row(prices, leverage, peer=False, **options):
    chosen = terms(prices, leverage) | options
    found = {"Pool": figures(crl.study(prices, **chosen).summary["strategy"])}
    found["Equal"] = backtested(prices, equal_weights(prices))
    for name, rule in RULES.items() if peer else ():
        plain = chosen if rule == "trend" else terms(prices)
        found[name] = figures(crl.study(prices, agent=rule, whole_file=False, **plain).summary["strategy"])
    if peer:
        found["skfolio"] = backtested(prices, skfolio(prices, "yearly")[0]) if prices.shape[1] > 1 else found["Equal"]
    return found


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(*names):
    print_row(*names)
    print(f"|---{'|--:' * (len(names) - 1)}|")


def show(runs, **options):
    """Each cell is log growth a year, Sharpe ratio and worst drawdown."""
    rows = []
    for name, prices, leverage in runs:
        rows.append(found := row(prices, leverage, **options))
        if len(rows) == 1:
            print_header("Panel, leverage", *found)
        cells = (f"{growth:.3f}, {sharpe:.2f}, {fall:.0%}" for growth, sharpe, fall in found.values())
        print_row(f"{name}, {leverage}", *cells)
    above = np.array([[np.subtract(cell, found["Equal"]) for cell in found.values()] for found in rows]).T
    print_row("Sharpe ratio above equal: mean (worst)", *(f"{one.mean():+.3f} ({one.min():+.2f})" for one in above[1]))
    print_row("Growth no lower than equal", *(f"{(one >= 0).sum()} of {len(one)}" for one in above[0]))
    print()


def ten():
    show(((f"`{name}`", panel(name), leverage) for name, leverage in TEN), peer=True)


def eight():
    show((f"`{name}`", table(name), leverage) for name, leverage in EIGHT)


def signals():
    """The two panels with columns, as they come; and each without one of the signal model's estimates."""
    folder, china = Path(sys.argv[1]) / "markets", "stocks_china_monthly"
    columns = [f"{name}={folder / china}_{name}.csv.gz" for name in ("floatcap", "turnover", "st")]
    limits = {"short": True, "max_leverage": 12, "max_group": 4, "target_volatility": 0.2}
    carry = {"feature_file": f"carry={folder}/futures_carry.csv.gz", "instruments": folder / "futures_contracts.csv"}
    runs = {china: {"feature_file": columns, "fee_bps": 20}, "futures": limits | carry}
    variants = {
        "Default": nullcontext(),
        "No filter": patch.object(scores, "LARGEST_GAIN", 0),
        "Not at the members' aversion": patch.object(signal_agent, "_implied_aversion", lambda fit: 1.0),
        "Full Kelly": patch.object(model, "AVERSION", 1.0),
    }
    print_header("Growth, Sharpe ratio, drawdown, turnover, verdict", *runs)
    for name, change in variants.items():
        with change:
            found = [crl.study(folder / f"{file}.csv.gz", cash_rate=0, **given).summary for file, given in runs.items()]
        rows = ((*figures(run := one["strategy"]), run["turnover"] / run["years"], one["verdict"]) for one in found)
        print_row(name, *("{:.3f}, {:.2f}, {:.0%}, {:.0f}, {}".format(*row) for row in rows))


def changes():
    """By name: what takes one part out of the pool."""
    for name in ("equal", "constant", "risk-parity", "momentum", "exact", "forecast", "pairs"):
        yield f"Without `{name}`", patch.dict(MEMBERS, {name: MEMBERS[name]._replace(assets=range(0))})
    yield "With `trend`", patch.dict(MEMBERS, trend=MEMBERS["trend"]._replace(is_default=True))
    yield "No hurdle", patch.object(stakes, "HURDLE", 0)
    yield "No forgetting", patch.object(stakes, "FORGETTING", 1e-9)
    yield "No minimum stake", patch.object(stakes, "MINIMUM_STAKE", 0)
    yield "No doubt of a premium", patch.object(sharpe, "DOUBT", 1e-9)
    yield "No caution with leverage", patch.object(member, "CAUTION", 0)
    yield "No band", patch.object(stage, "orders_outside_band", lambda targets, *_: targets)


def ablation():
    """Means over the runs, each against the pool as it is."""
    runs = [(panel(name), leverage) for name, leverage in TEN] + [(table(name), leverage) for name, leverage in EIGHT]

    def measured():
        found = [crl.study(prices, folds=1, **terms(prices, limit)).summary["strategy"] for prices, limit in runs]
        return np.array([(one["sharpe"], one["turnover"] / one["years"]) for one in found]).T

    print_header("Change", "Sharpe ratio: the ten", "The eight", "Worst run", "Median turnover a year")
    sharpes, turnover = measured()
    print_row("None", "", "", "", f"{np.median(turnover):.1f}")
    for name, change in changes():
        with change:
            found, turnover = measured()
        gain = found - sharpes
        means = (f"{part.mean():+.3f}" for part in (gain[: len(TEN)], gain[len(TEN) :]))
        print_row(name, *means, f"{gain.min():+.2f}", f"{np.median(turnover):.1f}")


def unseen():
    def runs():
        yield "20 US shares", panel("us_stocks20_1d", "real"), 1
        yield "20 US shares", panel("us_stocks20_1d", "real"), 2
        yield "9 currencies, without carry", 1 / table("fx_h10_1d", "real"), 3
        yield (
            "2 crude oils",
            pd.concat(
                [panel(name, "real").iloc[:, 0].rename(name) for name in ("brent_1d", "wti_1d")], axis=1, sort=True
            )[:"2020-04-17"],
            1,
        )
        for name in ("djia_1d", "sp500_1d"):
            yield f"`{name}`", panel(name, "real")[["close"]], 1
        for name in ("olps_nyse_o", "olps_tse", "olps_sp500", "olps_msci"):
            yield f"`{name}`", panel(name, "real"), 1
        yield "`ff_industry10` to 1975, weekly", panel("ff_industry10")[:"1975"].resample("W").last().dropna(), 1
        yield "`ff_industry49_monthly` to 1972", panel("ff_industry49_monthly")[:"1972"].dropna(axis=1, how="all"), 1
        yield "`ff_factors` to 1975", panel("ff_factors")[:"1975"], 3
        yield "`futures` to 1996", panel("futures")[:"1996"].dropna(axis=1, how="all"), 4

    show(runs())


def steadiness():
    """Sums of absolute changes in the weights that `signal` gives, at leverage 1."""
    changes = "Five more bars", "Another seed", "Columns reversed"
    print_header("Panel", *changes, "Orders move by over 0.10 in five bars")
    for name in ("etf_multi_asset", "etf_countries", "stocks_uk", "crypto_coinmetrics", "futures", "ff_industry10"):
        prices = panel(name)

        def signal(prices, **options):
            return pd.Series(crl.study(prices, **terms(prices), **options).signal(prices).position)

        now, others = signal(prices), (signal(prices[:-5]), signal(prices, seed=1), signal(prices.iloc[:, ::-1]))
        judged = crl.study(prices, **terms(prices)).positions.iloc[:, 1:].ffill()
        moves = judged.diff(5).dropna().abs().sum(axis=1)
        sums = (f"{abs(other - now).sum():.3f}" for other in others)
        print_row(f"`{name}`", *sums, f"{(moves > 0.1).mean():.0%}")


def simulated_panel(assets, days=5000):
    rng = np.random.default_rng(0)
    returns = rng.normal(3e-4, 0.01, (days, 1)) * rng.uniform(0.5, 1.5, assets) + rng.normal(0, 0.015, (days, assets))
    return pd.DataFrame(100 * np.cumprod(1 + returns, axis=0), pd.bdate_range("2000", periods=days)).add_prefix("S")


def study_seconds(assets):
    with tempfile.TemporaryDirectory() as folder:
        simulated_panel(assets).rename_axis("date").to_parquet(file := Path(folder) / "prices.parquet")
        return timed([sys.executable, "-m", "compoundrl", "study", file, "--out", Path(folder) / "study"])


def speed():
    """From process start to exit, the report included."""
    print_header("Assets", "Seconds", "Processor seconds")
    for assets in (100, 300, 1000, 3000):
        print_row(f"{assets:,}", *(f"{seconds:.1f}" for seconds in study_seconds(assets)))


if __name__ == "__main__":
    for section in sys.argv[2:]:
        print(f"# {section}", flush=True)
        globals()[section]()
