"""Train Stable-Baselines3's PPO on our price environment, and judge it on bars that it has not seen.

Needs `pip install stable-baselines3`. The market is simulated, with a planted trend, so that the best
possible policy is known. For your own prices, give a file or a DataFrame in place of `market.prices`.
"""

import math

import gymnasium
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import compoundrl.gym  # noqa: F401 (registers the environments)
from compoundrl.markets.simulated import simulate

SPLIT = 40_000
torch.set_num_threads(1)  # more only slows a network this small
market = simulate("trend", bars=60_000, strength=0.15, volatility=0.01)


def make(**span):
    return gymnasium.make("compoundrl/Prices-v0", prices=market.prices, fee_bps=5, levels=2, **span)


# A bar's reward is small, so it is scaled for training. `stop` keeps every later bar out of reach.
training = VecNormalize(DummyVecEnv([lambda: make(stop=SPLIT, episode_bars=512)] * 16), norm_obs=False, gamma=0.9)
model = PPO("MlpPolicy", training, n_steps=128, batch_size=512, n_epochs=4, gamma=0.9, learning_rate=1e-3, seed=0)
model.learn(100_000)

test = make(start=SPLIT)
observation, _ = test.reset()
log_equity, ended = 0.0, False
while not ended:
    observation, reward, ruined, finished, _ = test.step(model.predict(observation, deterministic=True)[0])
    log_equity, ended = log_equity + reward, ruined or finished

positions = test.unwrapped.positions.reindex(market.prices.time[SPLIT:], method="ffill")
print(f"Out of sample, equity grew by {math.expm1(log_equity / len(positions)):.4%} a bar, after fees.")
print(f"That policy takes {market.gain_share(positions):.0%} of the best possible gain over a constant position.")
