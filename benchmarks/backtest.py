"""A backtest of a million target weights with its equity curve, beside vectorbt: python benchmarks/backtest.py"""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

BARS = 1_000_000
PEER = Path(__file__).parents[1] / ".peers/vectorbt/bin/python"


def ours(prices, weights):
    import compoundrl as crl

    return lambda: crl.backtest(prices, weights, fee_bps=0.1, fill="same-close").equity


def peer(prices, weights):
    from vectorbt import Portfolio

    options = {"size_type": "targetpercent", "fees": 1e-5, "init_cash": 1e12, "freq": "1min"}
    return lambda: Portfolio.from_orders(prices.close, weights, **options).value() / 1e12


def measure(prepare):
    random, times = np.random.default_rng(0), pd.date_range("2020", periods=BARS, freq="min")
    prices = pd.DataFrame({"close": 100 * np.exp(random.normal(0, 3e-4, BARS).cumsum())}, times)
    run, seconds = prepare(prices, pd.Series(0.99 * random.random(BARS), times)), []
    for _ in range(8):
        began = time.process_time()
        equity = run()
        seconds.append(time.process_time() - began)
    # The final equity shows that both did the same work.
    return {
        "bars_per_second": BARS / min(seconds),
        "first_run_seconds": seconds[0],
        "final_equity": equity.iloc[-1],
    }


if __name__ == "__main__":
    if sys.argv[1:] == ["--peer"]:
        print(json.dumps(measure(peer)))
    else:
        theirs, mine = json.loads(subprocess.check_output([PEER, __file__, "--peer"])), measure(ours)
        ratio = mine["bars_per_second"] / theirs["bars_per_second"]
        print(json.dumps({"compoundrl": mine, "vectorbt": theirs, "ratio": ratio}, indent=2))
