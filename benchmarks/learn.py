"""`crl.learn` beside rejax and Stable-Baselines3, on the same environments and networks, in CPU time on one core.

    python benchmarks/learn.py [Bets|CappedCoin|Fishery|ppo|dqn|tune ...]

rejax meets us on the compiled environment, and Stable-Baselines3 on the same one stepped in Python.

a problem  Seconds until PPO's policy, without exploration, grows at 90% of the optimum and stays there: the median of
           nine seeds. Judging is not timed. We run with our defaults. The peers are tuned for each problem, and get
           the logarithm as their reward, and scaled observations.
tune       That race for each peer's grid of settings, on three other seeds. `TUNED` holds the best of the parts
           that have been run: for Stable-Baselines3 on the coin, the first six, which all miss.
ppo, dqn   Steps a second, with equal batches and equal gradient steps for each step.
"""

import json
import os
import subprocess
import sys
from itertools import product
from pathlib import Path

HERE = Path(__file__).parent
PEERS = HERE.parent / ".peers"
RIVALS = {"rejax": {"compiled": True}, "sb3": {"compiled": False}}
"""Each peer, and how we meet it."""
DISCOUNTS = {"Bets": 0.0, "CappedCoin": 0.0, "Fishery": 0.9}
GRID = {"passes": (1, 4, 10), "learning_rate": (0.003, 0.01), "activation": ("relu", "elu")}
"""All with rollouts of 16 steps. On the bets, 64 steps were slower, and so was a rate of 0.03."""
TUNED = {
    "rejax": {"Bets": (4, 0.01, "relu"), "CappedCoin": (1, 0.01, "relu"), "Fishery": (1, 0.01, "relu")},
    "sb3": {"Bets": (4, 0.01, "elu"), "CappedCoin": (1, 0.01, "relu"), "Fishery": (1, 0.01, "relu")},
}


def launched(library, module, *arguments):
    """The last line, as JSON, that one of these modules prints when the library's Python runs it."""
    python = sys.executable if library == "ours" else PEERS / library / "bin/python"
    # A peer finds our problems, and whatever it lacks to import them, after its own packages.
    launch = f"import runpy, sys; sys.path += {sys.path}; runpy.run_module({module!r}, run_name='__main__')"
    environment = os.environ | {"PYTHONPATH": str(HERE.parent / "src")}
    return json.loads(subprocess.check_output([python, "-c", launch, *arguments], env=environment).splitlines()[-1])


def measure(runner, work, grid, seeds=range(9)):
    return launched(runner, f"learn_{runner}", work, json.dumps(grid), json.dumps(list(seeds)))


def settings(problem, values):
    return dict(zip(GRID, values, strict=True)) | {"rollout_steps": 16, "discount": DISCOUNTS[problem]}


def contests(work):
    """For each row: our figures, the peer and its figures."""
    for peer, ours in RIVALS.items():
        theirs = settings(work, TUNED[peer][work]) if work in DISCOUNTS else {}
        yield measure("ours", work, [ours])[0], peer, measure(peer, work, [theirs])[0]


def use_one_core():
    """Keep this process, its threads and the processes that it starts on one core, where Linux allows it."""
    if hasattr(os, "sched_setaffinity"):
        core = {max(os.sched_getaffinity(0))}
        for thread in Path("/proc/self/task").iterdir():
            os.sched_setaffinity(int(thread.name), core)


def tune():
    for peer, problem in product(TUNED, DISCOUNTS):
        grid = [settings(problem, values) for values in product(*GRID.values())]
        yield from (
            (peer, problem, *row) for row in zip(grid, measure(peer, problem, grid, range(100, 103)), strict=True)
        )


if __name__ == "__main__":
    use_one_core()
    for work in sys.argv[1:] or (*DISCOUNTS, "ppo", "dqn"):
        for row in tune() if work == "tune" else contests(work):
            print(work, *row, flush=True)
