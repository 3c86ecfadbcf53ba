"""How often `evaluate(episodes=100)` holds the true growth, where losses are rare.

python benchmarks/evaluate_coverage.py
"""

import math

import gymnasium
import numpy as np

import compoundrl as crl

SAMPLES, STEPS = 100, 200
CASES = {
    "A loss of 99% once in 20,000 steps": (0.0002, 0.002, 1 / 20_000, 0.99),
    "A loss of 99.9% once in 8,000": (0.0005, 0.002, 1 / 8000, 0.999),
    "A loss of 90% once in 5,000": (0.0004, 0.01, 1 / 5000, 0.9),
    "A loss of 60% once in 500": (0.002, 0.0, 1 / 500, 0.6),
    "A gain of 100% once in 5,000": (0.0, 0.002, 1 / 5000, -1.0),
    "None: Kelly's bet on a 60% coin": (0.04, 0.196, 0.0, 0.0),
    "None: 0.5% a step, ±5%": (0.005, 0.05, 0.0, 0.0),
}


class Rare(gymnasium.Env):
    """A step earns `mean` ± `swing`, or with some `chance` has a `loss`."""

    observation_space = action_space = gymnasium.spaces.Discrete(1)

    def __init__(self, mean, swing, chance, loss):
        self.outcomes = np.array([mean + swing, mean - swing, -loss])
        self.chances = np.array([(1 - chance) / 2, (1 - chance) / 2, chance])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.coming = self.np_random.choice(self.outcomes, STEPS, p=self.chances).tolist()
        return 0, {}

    def step(self, action):
        return 0, self.coming.pop(), False, not self.coming, {}


for name, case in CASES.items():
    env = Rare(*case)
    logs = np.log1p(env.outcomes)
    truth = env.chances @ logs
    plain = 2 * 1.645 * math.sqrt(env.chances @ (logs - truth) ** 2 / (100 * STEPS))
    found = [crl.evaluate(env, lambda state: 0, episodes=100, seed=seed).growth for seed in range(SAMPLES)]
    low, high = np.transpose([(one.low, one.high) for one in found])
    print(
        f"{name:36} growth {truth:9.6f}  held {np.mean((low <= truth) & (truth <= high)):4.0%}  "
        f"wholly above 0 {np.mean(low > 0):4.0%}  width over the normal's {np.mean(high - low) / plain:.2f}",
        flush=True,
    )
