"""What the runners of learn.py share: the work, the judge and the clock. It imports only what every peer has."""

import json
import math
import sys
import time

import numpy as np

from compoundrl.gym import Bets

GOAL, MOST_STEPS = 0.9, 500_000
WIDTHS = (32, 32)
"""For the race: compoundrl's default. The rates are measured at 64×64, the peers' default."""
OFFERS = np.stack(Bets().first(np.meshgrid(*[(np.arange(20) + 0.5) / 20] * 2)), -1).reshape(-1, 2).astype(np.float32)


def growth(bets):
    chance, odds = OFFERS.T
    return np.mean(chance * np.log1p(np.ravel(bets) * odds) + (1 - chance) * np.log1p(-np.ravel(bets)))


BEST = growth(Bets().optimum().policy(OFFERS))


class Race:
    """A clock for CPU time that stands still while a policy is judged."""

    def __init__(self):
        self.seconds, self.steps, self.passed, self._since = 0.0, 0, False, time.process_time()

    def is_over(self, steps, bets):
        """From functions that give the steps so far, and the policy's stakes on `OFFERS` without exploration."""
        self.seconds += time.process_time() - self._since
        self.steps, self.passed = int(steps()), growth(bets()) >= GOAL * BEST
        self._since = time.process_time()
        return self.passed or self.steps >= MOST_STEPS


def race(run, seeds):
    """The medians over `seeds` of `run`, which takes a seed and gives a `Race`. A first run pays for compiling."""
    first, *races = (run(seed) for seed in (seeds[0], *seeds))
    return {
        "seconds": float(np.median([one.seconds if one.passed else math.inf for one in races])),
        "steps": float(np.median([one.steps for one in races])),
        "compile": max(first.seconds - races[0].seconds, 0),
        "missed": sum(not one.passed for one in races),
    }


def rate(train, steps):
    """The best of two runs of `train`, and how much longer a first took."""
    seconds = []
    for _ in range(3):
        began = time.process_time()
        train()
        seconds.append(time.process_time() - began)
    return {"rate": steps / min(seconds), "compile": seconds[0] - min(seconds)}


def serve(speed, racer):
    """Do the work that the command line names, and print its figures."""
    work, options, seeds = sys.argv[1], *map(json.loads, sys.argv[2:])
    print(json.dumps(race(racer(**options), seeds) if work == "race" else speed(work, **options)))
