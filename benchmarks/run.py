"""Our speed beside each peer's, on the same work and the same core, as one Markdown table.

    python benchmarks/run.py [tabular|environments|backtest|account|grid|portfolio|deep ...]

Each peer is installed in an environment of its own under .peers/, unless it is there. A ratio above 1 is in
our favour. Compiling is shown apart: it is what a first run takes on top, with an empty cache.
"""

import json
import math
import os
import shutil
import subprocess
import sys
import tempfile

import learn
from commands import show, show_header
from learn import HERE, PEERS

REQUIREMENTS = {
    "numba": "numba==0.68.1 numpy==2.4.6",
    "gym-trading": "gym-anytrading==2.0.0 gym-trading-env==0.3.5 gymnasium==1.4.0 numpy==2.4.6 pandas==3.1.2",
    "rejax": "rejax==0.1.3 gymnax==0.0.9 jax==0.10.2 flax==0.12.8 distrax==0.1.9 numpy==2.4.6",
    "sb3": "stable-baselines3==2.9.2 torch==2.13.0 gymnasium==1.4.0 numpy==2.4.6",
    "bt": "bt==1.4.1 pandas==3.1.2",
    "cvxportfolio": "cvxportfolio==1.5.1 cvxpy==1.10.0 lightgbm==4.7.0 pandas==3.1.2 pyarrow==27.0.0",
    "skfolio": "skfolio==1.12.2 scikit-learn==1.9.1 numpy==2.4.6 pandas==3.1.2",
    "vectorbt": "vectorbt==1.2.2 numba==0.68.1 numpy==2.4.6 pandas==3.1.2 plotly==7.3.0",
}
NAMES = {"sb3": "Stable-Baselines3", "rejax": "rejax"}


def install(peer):
    folder = PEERS / peer
    if folder.exists():
        return
    print(f"Installing {peer}", file=sys.stderr)
    try:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        command = [folder / "bin/python", "-m", "pip", "install", "--quiet", *REQUIREMENTS[peer].split()]
        subprocess.run(command, stdout=sys.stderr, check=True)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)  # so that the next run does not take it for installed
        raise


def printed_by(script, *arguments):
    return json.loads(subprocess.check_output([sys.executable, HERE / script, *arguments]))


def compile_cells(seconds):
    return ["" if one is None else f"{one:.1f}" for one in seconds]


def rates(work, ours, peer, theirs, compiling=(None, None)):
    mine, its = (f"{rate / 1e6:.1f}M" if rate >= 1e6 else f"{rate / 1e3:.1f}k" for rate in (ours, theirs))
    return work, mine, peer, its, f"{ours / theirs:.1f}×", *compile_cells(compiling)


def times(work, ours, peer, theirs, compiling):
    mine, its = (f"{one:.3f} s" if math.isfinite(one) else "not reached" for one in (ours, theirs))
    ratio = f"{theirs / ours:.1f}×" if math.isfinite(ours + theirs) else ""
    return work, mine, peer, its, ratio, *compile_cells(compiling)


def tabular():
    found = printed_by("tabular.py")
    for shape, ours in found["compoundrl"].items():
        theirs = found["numba"][shape]
        mine, its = ours["steps_per_second"], theirs["steps_per_second"]
        compiling = ours["compile_seconds"], theirs["compile_seconds"]
        yield rates(f"Q-learning steps/s, {shape}", mine, "a numba loop", its, compiling)


def environments():
    found = printed_by("environments.py")["steps_per_second"]
    ours = found.pop("compoundrl")
    for kind, label in (("one", "one environment"), ("vector", "64 as a vector")):
        for peer, theirs in found.items():
            yield rates(f"Gymnasium steps/s, {label}", ours[kind], peer, theirs[kind])


def backtest():
    found = printed_by("backtest.py")
    both = found["compoundrl"], found["vectorbt"]
    mine, its = (one["bars_per_second"] for one in both)
    compiling = [one["first_run_seconds"] - 1e6 / one["bars_per_second"] for one in both]
    yield rates("Backtest bars/s", mine, "vectorbt", its, compiling)


def account():
    for shape, found in printed_by("account.py")["speed"].items():
        both = found["compoundrl"], found["vectorbt"]
        compiling = [one["first_run_seconds"] - one["seconds"] for one in both]
        yield times(f"Backtest in whole units, {shape}", both[0]["seconds"], "vectorbt", both[1]["seconds"], compiling)


def deep():
    for work in (*learn.DISCOUNTS, "ppo", "dqn"):
        for ours, peer, theirs in learn.contests(work):
            where = "compiled" if learn.RIVALS[peer]["compiled"] else "Gymnasium"
            compiling = ours["compile"], theirs["compile"]
            if work in learn.DISCOUNTS:
                label = f"PPO to 90% on {work}, {where}, defaults (missed on {ours['missed']} of 9 seeds)"
                name = f"{NAMES[peer]}, tuned (missed on {theirs['missed']})"
                yield times(label, ours["seconds"], name, theirs["seconds"], compiling)
            else:
                name = NAMES[peer] + ", sampler mended" * ((work, peer) == ("dqn", "rejax"))
                yield rates(f"{work.upper()} steps/s, {where}", ours["rate"], name, theirs["rate"], compiling)


def grid():
    for market, found in printed_by("grid.py", "speed")["speed"].items():
        both = found["compoundrl"], found["vectorbt"]
        compiling = [one["first_seconds"] - one["seconds"] for one in both]
        work = f"1,000 moving averages on {market}; ours with the corrections"
        yield times(work, both[0]["seconds"], "vectorbt", both[1]["seconds"], compiling)


def portfolio():
    from real_markets import simulated_panel, skfolio, study_seconds

    peer = "skfolio's monthly hierarchical risk parity"
    theirs = skfolio(simulated_panel(100), "monthly")[1][0]
    yield times("A study of 100 assets by 5,000 days, start to exit", study_seconds(100)[0], peer, theirs, (None, None))


SECTIONS = {
    "tabular": (tabular, ["numba"]),
    "environments": (environments, ["gym-trading"]),
    "backtest": (backtest, ["vectorbt"]),
    "account": (account, ["vectorbt", "bt"]),
    "grid": (grid, ["vectorbt"]),
    "portfolio": (portfolio, ["skfolio"]),
    "deep": (deep, ["rejax", "sb3"]),
}


def main(names):
    if not set(names) <= set(SECTIONS):
        sys.exit(__doc__)
    for name in names:
        for peer in SECTIONS[name][1]:
            install(peer)
    learn.use_one_core()
    rows = []
    try:
        for name in names:
            print(f"Measuring {name}", file=sys.stderr)
            with tempfile.TemporaryDirectory() as cache:
                os.environ.update(XDG_CACHE_HOME=cache, NUMBA_CACHE_DIR=cache)
                rows.extend(SECTIONS[name][0]())
    finally:  # a section that fails does not lose the figures before it
        show_header("Work", "Ours", "Peer", "Peer's figure", "Ratio", "Our compile, s", "Peer's compile, s")
        for row in rows:
            show(*row)


if __name__ == "__main__":
    main(sys.argv[1:] or list(SECTIONS))
