"""The share of the optimal growth that `crl.learn` reaches with its defaults, on ten seeds, and CartPole's score.

python benchmarks/learn_problems.py [AGENT]
"""

import sys

import numpy as np
from learn_task import BEST, OFFERS, growth

import compoundrl as crl
from compoundrl.gym import Bets, CappedCoin, Fishery


def on_bets(run):
    return growth(run.act(OFFERS)) / BEST


def on_coin(run):
    """Exactly, from the policy's stake at every wealth and flip."""
    coin = CappedCoin()
    flips, wealth = (table.reshape(-1, 1) for table in np.indices((coin.horizon, coin.cap + 1)))
    state = wealth.clip(1), coin.horizon - flips
    table = run.act(np.hstack(coin.observe(state)), coin.action_mask(state)).reshape(coin.horizon, -1)
    return crl.evaluate(coin.mdp(), table, episodes=2).growth / coin.optimum().growth


def on_fishery(run, best=Fishery().optimum().growth):  # noqa: B008
    return crl.evaluate(Fishery(), run, episodes=500).growth / best


def on_cart_pole(run):
    return crl.evaluate("CartPole-v1", run, episodes=50).episode_return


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
        scores = [score(run) for run in crl.learn(env, agent, objective=objective, seed=1, seeds=seeds).seeds]
        print(f"{name:<24}mean {np.mean(scores):8.3f}  worst {min(scores):8.3f}  best {max(scores):8.3f}", flush=True)
