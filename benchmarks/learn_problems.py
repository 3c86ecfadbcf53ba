"""The share of the optimal growth that `crl.learn` reaches with its defaults, on ten seeds, and CartPole's score.

python benchmarks/learn_problems.py [AGENT]
"""

import sys

import numpy as np
from learn_task import on_bets, on_coin, on_fishery

import compoundrl as crl
from compoundrl.gym import Bets, CappedCoin, Fishery


def on_cart_pole(act):
    return crl.evaluate("CartPole-v1", act, episodes=10).episode_return


WORK = {
    "Bets": (Bets(), "compound", on_bets, 10),
    "Bets, simple objective": (Bets(), "simple", on_bets, 10),
    "Capped coin": (CappedCoin(), "compound", on_coin, 10),
    "Fishery": (Fishery(), "compound", on_fishery, 10),
    "CartPole": ("CartPole-v1", "simple", on_cart_pole, 3),
}
agent = sys.argv[1] if sys.argv[1:] else "ppo"
for name, (env, objective, score, seeds) in WORK.items():
    if agent != "dqn" or name in ("Capped coin", "CartPole"):
        scores = [score(run.act) for run in crl.learn(env, agent, objective=objective, seed=1, seeds=seeds).seeds]
        print(f"{name:<24}mean {np.mean(scores):8.3f}  worst {min(scores):8.3f}  best {max(scores):8.3f}", flush=True)
