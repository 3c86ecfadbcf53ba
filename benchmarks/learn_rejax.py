"""rejax's side of learn.py."""

import warnings
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import rejax
from flax import struct
from gymnax.environments import environment, spaces
from learn_task import PROBLEMS, WIDTHS, Race, rate, serve
from rejax.buffers import ReplayBuffer

from compoundrl.gym import Bets, CappedCoin


@struct.dataclass
class State(environment.EnvState):
    inner: tuple


def unscaled(problem, action):
    """Continuous actions span −1 to 1, as the peer's first exploration assumes."""
    return (jnp.clip(action, -1, 1) + 1) / 2 * problem.action_space.high if problem.action_space.shape else action


class Gymnax(environment.Environment):
    """One of our problems, which pays the logarithm."""

    def __init__(self, problem):
        self.problem = problem

    def step_env(self, key, state, action, params):
        observation, inner, net_return, *_ = self.problem.step(key, state.inner, unscaled(self.problem, action))
        return (
            observation,
            State(state.time + 1, inner),
            jnp.log1p(net_return),
            state.time + 1 >= self.problem.horizon,
            {},
        )

    def reset_env(self, key, params):
        observation, inner = self.problem.reset(key)
        return observation, State(0, inner)

    def action_space(self, params=None):
        space = self.problem.action_space
        return spaces.Box(-1.0, 1.0, (1,)) if space.shape else spaces.Discrete(int(space.n))

    def observation_space(self, params=None):
        return spaces.Box(0, 3, self.problem.observation_space.shape, jnp.float32)


def sample(self, num, rng):
    """rejax's own sampler scans the whole buffer at each update."""
    rows = jax.random.randint(rng, (num,), 0, self.num_entries)
    return jax.tree.map(lambda table: table[rows], self.data)


def speed(work, steps=2**18):
    ReplayBuffer.sample = sample
    learner, problem, options = {
        "ppo": (rejax.PPO, Bets(), {"num_envs": 64, "num_steps": 64, "num_epochs": 4, "num_minibatches": 8}),
        "dqn": (rejax.DQN, CappedCoin(), {"num_envs": 16, "batch_size": 64, "fill_buffer": 64, "buffer_size": 2**14}),
    }[work]
    algorithm = learner.create(
        env=Gymnax(problem), total_timesteps=steps, eval_freq=steps, agent_kwargs={"activation": "relu"}, **options
    ).replace(eval_callback=lambda *_: (), skip_initial_evaluation=True)
    train = jax.jit(algorithm.train)
    return rate(lambda: jax.block_until_ready(train(jax.random.PRNGKey(0))), steps)


def racer(problem, rollout_steps, passes, discount, learning_rate, activation):
    algorithm = rejax.PPO.create(
        env=Gymnax(PROBLEMS[problem]),
        agent_kwargs={"activation": activation, "hidden_layer_sizes": WIDTHS},
        normalize_observations=True,
        num_envs=32,
        num_steps=rollout_steps,
        num_epochs=passes,
        num_minibatches=4,
        gamma=discount,
        learning_rate=learning_rate,
        ent_coef=0.0,
    )
    # Weak types would change in the first update, and the second would compile again.
    start = jax.jit(
        lambda key: jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), algorithm.init_state(key))
    )
    iterate = jax.jit(algorithm.train_iteration)
    act = jax.jit(lambda state, observations: unscaled(PROBLEMS[problem], greedy(algorithm, state, observations)))

    def run(seed):
        race, state = Race(problem), start(jax.random.PRNGKey(seed))
        while True:
            state = jax.block_until_ready(iterate(state))
            if race.is_over(state.global_step.item, lambda seen, _, state=state: np.asarray(act(state, seen))):
                return race

    return run


class Hosted(environment.Environment):
    """Gymnasium environments, which compiled code steps all at once by calling back to Python."""

    def __init__(self, make, count, seed):
        self.envs = [make() for _ in range(count)]
        self.first = np.array([env.reset(seed=count * seed + copy)[0].ravel() for copy, env in enumerate(self.envs)])
        self.shown = jax.ShapeDtypeStruct(self.first.shape[1:], jnp.float32)

    def reset(self, key, params=None):
        return jax.pure_callback(lambda _: self.first, self.shown, key, vmap_method="broadcast_all"), State(0, ())

    def step(self, key, state, action, params=None):
        kinds = self.shown, jax.ShapeDtypeStruct((), jnp.float32), jax.ShapeDtypeStruct((), bool)
        observation, reward, done = jax.pure_callback(self._step, kinds, action, vmap_method="broadcast_all")
        return observation, state, reward, done, {}

    def _step(self, actions):
        rows = []
        for env, action in zip(self.envs, np.asarray(actions), strict=True):
            observation, reward, *ends, _ = env.step(action)
            rows.append(((env.reset()[0] if any(ends) else observation).ravel(), np.float32(reward), any(ends)))
        return tuple(map(np.array, zip(*rows, strict=True)))

    def action_space(self, params=None):
        return spaces.Box(-1.0, 1.0, self.envs[0].action_space.shape)

    def observation_space(self, params=None):
        return spaces.Box(-jnp.inf, jnp.inf, self.shown.shape, jnp.float32)


def trained(make, steps, seed, environments, rollout_steps, passes, minibatches):
    """For learn_known.py: a function from an observation to its action."""
    algorithm = rejax.PPO.create(
        env=Hosted(make, environments, seed),
        total_timesteps=steps,
        eval_freq=steps,
        normalize_observations=True,
        normalize_rewards=True,
        num_envs=environments,
        num_steps=rollout_steps,
        num_epochs=passes,
        num_minibatches=minibatches,
    ).replace(eval_callback=lambda *_: (), skip_initial_evaluation=True)
    state, _ = jax.jit(algorithm.train)(jax.random.PRNGKey(seed))
    act = jax.jit(partial(greedy, algorithm, state))
    return lambda observation: np.asarray(act(observation.reshape(1, -1)))[0]


def greedy(algorithm, state, observations):
    seen = algorithm.normalize_obs(state.obs_rms_state, observations)
    return algorithm.actor.apply(state.actor_ts.params, seen, method="_action_dist").mode()


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Explicitly requested dtype")  # gymnax asks for int64 actions
    serve(speed, racer)
