"""Stable-Baselines3's and sb3-contrib's side of deep_speed.py."""

import math

import gymnasium
import numpy as np
import torch
from deep_timing import FEE, POSITIONS, report, task
from sb3_contrib import RecurrentPPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv

work, features, returns = task()
EPISODE = 1024


class Market(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(len(POSITIONS))
    observation_space = gymnasium.spaces.Box(-10, 10, (features.shape[1] + 1,), np.float32)
    # Every observation is made beforehand, so that the environment costs the peer as little as it can.
    observations = np.stack([np.c_[features, np.full(len(features), position)] for position in POSITIONS])
    moves, positions = returns.tolist(), POSITIONS.tolist()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bar, self.position = int(self.np_random.integers(len(returns) - EPISODE - 1)), 0.0
        self.end = self.bar + EPISODE
        return self.observations[0, self.bar], {}

    def step(self, action):
        position = self.positions[action]
        factor = (1 + position * self.moves[self.bar]) * (1 - FEE * abs(position - self.position))
        self.bar, self.position = self.bar + 1, position
        return self.observations[action, self.bar], 100 * math.log(factor), False, self.bar >= self.end, {}


def model():
    network = {"net_arch": [64, 64], "activation_fn": torch.nn.ReLU}
    if work == "dqn":
        options = {"batch_size": 64, "train_freq": 1, "learning_starts": 64, "buffer_size": 16_384}
        return DQN("MlpPolicy", DummyVecEnv([Market] * 16), policy_kwargs=network, **options)
    envs, options = DummyVecEnv([Market] * 64), {"n_steps": 64, "n_epochs": 4, "batch_size": 512}
    if work == "ppo":
        return PPO("MlpPolicy", envs, policy_kwargs=network, **options)
    network |= {"net_arch": [64], "lstm_hidden_size": 64, "shared_lstm": True, "enable_critic_lstm": False}
    return RecurrentPPO("MlpLstmPolicy", envs, policy_kwargs=network, **options)


torch.set_num_threads(1)
learner, steps = model(), 16_384
report(lambda: learner.learn(steps, reset_num_timesteps=False), steps, repeats=2)
