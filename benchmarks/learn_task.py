"""What the runners of learn.py share: the work, the judges and the clock. It imports only what every peer has."""

import json
import math
import sys
import time

import numpy as np

from compoundrl.gym import Bets, CappedCoin, Fishery

GOAL, MOST_STEPS = 0.9, 150_000
WIDTHS = (32, 32)
"""For the race: compoundrl's default. The rates are measured at 64×64, the peers' default."""
PROBLEMS = {"Bets": Bets(), "CappedCoin": CappedCoin(), "Fishery": Fishery()}
OFFERS = np.stack(Bets().first(np.meshgrid(*[(np.arange(20) + 0.5) / 20] * 2)), -1).reshape(-1, 2).astype(np.float32)


def on_bets(act):
    chance, odds = OFFERS.T
    bets = np.ravel(act(OFFERS, None))
    return np.mean(chance * np.log1p(bets * odds) + (1 - chance) * np.log1p(-bets)) / 0.05151


def on_coin(act):
    """By backward induction, from the stakes at every wealth and every tenth flip."""
    coin = CappedCoin()
    flips, wealth = (table.reshape(-1, 1) for table in np.meshgrid(range(5, 300, 10), range(251), indexing="ij"))
    state, wealth = (wealth.clip(1), coin.horizon - flips), np.arange(251).clip(1)
    actions = act(np.hstack(coin.observe(state), dtype=np.float32), coin.action_mask(state))
    stakes, values = np.minimum(np.reshape(actions, (30, -1)) * wealth // 20, coin.cap - wealth), np.log(wealth / 25)
    for stake in stakes.repeat(10, axis=0)[::-1]:
        values = coin.chance * values[wealth + stake] + (1 - coin.chance) * values[wealth - stake]
    return values[25] / coin.horizon / 0.007496


def on_fishery(act):
    """On the same hundred episodes each time."""
    stocks, stock, total = np.linspace(0.01, 1, 199, dtype=np.float32), np.full(100, 0.5), 0
    catches = np.ravel(act(stocks[:, None], None))
    for uniforms in np.random.default_rng(0).random((200, 2, 100)):
        (stock,), returns, _ = Fishery().move((stock,), np.interp(stock, stocks, catches), uniforms, np)
        total += np.log1p(returns).mean()
    return total / 200 / 0.1154


JUDGES = {"Bets": on_bets, "CappedCoin": on_coin, "Fishery": on_fishery}
"""The share of the optimal growth, from a function that gives the actions for observations and any masks."""


class Race:
    """CPU time until the goal is reached and then kept for twice the steps, since a policy may merely pass through it.

    The clock stands still while a policy is judged, which is whenever the steps have grown by 15%.
    """

    def __init__(self, problem):
        self.problem, self.passed = problem, False
        self.seconds = self.steps = self._clock = self._judged = 0
        self.touched, self._since = math.inf, time.process_time()

    def is_over(self, steps, act):
        """From a function that gives the steps so far, and the policy without exploration."""
        self._clock += time.process_time() - self._since
        if (done := int(steps())) >= min(1.15 * self._judged, MOST_STEPS):
            if not self.passed:
                self.seconds, self.steps = self._clock, done
            self._judged, self.passed = done, JUDGES[self.problem](act) >= GOAL
            self.touched = min(self.touched, self._clock if self.passed else math.inf)
        self._since = time.process_time()
        return (self.passed and self._judged >= 2 * self.steps) or self._judged >= MOST_STEPS


def race(run, seeds):
    """The medians over `seeds` of `run`, which takes a seed and gives a `Race`. A first run pays for compiling."""
    first, *races = (run(seed) for seed in (seeds[0], *seeds))
    return {
        "seconds": float(np.median([one.seconds if one.passed else math.inf for one in races])),
        "touched": float(np.median([one.touched for one in races])),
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
    """Do the work that the command line names, once for each set of options, and print the figures."""
    work, grid, seeds = sys.argv[1], *map(json.loads, sys.argv[2:])
    print(json.dumps([race(racer(work, **one), seeds) if work in PROBLEMS else speed(work, **one) for one in grid]))
