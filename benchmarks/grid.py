"""A grid of moving-average rules on 5,000 bars: python benchmarks/grid.py [speed|memory|screen|cluster ...]

speed   1,000 variants with their corrections, beside vectorbt's bare backtests, both warm. On noise, and
        on a trend so strong that most variants are edges, and must pass the stress tests
memory  the command's peak memory for 10,000 variants, with --out
screen  the command's time for 500 daily symbols, each alone
cluster the default agent's screen and its study of 200 symbols: on one core, on all, and on a local Dask cluster
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

BARS, WINDOWS = 5000, range(2, 1002)
PEER = Path(__file__).parents[1] / ".peers/vectorbt/bin/python"


def closes(symbols=1, bars=BARS):
    returns = np.random.default_rng(0).normal(2e-4, 0.01, (bars, symbols))
    time = pd.bdate_range("1980", periods=bars, name="date")
    return pd.DataFrame(100 * np.exp(returns.cumsum(axis=0)), time, [f"S{place}" for place in range(symbols)])


def trending():
    signs = np.where(np.random.default_rng(1).random(BARS) < 0.004, -1, 1).cumprod()
    return closes().S0 * np.exp(0.003 * signs.cumsum())


MARKETS = {"noise": lambda: closes().S0, "trend": trending}


def ours(close):
    import compoundrl as crl

    def run():
        agents = f"sma:window={WINDOWS[0]}..{WINDOWS[-1]}"
        ranking = crl.compare(close.to_frame("close"), agents, fee_bps=5, fill="same-close").summary["ranking"]
        return {one["parameters"]["window"]: one["strategy"]["final_equity"] for one in ranking}

    return run


def peer(close):
    import vectorbt as vbt

    def run():
        above = close.to_numpy()[:, None] > vbt.MA.run(close, list(WINDOWS)).ma.to_numpy()
        prices, above = close[WINDOWS[-1] - 1 :], above[WINDOWS[-1] - 1 :]  # all are judged after the longest warm-up
        portfolio = vbt.Portfolio.from_signals(prices, above, ~above, fees=5e-4, init_cash=1e9, freq="1D")
        return dict(zip(WINDOWS, 1 + portfolio.total_return(), strict=True))

    return run


def measure(prepare, market):
    run, cpu, wall = prepare(MARKETS[market]()), [], []
    for _ in range(5):
        began = time.process_time(), time.perf_counter()
        equity = run()
        cpu.append(time.process_time() - began[0])
        wall.append(time.perf_counter() - began[1])
    return {"cpu_seconds": min(cpu), "seconds": min(wall), "first_seconds": wall[0], "equity_at_200": equity[200]}


def speed():
    found = {}
    for market, theirs in json.loads(subprocess.check_output([PEER, __file__, "--peer"])).items():
        mine = measure(ours, market)
        assert abs(mine["equity_at_200"] / theirs["equity_at_200"] - 1) < 1e-3, "the two did not do the same work"
        ratios = {f"ratio_{key}": theirs[key] / mine[key] for key in ("cpu_seconds", "seconds")}
        found[market] = {"compoundrl": mine, "vectorbt": theirs, **ratios}
    return found


def command(prices, *options, name="compare"):
    with tempfile.TemporaryDirectory() as folder:
        prices.to_csv(file := Path(folder, "prices.csv"), float_format="%.4f")
        words = [sys.executable, "-m", "compoundrl", name, file, *options, "--out", Path(folder, "out")]
        began, process = time.perf_counter(), subprocess.Popen(words, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    cpu = usage.ru_utime + usage.ru_stime
    return {"seconds": time.perf_counter() - began, "cpu_seconds": cpu, "largest_process_mb": usage.ru_maxrss / 1024}


def memory():
    return command(closes(), "--agents", "sma:window=2..2501:short=false,true:kelly_fraction=0.5,1")


def screen():
    prices = closes(500)
    return {"sma": command(prices, "--each", "--agents", "sma"), "default agent": command(prices, "--each")}


def cluster():
    from distributed import LocalCluster

    prices, found = closes(200), {}
    with LocalCluster(n_workers=os.cpu_count(), threads_per_worker=1, dashboard_address=None) as local:
        ways = {"one core": ["--workers", "1"], "all cores": [], "cluster": ["--cluster", local.scheduler_address]}
        for way, options in ways.items():
            found[way] = {
                "screen": command(prices, "--each", *options)["seconds"],
                "study": command(prices, *options, name="study")["seconds"],
            }
    return found


if __name__ == "__main__":
    if sys.argv[1:] == ["--peer"]:
        print(json.dumps({market: measure(peer, market) for market in MARKETS}))
    else:
        sections = {"speed": speed, "memory": memory, "screen": screen, "cluster": cluster}
        print(json.dumps({name: sections[name]() for name in sys.argv[1:] or sections}, indent=2))
