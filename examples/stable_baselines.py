"""Train Stable-Baselines3's PPO in each fold of a study, and judge it on the bars that it has not seen.

Needs `pip install stable-baselines3`. The market is simulated, with a planted trend, so that the best
possible policy is known. For your own prices, give a file or a DataFrame in place of `market.prices`.
"""

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import compoundrl as crl
from compoundrl.markets.simulated import simulate

torch.set_num_threads(1)  # more only slows a network this small
market = simulate("trend", bars=60_000, strength=0.15, volatility=0.01)


def train(make_env, seed):
    # A bar's reward is small, so it is scaled for training.
    envs = VecNormalize(make_vec_env(make_env, 16, seed=seed), norm_obs=False, gamma=0.9)
    model = PPO("MlpPolicy", envs, n_steps=128, batch_size=512, n_epochs=4, gamma=0.9, learning_rate=1e-3, seed=seed)
    return model.learn(100_000)


result = crl.study(market.prices, agent=crl.gym.agent(train, levels=2), folds=2, fee_bps=5)
print(result.sentence)
print(f"It takes {market.gain_share(result.positions):.0%} of the best possible gain over a constant position.")
