"""Seconds to 90% of the best possible growth on a hidden trend, ours beside tuned PPO's.

    python benchmarks/time_to_optimum.py [SEED ...]

All learn from the same 100,000 bars and features on one core, and are judged by the expected growth of their
deterministic policy on 20,000 fresh bars. Times are CPU seconds of training alone, with compiling apart, and
the median over seeds. The peers are judged after each update (each fourth after the hundredth), and stop as
soon as they pass. Our fit cannot stop early, so it is timed on all the bars, and on the fewest that pass,
doubling from 2,000: that fit alone, and with the smaller ones that failed. A time of infinity means never.
"""

import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import jax
import numpy as np
from deep_speed import HERE, RUNNERS, measure, use_one_core
from threadpoolctl import threadpool_limits

from compoundrl.agents.exact import Exact
from compoundrl.agents.pool import climb  # noqa: F401 (so that importing it is not counted as compiling)
from compoundrl.markets.history import History
from compoundrl.markets.simulated import simulate
from compoundrl.settings.study import Settings

BARS, FRESH_BARS, GOAL, CAP_SECONDS = 100_000, 20_000, 0.9, 10
SIZES = (2_000, 4_000, 8_000, 16_000, 32_000, 64_000, BARS)
SETTINGS = Settings(seeds=1)
OURS, PEERS = ("all bars", "fewest bars", "fewest bars and the failed fits"), ("sb3", "rejax")


class Trend:
    """One seed's training bars, and the fresh ones that judge."""

    def __init__(self, seed):
        law = {"seed": seed, "strength": 0.2, "volatility": 0.01}
        self.seed, self.prices = seed, simulate("trend", BARS, **law).prices
        self.fresh = simulate("trend", FRESH_BARS, path=1, **law)
        self.history = History.of(self.prices, SETTINGS)
        self.seen = History.of(self.fresh.prices, SETTINGS).observed(FRESH_BARS)
        self.best = self.fresh.growth(self.fresh.best)

    def share(self, positions):
        return self.fresh.growth(positions) / self.best

    def write(self, folder):
        """The file that a peer learns from."""
        past, path = self.history.past(BARS), Path(folder) / "market.npz"
        scaler, returns = past.scaler(), past.returns[:, 0].astype(np.float32)
        features, fresh = (scaler(bars.features[:, 0]) for bars in (past, self.seen))
        np.savez(path, features=features, returns=returns, fresh=fresh)
        return path


def fitted(trend, bars):
    seconds = []
    for _ in range(2):
        began = time.process_time()
        fit = Exact().fit(trend.history.past(bars), SETTINGS, trend.seed)
        seconds.append(time.process_time() - began)
    share = trend.share(Exact().decide(fit, trend.seen, 0, np.zeros(1), SETTINGS, {}))
    return {"seconds": seconds[1], "compile": max(seconds[0] - seconds[1], 0), "share": share, "bars": bars}


def ours(trend):
    jax.clear_caches()
    whole, tries = fitted(trend, BARS), []
    jax.clear_caches()
    for bars in SIZES:
        tries.append(fitted(trend, bars))
        if tries[-1]["share"] >= GOAL:
            break
    fewest = tries[-1] | {"compile": sum(one["compile"] for one in tries)}
    search = fewest | {"seconds": sum(one["seconds"] for one in tries)}
    return dict(zip(OURS, (whole, fewest, search), strict=True))


def peer(name, trend, market):
    python, script = RUNNERS[name]
    command, best = [python, HERE / script, "optimum", market, str(trend.seed)], -math.inf
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as learner:
        for line in learner.stdout:
            found = json.loads(line)
            best = max(best, trend.share(found.pop("positions")))
            if best >= GOAL or found["seconds"] >= CAP_SECONDS:
                learner.communicate()
                return found | {"share": best}
            print(file=learner.stdin, flush=True)
    raise RuntimeError(f"{script} ended early.")


def contest(seeds=(0, 1, 2)):
    """Each learner's median seconds and compile seconds, and on how many seeds it missed the goal."""
    jax.config.update("jax_enable_compilation_cache", False)
    threadpool_limits(1, "blas")  # as in a study. BLAS counted the cores before this process was held to one
    runs = {name: [] for name in (*OURS, *PEERS)}
    for trend in map(Trend, seeds):
        with tempfile.TemporaryDirectory() as folder:
            market = trend.write(folder)
            found = ours(trend) | {name: peer(name, trend, market) for name in PEERS}
        for name, one in found.items():
            bars = f", {one['bars']:,} bars" if "bars" in one else ""
            print(
                f"seed {trend.seed}, {name}: {one['share']:.1%} in {one['seconds']:.2f} s{bars}",
                file=sys.stderr,
            )
            runs[name].append(one)
    return {
        name: {
            "seconds": median(one["seconds"] if one["share"] >= GOAL else math.inf for one in found),
            "compile": median(one["compile"] for one in found),
            "missed": sum(one["share"] < GOAL for one in found),
        }
        for name, found in runs.items()
    }


def default_pass(trend):
    """Seconds for one pass of default Stable-Baselines3 PPO over the bars, scaled up from a fifth of them."""
    with tempfile.TemporaryDirectory() as folder:
        return BARS / measure("sb3", "defaults", trend.write(folder))["rate"]


def main(seeds):
    use_one_core()
    found = contest(seeds)
    print(f"{'learner':<45}{'seconds':>9}{'compile s':>11}{'seeds missed':>14}")
    for name, one in found.items():
        label = f"compoundrl, {name}" if name in OURS else f"{name} PPO, for {CAP_SECONDS} s at most"
        print(f"{label:<45}{one['seconds']:>9.2f}{one['compile']:>11.1f}{one['missed']:>14}")
    print(f"One pass of default sb3 PPO, scaled up from a fifth: {default_pass(Trend(0)):.0f} s")


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]] or (0, 1, 2))
