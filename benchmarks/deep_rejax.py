"""rejax's side of deep_speed.py and time_to_optimum.py."""

import sys
import time
import warnings

import jax
import jax.numpy as jnp
import rejax
from deep_timing import EPISODE, FEE, POSITIONS, race, report, task
from flax import struct
from gymnax.environments import environment, spaces
from rejax.buffers import ReplayBuffer


@struct.dataclass
class State(environment.EnvState):
    bar: int
    position: float


class Market(environment.Environment):
    def __init__(self, features, returns):
        self.features, self.returns, self.positions = map(jnp.asarray, (features, returns, POSITIONS))

    def step_env(self, key, state, action, params):
        position = self.positions[action]
        factor = (1 + position * self.returns[state.bar]) * (1 - FEE * abs(position - state.position))
        state = State(state.time + 1, state.bar + 1, position)
        return self.get_obs(state), state, 100 * jnp.log(factor), state.time >= EPISODE, {}

    def reset_env(self, key, params):
        state = State(0, jax.random.randint(key, (), 0, len(self.returns) - EPISODE - 1), 0.0)
        return self.get_obs(state), state

    def get_obs(self, state, params=None, key=None):
        return jnp.append(self.features[state.bar], state.position)

    def action_space(self, params=None):
        return spaces.Discrete(len(POSITIONS))

    def observation_space(self, params=None):
        return spaces.Box(-10, 10, (self.features.shape[1] + 1,), jnp.float32)


def sample(self, num, rng):
    """rejax's own sampler scans the whole buffer at each update."""
    rows = jax.random.randint(rng, (num,), 0, self.num_entries)
    return jax.tree.map(lambda table: table[rows], self.data)


def speed(work, market):
    ReplayBuffer.sample = sample
    learner, steps, options = {
        "ppo": (rejax.PPO, 2**19, {"num_envs": 64, "num_steps": 64, "num_epochs": 4, "num_minibatches": 8}),
        "dqn": (
            rejax.DQN,
            2**18,
            {"num_envs": 16, "batch_size": 64, "fill_buffer": 64, "buffer_size": 16_384},
        ),
    }[work]
    algorithm = learner.create(
        env=market, total_timesteps=steps, eval_freq=steps, agent_kwargs={"activation": "relu"}, **options
    ).replace(eval_callback=lambda *_: (), skip_initial_evaluation=True)
    train = jax.jit(algorithm.train)
    report(lambda: jax.block_until_ready(train(jax.random.PRNGKey(0))), steps)


def to_optimum(market, seed):
    tuned = {"num_envs": 32, "num_steps": 64, "num_minibatches": 4, "num_epochs": 4}
    like_sb3 = {"gamma": 0.9, "learning_rate": 1e-3, "ent_coef": 0.0, "agent_kwargs": {"activation": "tanh"}}
    algorithm = rejax.PPO.create(env=market, **tuned, **like_sb3)
    began = time.process_time()
    state = jax.jit(algorithm.init_state)(jax.random.PRNGKey(seed))
    # Weak types would change in the first update, and the second would compile again.
    state = jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), state)
    iterate = jax.jit(algorithm.train_iteration)
    jax.block_until_ready(iterate(iterate(state)))
    compiling = time.process_time() - began

    def update():
        nonlocal state
        state = jax.block_until_ready(iterate(state))

    @jax.jit
    def likeliest(params, rows):
        return algorithm.actor.apply(params, rows, method="_action_dist").mode()

    race(update, lambda rows: likeliest(state.actor_ts.params, rows), compiling)


def main(work, features, returns):
    warnings.filterwarnings("ignore", "Explicitly requested dtype")  # gymnax asks for int64 actions
    if work == "optimum":
        to_optimum(Market(features, returns), int(sys.argv[3]))
    else:
        speed(work, Market(features, returns))


if __name__ == "__main__":
    main(*task())
