"""Stable-Baselines3's side of learn.py."""

import gymnasium
import numpy as np
import torch
from learn_task import PROBLEMS, WIDTHS, Race, rate, serve
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize


def unscaled(problem, action):
    """Continuous actions span −1 to 1, as the peer's first exploration assumes."""
    space = PROBLEMS[problem].action_space
    return (action + 1) / 2 * space.high if space.shape else action


class Scaled(DummyVecEnv):
    """One of our problems, which pays the logarithm. All actions are scaled at once, which costs the peer little."""

    def __init__(self, problem, count):
        super().__init__([lambda: gymnasium.make(f"compoundrl/{problem}-v0")] * count)
        self.problem = problem
        if self.action_space.shape:
            self.action_space = gymnasium.spaces.Box(-1, 1, (1,), np.float32)

    def step_async(self, actions):
        super().step_async(unscaled(self.problem, actions))


def quiet(kind, envs, widths, activation="relu", **options):
    network = {"net_arch": list(widths), "activation_fn": {"relu": torch.nn.ReLU, "elu": torch.nn.ELU}[activation]}
    learner = kind("MlpPolicy", envs, policy_kwargs=network, device="cpu", **options)
    learner.set_logger(Logger(None, []))  # or else each call of `learn` would set one up
    return learner


def speed(work, steps=2**14):
    if work == "ppo":
        learner = quiet(PPO, Scaled("Bets", 64), (64, 64), n_steps=64, n_epochs=4, batch_size=512)
    else:
        envs = Scaled("CappedCoin", 16)
        learner = quiet(DQN, envs, (64, 64), batch_size=64, train_freq=1, learning_starts=64, buffer_size=2**14)
    return rate(lambda: learner.learn(steps, reset_num_timesteps=False), steps)


def racer(problem, rollout_steps, passes, discount, learning_rate, activation):
    batch = 32 * rollout_steps
    options = {"n_steps": rollout_steps, "n_epochs": passes, "gamma": discount, "learning_rate": learning_rate}

    def run(seed):
        race, envs = Race(problem), VecNormalize(Scaled(problem, 32), norm_reward=False)
        learner = quiet(PPO, envs, WIDTHS, activation, seed=seed, batch_size=batch // 4, **options)

        def act(observations, masks):
            return unscaled(problem, learner.predict(envs.normalize_obs(observations), deterministic=True)[0])

        learner.learn(batch)
        while not race.is_over(lambda: learner.num_timesteps, act):
            learner.learn(batch, reset_num_timesteps=False)
        return race

    return run


def trained(make, steps, seed, environments, rollout_steps, passes, minibatches):
    """For learn_known.py: a function from an observation to its action."""
    torch.set_num_threads(1)
    envs, batch = VecNormalize(DummyVecEnv([make] * environments)), environments * rollout_steps // minibatches
    learner = PPO("MlpPolicy", envs, n_steps=rollout_steps, n_epochs=passes, batch_size=batch, seed=seed, device="cpu")
    learner.learn(steps)
    return lambda observation: learner.predict(envs.normalize_obs(observation), deterministic=True)[0]


if __name__ == "__main__":
    torch.set_num_threads(1)
    serve(speed, racer)
