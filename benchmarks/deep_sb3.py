"""Stable-Baselines3's and sb3-contrib's side of deep_speed.py and time_to_optimum.py."""

import json
import math
import sys
import time
from functools import partial

import gymnasium
import numpy as np
import torch
from deep_timing import EPISODE, FEE, POSITIONS, observations, race, report, task
from sb3_contrib import RecurrentPPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv


class Market(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(len(POSITIONS))
    positions = POSITIONS.tolist()

    def __init__(self, observations, moves):
        self.observations, self.moves = observations, moves
        self.observation_space = gymnasium.spaces.Box(-10, 10, observations.shape[-1:], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bar, self.position = int(self.np_random.integers(len(self.moves) - EPISODE - 1)), 0.0
        self.end = self.bar + EPISODE
        return self.observations[0, self.bar], {}

    def step(self, action):
        position = self.positions[action]
        factor = (1 + position * self.moves[self.bar]) * (1 - FEE * abs(position - self.position))
        self.bar, self.position = self.bar + 1, position
        return self.observations[action, self.bar], 100 * math.log(factor), False, self.bar >= self.end, {}


def model(work, market):
    network = {"net_arch": [64, 64], "activation_fn": torch.nn.ReLU}
    if work == "dqn":
        options = {"batch_size": 64, "train_freq": 1, "learning_starts": 64, "buffer_size": 16_384}
        return DQN("MlpPolicy", DummyVecEnv([market] * 16), policy_kwargs=network, **options)
    envs, options = DummyVecEnv([market] * 64), {"n_steps": 64, "n_epochs": 4, "batch_size": 512}
    if work == "ppo":
        return PPO("MlpPolicy", envs, policy_kwargs=network, **options)
    network |= {"net_arch": [64], "lstm_hidden_size": 64, "shared_lstm": True, "enable_critic_lstm": False}
    return RecurrentPPO("MlpLstmPolicy", envs, policy_kwargs=network, **options)


def speed(work, market, steps=16_384):
    learner = model(work, market)
    report(lambda: learner.learn(steps, reset_num_timesteps=False), steps, repeats=2)


def to_optimum(market, seed):
    tuned = {"n_steps": 64, "batch_size": 512, "n_epochs": 4, "gamma": 0.9, "learning_rate": 1e-3}
    learner = PPO("MlpPolicy", DummyVecEnv([market] * 32), seed=seed, device="cpu", **tuned)
    learner.set_logger(Logger(None, []))  # or else each call of `learn` would set one up
    race(
        lambda: learner.learn(32 * 64, reset_num_timesteps=False),
        lambda rows: learner.predict(rows, deterministic=True)[0],
    )


def with_defaults(market, steps=20_480):
    learner = PPO("MlpPolicy", market(), seed=0, device="cpu")
    began = time.process_time()
    learner.learn(steps)
    print(json.dumps({"rate": steps / (time.process_time() - began)}))


def main(work, features, returns):
    torch.set_num_threads(1)
    # Every observation is made beforehand, so that the environment costs the peer as little as it can.
    market = partial(Market, observations(features), returns.tolist())
    if work == "optimum":
        to_optimum(market, int(sys.argv[3]))
    elif work == "defaults":
        with_defaults(market)
    else:
        speed(work, market)


if __name__ == "__main__":
    main(*task())
