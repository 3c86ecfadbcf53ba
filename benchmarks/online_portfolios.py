"""The online portfolio rules on the field's five data sets: as published, and with fees and real fills.

python benchmarks/online_portfolios.py FOLDER

FOLDER holds olps_nyse_o.csv.gz and so on: a column of row numbers, then each asset's cumulative price.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from compoundrl.agents.agent import agent_named
from compoundrl.core.kelly import kelly_weights
from compoundrl.core.settings import Settings
from compoundrl.data.reader import read_prices
from compoundrl.evaluation.backtest import backtest
from compoundrl.evaluation.baselines import buy_and_hold, uniform
from compoundrl.evaluation.compare import ranked
from compoundrl.evaluation.study import run_studies
from compoundrl.markets.history import History
from compoundrl.markets.venue import Venue

SETS = {"NYSE(O)": "nyse_o", "TSE": "tse", "SP500": "sp500", "MSCI": "msci", "DJIA": "djia"}
RULES = ("eg", "ons", "pamr")


def best_asset(prices, costs, first):
    """The run that buys and holds the asset which turns out best from bar `first` on."""
    path = Venue.of(prices, costs).path[first:]
    positions = np.full(prices.close[first:].shape, np.nan)
    positions[0] = np.eye(path.shape[1])[(path[-1] / path[0]).argmax()]
    return backtest(prices, positions, costs)


def as_published(prices):
    """Final wealth over the whole file, with no fees and fills at the close that was decided on."""
    settings = Settings(fee_bps=0, fill="same-close")
    history, live = History.of(prices, settings), np.ones(prices.close.shape, bool)
    seen = replace(history.observed(len(prices)), live=live)  # a study would wait for its features to warm up
    best = kelly_weights(prices.close[1:] / prices.close[:-1] - 1)
    positions = {
        "Buy and hold": buy_and_hold(Venue.of(prices, settings), live, 0),
        "Uniform": uniform(live, 0),
        "Best rebalanced": np.broadcast_to(best, live.shape),
    }
    for name in RULES:
        rule = agent_named(name)
        fit = rule.fit(history, settings, 0)
        positions[name] = rule.decide(fit, seen, 0, np.zeros(seen.assets), settings)
    runs = {name: backtest(prices, held, settings) for name, held in positions.items()}
    runs["Best asset"] = best_asset(prices, settings, 0)
    return {name: run.metrics["final_equity"] for name, run in runs.items()}


def as_traded(prices):
    """Final wealth over a study's out-of-sample span, with a 10 bp fee and fills at the next close."""
    names = ("exact", *RULES)
    studies = dict(
        zip(names, run_studies(prices, [Settings(agent=n, fee_bps=10) for n in names]), strict=True)
    )
    ours, comparison = studies["exact"], ranked(studies)
    runs = {name: study.strategy for name, study in studies.items()}
    runs |= {name: ours.baselines[name] for name in ("buy_and_hold", "uniform", "constant")}
    runs |= {"Best asset": best_asset(prices, ours.settings, ours.first_bar), "Best rebalanced": ours.ceiling}
    verdict = f"{comparison['best']}: {comparison['verdict']}, p {comparison['p_value']:.3f}"
    return {name: run.metrics["final_equity"] for name, run in runs.items()} | {"Comparison": verdict}


def main(folder):
    data = {name: read_prices(folder / f"olps_{stem}.csv.gz") for name, stem in SETS.items()}
    for measure in (as_published, as_traded):
        print(f"\n{measure.__doc__}\n")
        for index, (name, prices) in enumerate(data.items()):
            row = measure(prices)
            if not index:
                print("| Set |", " | ".join(row), "|\n" + "|---" * (len(row) + 1) + "|")
            cells = (cell if isinstance(cell, str) else f"{cell:.6g}" for cell in row.values())
            print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
