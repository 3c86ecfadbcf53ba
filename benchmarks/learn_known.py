"""The share of the optimal growth that each library's PPO reaches in 500,000 steps, on problems with known answers.

    python benchmarks/learn_known.py FILE [--libraries ours sb3 rejax] [--seeds 5] [--problems NAME ...]

FILE is a Python file with `PROBLEMS`, a list of Gymnasium classes whose reward is a rate of return, and
`true_growth(env, policy, episodes)`. Each class has `optimal(observation)`, and `memoryless` if it needs memory.

The peers are paid log(1 + R), with log(10⁻⁶) for ruin. They get scaled observations, rewards and actions, 20 stacked
observations where memory is needed, and `PEERS`' batches. All else is their default.
"""

import argparse
import json
import runpy
import warnings

import gymnasium
import numpy as np
from learn import launched

STEPS, EPISODE_STEPS = 500_000, 10_000
PEERS = {"environments": 32, "rollout_steps": 128, "passes": 4, "minibatches": 8}


class ForPeers(gymnasium.Wrapper):
    """Actions span −1 to 1, and the reward is the logarithm."""

    def __init__(self, make):
        env = make()
        super().__init__(gymnasium.wrappers.FrameStackObservation(env, 20) if hasattr(env, "memoryless") else env)
        self.low, self.high = env.action_space.low, env.action_space.high
        self.action_space = gymnasium.spaces.Box(-1, 1, self.low.shape)

    def unscaled(self, action):
        return self.low + (self.high - self.low) * (action + 1) / 2

    def step(self, action):
        observation, gain, *rest = self.env.step(self.unscaled(action))
        return observation, np.log(max(1 + gain, 1e-6)), *rest


def ours(make, seed):
    """What to judge on, and a function that gives a policy for one episode."""
    import compoundrl as crl

    return make(), crl.learn(make, steps=STEPS, seed=seed, memory=hasattr(make(), "memoryless")).episode


def peer(library, make, seed):
    env = ForPeers(make)
    policy = __import__(f"learn_{library}").trained(lambda: ForPeers(make), STEPS, seed, **PEERS)
    return env.env, lambda: lambda observation: env.unscaled(policy(observation))


def shares(file, library, name, seeds):
    """Each seed's, against the optimal policy on the same episodes."""
    problems = runpy.run_path(file)
    make = next(one for one in problems["PROBLEMS"] if one.__name__ == name)

    def growth(env, fresh):
        episodes = range(10**6, 10**6 + EPISODE_STEPS // make.horizon)
        return np.mean([problems["true_growth"](env, fresh(), 1, episode) for episode in episodes])

    best = growth(env := make(), lambda: env.optimal)
    learned = (ours(make, seed) if library == "ours" else peer(library, make, seed) for seed in range(seeds))
    return [growth(*one) / best for one in learned]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--libraries", nargs="+", default=["ours", "sb3", "rejax"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--problems", nargs="+")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.inside:
        warnings.simplefilter("ignore")
        print(json.dumps(shares(given.file, given.libraries[0], given.problems[0], given.seeds)))
        return
    for name in given.problems or [one.__name__ for one in runpy.run_path(given.file)["PROBLEMS"]]:
        for library in given.libraries:
            arguments = given.file, "--libraries", library, "--problems", name, "--seeds", str(given.seeds), "--inside"
            found = np.array(launched(library, "learn_known", *arguments))
            print(f"{name:<18}{library:<7}worst {found.min():7.1%}   all", *(100 * found).round(1), flush=True)


if __name__ == "__main__":
    main()
