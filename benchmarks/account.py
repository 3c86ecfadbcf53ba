"""The books in money and units beside vectorbt's and bt's: python benchmarks/account.py [speed|agreement]

Speed is CPU time from DataFrames of prices and target weights to an equity curve, with whole units, a fee and a
commission. Agreement is the largest gap between two equity curves, as a share of equity.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

PEERS = Path(__file__).parents[1] / ".peers"
SHAPES = {
    "1 asset by 1,000,000 minutes": (1_000_000, 1),
    "100 assets by 5,000 days": (5000, 100, 0.01, "D"),
    "100 assets by 5,000 minutes": (5000, 100),
}
COMMISSION = 1.0


def market(bars, assets, deviation=3e-4, frequency="min"):
    random, times = np.random.default_rng(0), pd.date_range("2020", periods=bars, freq=frequency)
    symbols = [f"A{asset}" for asset in range(assets)]
    prices = pd.DataFrame(100 * np.exp(random.normal(0, deviation, (bars, assets)).cumsum(axis=0)), times, symbols)
    return prices, pd.DataFrame(0.99 * random.random((bars, assets)) / assets, times, symbols)


def ours(prices, weights, equity, fee, lot=1):
    import compoundrl as crl

    return crl.backtest(
        prices, weights, equity=equity, lot=lot, commission=COMMISSION, fee_bps=1e4 * fee, fill="same-close"
    )


def vectorbt(prices, sizes, equity, fee, lot=1, kind="targetpercent"):
    from vectorbt import Portfolio

    terms = {"fees": fee, "fixed_fees": COMMISSION, "init_cash": equity, "size_granularity": lot or np.nan}
    shared = {"group_by": True, "cash_sharing": True, "call_seq": "auto"} if prices.shape[1] > 1 else {}
    return np.ravel(Portfolio.from_orders(prices, sizes, size_type=kind, freq="1min", **terms, **shared).value())


def bt(prices, sizes, equity, fee, lot=1, kind="targetpercent"):
    import bt

    def place(target):
        for symbol, units in sizes.loc[target.now].dropna().items():
            target.transact(units, symbol)
        return True

    steps = [place] if kind == "amount" else [bt.algos.WeighTarget(sizes), bt.algos.Rebalance()]
    terms = {"commissions": lambda units, price: COMMISSION + fee * abs(units) * price, "integer_positions": bool(lot)}
    run = bt.Backtest(bt.Strategy("", steps, list(prices)), prices, initial_capital=equity, **terms)
    run.run()
    return run.strategy.values.to_numpy()[1:]


def timed(name):
    found = {}
    for label, shape in SHAPES.items():
        terms, seconds = (*market(*shape), 1e8, 1e-6), []
        for _ in range(6):
            began = time.process_time()
            equity = ours(*terms).equity.to_numpy() if name == "compoundrl" else vectorbt(*terms) / 1e8
            seconds.append(time.process_time() - began)
        # The final equity shows that both did the same work.
        found[label] = {"seconds": min(seconds), "first_run_seconds": seconds[0], "final_equity": equity[-1]}
    return found


def curves(name, file):
    """The peer's equity for our orders in units, and for the same weights in whole units and in fractions."""
    (prices, weights), run = market(500, 5, 0.01, "D"), {"vectorbt": vectorbt, "bt": bt}[name]
    units = pd.DataFrame(np.load(file), prices.index, prices.columns)
    cases = {
        "orders": (units, 6e4, 5e-4, 1, "amount"),
        "whole": (weights, 6e4, 5e-4),
        "fractions": (weights, 6e4, 5e-4, 0),
    }
    return {case: run(prices, *terms).tolist() for case, terms in cases.items()}


def by_peer(name, *arguments):
    return json.loads(subprocess.check_output([PEERS / name / "bin/python", __file__, "--peer", name, *arguments]))


def speed():
    mine, theirs = timed("compoundrl"), by_peer("vectorbt")
    return {
        label: {
            "compoundrl": mine[label],
            "vectorbt": theirs[label],
            "ratio": theirs[label]["seconds"] / mine[label]["seconds"],
        }
        for label in SHAPES
    }


def agreement():
    prices, weights = market(500, 5, 0.01, "D")
    whole, fractions = (ours(prices, weights, 6e4, 5e-4, lot) for lot in (1, 0))

    def at_closes(run):
        """Ours is marked before each bar's fills, and theirs after."""
        costs = run.trades.groupby("time").cost.sum().reindex(prices.index, fill_value=0).to_numpy()
        return 6e4 * np.r_[1, run.equity.to_numpy()[:-1]] - costs

    mine, found = {"orders": at_closes(whole), "whole": at_closes(whole), "fractions": at_closes(fractions)}, {}
    units = whole.trades.pivot(index="time", columns="symbol", values="units").reindex(
        index=prices.index, columns=prices.columns
    )
    with tempfile.TemporaryDirectory() as folder:
        np.save(file := Path(folder, "units.npy"), units.to_numpy())
        for name in ("vectorbt", "bt"):
            found[name] = {case: abs(theirs / mine[case] - 1).max() for case, theirs in by_peer(name, file).items()}
    return found


if __name__ == "__main__":
    if sys.argv[1:2] == ["--peer"]:
        print(json.dumps(curves(*sys.argv[2:]) if sys.argv[3:] else timed(sys.argv[2])))
    else:
        parts = {"speed": speed, "agreement": agreement}
        print(json.dumps({name: parts[name]() for name in sys.argv[1:] or parts}, indent=2))
