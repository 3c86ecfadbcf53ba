"""Stable-Baselines3's PPO on the three correlated assets of known_markets.py, through our environment.

Run it with a Python that has both stable-baselines3 and compoundrl.
"""

import time

import gymnasium
import torch
from known_markets import FIRST, THREE_ASSETS, share_of_optimal_growth, three_assets
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import compoundrl.gym  # noqa: F401 (registers the environments)


def make(days, seed, **options):
    return gymnasium.make("compoundrl/Prices-v0", prices=three_assets(days, seed), **THREE_ASSETS, **options)


def share(model):
    env = make(2000, FIRST + 500)
    (observation, _), ended = env.reset(seed=0), False
    while not ended:
        observation, _, ruined, over, _ = env.step(model.predict(observation, deterministic=True)[0])
        ended = ruined or over
    return share_of_optimal_growth(env.unwrapped.positions)


torch.set_num_threads(1)
envs = VecNormalize(DummyVecEnv([lambda: make(100_000, FIRST, episode_bars=1024)] * 8), norm_obs=False, gamma=0.9)
model, seconds = PPO("MlpPolicy", envs, n_steps=256, batch_size=512, n_epochs=4, gamma=0.9, seed=0), 0
for steps in (100_000, 250_000, 500_000):
    began = time.process_time()
    model.learn(steps - model.num_timesteps, reset_num_timesteps=False)
    seconds += time.process_time() - began
    print(f"{steps:,} steps, {seconds:.0f} s: {share(model):.0%} of the optimal growth", flush=True)
