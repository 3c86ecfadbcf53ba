"""`crl.learn` beside rejax and Stable-Baselines3, on the same environments and networks, in CPU time on one core.

    python benchmarks/learn.py [race|ppo|dqn|tune ...]

rejax meets us on the compiled environment, and Stable-Baselines3 on the same one stepped in Python.

race      Seconds until PPO's policy, without exploration, grows at 90% of the optimum on the bets: the median of
          ten seeds. Judging is not timed. The peers get the logarithm as their reward, and scaled observations.
tune      The race for each library's grid of settings, on three other seeds. `TUNED` holds the winners.
ppo, dqn  Steps a second, with equal batches and equal gradient steps for each step.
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
GRID = {"rollout_steps": (16,), "passes": (1, 4, 10), "discount": (0.0,), "learning_rate": (0.01, 0.03)}
"""Rollouts of 64 steps, and a rate of 0.003, were slower for rejax with either 1 pass or 4."""
TUNED = {
    "ours": {"rollout_steps": 16, "passes": 1, "discount": 0.0, "learning_rate": 0.01},
    "rejax": {"rollout_steps": 16, "passes": 10, "discount": 0.0, "learning_rate": 0.01},
    "sb3": {"rollout_steps": 16, "passes": 1, "discount": 0.0, "learning_rate": 0.01},
}


def launched(library, module, *arguments):
    """The last line, as JSON, that one of these modules prints when the library's Python runs it."""
    python = sys.executable if library == "ours" else PEERS / library / "bin/python"
    # A peer finds our problems, and whatever it lacks to import them, after its own packages.
    launch = f"import runpy, sys; sys.path += {sys.path}; runpy.run_module({module!r}, run_name='__main__')"
    environment = os.environ | {"PYTHONPATH": str(HERE.parent / "src")}
    return json.loads(subprocess.check_output([python, "-c", launch, *arguments], env=environment).splitlines()[-1])


def measure(runner, work, options, seeds=range(10)):
    return launched(runner, f"learn_{runner}", work, json.dumps(options), json.dumps(list(seeds)))


def contests(work):
    """For each row: how we played, our figures, the peer and its figures."""
    for peer, ours in RIVALS.items():
        theirs = measure(peer, work, TUNED[peer] if work == "race" else {})
        yield "defaults", measure("ours", work, ours), peer, theirs
        if work == "race":
            yield "tuned", measure("ours", work, ours | TUNED["ours"]), peer, theirs


def use_one_core():
    """Keep this process, its threads and the processes that it starts on one core, where Linux allows it."""
    if hasattr(os, "sched_setaffinity"):
        core = {max(os.sched_getaffinity(0))}
        for thread in Path("/proc/self/task").iterdir():
            os.sched_setaffinity(int(thread.name), core)


def tune():
    for runner, values in product(TUNED, product(*GRID.values())):
        options = dict(zip(GRID, values, strict=True)) | ({"compiled": True} if runner == "ours" else {})
        print(runner, options, measure(runner, "race", options, range(100, 103)), flush=True)


if __name__ == "__main__":
    use_one_core()
    for work in sys.argv[1:] or ("race", "ppo", "dqn"):
        for row in tune() or () if work == "tune" else contests(work):
            print(work, *row, flush=True)
