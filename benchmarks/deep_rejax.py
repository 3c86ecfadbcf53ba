"""rejax's side of deep_speed.py."""

import warnings

import jax
import jax.numpy as jnp
import rejax
from deep_timing import FEE, POSITIONS, report, task
from flax import struct
from gymnax.environments import environment, spaces
from rejax.buffers import ReplayBuffer

warnings.filterwarnings("ignore", "Explicitly requested dtype")  # gymnax asks for int64 actions
work, features, returns = task()
features, returns, positions = map(jnp.asarray, (features, returns, POSITIONS))
EPISODE = 1024


@struct.dataclass
class State(environment.EnvState):
    bar: int
    position: float


class Market(environment.Environment):
    def step_env(self, key, state, action, params):
        position = positions[action]
        reward = 100 * jnp.log(
            (1 + position * returns[state.bar]) * (1 - FEE * abs(position - state.position))
        )
        state = State(state.time + 1, state.bar + 1, position)
        return self.get_obs(state), state, reward, state.time >= EPISODE, {}

    def reset_env(self, key, params):
        state = State(0, jax.random.randint(key, (), 0, len(returns) - EPISODE - 1), 0.0)
        return self.get_obs(state), state

    def get_obs(self, state, params=None, key=None):
        return jnp.append(features[state.bar], state.position)

    def action_space(self, params=None):
        return spaces.Discrete(len(positions))

    def observation_space(self, params=None):
        return spaces.Box(-10, 10, (features.shape[1] + 1,), jnp.float32)


def sample(self, num, rng):
    """rejax's own sampler scans the whole buffer at each update."""
    rows = jax.random.randint(rng, (num,), 0, self.num_entries)
    return jax.tree.map(lambda table: table[rows], self.data)


ReplayBuffer.sample = sample
learner, steps, options = {
    "ppo": (rejax.PPO, 2**19, {"num_envs": 64, "num_steps": 64, "num_epochs": 4, "num_minibatches": 8}),
    "dqn": (rejax.DQN, 2**18, {"num_envs": 16, "batch_size": 64, "fill_buffer": 64, "buffer_size": 16_384}),
}[work]
algorithm = learner.create(
    env=Market(), total_timesteps=steps, eval_freq=steps, agent_kwargs={"activation": "relu"}, **options
).replace(eval_callback=lambda *_: (), skip_initial_evaluation=True)
train = jax.jit(algorithm.train)
report(lambda: jax.block_until_ready(train(jax.random.PRNGKey(0))), steps)
