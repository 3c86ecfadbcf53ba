"""Steps a second of PPO, DQN and LSTM PPO, ours beside rejax's, Stable-Baselines3's and sb3-contrib's.

    python benchmarks/deep_speed.py [ppo|dqn|lstm ...]

Each runs in a process of its own on one core, on the same market: 100,000 bars, 16 features, 3 positions.
Networks are 64×64 with ReLU; in the LSTM the first 64 are the memory. The peers live in .peers/rejax
(rejax==0.1.3 gymnax==0.0.9) and .peers/sb3 (stable-baselines3 sb3-contrib torch==2.13.0).
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
PEERS = HERE.parent / ".peers"
RUNNERS = {
    "compoundrl": (sys.executable, "deep_ours.py"),
    "rejax": (PEERS / "rejax/bin/python", "deep_rejax.py"),
    "sb3": (PEERS / "sb3/bin/python", "deep_sb3.py"),
}
WORK = {"ppo": ("rejax", "sb3"), "dqn": ("rejax", "sb3"), "lstm": ("sb3",)}


def write_market(path):
    random = np.random.default_rng(0)
    features = random.standard_normal((100_000, 16), np.float32)
    returns = 0.01 * (0.1 * features[:, 0] + random.standard_normal(100_000, np.float32))
    np.savez(path, features=features, returns=returns)


def measure(runner, work, market):
    python, script = RUNNERS[runner]
    printed = subprocess.run([python, HERE / script, work, market], stdout=subprocess.PIPE, check=True).stdout
    return json.loads(printed.splitlines()[-1])


def use_one_core():
    """Keep this process, its threads and the processes that it starts on one core, where Linux allows it."""
    if hasattr(os, "sched_setaffinity"):
        core = {max(os.sched_getaffinity(0))}
        for thread in Path("/proc/self/task").iterdir():
            os.sched_setaffinity(int(thread.name), core)


def main(works):
    use_one_core()
    print(f"{'work':<6}{'library':<12}{'steps/s':>10}{'compile s':>11}{'ours / it':>11}")
    with tempfile.TemporaryDirectory() as folder:
        market = Path(folder) / "market.npz"
        write_market(market)
        for work in works:
            found = {runner: measure(runner, work, market) for runner in ("compoundrl", *WORK[work])}
            for runner, one in found.items():
                ratio = found["compoundrl"]["rate"] / one["rate"]
                print(f"{work:<6}{runner:<12}{one['rate']:>10,.0f}{one['compile']:>11.1f}{ratio:>11.1f}")


if __name__ == "__main__":
    main(sys.argv[1:] or WORK)
